// Package payout pays the rows of a spreadsheet, each once. It keeps no state of its own: a row's idempotency
// key comes from what the row says, so the mesh knows which rows are paid.
package payout

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// DefaultBatch is a constant, since a file's name changes when it is saved anew.
const DefaultBatch = "default"

// Terms are what all rows of a payout share.
type Terms struct {
	Batch string
	Token *txmeshv1.Token
	// Action is "issue" or "transfer".
	Action string
	// From, Speed and Signer are no part of a key, so changing them pays nobody again.
	From, Speed, Signer string
}

// Status is what has become of a row, in the words of the results file.
type Status string

// The statuses.
const (
	NotSent Status = "not sent"
	// Unknown is a row that may have reached the mesh.
	Unknown    Status = "unknown"
	UnderWay   Status = "under way"
	Paid       Status = "paid"
	PaidBefore Status = "paid before"
	// Failed is a row that surely moved nothing, and the only kind that is ever sent again.
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
	// Unconfirmed is a row that failed, and may have moved tokens.
	Unconfirmed Status = "unconfirmed"
	Refused     Status = "refused"
)

// Statuses lists them all.
var Statuses = []Status{Paid, PaidBefore, UnderWay, NotSent, Unknown, Failed, Cancelled, Unconfirmed, Refused}

// Row is one payment. It keeps little of its transaction, as a file has many.
type Row struct {
	Line int
	// Address is checksummed, or is an account's id on a ledger.
	Address string
	// Amount is whole tokens, without needless zeros.
	Amount    string
	Reference string
	// Metadata has the cells of the columns that were asked for. It is no part of a key.
	Metadata map[string]string
	// Occurrence counts equal rows from 1, and First is the line of the first of them.
	Occurrence, First int

	Status           Status
	ID, Hash, Detail string
	// At is when its transaction last changed.
	At time.Time
	// retries counts its transactions that failed before the present one.
	retries int
	mined   bool
	// fees has what each of its transactions was charged, in wei, by the retries before it.
	fees []string
}

// Key is the idempotency key of a row's present transaction. It is a stored format: any change to it, or to
// normalReference, would pay every old file again.
func (t Terms) Key(row *Row) string { return t.key(row, normalReference(row.Reference), row.retries) }

func (t Terms) key(row *Row, reference string, retries int) string {
	digest := sha256.New()
	for _, part := range []string{
		strings.ToLower(tidy(t.Batch)), t.Token.Chain, strings.ToLower(t.Token.Name), t.Action,
		keyedAddress(row.Address), row.Amount, reference, strconv.Itoa(row.Occurrence),
	} {
		fmt.Fprintf(digest, "%d:%s", len(part), part)
	}
	key := "payout-" + hex.EncodeToString(digest.Sum(nil)[:16])
	if retries > 0 {
		key += "-retry-" + strconv.Itoa(retries)
	}
	return key
}

// keyedAddress leaves an account's id as it is, since its letter case counts.
func keyedAddress(address string) string {
	if digits, isHex := strings.CutPrefix(address, "0x"); isHex {
		return strings.ToLower(digits)
	}
	return address
}

// Request is what pays a row.
func (t Terms) Request(row *Row) *client.Request {
	request := client.NewRequest(t.Token.Chain, t.Key(row), &txmeshv1.Issue{
		Token:  t.Token.Name,
		To:     row.Address,
		Amount: row.Amount,
	})
	if t.Action == "transfer" {
		request = client.NewRequest(t.Token.Chain, t.Key(row), &txmeshv1.Transfer{
			Token:  t.Token.Name,
			From:   t.From,
			To:     row.Address,
			Amount: row.Amount,
		})
	}
	request.Speed = t.Speed
	request.Signer = t.Signer
	request.Metadata = map[string]string{"batch": tidy(t.Batch)}
	maps.Copy(request.Metadata, row.Metadata)
	if row.Reference != "" {
		request.Metadata["reference"] = row.Reference
	}
	return request
}

// harmless lists the failures that moved nothing. A reason that a later mesh adds is not taken for one.
var harmless = []string{
	lifecycle.ReasonReverted, lifecycle.ReasonRefused, lifecycle.ReasonPolicy, lifecycle.ReasonDisplaced,
	lifecycle.ReasonExpired, lifecycle.ReasonRejected,
}

func (row *Row) see(tx *client.Transaction) {
	row.ID = tx.Id
	row.fees = append(row.fees[:min(row.retries, len(row.fees))], cmp.Or(tx.TotalFeePaid, tx.Certificate.GetFeePaid()))
	row.Hash = tx.Certificate.GetHash()
	row.At = tx.UpdatedAt.AsTime()
	row.mined = tx.State == lifecycle.Mined
	row.Detail = fmt.Sprintf("%s: %.300s", tx.Failure.GetReason(), tx.Failure.GetDetail())
	switch {
	case !client.Ended(tx):
		row.Status, row.Detail = UnderWay, tx.HeldBy
	case tx.State == lifecycle.Succeeded:
		row.Status, row.Detail = Paid, ""
	case tx.State == lifecycle.Cancelled:
		row.Status = Cancelled
	case slices.Contains(harmless, tx.Failure.GetReason()):
		row.Status = Failed
	default:
		row.Status = Unconfirmed
	}
}

// fee is what all of its transactions were charged, or empty if it has none.
func (row *Row) fee() string {
	if len(row.fees) == 0 {
		return ""
	}
	sum := new(big.Int)
	for _, fee := range row.fees {
		sum.Add(sum, units.Stored(fee))
	}
	return sum.String()
}

// With returns the rows that have one of some statuses.
func With(rows []*Row, statuses ...Status) (found []*Row) {
	for _, row := range rows {
		if slices.Contains(statuses, row.Status) {
			found = append(found, row)
		}
	}
	return found
}
