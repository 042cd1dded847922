package lifecycle

import (
	"math/big"
	"strings"

	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// The beginnings of the steps that end a try. Records of earlier releases are judged by them.
const (
	revertedOnChain = "reverted on chain: "
	nonceSpent      = "another transaction spent nonce "
)

// SumFees brings total_fee_paid up to date. An earlier release kept only the last certificate, so a record of one may
// lack the fees of its earlier reverts.
func SumFees(r *Record) {
	if r.AliasOf != "" {
		return
	}
	tx := r.Transaction
	charge(r, r.LastRevert)
	charge(r, tx.Certificate)
	var total big.Int
	for _, attempt := range tx.Attempts {
		if attempt.FeePaid != "" {
			total.Add(&total, units.Stored(attempt.FeePaid))
		}
	}
	tx.TotalFeePaid = total.String()
	tx.TotalFeeIncomplete = r.Tries > 1 && lacksFee(r)
}

// charge notes a final certificate's fee in its attempt.
func charge(r *Record, certificate *txmeshv1.Certificate) {
	for _, attempt := range r.Transaction.Attempts {
		if certificate.GetFeePaid() != "" && attempt.Hash == certificate.Hash {
			attempt.FeePaid = certificate.FeePaid
			attempt.BlockNumber = certificate.BlockNumber
			return
		}
	}
}

// lacksFee reports whether more tries have ended without a fee than were displaced, which costs nothing.
func lacksFee(r *Record) bool {
	tx := r.Transaction
	paid := map[uint32]bool{}
	for _, attempt := range tx.Attempts {
		paid[attempt.Try] = paid[attempt.Try] || attempt.FeePaid != ""
	}
	// A try that is under way has no fee yet, and one that ended the record has its certificate unless it was displaced.
	endedSigned := Terminal(tx.State) && len(tx.History) > 1 && tx.History[len(tx.History)-2].State >= Signed
	if r.Try != nil || endedSigned {
		delete(paid, r.Tries)
	}
	unexplained, reverts := 0, 0
	for _, known := range paid {
		if !known {
			unexplained++
		}
	}
	for _, step := range tx.History {
		if step.State == Queued && strings.HasPrefix(step.Detail, nonceSpent) {
			unexplained--
		} else if strings.HasPrefix(step.Detail, revertedOnChain) {
			reverts++
		}
	}
	return reverts > 0 && unexplained > 0
}
