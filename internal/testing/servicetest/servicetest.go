// Package servicetest lets a test step one service by hand, on a real NATS server, a scripted node and a clock that
// moves only when the test says so.
package servicetest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Chain is the name of the one chain.
const Chain = "alpha"

// Rig is one process. Its view shows its own writes, and learns of another's only by losing to it.
type Rig struct {
	*flow.Flow
	Bus    *bustest.Bus
	Config *config.Config
	Node   *Node
	Client *chain.Client
	t      *testing.T
	now    time.Time
}

// Start takes settings as KEY=VALUE.
func Start(t *testing.T, settings ...string) *Rig {
	t.Helper()
	cfg := config.Default()
	base := strings.Fields("chains.alpha.id=1 chains.alpha.endpoints=http://127.0.0.1")
	_, err := cfg.Override(nil, append(base, settings...))
	bustest.Check(t, err)
	bustest.Check(t, cfg.Check())
	r := &Rig{Bus: bustest.Start(t), Config: cfg, Node: newNode(), t: t, now: time.Unix(1_700_000_000, 0)}
	r.Client = &chain.Client{Chain: cfg.Chains[Chain], Transport: r.Node}
	r.Flow = &flow.Flow{
		Store:  r.Bus.Store(),
		Queues: queue.New(r.Bus.JS, bustest.Log),
		Now:    func() time.Time { return r.now },
		Log:    bustest.Log,
		Rules:  new(config.Rulebook),
	}
	r.Set()
	chain.Set{Chain: r.Client}.UseFloors(r.Store, r.Now)
	return r
}

// Set changes the rules, as KEY=VALUE.
func (r *Rig) Set(settings ...string) {
	r.t.Helper()
	_, err := r.Config.Override(nil, settings)
	bustest.Check(r.t, err)
	bustest.Check(r.t, r.Config.Check())
	rules, err := r.Config.ReadRules()
	bustest.Check(r.t, err)
	r.Rules.Set(rules)
}

// Advance moves the clock.
func (r *Rig) Advance(by time.Duration) { r.now = r.now.Add(by) }

// Pay stores request n, which sends wei to bustest.Address(1), after the changes.
func (r *Rig) Pay(n int, wei string, changes ...flow.Decision) store.Versioned {
	r.t.Helper()
	record := bustest.Accepted(n, "shop", Chain).Record
	record.Transaction.Request.GetCall().Value = wei
	for _, change := range changes {
		if !change(record) {
			r.t.Fatalf("a change to request %d does not apply", n)
		}
	}
	batch := r.Batch()
	batch.Create(record)
	won, _, err := batch.Commit(r.t.Context())
	bustest.Check(r.t, err)
	return won[0]
}

// Propose stores request n as an issue, and a pack that lists it.
func (r *Rig) Propose(n int, signer string) (pack, member store.Versioned) {
	r.t.Helper()
	member = r.Pay(n, "0", func(record *lifecycle.Record) bool {
		issue := &txmeshv1.Issue{Token: "T", To: bustest.Address(1), Amount: "1"}
		record.Transaction.Request.Action = &txmeshv1.SubmitTransactionRequest_Issue{Issue: issue}
		record.Token = &recordpb.TokenMove{Contract: bustest.Address(2), Amount: "1", Function: "mint(address,uint256)"}
		return true
	})
	members := []*recordpb.Member{{Id: member.ID(), Move: token.MoveOf(member.Record, signer).Encode()}}
	batch := r.Batch()
	batch.Create(lifecycle.ProposePack(member.Record, bustest.Address(3), members, bustest.Planned(signer), r.now))
	won, _, err := batch.Commit(r.t.Context())
	bustest.Check(r.t, err)
	return won[0], member
}

// Planned starts a try at 22 gwei, with a tip of 2.
func Planned(signer string) flow.Decision {
	return func(record *lifecycle.Record) bool {
		try := token.Payload(record)
		try.Signer = signer
		try.Order = &recordpb.Order{Kind: lifecycle.Original, GasLimit: 21_000, FeeCap: "22000000000", Tip: "2000000000"}
		return lifecycle.Plan(record, try)
	}
}

// Signed stores a first attempt, whose one byte is its nonce and whose hash is bustest.Hash of that.
func (r *Rig) Signed(signer string, nonce int) flow.Decision {
	return func(record *lifecycle.Record) bool {
		return Planned(signer)(record) &&
			lifecycle.Sign(record, uint64(nonce), bustest.Hash(nonce), []byte{byte(nonce)}, r.now)
	}
}

// Sent notes that a node took the newest attempt.
func (r *Rig) Sent(record *lifecycle.Record) bool {
	answer := lifecycle.Answer{Hash: lifecycle.Newest(record).Hash, Head: r.Node.Height(), Endpoint: Endpoint}
	return lifecycle.Send(record, answer, r.now)
}

// Stored reads request n from NATS, and not from the view.
func (r *Rig) Stored(n int) store.Versioned {
	r.t.Helper()
	records, err := r.Bus.Store().Read(r.t.Context(), []string{bustest.ID(n)}, true)
	bustest.Check(r.t, err)
	return records[0]
}

// Change applies a decision to request n.
func (r *Rig) Change(n int, decide flow.Decision) {
	r.t.Helper()
	_, err := r.Apply(r.t.Context(), []store.Versioned{r.Stored(n)}, decide)
	bustest.Check(r.t, err)
}

// Prompts names requests at their stored revisions.
func (r *Rig) Prompts(reason queue.Reason, numbers ...int) (prompts []queue.Prompt) {
	r.t.Helper()
	for _, n := range numbers {
		prompts = append(prompts, flow.PromptFor(r.Stored(n), reason))
	}
	return prompts
}

// Claims reads a key's lane from NATS.
func (r *Rig) Claims(signer string) *recordpb.Lane {
	r.t.Helper()
	lane, err := store.Lanes.Fetch(r.t.Context(), r.Bus.Store(), store.LaneName(Chain, signer))
	bustest.Check(r.t, err)
	return lane.Value
}

// Claim takes nonces in a key's lane.
func (r *Rig) Claim(signer string, nonces ...uint64) {
	r.t.Helper()
	Update(r, store.Lanes, store.LaneName(Chain, signer), func(lane *recordpb.Lane) {
		for _, nonce := range nonces {
			lifecycle.Claim(lane, nonce)
		}
	})
}

// Pause stops or resumes a chain or a key.
func (r *Rig) Pause(name string, paused bool) {
	r.t.Helper()
	Update(r, store.Pauses, name, func(pause *recordpb.Pause) { pause.Paused = paused })
}

// Update changes a document.
func Update[T proto.Message](r *Rig, kind store.Kind[T], name string, change func(T)) {
	r.t.Helper()
	_, err := kind.Update(r.t.Context(), r.Store, name, func(value T) bool {
		change(value)
		return true
	})
	bustest.Check(r.t, err)
}

// Want fails the test unless a value prints as expected.
func Want(t *testing.T, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Fatalf("%s: got %v, want %s", what, got, want)
	}
}
