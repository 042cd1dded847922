package policy

import (
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/accesslist"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Admission is what the rules say of a record that waits for a signature.
type Admission struct {
	// Try is what to sign, or nil. It may offer less than the record's own.
	Try *recordpb.Try
	// Counted means that the try was added to the day's spending.
	Counted bool
	// Refusal is the rule that it breaks, if it does.
	Refusal error
	// Changes are to be made to the record, in order, and before any signature is added.
	Changes []func(*lifecycle.Record) bool
}

// Admit holds a record's order against the rules, before any nonce is taken. It changes day, and not the record.
func (r Rules) Admit(record *lifecycle.Record, day *recordpb.Spending, now time.Time) Admission {
	var admission Admission
	tx := Unsigned(record.Try, nil, 0)
	// A nonce that is taken must be spent, so its order gets a price that may be signed.
	if ceiling := r.Ceiling(tx); ceiling != nil && record.Try.Nonce != nil {
		lower := func(record *lifecycle.Record) bool { return lifecycle.Lower(record, ceiling) }
		admission.Changes = append(admission.Changes, lower)
		record = proto.CloneOf(record)
		lower(record)
		tx = Unsigned(record.Try, nil, 0)
	}

	funded := lifecycle.Funded(record)
	err := r.Check(tx)
	switch {
	case err != nil:
	case !funded:
		// An issue that is not paid for is only asked about. Its day's caps count it when it is signed.
		_, err = r.Spend(proto.CloneOf(day), tx, now)
	case firstSignature(record):
		admission.Counted, err = r.Spend(day, tx, now)
	}

	switch {
	case err != nil:
		forbid := func(record *lifecycle.Record) bool { return lifecycle.Forbid(record, err.Error(), now) }
		admission.Changes = append(admission.Changes, forbid)
		admission.Refusal = err
	case !funded:
		approve := func(record *lifecycle.Record) bool { return lifecycle.Approve(record, now) }
		admission.Changes = append(admission.Changes, approve)
	default:
		admission.Try = record.Try
	}
	return admission
}

// firstSignature reports whether the try's key has signed nothing for the record. The caps count a transaction once,
// whatever its tries and attempts.
func firstSignature(record *lifecycle.Record) bool {
	byThisKey := func(attempt *txmeshv1.Attempt) bool { return attempt.Signer == record.Try.Signer }
	return record.Try.Nonce == nil && !slices.ContainsFunc(record.Transaction.Attempts, byThisKey)
}

// Unsigned makes the transaction that a try's order asks for. The rules are held against this, and not the request.
// They read neither its chain id nor its nonce.
func Unsigned(try *recordpb.Try, chainID *big.Int, nonce uint64) *types.Transaction {
	order := try.Order
	target, value, data := try.To, units.Stored(try.Value), try.Data
	list := accesslist.Stored(try.AccessList)
	if order.Kind == lifecycle.Cancellation {
		target, value, data = try.Signer, new(big.Int), nil
		list = nil
	}
	var to *common.Address
	if target != "" {
		to = new(common.HexToAddress(target))
	}
	feeCap := units.Stored(order.FeeCap)
	if order.Legacy && list != nil {
		return types.NewTx(&types.AccessListTx{
			ChainID:    chainID,
			Nonce:      nonce,
			To:         to,
			Value:      value,
			Data:       data,
			AccessList: list,
			Gas:        order.GasLimit,
			GasPrice:   feeCap,
		})
	}
	if order.Legacy {
		return types.NewTx(&types.LegacyTx{
			Nonce:    nonce,
			To:       to,
			Value:    value,
			Data:     data,
			Gas:      order.GasLimit,
			GasPrice: feeCap,
		})
	}
	return types.NewTx(&types.DynamicFeeTx{
		ChainID:    chainID,
		Nonce:      nonce,
		To:         to,
		Value:      value,
		Data:       data,
		AccessList: list,
		Gas:        order.GasLimit,
		GasFeeCap:  feeCap,
		GasTipCap:  units.Stored(order.Tip),
	})
}
