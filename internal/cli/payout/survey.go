package payout

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/internal/core/units"
)

// sampleSize is how many rows are simulated. All of them would cost a node's provider as much as paying them.
const sampleSize = 20

// Payout is terms, and the mesh that pays by them.
type Payout struct {
	Terms
	Mesh *client.Client
}

// find calls found for each item whose key the mesh knows.
func find[T any](
	ctx context.Context, p Payout, items []T, key func(T) string, found func(T, *client.Transaction),
) error {
	for chunk := range slices.Chunk(items, client.MaxBatch) {
		keys := make([]string, len(chunk))
		for i, item := range chunk {
			keys[i] = key(item)
		}
		known, err := p.Mesh.BatchGet(ctx, keys)
		if err != nil {
			return err
		}
		for i, item := range chunk {
			if tx := known[keys[i]]; tx != nil {
				found(item, tx)
			}
		}
	}
	return nil
}

// Survey gives each row the status of its last transaction. It returns the rows that may have been sent in
// another spelling.
func (p Payout) Survey(ctx context.Context, rows []*Row) ([]Problem, error) {
	for open, retries := rows, 0; len(open) > 0; retries++ {
		var failed []*Row
		err := find(ctx, p, open, func(row *Row) string { return p.key(row, normalReference(row.Reference), retries) },
			func(row *Row, tx *client.Transaction) {
				row.retries = retries
				row.see(tx)
				switch row.Status {
				case Paid:
					row.Status = PaidBefore
				case Failed:
					failed = append(failed, row)
				default:
				}
			})
		if err != nil {
			return nil, err
		}
		open = failed
	}
	return p.respelled(ctx, rows)
}

func (p Payout) respelled(ctx context.Context, rows []*Row) (problems []Problem, err error) {
	type twin struct {
		*Row
		reference string
	}
	// A transaction that another row of this file explains is no twin.
	explained := map[string]bool{}
	var twins []twin
	for _, row := range rows {
		if row.Status != NotSent {
			explained[p.key(row, normalReference(row.Reference), 0)] = true
			continue
		}
		for _, reference := range respellings(normalReference(row.Reference)) {
			twins = append(twins, twin{row, reference})
		}
	}
	err = find(ctx, p, twins, func(t twin) string { return p.key(t.Row, t.reference, 0) },
		func(t twin, tx *client.Transaction) {
			if !explained[tx.IdempotencyKey] {
				cause := fmt.Sprintf("reference: %s may be %s, with which this payment was sent on %s; "+
					"write it as it was, or give a new --batch to pay again",
					units.Quote(t.Reference), t.reference, tx.CreatedAt.AsTime().Format(time.DateOnly))
				problems = append(problems, Problem{t.Line, cause})
			}
		})
	return problems, err
}

// Renew moves failed rows on to their next keys. Each key follows from the failure before it, so two runs that
// retry one row agree on it.
func Renew(rows []*Row) {
	for _, row := range With(rows, Failed) {
		row.retries++
		row.Status = NotSent
		row.ID = ""
		row.Hash = ""
		row.Detail = ""
		row.At = time.Time{}
	}
}

// Estimate is what a sample says of all rows.
type Estimate struct {
	// FeesWei is nil if no row of the sample would go through.
	FeesWei   *big.Int
	Simulated int
	// Available is the most whole tokens that all rows can move, or empty if nothing is known to limit them.
	Available string
	// Failing and Held are the rows of the sample that would fail, and wait.
	Failing, Held []Problem
}

// Estimate simulates rows from all over the file, each on its own.
func (p Payout) Estimate(ctx context.Context, rows []*Row) (Estimate, error) {
	e := Estimate{Simulated: min(len(rows), sampleSize)}
	sum := new(big.Int)
	quoted := int64(0)
	for i := range e.Simulated {
		row := rows[i*len(rows)/e.Simulated]
		request := p.Request(row)
		request.IdempotencyKey = ""
		quote, err := p.Mesh.DryRun(ctx, request)
		switch {
		case err != nil:
			return e, err
		case quote.Failure != nil && quote.HeldBy != "":
			e.Failing = append(e.Failing, Problem{row.Line, quote.Failure.Detail + ", as things stand; but " + quote.HeldBy})
		case quote.Failure != nil:
			e.Failing = append(e.Failing, Problem{row.Line, quote.Failure.Detail})
		case quote.HeldBy != "":
			e.Held = append(e.Held, Problem{row.Line, quote.HeldBy})
		}
		if e.Available == "" || quote.Failure == nil {
			e.Available = quote.Available
		}
		if quote.ExpectedFee != "" {
			sum = sum.Add(sum, units.Stored(quote.ExpectedFee))
			quoted++
		}
	}
	if quoted > 0 {
		e.FeesWei = sum.Div(sum.Mul(sum, big.NewInt(int64(len(rows)))), big.NewInt(quoted))
	}
	return e, nil
}

// FallsShort reports whether some rows come to more than is available, which no single row's simulation shows.
func (e Estimate) FallsShort(rows []*Row) bool {
	available, err := decimal.NewFromString(e.Available)
	return err == nil && available.LessThan(Total(rows))
}
