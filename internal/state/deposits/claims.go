package deposits

import (
	"context"
	"errors"
	"math/big"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	field = "redeem.deposit"
	// maxClaims bounds what one redeem reads.
	maxClaims = 100
)

// claimed is named by a deposit's id. Garbage there is an error, since it may hide a redeem.
var claimed = store.Collection[*recordpb.Claims]{Prefix: "claims."}

// Claim checks a new redeem against its deposit, and returns what must be stored in one write with its record. Of two
// redeems that are checked at once, only one can then be stored.
func (d Deposits) Claim(ctx context.Context, r *lifecycle.Record) (store.Pending, error) {
	id := r.Transaction.Request.GetRedeem().GetDeposit()
	record, err := d.Find(ctx, r.Client, id)
	if err != nil {
		return nil, err
	}
	if err := fits(r, record.GetDeposit()); err != nil {
		return nil, err
	}
	document, err := claimed.Fetch(ctx, d.Store, id)
	if errors.Is(err, store.ErrGarbage) {
		return nil, fault.New(fault.Precondition, field, "the list of its redeems is damaged, so it takes no more")
	} else if err != nil {
		return nil, err
	}
	claims, err := d.standing(ctx, id, document.Value.Claims)
	if err != nil {
		return nil, err
	}
	// A repeat can come this far, and must not count against itself.
	own := claimOf(r)
	same := func(c *recordpb.Claim) bool { return c.TransactionId == own.TransactionId }
	if i := slices.IndexFunc(claims, same); i >= 0 {
		// One with a smaller amount is withdrawn only after its claim is stored, so the first one's amount must stay.
		if units.Stored(claims[i].BaseUnits).Cmp(units.Stored(own.BaseUnits)) > 0 {
			own = claims[i]
		}
		claims = slices.Delete(claims, i, i+1)
	}
	switch left := remaining(record, claims); {
	case units.Stored(r.Token.Amount).Cmp(left) > 0:
		return nil, fault.New(fault.Precondition, field, "has %s of its %s %s left to redeem",
			units.Whole(left, uint8(record.Decimals)), record.Deposit.Amount, record.Deposit.Token)
	case len(claims) >= maxClaims:
		return nil, fault.New(fault.Precondition, field, "has %d redeems, the most allowed", maxClaims)
	}
	claims = append(claims, own)
	document.Value.Claims = claims
	return document, nil
}

func claimOf(r *lifecycle.Record) *recordpb.Claim {
	return &recordpb.Claim{TransactionId: r.Transaction.Id, BaseUnits: r.Token.GetAmount()}
}

func fits(r *lifecycle.Record, deposit *txmeshv1.Deposit) error {
	switch {
	case deposit == nil:
		return fault.New(fault.Invalid, field, "none of your deposits has this id")
	case deposit.Chain != r.Transaction.Chain:
		return fault.New(fault.Invalid, field, "is on %s, and this redeem is on %s", deposit.Chain, r.Transaction.Chain)
	case deposit.Contract != r.Token.GetContract():
		return fault.New(fault.Invalid, field, "is of %s at %s, and this redeem is of another token", deposit.Token,
			deposit.Contract)
	case deposit.To != lifecycle.Holder(r):
		return fault.New(fault.Invalid, field, "arrived at %s, and this redeem is from %s", deposit.To,
			lifecycle.Holder(r))
	}
	return nil
}

// burntNothing reports whether a redeem has surely ended without taking tokens.
func burntNothing(r *lifecycle.Record) bool {
	tx := r.GetTransaction()
	return lifecycle.Terminal(tx.GetState()) && tx.State != lifecycle.Succeeded &&
		tx.Failure.GetReason() != lifecycle.ReasonEffectUnconfirmed
}

// standing returns the claims that have taken part of a deposit, or still may.
func (d Deposits) standing(ctx context.Context, id string, claims []*recordpb.Claim) ([]*recordpb.Claim, error) {
	ids := make([]string, len(claims))
	for i, claim := range claims {
		ids[i] = claim.TransactionId
	}
	records, err := d.Read(ctx, ids, false)
	if err != nil {
		return nil, err
	}
	var standing []*recordpb.Claim
	for i, record := range records {
		if !burntNothing(record.Record) {
			standing = append(standing, claims[i])
		}
	}
	if d.Books.DB == nil || d.Owner().RestoredNs == 0 {
		return standing, nil
	}
	// The backup lacks the claims of later redeems, and the archive may have those.
	filter := books.Filter{Terms: []books.Term{books.Deposit.Of(id)}}
	for found, err := range d.Books.DB.Search(ctx, filter, books.Newest, maxClaims) {
		if err != nil {
			return nil, err
		}
		if !slices.Contains(ids, found.ID()) && !burntNothing(found.Record) {
			standing = append(standing, claimOf(found.Record))
		}
	}
	return standing, nil
}

func remaining(record *recordpb.DepositRecord, claims []*recordpb.Claim) *big.Int {
	left := units.Stored(record.Deposit.BaseUnits)
	for _, claim := range claims {
		left.Sub(left, units.Stored(claim.BaseUnits))
	}
	if left.Sign() < 0 {
		return new(big.Int)
	}
	return left
}

// Show returns deposits as clients see them. One whose claims are damaged has nothing remaining.
func (d Deposits) Show(ctx context.Context, records ...*recordpb.DepositRecord) ([]*txmeshv1.Deposit, error) {
	shown := make([]*txmeshv1.Deposit, len(records))
	for i, record := range records {
		shown[i] = proto.CloneOf(record.Deposit)
		shown[i].Remaining, shown[i].RedeemIds = "0", nil
		document, err := claimed.Fetch(ctx, d.Store, record.Deposit.Id)
		if errors.Is(err, store.ErrGarbage) {
			continue
		} else if err != nil {
			return nil, err
		}
		claims, err := d.standing(ctx, record.Deposit.Id, document.Value.Claims)
		if err != nil {
			return nil, err
		}
		shown[i].Remaining = units.Whole(remaining(record, claims), uint8(record.Decimals))
		for _, claim := range claims {
			shown[i].RedeemIds = append(shown[i].RedeemIds, claim.TransactionId)
		}
	}
	return shown, nil
}
