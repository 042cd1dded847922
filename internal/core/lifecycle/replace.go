package lifecycle

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
)

// Rules are a chain's limits on replacing.
type Rules struct {
	AfterBlocks uint64
	// After is zero when only blocks count.
	After          time.Duration
	Ceiling        *big.Int
	MarketMultiple uint64
}

// Cause is why a try needs another attempt.
type Cause string

// The causes, as the history words them.
const (
	NoCause     Cause = ""
	Stopping    Cause = "to stop it"
	Withdrawing Cause = "to leave out a request that is stopping"
	Hurrying    Cause = "speed-up"
	Stuck       Cause = "stuck"
	Outbid      Cause = "below the market, behind a stuck transaction"
	Underpriced Cause = "refused as underpriced"
	GasTooLow   Cause = "refused for too little gas"
	OverLimit   Cause = "refused for its total fee"
	Invalid     Cause = "refused for good"
)

const (
	// refusalPause keeps a node that refuses everything from driving the fees to the ceiling at once.
	refusalPause = time.Second
	// bumpPercent leaves room for pools that want a little more than the usual ten.
	bumpPercent = 15
	// maxAttempts bounds a record. Cancellations may go on past it, as far as the ceiling lets them.
	maxAttempts = 300
)

// Due says why the record needs another attempt now. Only the first unmined transaction of a lane can be
// stuck: the others wait for it, whatever they pay.
func Due(r *Record, rules Rules, first bool, head uint64, now time.Time) Cause {
	if IsRaw(r) || !Unmined(r) || r.Try.Order != nil {
		return NoCause
	}
	newest, refusal := Newest(r), r.Try.Refusal
	paused := now.Sub(newest.SignedAt.AsTime()) >= refusalPause
	since := newest.SignedAt
	if newest.SentAt != nil {
		since = newest.SentAt
	}
	offered := refusal != recordpb.Refusal_REFUSAL_NO_FUNDS && (newest.SentAt != nil || newest.Refusal != "")
	overdue := head > newest.SentAtBlock+rules.AfterBlocks ||
		(rules.After > 0 && now.Sub(since.AsTime()) >= rules.After)
	switch {
	case owesCancellation(r):
		return Stopping
	case owesWithdrawal(r):
		return Withdrawing
	case r.Try.SpeedUp:
		return Hurrying
	case paused && refusal == recordpb.Refusal_REFUSAL_UNDERPRICED:
		return Underpriced
	case paused && refusal == recordpb.Refusal_REFUSAL_FEE_LIMIT:
		return OverLimit
	case paused && refusal == recordpb.Refusal_REFUSAL_GAS_TOO_LOW:
		return GasTooLow
	case paused && refusal == recordpb.Refusal_REFUSAL_INVALID && newest.Kind != Cancellation:
		return Invalid
	case first && offered && overdue:
		return Stuck
	case r.Hurried && r.Hold == recordpb.Hold_HOLD_FEE_CEILING:
		// A speed-up that a limit refused is served once the limit is raised.
		return Hurrying
	}
	return NoCause
}

// Quote is what the chain says now of the things that a replacement depends on.
type Quote struct {
	Market  fees.Market
	Balance *big.Int
	// CancelGas is the limit for a cancellation.
	CancelGas uint64
	// FreshGas is the limit by a new estimate, for GasTooLow. It is zero if the call now reverts.
	FreshGas uint64
}

// Replace orders the next attempt at the same nonce, or notes why there can be none. The earlier attempts
// stay valid, and any of them may be the one that is mined.
func Replace(r *Record, cause Cause, quote Quote, rules Rules, now time.Time) bool {
	if cause == NoCause || IsRaw(r) || !Unmined(r) || r.Try.Order != nil {
		return false
	}
	newest, changed := Newest(r), r.Try.SpeedUp
	r.Try.SpeedUp = false
	hopeless := cause == Invalid || (cause == GasTooLow && quote.FreshGas <= newest.GasLimit)
	forgetFeeLimit(r, now)
	if cause == OverLimit {
		learnFeeLimit(r, quote.Market)
		hopeless = feeLimitPerGas(r, newest.GasLimit).Cmp(quote.Market.Least()) < 0 && !anyTaken(r)
	}
	if newest.Kind != Cancellation && hopeless {
		stop(r, Failed, ReasonRefused, "the node refused it: "+newest.Refusal, now)
		cause, changed = Stopping, true
	}

	kind, gas := Replacement, newest.GasLimit
	switch {
	case r.Stop != nil && cause == GasTooLow && quote.CancelGas <= gas:
		return changed
	case r.Stop != nil:
		kind, gas = Cancellation, quote.CancelGas
	case cause == GasTooLow:
		gas = quote.FreshGas
	}

	offer, limit, ok := reprice(r, cause, gas, quote.Market, rules)
	gratis := quote.Market.Free && quote.Balance.Sign() == 0 && FeesOf(newest).Cap.Sign() == 0
	if gratis && (gas != newest.GasLimit || owesCancellation(r)) {
		// An empty key can sign other bytes at no price, and none at a higher one.
		offer, ok = FeesOf(newest), true
	}
	cost := fees.Cost(gas, cmp.Or(offer.Cap, new(big.Int)), units.Stored(r.Try.Value))
	cost.Add(cost, quote.Market.DataFee(PayloadSize(r.Try)))
	barred := !ok || len(r.Transaction.Attempts) >= maxAttempts || cost.Cmp(quote.Balance) > 0
	switch {
	case barred && owesWithdrawal(r):
		// A cancellation may pass the limits, and the other members are planned anew.
		return stop(r, Cancelled, ReasonCancelled, "its pack cannot be replaced without a request that is stopping", now)
	case !ok:
		return Hold(r, recordpb.Hold_HOLD_FEE_CEILING, "higher fees would pass "+limit) || changed
	case kind == Replacement && len(r.Transaction.Attempts) >= maxAttempts:
		return Hold(r, recordpb.Hold_HOLD_FEE_CEILING,
			fmt.Sprintf("it has had %d attempts, and gets no more", maxAttempts)) || changed
	case kind == Replacement && cost.Cmp(quote.Balance) > 0:
		return Hold(r, recordpb.Hold_HOLD_NO_FUNDS, r.Try.Signer+" cannot afford higher fees") || changed
	}
	r.Try.Order = NewOrder(kind, gas, offer, quote.Market.Legacy)
	verb := "replacing"
	if kind == Cancellation {
		verb = "cancelling"
	}
	step(r, r.Transaction.State, now, fmt.Sprintf("%s at up to %s (%s)", verb, units.Gwei(offer.Cap), cause))
	return true
}

// reprice returns the next offer, or the name of the limit that forbids one.
func reprice(
	r *Record, cause Cause, gas uint64, market fees.Market, rules Rules,
) (offer fees.Fees, limit string, ok bool) {
	old := FeesOf(Newest(r))
	target := market.Price(SpeedOf(r))
	percent := uint64(bumpPercent)
	ceiling, limit := rules.Ceiling, "max-fee, "+units.Gwei(rules.Ceiling)
	if r.Stop != nil {
		// A transaction at the ceiling could never be cancelled if its cancellation had to stay under it.
		if owesCancellation(r) {
			ceiling = fees.Max(ceiling, old.Cap)
		}
		ceiling = fees.Raise(ceiling, fees.MinBumpPercent)
		target = market.Price(fees.Fast)
	}
	if r.Try.FeeLimit != "" && feeLimitPerGas(r, gas).Cmp(ceiling) < 0 {
		ceiling = feeLimitPerGas(r, gas)
		limit = "the node's limit on a transaction's fee, " + units.Ether(units.Stored(r.Try.FeeLimit))
	}
	if r.Try.Refusal == recordpb.Refusal_REFUSAL_FEE_LIMIT && r.Try.FeeLimit != "" {
		offer = lowerOffer(r, target, ceiling)
		return offer, limit, offer.Cap.Sign() > 0 && offer.Cap.Cmp(market.Least()) >= 0
	}
	switch cause {
	case Stuck:
		// The fee cap is rarely what a builder passes over, so the tip rises faster.
		target.Tip = fees.Max(target.Tip, fees.Max(fees.Raise(old.Tip, 50), new(big.Int).Rsh(market.Base, 4)))
		if market.Legacy {
			target.Tip = target.Cap
		}
		// A node that takes everything and includes nothing must not draw the fees up to the ceiling. But a cap
		// from a spike that has passed must not pin a tip that the market really outbids.
		relative := new(big.Int).Mul(market.Price(fees.Fast).Cap, new(big.Int).SetUint64(rules.MarketMultiple))
		if relative.Cmp(ceiling) < 0 && !market.Outbids(old) {
			ceiling = relative
			limit = fmt.Sprintf("max-market-multiple, %d times the market", rules.MarketMultiple)
		}
	case Underpriced:
		if market.Floor == nil || market.Floor.Cmp(old.Tip) <= 0 {
			percent = 25 << min(refusedInARow(r)-1, 3)
		}
	default:
	}
	offer, ok = fees.Bump(old, target, percent, ceiling)
	return offer, limit, ok
}

func refusedInARow(r *Record) int {
	count := 0
	for _, attempt := range slices.Backward(Attempts(r)) {
		if attempt.Refusal == "" {
			break
		}
		count++
	}
	return max(count, 1)
}
