package audit

import (
	"bytes"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// The packer's function, and the events with which it ends each member.
var (
	PackSelector  = crypto.Keccak256([]byte("pack((bytes16,address,address,address,uint256,uint32)[])"))[:4]
	MovedTopic    = crypto.Keccak256Hash([]byte("Moved(bytes16,uint256)"))
	RevertedTopic = crypto.Keccak256Hash([]byte("Reverted(bytes16,uint256,bytes)"))
)

// Member is one request's part of a pack.
type Member struct {
	Succeeded bool
	Transfers []Transfer
}

func isPack(m Mined) bool { return bytes.HasPrefix(m.Data, PackSelector) }

func packed(tx *txmeshv1.Transaction, hash string) bool {
	return slices.ContainsFunc(tx.Attempts, func(a *txmeshv1.Attempt) bool { return a.Hash == hash && a.PackSize > 0 })
}

// takeMember returns, as a transaction of its own, the member of a pack that a claim says was its payment. The auditor
// cannot read tags, so any that did the same will do. One that no claim takes was paid in excess.
func (a *auditor) takeMember(claim Claim) *Mined {
	tx := claim.Transaction
	pack := a.byHash[common.HexToHash(tx.Certificate.GetHash())]
	succeeded := tx.State == txmeshv1.State_STATE_SUCCEEDED
	if pack == nil || (!succeeded && tx.Failure.GetReason() != "EFFECT_UNCONFIRMED") {
		return nil
	}
	for i := range pack.Members {
		member, alone := &pack.Members[i], *pack
		if !member.Succeeded || a.taken[member] {
			continue
		}
		alone.Transfers = member.Transfers
		if (succeeded && a.matches(claim.Request, &alone)) || (!succeeded && len(member.Transfers) == 0) {
			a.taken[member] = true
			return &alone
		}
	}
	return nil
}

func (a *auditor) judgeLeftOver(pack Mined) {
	for i := range pack.Members {
		if member := &pack.Members[i]; member.Succeeded && !a.taken[member] && (a.Unclaimed == nil || !a.Unclaimed(pack)) {
			note(&a.PaidTwice, "member %d of the pack %s took effect, and no transaction has it", i, pack.Hash)
		}
	}
}
