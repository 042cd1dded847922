package sim

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	chainName = "model"
	chainID   = 1337
	gwei      = int64(1e9)
	ether     = int64(1e18)
	maxFee    = 50 * gwei

	// settleWithin is the time that the mesh has, once the faults are healed, to end everything.
	settleWithin = 2 * time.Minute
	// maxEvents stops a seed in which something spins.
	maxEvents = 1_000_000
)

var faults = slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(odds)), maps.Keys(blows))))

// world is one seed. All its chance comes from random, and nothing in it may depend on the order of a map.
type world struct {
	random *rand.Rand
	// trace is nil unless somebody reads it. Writing it draws nothing from random.
	trace   io.Writer
	counts  map[string]int
	failure error

	now     time.Duration
	agenda  agenda
	events  int
	running *task
	tasks   []*task

	odds    map[fault]float64
	spells  map[fault]time.Duration
	latency time.Duration
	// spurning means that the nodes will not simulate calls to the first holder.
	spurning bool
	// No fault starts after healAt, and nothing that one has delayed is still to come after quietAt.
	healAt, quietAt time.Duration
	// tookToSettle is how long after healAt the last record ended.
	tookToSettle time.Duration

	settings  *config.Chain
	signers   []*account
	processes []*process
	log       *recordLog
	queues    queues
	redis     redis
	chain     *modelChain
	requests  []*request
	witness   witness
	operator  *operator

	// Only some seeds have a policy, a bank, an archive or packs.
	archives bool
	packs    bool
	pledges  bool
	archive  *modelArchive
	signing  config.Signer
	policy   *config.ChainPolicy
	bank     *modelBank
	accounts []string
	// ledger stands in the chain's place, in the seeds of TestLedgerSeeds.
	ledger *modelLedger
}

func emptyWorld(seed uint64, trace io.Writer) *world {
	return &world{
		random: rand.New(rand.NewPCG(seed, 0x74786d657368)), trace: trace, counts: map[string]int{},
		odds: map[fault]float64{}, spells: map[fault]time.Duration{},
	}
}

func newWorld(seed uint64, trace io.Writer) *world {
	w := emptyWorld(seed, trace)
	w.archives = seed%archiveEvery == 0
	w.packs = seed%7 < 2
	w.pledges = seed%3 != 0
	w.build()
	return w
}

func (w *world) close() {
	for _, t := range w.tasks {
		t.stop()
	}
}

// simulate runs one seed to its end, or to its first broken invariant.
func simulate(seed uint64, trace io.Writer) *world {
	w := newWorld(seed, trace)
	defer w.close()
	w.run()
	return w
}

func (w *world) run() {
	w.runUntil(func() bool { return w.now >= w.healAt })
	w.heal()
	w.runUntil(func() bool { return w.settled() || w.now > w.healAt+settleWithin })
	w.tookToSettle = w.now - w.healAt
	if w.settled() {
		// What has ended must stay so through every old prompt, and every stalled step that wakes.
		w.queues.replayAll()
		end := max(w.quietAt, w.now) + 3*w.chain.blockTime
		w.runUntil(func() bool { return w.now >= end && (w.settled() || w.now > end+settleWithin) })
	}
	if w.settled() && w.settings.MaxInFlight <= 4 && w.chance(0.05) {
		w.rush()
	}
	w.judge()
}

func (w *world) build() {
	w.healAt = w.between(15*time.Second, 45*time.Second)
	w.quietAt = w.healAt
	w.latency = pick(w, []time.Duration{2 * time.Millisecond, 20 * time.Millisecond, 100 * time.Millisecond})
	w.configure()
	w.log, w.queues, w.redis = newLog(w), newQueues(w), newRedis()
	w.witness = newWitness(w)
	w.operator = newOperator(w)
	w.signers = meshKeys[:1+w.random.IntN(len(meshKeys))]
	for _, key := range w.signers {
		_, err := store.Keys.Update(context.Background(), store.New(w.log), key.hex, func(stored *recordpb.Key) bool {
			stored.Address, stored.Backend, stored.Wrapped = key.hex, "vault", key.hex
			return true
		})
		must(err)
	}
	if w.packs {
		w.storePackKey()
	}
	w.chain = newChain(w)
	if w.bank != nil {
		w.openAccounts()
	}
	w.chooseFaults(faults)
	if w.archives {
		w.openArchive()
	}
	w.startServices()
	w.planRequests()
}

// configure keeps the mesh's pauses short, so that a seed of under a minute reaches them all.
func (w *world) configure() {
	all := config.Default()
	c := all.AddChain(chainName)
	c.ID, c.Endpoints = chainID, []config.Endpoint{{URL: "http://node.invalid"}}
	c.AddToken(tokenName, tokenAddress.Hex())
	c.Tokens[tokenName].WaitFor = pick(w, []time.Duration{0, 0, 4 * time.Second, 20 * time.Second})
	c.Finality = pick(w, []config.Finality{{Tag: "finalized"}, {Tag: "finalized"}, {Depth: 1}, {Depth: 3}, {Depth: 6}})
	c.Legacy = w.chance(0.15)
	c.ReplaceAfterBlocks, c.ReplaceAfter = pick(w, []uint64{1, 3, 6}), pick(w, []time.Duration{0, 0, 4 * time.Second})
	c.Recheck, c.FailoverAfter = []time.Duration{time.Second, 3 * time.Second}, 8*time.Second
	c.FillGapAfter = pick(w, []time.Duration{time.Second, 4 * time.Second})
	c.PollInterval = pick(w, []time.Duration{400 * time.Millisecond, time.Second})
	c.MaxFee, c.MaxInFlight = big.NewInt(maxFee), pick(w, []int{2, 4, 64})
	if w.packs {
		c.Pack, c.Packer = pick(w, []int{2, 3, 100}), packerAddress.Hex()
	}
	if w.chance(0.3) {
		w.configurePolicy(all)
	}
	if w.chance(0.35) {
		w.configureBank(all)
	}
	must(all.Check())
	w.settings, w.signing = c, all.Signer
	w.note("finality %+v, legacy %t, %d in flight, healing at %s", c.Finality, c.Legacy, c.MaxInFlight, w.healAt)
}

// heal stops the faults and funds the keys. It restarts no process that lives, and repairs no state.
func (w *world) heal() {
	w.note("healing")
	clear(w.odds)
	w.spurning = false
	w.chain.toppingUp = true
	// A stranger's transaction that is still in the pool may take those funds too.
	w.after(settleWithin/4, func() { w.chain.toppingUp = true })
}

func (w *world) runUntil(done func() bool) {
	for w.failure == nil && !done() {
		w.advance()
		if w.events > maxEvents {
			w.fail("guarantee 9: something spins, for there have been %d events", w.events)
		}
	}
}

func (w *world) fail(format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf("at %.3fs: %s", w.now.Seconds(), fmt.Sprintf(format, args...))
		w.note("FAILS %v", w.failure)
	}
}

func (w *world) note(format string, args ...any) {
	if w.trace == nil {
		return
	}
	who := "-"
	if w.running != nil {
		who = w.running.name
	}
	fmt.Fprintf(w.trace, "%10.6f %-26s %s\n", w.now.Seconds(), who, fmt.Sprintf(format, args...))
}

// count notes a fault or an outcome that the seeds, taken together, must reach.
func (w *world) count(what string) {
	w.counts[what]++
	w.note("* %s", what)
}

func (w *world) chance(odds float64) bool { return w.random.Float64() < odds }

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.random.Int64N(int64(most-least)))
}

func pick[T any](w *world, among []T) T { return among[w.random.IntN(len(among))] }

func must(err error) {
	if err != nil {
		panic(err)
	}
}
