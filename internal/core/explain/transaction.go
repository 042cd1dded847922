package explain

import (
	"reflect"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// The results of an attempt.
const (
	Executed  = "EXECUTED"
	Reverted  = "REVERTED"
	Cancelled = "CANCELLED"
)

// Transaction returns a record's transaction as clients see it. The two share what they have in common, so neither may
// be changed below its own fields. The decoder may be nil.
func Transaction(r *lifecycle.Record, s Situation, decoder *calldata.Decoder) *txmeshv1.Transaction {
	if r == nil {
		return nil
	}
	tx := shallow(r.Transaction)
	tx.Hold, tx.HeldBy = Hold(r, s)
	tx.Outcome = Outcome(r, s.Stops)
	tx.Calls = calls(r, decoder)
	tx.Attempts = slices.Clone(tx.Attempts)
	for i, attempt := range tx.Attempts {
		result := Result(r, attempt)
		if result == "" {
			continue
		}
		tx.Attempts[i] = shallow(attempt)
		tx.Attempts[i].Result = result
		if result == Cancelled && attempt.Hash == tx.Certificate.GetHash() {
			tx.Certificate = shallow(tx.Certificate)
			tx.Certificate.OfCancellation = true
		}
	}
	if amounts, _ := ErrorAmounts(r); len(amounts) > 0 {
		tx.Failure = shallow(tx.Failure)
		tx.Failure.ErrorAmounts = amounts
	}
	if undone := Undo(r); undone != "" {
		tx.Bank = shallow(tx.Bank)
		tx.Bank.Undone = undone
	}
	return tx
}

// shallow copies a message's own fields, which is far cheaper than a clone.
func shallow[M any](message *M) *M {
	copied := new(M)
	from, to := reflect.ValueOf(message).Elem(), reflect.ValueOf(copied).Elem()
	for i := range to.NumField() {
		if field := to.Field(i); field.CanSet() {
			field.Set(from.Field(i))
		}
	}
	return copied
}

// Result says what an attempt did in its block. It is empty for one that is in none.
func Result(r *lifecycle.Record, attempt *txmeshv1.Attempt) string {
	var certificate *txmeshv1.Certificate
	for _, c := range []*txmeshv1.Certificate{r.Transaction.Certificate, r.Try.GetInclusion().GetCertificate()} {
		if c != nil && c.Hash == attempt.Hash {
			certificate = c
		}
	}
	switch {
	case certificate == nil && attempt.FeePaid == "":
		return ""
	case certificate != nil && r.Transaction.State == lifecycle.Succeeded:
		return Executed
	case attempt.Kind == lifecycle.Cancellation:
		return Cancelled
	case certificate.GetStatus() == 1:
		return Executed
	}
	// One that was charged and has no certificate was followed by another try.
	return Reverted
}

func calls(r *lifecycle.Record, decoder *calldata.Decoder) (decoded []*txmeshv1.DecodedCall) {
	request := r.Transaction.Request
	for i, part := range token.Parts(request) {
		call, data := callOf(part)
		if call == nil {
			continue
		}
		if call.To != "" {
			call.Function, call.Args = decoder.Function(data, r.Functions)
		}
		if request.GetSequence() != nil {
			call.Step = new(uint32(i))
		}
		decoded = append(decoded, call)
	}
	return decoded
}

// callOf is nil for a token action.
func callOf(request *txmeshv1.SubmitTransactionRequest) (*txmeshv1.DecodedCall, []byte) {
	if call := request.GetCall(); call != nil {
		return &txmeshv1.DecodedCall{To: call.To, Value: call.Value}, common.FromHex(call.Data)
	}
	if request.GetRaw() == nil {
		return nil, nil
	}
	signed := new(types.Transaction)
	if signed.UnmarshalBinary(common.FromHex(request.GetRaw().Data)) != nil {
		return nil, nil
	}
	call := &txmeshv1.DecodedCall{Value: signed.Value().String()}
	if signed.To() != nil {
		call.To = signed.To().Hex()
	}
	return call, signed.Data()
}
