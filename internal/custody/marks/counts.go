package marks

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/core/recordpb"
)

const (
	countsName = "counts"
	// maxRecent is the charges of a few batches, which is as far back as a nonce is signed for again.
	maxRecent = 1024
)

// Payment is what is about to be signed at one nonce of one lane.
type Payment struct {
	Lane    string
	Nonce   uint64
	Charges []policy.Charge
}

// Count adds payments to the day's mark, before they are signed. If any would pass a cap, it adds none, and returns
// the refusals by their places.
func (m *Marks) Count(ctx context.Context, payments []Payment, now time.Time) (refusals map[int]error, err error) {
	if m == nil || !slices.ContainsFunc(payments, func(p Payment) bool { return len(p.Charges) > 0 }) {
		return nil, nil
	}
	mark := new(recordpb.DayMark)
	err = m.update(ctx, countsName, mark, func() bool {
		refusals = count(mark, payments, now)
		return len(refusals) == 0
	})
	return refusals, err
}

// count charges a nonce only for what it was not charged before. A write of the signer's can be lost, and the nonce
// signed for again, but only one transaction can be mined at it.
func count(mark *recordpb.DayMark, payments []Payment, now time.Time) map[int]error {
	totals, today := map[string]string{}, policy.Today(mark.Day, now)
	if today == mark.Day {
		maps.Copy(totals, mark.Totals)
	} else {
		mark.Recent = nil
	}
	charged := map[uint64]decimal.Decimal{}
	for _, counted := range mark.Recent {
		charged[counted.Slot], _ = decimal.NewFromString(counted.Amount)
	}
	refusals := map[int]error{}
	for i, payment := range payments {
		after := map[string]string{}
		var recent []*recordpb.CountedNonce
		for _, charge := range payment.Charges {
			slot := slotOf(payment, charge)
			more := charge.Amount.Sub(charged[slot])
			if !more.IsPositive() {
				continue
			}
			var err error
			if after[charge.Counter], err = charge.Add(totals[charge.Counter], more); err != nil {
				refusals[i] = err
			}
			recent = append(recent, &recordpb.CountedNonce{Slot: slot, Amount: charge.Amount.String()})
		}
		if refusals[i] == nil {
			maps.Copy(totals, after)
			mark.Recent = append(mark.Recent, recent...)
		}
	}
	mark.Day, mark.Totals = today, totals
	mark.Recent = mark.Recent[max(len(mark.Recent)-maxRecent, 0):]
	return refusals
}

func slotOf(payment Payment, charge policy.Charge) uint64 {
	digest := sha256.Sum256(fmt.Appendf(nil, "%s %d %s", payment.Lane, payment.Nonce, charge.Counter))
	return binary.BigEndian.Uint64(digest[:])
}
