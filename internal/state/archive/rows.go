package archive

import (
	"cmp"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/store"
)

// timeLayout has a fixed width, so that text sorts as the times do.
const timeLayout = "2006-01-02T15:04:05.000000Z"

// tables holds the rows that some records become, with their columns in the order of the schema.
type tables struct{ transactions, movements, fees, aliases, terms [][]any }

// optional is NULL for no text. PostgreSQL refuses a zero byte, which the record itself keeps.
func optional(text string) any {
	if text == "" {
		return nil
	}
	return strings.ReplaceAll(text, "\x00", "\ufffd")
}

func (t *tables) add(row Row, record store.Versioned) {
	if !lifecycle.IsTransaction(record.Record) {
		t.aliases = append(t.aliases, []any{row.ID, row.Data})
		return
	}
	tx, at := record.Transaction, record.Position()
	var direction, cents, status any
	if record.Leg != nil {
		direction, cents = books.Direction(record.Record), int64(record.Leg.Cents)
		status = books.BankStatusName(tx.Bank.Status)
	}
	ended := tx.UpdatedAt.AsTime()
	t.transactions = append(t.transactions, []any{
		row.ID, record.Client, tx.Chain, lifecycle.Name(tx.State), books.ActionOf(tx.Request),
		at.At, ended.UnixNano(), at.Place, ended.Format(timeLayout),
		optional(tx.IdempotencyKey), optional(tx.Certificate.GetHash()), optional(tx.Failure.GetReason()),
		tx.TotalFeePaid, tx.TotalFeeIncomplete, optional(tx.ParentId), optional(tx.Request.GetRedeem().GetDeposit()),
		direction, cents, status, optional(tx.Bank.GetTraceNumber()), optional(tx.Bank.GetReturnCode()),
		books.MetadataJSON(tx.Request.Metadata), lifecycle.Settled(record.Record),
		row.RestoredNs, int64(row.Revision), row.Data,
	})
	for step, m := range books.Movements(record.Record) {
		t.movements = append(t.movements, []any{
			at.At, row.ID, int64(step), m.Action, optional(m.Token), optional(m.From), optional(m.To),
			number(m.Amount), number(m.BaseUnits), number(m.ValueWei),
		})
	}
	for i, attempt := range tx.Attempts {
		if attempt.FeePaid != "" {
			t.fees = append(t.fees, []any{
				at.At, row.ID, int64(i), attempt.Hash, cmp.Or(optional(attempt.Signer), ""), int64(attempt.BlockNumber),
				units.Stored(attempt.FeePaid).String(),
			})
		}
	}
	created, place := any(at.At), any(at.Place)
	for _, term := range books.Terms(record.Record) {
		t.terms = append(t.terms, []any{int64(term), created, place})
	}
}

// number is NULL for what is none, so that one damaged record cannot hold up the others.
func number(text string) any {
	digits := strings.Replace(text, ".", "", 1)
	if digits == "" || len(digits) > 1000 || strings.Trim(digits, "0123456789") != "" {
		return nil
	}
	return text
}

func (t *tables) insert(w *writer) error {
	// Neighbours share their pages.
	slices.SortFunc(t.terms, func(a, b []any) int {
		return cmp.Or(cmp.Compare(a[0].(int64), b[0].(int64)), cmp.Compare(a[1].(int64), b[1].(int64)),
			cmp.Compare(a[2].(int64), b[2].(int64)))
	})
	for _, table := range []struct {
		name string
		rows [][]any
	}{
		{"transactions", t.transactions}, {"movements", t.movements}, {"fees", t.fees}, {"aliases", t.aliases},
		{"terms", t.terms},
	} {
		if err := w.insert(table.name, table.rows); err != nil {
			return err
		}
	}
	return nil
}
