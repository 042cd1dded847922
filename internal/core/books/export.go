package books

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Export writes one row for each movement, as CSV or as JSON lines.
type Export struct {
	JSON bool
	// MetadataColumns are the keys of metadata that get a column of their own.
	MetadataColumns []string

	out bytes.Buffer
}

// cell is a column's name, and its value in one row.
type cell struct {
	name, value string
	// text says that a spreadsheet must not take it for anything else.
	text bool
}

// String returns what has been written.
func (e *Export) String() string { return e.out.String() }

// Len is its size in bytes.
func (e *Export) Len() int { return e.out.Len() }

// Header writes the names of the columns, which JSON lines have no need of.
func (e *Export) Header() {
	if e.JSON {
		return
	}
	cells := e.row(&lifecycle.Record{Transaction: new(txmeshv1.Transaction)}, 0, Movement{})
	for i, c := range cells {
		cells[i] = cell{value: c.name, text: true}
	}
	e.writeCSV(cells)
}

// Add writes the rows of a transaction that has ended.
func (e *Export) Add(r *lifecycle.Record) {
	for step, m := range Movements(r) {
		if cells := e.row(r, step, m); e.JSON {
			e.writeJSON(cells)
		} else {
			e.writeCSV(cells)
		}
	}
}

// row gives a transaction's fees to its first movement alone, so that a column's sum is right.
func (e *Export) row(r *lifecycle.Record, step int, m Movement) []cell {
	tx := r.Transaction
	fee, ownFee, attempts := "0", "0", ""
	if step == 0 {
		fee, attempts = tx.TotalFeePaid, attemptFees(tx)
	}
	if !lifecycle.IsRaw(r) {
		ownFee = fee
	}
	var block, status, dollars, direction string
	if tx.Certificate != nil {
		block = strconv.FormatUint(tx.Certificate.BlockNumber, 10)
	}
	if r.Leg != nil {
		status, dollars, direction = BankStatusName(tx.Bank.Status), lifecycle.Dollars(int64(r.Leg.Cents)), Direction(r)
	}
	cells := []cell{
		{"id", tx.Id, true},
		{"step", strconv.Itoa(step), false},
		{"client", r.Client, true},
		{"chain", tx.Chain, true},
		{"state", tx.State.String(), false},
		{"created_at", moment(tx.CreatedAt), false},
		{"ended_at", moment(tx.UpdatedAt), false},
		{"action", m.Action, false},
		{"token", m.Token, true},
		{"token_contract", m.Contract, true},
		{"from", m.From, true},
		{"to", m.To, true},
		{"amount", m.Amount, false},
		{"base_units", m.BaseUnits, false},
		{"value_wei", m.ValueWei, false},
		{"signer", Signer(tx), true},
		{"hash", tx.Certificate.GetHash(), true},
		{"block_number", block, false},
		{"total_fee_paid", fee, false},
		{"mesh_fee_paid", ownFee, false},
		{"total_fee_incomplete", strconv.FormatBool(tx.TotalFeeIncomplete), false},
		{"attempt_fees", attempts, false},
		{"failure_reason", tx.Failure.GetReason(), true},
		{"bank_account", lifecycle.BankAccount(tx.Request), true},
		{"bank_direction", direction, false},
		{"bank_dollars", dollars, false},
		{"bank_status", status, false},
		{"bank_trace_number", r.Leg.GetMain().GetTrace(), true},
		{"bank_refund_trace_number", r.Leg.GetRefund().GetTrace(), true},
		{"bank_settles_at", moment(tx.Bank.GetSettlesAt()), false},
		{"bank_return_code", tx.Bank.GetReturnCode(), true},
		{"bank_shortfall", tx.Bank.GetShortfall(), false},
		{"deposit_id", tx.Request.GetRedeem().GetDeposit(), true},
		{"linked_id", tx.Bank.GetLinkedId(), true},
		{"parent_id", tx.ParentId, true},
		{"idempotency_key", tx.IdempotencyKey, true},
		{"metadata", MetadataJSON(tx.Request.GetMetadata()), false},
	}
	for _, key := range e.MetadataColumns {
		cells = append(cells, cell{"metadata." + strings.TrimSpace(key), lookUp(tx.Request.GetMetadata(), key), true})
	}
	return cells
}

// lookUp falls back on the key as a payout stores a column's name.
func lookUp(metadata map[string]string, key string) string {
	trimmed := strings.TrimSpace(key)
	return cmp.Or(metadata[key], metadata[trimmed], metadata[strings.ToLower(trimmed)])
}

// Direction says which way a record's main entry takes the dollars.
func Direction(r *lifecycle.Record) string {
	if lifecycle.Debits(r) {
		return "debit"
	}
	return "credit"
}

// attemptFees lists the mined attempts as SIGNER:HASH:WEI, with spaces between.
func attemptFees(tx *txmeshv1.Transaction) string {
	var mined []string
	for _, attempt := range tx.Attempts {
		if attempt.FeePaid != "" {
			mined = append(mined, attempt.Signer+":"+attempt.Hash+":"+attempt.FeePaid)
		}
	}
	return strings.Join(mined, " ")
}

func moment(at *timestamppb.Timestamp) string {
	if at == nil {
		return ""
	}
	return at.AsTime().Format(time.RFC3339Nano)
}

func (e *Export) writeCSV(cells []cell) {
	values := make([]string, len(cells))
	for i, c := range cells {
		values[i] = c.value
		if c.text && c.value != "" {
			values[i] = AsText(c.value)
		}
	}
	_ = csv.NewWriter(&e.out).WriteAll([][]string{values}) // A buffer takes every write.
}

func (e *Export) writeJSON(cells []cell) {
	separator := "{"
	for _, c := range cells {
		name, _ := json.Marshal(c.name)
		value, _ := json.Marshal(c.value)
		if c.name == "metadata" || c.name == "total_fee_incomplete" || c.name == "step" {
			value = []byte(c.value)
		}
		e.out.WriteString(separator + string(name) + ":" + string(value))
		separator = ","
	}
	e.out.WriteString("}\n")
}
