package lifecycle

import (
	"math/big"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// mendedByRepricing reports whether the replacer answers a refusal with another offer, so that nobody need know.
func mendedByRepricing(refusal recordpb.Refusal) bool {
	return refusal == recordpb.Refusal_REFUSAL_UNDERPRICED || refusal == recordpb.Refusal_REFUSAL_FEE_LIMIT
}

// learnFeeLimit notes what a node's refusal of the newest attempt shows of its limit on the total fee.
func learnFeeLimit(r *Record, market fees.Market) {
	newest := Newest(r)
	refused := fees.Cost(newest.GasLimit, FeesOf(newest).Cap, new(big.Int))
	needed := fees.Cost(newest.GasLimit, fees.Raise(market.Least(), fees.MinBumpPercent), new(big.Int))
	r.Try.FeeLimit = fees.TotalLimit(newest.Refusal, refused, needed).String()
}

// feeLimitHolds is the least time for which a limit is believed.
const feeLimitHolds = 30 * time.Second

// forgetFeeLimit lets the next offer test an old limit, which may have been a guess or one node's alone. Otherwise it
// could jam the lane for good. A test that fails costs two attempts, so each waits as long as the try has lasted.
func forgetFeeLimit(r *Record, now time.Time) {
	first, newest := Attempts(r)[0].SignedAt.AsTime(), Newest(r).SignedAt.AsTime()
	refused := r.Try.Refusal == recordpb.Refusal_REFUSAL_FEE_LIMIT
	if !refused && now.Sub(newest) >= max(newest.Sub(first), feeLimitHolds) {
		r.Try.FeeLimit = ""
	}
}

func feeLimitPerGas(r *Record, gas uint64) *big.Int {
	return new(big.Int).Div(units.Stored(r.Try.FeeLimit), new(big.Int).SetUint64(max(gas, 1)))
}

// anyTaken reports whether a node has taken one of the try's attempts.
func anyTaken(r *Record) bool {
	return slices.ContainsFunc(Attempts(r), func(a *txmeshv1.Attempt) bool { return a.SentAt != nil })
}

// lowerOffer follows one that was over the node's limit. It is the refused one or the target, as far as the ceiling
// allows, and so outbids an earlier attempt if any offer can.
func lowerOffer(r *Record, target fees.Fees, ceiling *big.Int) fees.Fees {
	old := FeesOf(Newest(r))
	offer := fees.Fees{Cap: fees.Max(old.Cap, target.Cap), Tip: fees.Max(old.Tip, target.Tip)}.Under(ceiling)
	// Equal fees would give an earlier attempt's hash.
	repeats := func(a *txmeshv1.Attempt) bool { return FeesOf(a).Cap.Cmp(offer.Cap) == 0 }
	for offer.Cap.Sign() > 0 && slices.ContainsFunc(Attempts(r), repeats) {
		offer = offer.Under(new(big.Int).Sub(offer.Cap, big.NewInt(1)))
	}
	return offer
}

// lowered reports whether the newest attempt offers less than the one before it.
func lowered(r *Record) bool {
	attempts := Attempts(r)
	n := len(attempts)
	return n > 1 && FeesOf(attempts[n-1]).Cap.Cmp(FeesOf(attempts[n-2]).Cap) < 0
}
