package explain

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// IsOutbid reports whether even the slow part of the market pays more than a record's newest attempt.
func IsOutbid(r *lifecycle.Record, s Situation) bool {
	return s.Market != nil && lifecycle.Unmined(r) && s.Market.Outbids(lifecycle.FeesOf(lifecycle.Newest(r)))
}

// unmined is for a record that a node has taken, and that waits for no other nonce.
func unmined(r *lifecycle.Record, s Situation) reason {
	if r.Ledger {
		return reason{code: Unmined, words: "the ledger has taken it, and has not made it final yet", routine: true}
	}
	words := "it is not mined yet"
	if blocks := blocksWaited(r, s); blocks != nil {
		words = fmt.Sprintf("it has waited %s, and %s", counted(*blocks, "block"), offer(r, s))
	}
	words += replacement(r, s)
	if IsOutbid(r, s) {
		return reason{code: Outbid, words: "it is outbid: " + words}
	}
	return reason{code: Unmined, words: words, routine: !overdue(r, s)}
}

// lateBlocks is how far the chain may pass the block of a replacement before that counts as missed.
const lateBlocks = 10

func overdue(r *lifecycle.Record, s Situation) bool {
	block, _ := replacementDue(r, s)
	return block != nil && s.Head > *block+lateBlocks
}

func behind(r *lifecycle.Record, s Situation) reason {
	if s.Front.Record == nil {
		const format = "nonce %d of %s comes first, and no transaction holds it; the replacer fills such a gap"
		return reason{code: NonceGap, words: fmt.Sprintf(format, s.Front.Nonce, s.Front.Signer)}
	}
	words := s.Front.words(s)
	if blocks := blocksWaited(r, s); blocks != nil {
		words = fmt.Sprintf("it has waited %s behind another nonce: %s", counted(*blocks, "block"), words)
	}
	return reason{code: BehindNonce, words: words, routine: s.Front.routine(s)}
}

func (f *Front) outbid(s Situation) bool { return IsOutbid(f.Record, s) }

// routine reports whether nothing is known to be wrong with it.
func (f *Front) routine(s Situation) bool {
	return !f.outbid(s) && !overdue(f.Record, s) && f.Record.Transaction.HeldBy == ""
}

// words tells no more of another client's transaction than the chain's pool does.
func (f *Front) words(s Situation) string {
	subject := fmt.Sprintf("nonce %d", f.Nonce)
	if f.OwnID != "" {
		subject += ", transaction " + f.OwnID + ","
	}
	if held := f.Record.Transaction.HeldBy; held != "" && f.OwnID != "" {
		return subject + " is held: " + held
	}
	if f.outbid(s) {
		return subject + " is outbid" + replacement(f.Record, s)
	}
	return subject + " is not mined yet" + replacement(f.Record, s)
}

func (f *Front) futility() string {
	switch {
	case f.OwnID == "":
		return fmt.Sprintf("nonce %d must be mined first, and is not this client's to speed up", f.Nonce)
	case f.Record.Transaction.HeldBy != "":
		return fmt.Sprintf("nonce %d must be mined first, and is held: %s", f.Nonce, f.Record.Transaction.HeldBy)
	}
	return ""
}

func offer(r *lifecycle.Record, s Situation) string {
	offered, market := lifecycle.FeesOf(lifecycle.Newest(r)), s.Market
	if market.Legacy {
		return fmt.Sprintf("offers %s where the market pays %s", units.Gwei(offered.Cap), units.Gwei(market.Least()))
	}
	return fmt.Sprintf("offers up to %s with a tip of %s, where the base fee is %s and the market tips %s",
		units.Gwei(offered.Cap), units.Gwei(offered.Tip), units.Gwei(market.Base), units.Gwei(market.Tips[fees.Slow]))
}

// replacement is a clause that says when the record is replaced, or empty.
func replacement(r *lifecycle.Record, s Situation) string {
	block, at := replacementDue(r, s)
	switch {
	case block == nil:
		return ""
	case overdue(r, s):
		const format = "; its replacement was due at block %d, so the pending-watcher or the replacer may be down"
		return fmt.Sprintf(format, *block)
	case at != nil:
		return fmt.Sprintf("; it is replaced at block %d or at %s, whichever comes first", *block, moment(at.AsTime()))
	}
	return fmt.Sprintf("; it is replaced at block %d", *block)
}

// replacementDue is when lifecycle.Due finds the first record of a lane stuck. It is nil for one that is not replaced.
func replacementDue(r *lifecycle.Record, s Situation) (block *uint64, at *timestamppb.Timestamp) {
	newest := lifecycle.Newest(r)
	if !lifecycle.Unmined(r) || newest.SentAt == nil || lifecycle.IsRaw(r) || r.Ledger || r.Transaction.HeldBy != "" {
		return nil, nil
	}
	if !s.Stops.Allow(lifecycle.Transact) {
		return nil, nil
	}
	if s.Rules.After > 0 {
		at = timestamppb.New(newest.SentAt.AsTime().Add(s.Rules.After))
	}
	return new(newest.SentAtBlock + s.Rules.AfterBlocks + 1), at
}

func blocksWaited(r *lifecycle.Record, s Situation) *uint64 {
	if s.Market == nil || !lifecycle.Unmined(r) {
		return nil
	}
	for _, attempt := range lifecycle.Attempts(r) {
		if attempt.SentAt != nil {
			return new(s.Head - min(s.Head, attempt.SentAtBlock))
		}
	}
	return nil
}

func addMarket(hold *txmeshv1.Hold, r *lifecycle.Record, s Situation) {
	first := r
	if s.Front != nil {
		first = s.Front.Record
	}
	hold.ReplaceAtBlock, hold.ReplaceAt = replacementDue(first, s)
	hold.BlocksWaited = blocksWaited(r, s)
	if s.Market != nil && lifecycle.Unmined(r) {
		newest := lifecycle.Newest(r)
		hold.Price = &txmeshv1.Price{
			MaxFeePerGas:         newest.MaxFeePerGas,
			MaxPriorityFeePerGas: cmp.Or(newest.MaxPriorityFeePerGas, newest.MaxFeePerGas),
			BaseFee:              s.Market.Base.String(),
			MarketTip:            s.Market.Tips[fees.Slow].String(),
		}
	}
}

func counted(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
