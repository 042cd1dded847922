package sim

import (
	"context"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/audit"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

var (
	packerAddress = common.HexToAddress("0x9090909090909090909090909090909090909090")
	packKey       = []byte("the simulator's")
)

// member is what the model packer did with one move.
type member struct {
	audit.Member
	tag []byte
	gas int64
}

func (w *world) storePackKey() {
	_, err := store.Meshes.Update(context.Background(), store.New(w.log), store.Only, func(mesh *recordpb.Mesh) bool {
		mesh.PackKey = packKey
		return true
	})
	must(err)
}

// evaluatePack makes each move on what the earlier ones have left, within its own gas.
func (s state) evaluatePack(tx *transaction, o outcome) outcome {
	s = s.clone()
	for words := range slices.Chunk(tx.data[4+2*32:], 6*32) {
		word := func(i int) []byte { return words[32*i:][:32] }
		limit := new(big.Int).SetBytes(word(5)).Int64()
		if tx.gas != 0 && tx.gas-o.gas < limit*64/63+10_000 {
			break
		}
		call := &transaction{from: packerAddress, to: common.BytesToAddress(word(1))}
		call.data = slices.Concat([]byte(transferFrom), word(2), word(3), word(4))
		call.gas = limit + s.intrinsicGas(call)
		own := s.evaluate(call)
		ran := member{tag: word(0), gas: own.gas - s.intrinsicGas(call)}
		ran.Succeeded, ran.Transfers = own.succeeded(), own.moved
		s.move(own.moved)
		o.gas, o.moved, o.members = o.gas+ran.gas+2000, append(o.moved, own.moved...), append(o.members, ran)
	}
	return o
}

func transferLogs(moves []audit.Transfer) (logs []chain.Log) {
	for _, move := range moves {
		topics := []common.Hash{transferTopic, common.BytesToHash(move.From[:]), common.BytesToHash(move.To[:])}
		logs = append(logs, chain.Log{Address: move.Token, Topics: topics, Data: common.BigToHash(move.Amount).Bytes()})
	}
	return logs
}

func (o outcome) logs() (logs []chain.Log) {
	if o.members == nil {
		return transferLogs(o.moved)
	}
	for _, m := range o.members {
		ending := chain.Log{Address: packerAddress, Topics: []common.Hash{audit.MovedTopic}}
		ending.Data = slices.Concat(m.tag, common.BigToHash(bigOf(m.gas)).Bytes())
		if !m.Succeeded {
			ending.Topics[0] = audit.RevertedTopic
			ending.Data = slices.Concat(ending.Data, common.Hash{31: 96}.Bytes(), make([]byte, 32))
		}
		logs = append(append(logs, transferLogs(m.Transfers)...), ending)
	}
	return logs
}

func (o outcome) audited() (members []audit.Member) {
	for _, m := range o.members {
		members = append(members, m.Member)
	}
	return members
}

// paid reports whether a pack has paid the request with an id.
func (o outcome) paid(id string) bool {
	tag := token.TagOf(packKey, id)
	return slices.ContainsFunc(o.members, func(m member) bool { return m.Succeeded && token.Tag(m.tag) == tag })
}

// checkPacked demands of a new attempt that nothing which it would pay is in a pack whose nonce may yet be spent.
func (wt *witness) checkPacked(r *recordpb.Record, a *txmeshv1.Attempt) {
	ids := []string{r.Transaction.Id}
	for _, m := range r.Pack.GetMembers() {
		ids = append(ids, m.Id)
	}
	at := slot{a.Signer, a.Nonce}
	for _, id := range ids {
		if earlier, packed := wt.packed[id]; packed && earlier != at {
			spent := spender(wt.w.chain.final, common.HexToAddress(earlier.signer), earlier.nonce)
			if spent == nil || spent.paid(id) {
				wt.w.fail("guarantee 2: %s is signed at nonce %d, and its pack at nonce %d is live or has paid it", id,
					at.nonce, earlier.nonce)
			}
		}
		if r.Pack != nil {
			wt.packed[id] = at
		}
	}
}
