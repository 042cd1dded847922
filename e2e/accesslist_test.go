package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// listing pays a wei, with an access list that has the account twice, and so many keys.
func listing(to common.Address, keys byte) *rig.Request {
	entry := &txmeshv1.AccessListEntry{Address: to.Hex()}
	for key := range keys {
		entry.StorageKeys = append(entry.StorageKeys, common.Hash{keys - key}.Hex())
	}
	list := []*txmeshv1.AccessListEntry{entry, {Address: to.Hex()}}
	return rig.Call(&txmeshv1.Call{To: to.Hex(), Value: "1", AccessList: list})
}

// accessListsAreSigned leaves it to the auditor to compare the list on the chain with the request's.
func accessListsAreSigned(t *testing.T, s *stack) {
	alice := rig.Fresh()
	request := listing(alice, 100)
	tx := s.Succeed(s.Submit(request))
	equal(t, "gas, attempts and retries", fmt.Sprint(tx.Certificate.GasUsed, len(tx.Attempts), tx.Retries),
		fmt.Sprint(21_000+2*2400+100*1900, 1, 0))
	equal(t, "a repeat", s.Submit(request), tx.Id)
	other := listing(alice, 99)
	other.IdempotencyKey = request.IdempotencyKey
	_, err := s.API.SubmitTransaction(s.Context(), other)
	equal(t, "the same key with another list", status.Code(err), codes.AlreadyExists)
}

func TestAnAccessListIsKeptByAReplacementLeftOutOfACancellationAndRecovered(t *testing.T) {
	withBackup(t, 2, func(r restored) {
		alice := rig.Fresh()
		r.Node.Pause()
		// They differ in their lists alone, and the last two have no nonce at the backup.
		ids := r.SubmitAll([]*rig.Request{listing(alice, 1), listing(alice, 2), listing(alice, 3), listing(alice, 4)})
		hurried, stopped := ids[0], ids[1]
		r.Until(stopped, "sent", attempts(1))
		r.Command("backup", r.file)

		r.REST(http.MethodPost, "/v1/transactions/"+hurried+":speed-up", "")
		r.REST(http.MethodPost, "/v1/transactions/"+stopped+":cancel", "")
		listOf := func(id string) types.AccessList {
			hash := r.Until(id, "replaced", attempts(2)).Attempts[1].Hash
			return rig.Ask[*types.Transaction](r.Node, "eth_getTransactionByHash", hash).AccessList()
		}
		equal(t, "the replacement's entries", len(listOf(hurried)), 2)
		equal(t, "the cancellation's entries", len(listOf(stopped)), 0)
		r.Node.Resume()
		var before []*rig.Transaction
		for _, id := range ids {
			before = append(before, r.Until(id, "ended", rig.Ended))
		}

		r.lose()
		r.Command("restore", r.file)
		r.dev.Start()
		contains(t, r.recover(), "alpha: 0 doubtful")
		for _, was := range before {
			now := r.Until(was.Id, "ended", rig.Ended)
			equal(t, "the outcome", fmt.Sprint(now.State, now.Certificate.Hash), fmt.Sprint(was.State, was.Certificate.Hash))
		}
		equal(t, "alice", r.Node.Balance(alice).Int64(), 3)
	})
}
