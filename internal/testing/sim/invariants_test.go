package sim

import (
	"bytes"
	"context"
	"crypto/sha256"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/relay/messages"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// witness sees every write and every send, and holds it against the model chain at that instant. It asks
// the lifecycle package nothing, so that a fault there cannot excuse itself.
type witness struct {
	w       *world
	store   *store.Store
	records map[string]*recordpb.Record
	// payloads are the bytes that were stored together with their hash.
	payloads map[common.Hash][]byte
	claims   map[slot]string
	// packed has the nonce of the last pack that each request was signed in.
	packed map[string]slot
	// cancelled holds the ids that a client has asked to cancel, and reverts the targets of calls that a node said
	// revert.
	cancelled          map[string]bool
	reverts            map[string]bool
	acknowledged, live int
	halted             bool
	// stops has the revision of each stop that holds, and writes how often each record was stored.
	stops  map[fault]uint64
	writes map[string]int
	// spent is the tokens that each key has signed for, and loweredAt when the policy's max-fee last fell.
	spent     map[string]int64
	loweredAt time.Duration
	// unsimulated counts, by their target, the simulations that had an unknown error.
	unsimulated map[string]int
	// overtaken counts the tries that were planned while each client's urgent request waited.
	overtaken map[string]int
	// left has the records that are in the archive alone, and repeats those of them that the log has a repeat of.
	left, repeats map[string]bool
}

// maxWrites is far above what a record needs in a seed, and far below what two services make that undo each other.
const maxWrites = 300

type slot struct {
	signer string
	nonce  uint64
}

func newWitness(w *world) witness {
	return witness{
		w: w, store: store.New(w.log, bank.Legs, messages.Open), records: map[string]*recordpb.Record{},
		payloads: map[common.Hash][]byte{},
		claims:   map[slot]string{}, cancelled: map[string]bool{}, reverts: map[string]bool{},
		stops: map[fault]uint64{}, writes: map[string]int{}, spent: map[string]int64{},
		unsimulated: map[string]int{}, left: map[string]bool{}, repeats: map[string]bool{},
		packed: map[string]slot{},
	}
}

func ended(r *recordpb.Record) bool {
	return r.GetTransaction().GetState() >= txmeshv1.State_STATE_SUCCEEDED
}

func (wt *witness) sent(tx *transaction, signed []byte) {
	wt.checkMayTransact(tx.from.Hex(), "sends")
	if !bytes.Equal(wt.payloads[tx.hash], signed) {
		wt.w.fail("guarantee 3: a node sees %s, nonce %d of %s, which no record holds", tx.hash, tx.nonce, tx.from)
	}
}

func (wt *witness) reverted(tx *transaction) { wt.reverts[tx.to.Hex()] = true }

func (wt *witness) stored(m store.Message) {
	id, isRecord := strings.CutPrefix(m.Key, "tx.")
	if !isRecord {
		wt.storedDocument(m)
		return
	}
	if wt.w.archive != nil && wt.sawArchiving(id, m) {
		return
	}
	records, err := wt.store.Read(context.Background(), []string{id}, true)
	must(err)
	old, r := wt.records[id], records[0].Record
	if r.AliasOf != "" {
		return
	}
	wt.records[id] = r
	wt.describe(records[0])
	wt.writes[id]++
	if wt.writes[id] > maxWrites {
		wt.w.fail("guarantee 9: something spins, for %s is written %d times", id, wt.writes[id])
	}
	if r.Leg != nil {
		wt.checkDollars(old, r)
	}
	switch {
	case ended(old) && r.Leg != nil && r.Transaction.State == old.Transaction.State:
		wt.w.countOutcomes(old, r)
		return
	case ended(old):
		wt.w.fail("guarantee 1: %s had ended as %s, and is written again as %s", id, old.Transaction.State,
			r.Transaction.State)
	case old == nil && !ended(r):
		wt.live++
	case old != nil && ended(r):
		wt.live--
	}
	if wt.w.ledger != nil {
		wt.w.ledger.witness(old, r)
		return
	}
	wt.checkAttempts(old, r)
	wt.checkFairness(old, r)
	leavesPack := old.GetMembership() != nil && r.Membership == nil
	if leavesPack || (len(old.GetTry().GetSigned()) > 0 && (r.Try == nil || r.Tries != old.Tries)) {
		wt.checkRelease(old, r)
	} else if old != nil && r.Pack == nil {
		wt.checkUnsigned(old, r)
	}
	wt.w.countOutcomes(old, r)
}

func (wt *witness) storedDocument(m store.Message) {
	must(wt.store.View.Follow(m))
	wt.w.note("stores %s@%d %x", m.Key, m.Revision, sha256.Sum224(m.Data))
	if halted := store.Chains.Get(wt.store, chainName).Value.Halted; halted != "" && halted != orderedHalt {
		wt.halted = true
		wt.w.fail("guarantee 5: no final block was reorged out, and the chain is halted: %s", halted)
	}
}

func (wt *witness) describe(record store.Versioned) {
	if wt.w.trace == nil {
		return
	}
	// The stored bytes hold maps, in any order.
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(record.Record)
	must(err)
	tx, digest := record.Transaction, sha256.Sum256(data)
	wt.w.note("stores %.6s@%d %x %s try=%d signer=%.8s nonce=%d attempts=%d order=%t held=%q: %s", tx.Id,
		record.Revision, digest[:4], tx.State,
		record.Tries, record.Try.GetSigner(), record.Try.GetNonce(), len(tx.Attempts), record.Try.GetOrder() != nil,
		tx.HeldBy, tx.History[len(tx.History)-1].Detail)
}

func (wt *witness) checkAttempts(old, r *recordpb.Record) {
	w, id := wt.w, r.Transaction.Id
	before, attempts := old.GetTransaction().GetAttempts(), r.Transaction.Attempts
	if len(attempts) < len(before) ||
		!slices.EqualFunc(before, attempts[:len(before)], func(a, b *txmeshv1.Attempt) bool {
			return a.Hash == b.Hash
		}) {
		w.fail("guarantee 3: %s forgets an attempt", id)
		return
	}
	for i := len(before); i < len(attempts); i++ {
		a := attempts[i]
		if a.PackSize == 0 {
			wt.payloads[common.HexToHash(a.Hash)] = r.Try.GetSigned()
			wt.checkPacked(r, a)
		}
		if i > 0 && (a.Signer != attempts[i-1].Signer || a.Nonce != attempts[i-1].Nonce) {
			wt.checkSpent(r, attempts[i-1], "guarantee 2", "takes a new nonce")
		}
		if r.Transaction.Request.GetRaw() != nil {
			continue
		}
		wt.checkMayTransact(a.Signer, "signs")
		if w.policy != nil {
			wt.checkPolicy(r, a, !slices.ContainsFunc(before, func(b *txmeshv1.Attempt) bool {
				return b.Signer == a.Signer
			}))
		}
		ceiling := maxFee
		if a.Kind == txmeshv1.AttemptKind_ATTEMPT_KIND_CANCELLATION {
			ceiling += maxFee / 10
		}
		if units.Stored(a.MaxFeePerGas).Cmp(bigOf(ceiling)) > 0 {
			w.fail("guarantee 9: %s offers %s wei in an %s, and the ceiling is %d", id, a.MaxFeePerGas, a.Kind, ceiling)
		}
		if at := (slot{a.Signer, a.Nonce}); !r.Filler && a.PackSize == 0 {
			if other := wt.claims[at]; other != "" && other != id {
				w.fail("guarantee 6: %s and %s both take nonce %d of %s", other, id, a.Nonce, a.Signer)
			}
			wt.claims[at] = id
		}
	}
}

// checkRelease judges a record that lets go of signed bytes.
func (wt *witness) checkRelease(old, r *recordpb.Record) {
	last := r.Transaction.Attempts[len(r.Transaction.Attempts)-1]
	switch {
	case ended(r):
		wt.checkSpent(r, last, "guarantee 4", "ends as "+r.Transaction.State.String())
	case old.Try.GetInclusion() == nil:
		wt.checkSpent(r, last, "guarantees 2 and 4", "is freed for a new nonce")
	default:
		wt.checkSpent(r, last, "guarantee 2", "is retried")
	}
}

// checkSpent demands that an attempt's nonce is spent at finality, and that the record's state allows for what spent
// it.
func (wt *witness) checkSpent(r *recordpb.Record, a *txmeshv1.Attempt, guarantee, deed string) {
	tx := r.Transaction
	spent := spender(wt.w.chain.final, common.HexToAddress(a.Signer), a.Nonce)
	if spent == nil {
		wt.w.fail("%s: %s %s, and its nonce %d is not spent in a final block", guarantee, tx.Id, deed, a.Nonce)
		return
	}
	paid := spent.succeeded() && slices.ContainsFunc(tx.Attempts, func(own *txmeshv1.Attempt) bool {
		return common.HexToHash(own.Hash) == spent.hash && own.Kind != txmeshv1.AttemptKind_ATTEMPT_KIND_CANCELLATION
	})
	if a.PackSize > 0 {
		paid = spent.paid(tx.Id)
	}
	if claimed := tx.State == txmeshv1.State_STATE_SUCCEEDED ||
		tx.Failure.GetReason() == "EFFECT_UNCONFIRMED"; claimed != paid {
		wt.w.fail("%s: %s %s, and whether it took effect at nonce %d is %t", guarantee, tx.Id, deed, a.Nonce, paid)
	}
}

// checkUnsigned demands a cause for an end or a retry that no block has decided.
func (wt *witness) checkUnsigned(old, r *recordpb.Record) {
	tx, caused := r.Transaction, true
	switch {
	case tx.State == txmeshv1.State_STATE_CANCELLED:
		caused = wt.cancelled[tx.Id]
	case tx.State == txmeshv1.State_STATE_EXPIRED:
		caused = tx.Request.ExpiresAt != nil && !epoch.Add(wt.w.now+maxSkew).Before(tx.Request.ExpiresAt.AsTime())
	case tx.State == txmeshv1.State_STATE_SUCCEEDED:
		caused = false
	case tx.Failure.GetReason() == "POLICY":
		caused = wt.policyGaveCause(r)
	case tx.Failure.GetReason() == "RETURNED", tx.Failure.GetReason() == "ACCOUNT_CLOSED":
		caused = wt.bankGaveCause(tx)
	case tx.Failure.GetReason() == "REFUSED":
		caused = wt.unsimulated[r.Token.GetContract()+tx.Request.GetCall().GetTo()] >= 4
	case tx.State == txmeshv1.State_STATE_FAILED, tx.Retries > old.Transaction.Retries:
		caused = wt.reverts[r.Token.GetContract()+tx.Request.GetCall().GetTo()]
	}
	if !caused {
		wt.w.fail("guarantee 4: %s becomes %s with %d retries used, and nothing gave it cause", tx.Id, tx.State,
			tx.Retries)
	}
}
