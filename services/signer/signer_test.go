package signer

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/custody/marks"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/nonce"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	"github.com/txmesh/txmesh/internal/testing/servicetest"
)

var (
	private = crypto.ToECDSAUnsafe(crypto.Keccak256([]byte("key")))
	address = crypto.PubkeyToAddress(private.PublicKey).Hex()
)

// keyFunc is a key that a test can make fail, or interrupt.
type keyFunc func(digests []common.Hash) []keys.Signature

func (f keyFunc) SignDigests(_ context.Context, digests []common.Hash) []keys.Signature {
	return f(digests)
}

var errKey = errors.New("the key timed out")

// failingAt fails at one place in each batch.
func failingAt(place int) keyFunc {
	return func(digests []common.Hash) []keys.Signature {
		signatures := keys.Local(private).SignDigests(context.Background(), digests)
		signatures[place] = keys.Signature{Err: errKey}
		return signatures
	}
}

// randomised signs as a remote key does, with another signature each time.
func randomised(digests []common.Hash) (signatures []keys.Signature) {
	order := private.Params().N
	for _, digest := range digests {
		r, s, err := ecdsa.Sign(rand.Reader, private, digest[:])
		if mirrored := new(big.Int).Sub(order, s); mirrored.Cmp(s) < 0 {
			s = mirrored
		}
		signature := slices.Concat(common.BigToHash(r).Bytes(), common.BigToHash(s).Bytes(), []byte{0})
		public, _ := crypto.Ecrecover(digest[:], signature)
		if !bytes.Equal(public, crypto.FromECDSAPub(&private.PublicKey)) {
			signature[64] = 1
		}
		signatures = append(signatures, keys.Signature{Bytes: signature, Err: err})
	}
	return signatures
}

// rig has one key in a keystore, which may send 10 wei at once and 15 in a day.
type rig struct {
	*servicetest.Rig
	t        *testing.T
	keystore *keys.Keystore
	redis    *nonce.Redis
	signer   *signer
}

func start(t *testing.T, amounts ...string) *rig {
	const rules = "signer.policies.p.chains.alpha."
	r := &rig{t: t, keystore: keys.NewKeystore(t.TempDir(), "password", true)}
	r.Rig = servicetest.Start(t, "signer.policies.p.keys="+address, rules+"max-value=10", rules+"max-value-per-day=15")
	wrapped, err := r.keystore.Wrap(t.Context(), private)
	bustest.Check(t, err)
	servicetest.Update(r.Rig, store.Keys, address, func(key *recordpb.Key) {
		key.Address, key.Backend, key.Wrapped = address, keys.InKeystore, wrapped
	})
	r.redis, err = nonce.Open(config.Redis{}, false)
	bustest.Check(t, err)
	t.Cleanup(func() { _ = r.redis.Close() })
	r.signer = r.replica(r.Store)
	for n, wei := range amounts {
		r.Pay(n, wei, servicetest.Planned(address))
	}
	return r
}

func (r *rig) replica(s *store.Store) *signer {
	f := &flow.Flow{Store: s, Queues: r.Queues, Now: r.Now, Log: r.Log, Rules: r.Rules, Seals: r.Seals}
	return &signer{
		Flow:  f,
		chain: r.Client.Chain,
		gate:  newGate(f, r.Client.Chain, nil),
		redis: &redis{proposer: r.redis},
		ring:  newKeyring(s, r.Seals, r.custody()),
	}
}

func (r *rig) use(key keys.Key) { r.signer.ring.opened[address] = openKey{key, keys.InKeystore} }

func (r *rig) custody() Custody {
	return keys.Custody{Wrappers: map[string]func() (keys.Wrapper, error){
		keys.InKeystore: func() (keys.Wrapper, error) { return r.keystore, nil },
	}}
}

func (r *rig) sign(numbers ...int) error {
	_, err := r.signer.step(r.t.Context(), r.Prompts("", numbers...))
	return err
}

// nonces checks the first requests' nonces, or states if they have none. Stored bytes must be the key's, and be the
// attempt that the record lists.
func (r *rig) nonces(want string) {
	r.t.Helper()
	var got []string
	for n := range strings.Fields(want) {
		record := r.Stored(n)
		attempt := lifecycle.Newest(record.Record)
		if attempt == nil {
			got = append(got, lifecycle.Name(record.Transaction.State))
			continue
		}
		tx := r.decode(record.Try.Signed)
		if tx.Hash().Hex() != attempt.Hash || tx.Nonce() != attempt.Nonce {
			r.t.Fatalf("request %d lists %v, and its bytes are %s at nonce %d", n, attempt, tx.Hash(), tx.Nonce())
		}
		got = append(got, fmt.Sprint(tx.Nonce()))
	}
	servicetest.Want(r.t, "the nonces", strings.Join(got, " "), want)
}

func (r *rig) decode(signed []byte) *types.Transaction {
	r.t.Helper()
	tx := new(types.Transaction)
	bustest.Check(r.t, tx.UnmarshalBinary(signed))
	from, err := types.Sender(types.NewLondonSigner(big.NewInt(1)), tx)
	bustest.Check(r.t, err)
	servicetest.Want(r.t, "the sender", from.Hex(), address)
	return tx
}

// lane checks what is stored of the key: its next nonce, its holes, and its wei today.
func (r *rig) lane(want string) {
	r.t.Helper()
	day, err := store.Spendings.Fetch(r.t.Context(), r.Bus.Store(), store.LaneName(servicetest.Chain, address))
	bustest.Check(r.t, err)
	claims := r.Claims(address)
	got := fmt.Sprintf("next=%d holes=%v today=%s", claims.Next, claims.Holes, day.Value.Value)
	servicetest.Want(r.t, "the lane", got, want)
}

func (r *rig) cancel(n int) {
	r.Change(n, func(record *lifecycle.Record) bool {
		lifecycle.Cancel(record, r.Now())
		record.Try.Order = &recordpb.Order{Kind: lifecycle.Cancellation, GasLimit: 21_000, FeeCap: "30000000000", Tip: "1"}
		return true
	})
}

func TestWhatTheMarksCountedForALostWriteRefusesNobody(t *testing.T) {
	t.Parallel()
	r := start(t, "10", "10")
	r.signer.gate.marks = marks.In(marks.Folder(t.TempDir()))
	r.use(failingAt(0))
	if err := r.sign(0); !errors.Is(err, errKey) {
		t.Fatal(err)
	}
	// Another replica has been given the nonce that is marked, and has died.
	r.signer.redis.propose(t.Context(), servicetest.Chain, address, nonce.Request{Tries: []string{"other"}, Slack: 8})
	r.use(keys.Local(private))
	bustest.Check(t, r.sign(1))
	r.nonces("queued 0")
	r.lane("next=1 holes=[] today=10")
}

func TestWhatThePolicyRefusesTakesNoNonce(t *testing.T) {
	r := start(t, "10", "11", "6", "5")
	bustest.Check(t, r.sign(0, 1, 2, 3))
	r.nonces("0 failed failed 1")
	r.lane("next=2 holes=[] today=15")
}

func TestAKeyThatFailsInTheMiddleOfABatchLeavesNoGap(t *testing.T) {
	r := start(t, "1", "2", "4", "8")
	r.use(failingAt(2))
	if err := r.sign(0, 1, 2, 3); !errors.Is(err, errKey) {
		t.Fatalf("the step's error is %v", err)
	}
	r.nonces("0 1 queued queued")
	r.lane("next=2 holes=[] today=3")

	// The last request comes back first. It must not wait behind the nonce that was proposed for the other.
	r.use(keys.Local(private))
	bustest.Check(t, r.sign(3))
	bustest.Check(t, r.sign(0, 1, 2, 3))
	r.nonces("0 1 3 2")
	r.lane("next=4 holes=[] today=15")
}

func TestTheRunIsUnbrokenByNonceAndNotByPlaceInTheBatch(t *testing.T) {
	r := start(t, "1", "1")
	// A signer that crashed had nonce 0 proposed for the second request.
	r.signer.redis.propose(t.Context(), servicetest.Chain, address, nonce.Request{Tries: []string{bustest.ID(1) + "/1"}})
	r.use(failingAt(1))
	if err := r.sign(0, 1); !errors.Is(err, errKey) {
		t.Fatalf("the step's error is %v", err)
	}
	r.nonces("queued queued")
	r.lane("next=0 holes=[] today=")
}

func TestACancellationKeepsItsNonceAndItsFailureHoldsUpNoOther(t *testing.T) {
	r := start(t, "1", "1", "1")
	bustest.Check(t, r.sign(0, 1))
	r.cancel(0)
	r.cancel(1)
	r.use(failingAt(0))
	if err := r.sign(0, 1, 2); !errors.Is(err, errKey) {
		t.Fatalf("the step's error is %v", err)
	}
	r.nonces("0 1 2")
	if lifecycle.Next(r.Stored(0).Record) != lifecycle.ToSign {
		t.Error("the order that was not signed is lost")
	}
	tx := r.decode(r.Stored(1).Try.Signed)
	servicetest.Want(t, "the cancellation's target and value", []any{tx.To(), tx.Value()}, "["+address+" 0]")
}

func TestOfTwoRandomisedSignaturesOnlyTheFirstStoredIsKept(t *testing.T) {
	r := start(t, "1")
	rival := r.replica(r.Bus.Store())
	rival.ring.opened[address] = openKey{keyFunc(randomised), keys.InKeystore}
	var first []byte
	var loser keys.Signature
	r.use(keyFunc(func(digests []common.Hash) []keys.Signature {
		_, err := rival.step(t.Context(), r.Prompts("", 0))
		bustest.Check(t, err)
		first = r.Stored(0).Try.Signed
		loser = randomised(digests)[0]
		return []keys.Signature{loser}
	}))
	bustest.Check(t, r.sign(0))
	bustest.Check(t, r.sign(0))

	stored := r.Stored(0)
	if !bytes.Equal(stored.Try.Signed, first) || bytes.Contains(first, loser.Bytes[1:32]) {
		t.Error("the stored bytes are not those of the replica that came first")
	}
	servicetest.Want(t, "the attempts", len(stored.Transaction.Attempts), "1")
	r.nonces("0")
	r.lane("next=1 holes=[] today=1")
}

func TestARequestThatIsCancelledWhileItIsSignedLeavesNoGap(t *testing.T) {
	r := start(t, "1", "2")
	r.use(keyFunc(func(digests []common.Hash) []keys.Signature {
		r.Change(0, func(record *lifecycle.Record) bool { return lifecycle.Cancel(record, r.Now()) })
		return randomised(digests)
	}))
	bustest.Check(t, r.sign(0, 1))
	r.nonces("cancelled 0")
	r.lane("next=1 holes=[] today=2")
}

func TestNoncesGoOnWithoutRedis(t *testing.T) {
	r := start(t, "1", "1", "1")
	bustest.Check(t, r.sign(0))
	bustest.Check(t, r.redis.Close())
	bustest.Check(t, r.sign(1, 2))
	r.nonces("0 1 2")
}

func TestAKeyThatDoesNotOpenHoldsItsRequestsAndTakesNoNonce(t *testing.T) {
	r := start(t, "1")
	right := r.keystore
	r.keystore = keys.NewKeystore(t.TempDir(), "password", true)
	bustest.Check(t, r.sign(0))
	servicetest.Want(t, "the hold", r.Stored(0).Hold, "HOLD_KEY")
	r.lane("next=0 holes=[] today=")
	if alert.KeyFault(r.Store, servicetest.Chain, address) == "" {
		t.Error("no alert is raised")
	}

	r.keystore = right
	check := &keyCheck{Flow: r.Flow, ring: r.signer.ring, chain: servicetest.Chain}
	_, err := check.step(t.Context(), nil)
	bustest.Check(t, errors.Join(err, r.sign(0)))
	r.nonces("0")
	servicetest.Want(t, "the alert", alert.KeyFault(r.Store, servicetest.Chain, address), "")
}

func TestNothingIsSignedInAPause(t *testing.T) {
	r := start(t, "1")
	for _, name := range []string{servicetest.Chain, address} {
		r.Pause(name, true)
		bustest.Check(t, r.sign(0))
		r.nonces("queued")
		r.Pause(name, false)
	}
}

func TestFencesOnlySpendTheirNoncesAndStayUnderThePolicysFee(t *testing.T) {
	r := start(t)
	r.Config.Signer.Policies["p"].Chains[servicetest.Chain].MaxFee = big.NewInt(100)
	fences := NewFences(r.Store, r.custody(), r.Client.Chain, r.Config.Signer)
	order := &recordpb.Order{Kind: lifecycle.Original, GasLimit: 30_000, FeeCap: "100", Tip: "1"}
	signed, err := fences.Sign(t.Context(), address, 5, 7, order)
	bustest.Check(t, err)
	servicetest.Want(t, "the fences", len(signed), "2")
	tx := r.decode(signed[1])
	got := fmt.Sprintln(tx.Nonce(), tx.To(), tx.Value(), string(tx.Data()))
	servicetest.Want(t, "the last", got, fmt.Sprintln(6, address, 0, policy.FenceMark))

	order.FeeCap = "101"
	if _, err := fences.Sign(t.Context(), address, 5, 7, order); err == nil {
		t.Error("a fence above max-fee is signed")
	}
}

func TestAPackThatWaitsForTheArchiveHoldsUpNoCancellation(t *testing.T) {
	r := start(t, "1")
	bustest.Check(t, r.sign(0))
	r.cancel(0)
	pack, _ := r.Propose(1, address)
	bustest.Check(t, r.Mark(t.Context()))
	prompts := append([]queue.Prompt{flow.PromptFor(pack, "")}, r.Prompts("", 0)...)
	if _, err := r.signer.step(t.Context(), prompts); !errors.Is(err, store.ErrNoArchive) {
		t.Fatalf("the step's error is %v", err)
	}
	servicetest.Want(t, "the newest attempt", lifecycle.Newest(r.Stored(0).Record).Kind, "ATTEMPT_KIND_CANCELLATION")
}
