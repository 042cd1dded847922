package sim

import (
	"errors"
	"time"
)

// fault is one kind of trouble. Each seed has only some kinds, since with all at once they mask each other.
type fault string

// These strike a single call.
const (
	crash          fault = "crash"
	stall          fault = "stall"
	lostRequest    fault = "lost request"
	lateRequest    fault = "request that lands after its time-out"
	lostReply      fault = "lost reply"
	staleRead      fault = "stale read"
	lostPrompt     fault = "lost prompt"
	delayedPrompt  fault = "delayed prompt"
	repeatedPrompt fault = "repeated prompt"
	rateLimit      fault = "rate limit"
	unknownError   fault = "unknown node error"
	nullReceipt    fault = "null receipt"
	orphanReceipt  fault = "receipt from an orphaned block"
	opaqueBlock    fault = "block without its transactions"
	ghost          fault = "replaced or dropped bytes mined"
	skew           fault = "clock skew"
	rejectedFile   fault = "file that the bank rejects"
	lateReturn     fault = "late return"
	garbledReturn  fault = "return that cannot be understood"
)

// These come at a time of their own, and most last for a spell.
const (
	kill          fault = "kill"
	rivalOwner    fault = "two owners of a lease"
	laggingView   fault = "lagging view"
	natsDown      fault = "NATS outage"
	redisDown     fault = "Redis outage"
	vaultDown     fault = "Vault outage"
	nodesDown     fault = "node outage"
	redisFlush    fault = "Redis flush"
	redisRollback fault = "Redis rollback"
	reorg         fault = "reorg"
	finalityStall fault = "stalled finality"
	feeSpike      fault = "base fee spike"
	poolMinTip    fault = "minimum tip in the pool"
	builderMinTip fault = "minimum tip of the builder"
	lastingFee    fault = "base fee that stays higher"
	lastingTip    fault = "minimum tip that stays"
	fullBlocks    fault = "full blocks"
	droppedPool   fault = "dropped pool"
	blackHole     fault = "node that passes nothing on"
	noQueue       fault = "node that refuses future nonces"
	refusedCalls  fault = "node that refuses calls for good"
	cappedFee     fault = "node that caps the total fee"
	spurnedCall   fault = "call that no node simulates"
	laggingNode   fault = "lagging node"
	frozenNode    fault = "frozen node"
	noReceipts    fault = "no receipts at all"
	plainNode     fault = "node without fee history, block receipts or old state"
	stranger      fault = "stranger with our key"
	pausedToken   fault = "paused token"
	muteToken     fault = "token that moves nothing"
	costlyToken   fault = "token that needs more gas"
	costlyData    fault = "higher intrinsic gas"
	lowCeiling    fault = "policy with a lower max-fee"
	slowBank      fault = "bank that takes no file"
	bankDown      fault = "bank that cannot be reached"
	pausedChain   fault = "paused chain"
	pausedKey     fault = "paused key"
	pausedBank    fault = "paused bank"
	haltedChain   fault = "halted chain"
	restoredChain fault = "chain that awaits recovery"
)

// odds are those of a fault that strikes calls, at each chance that it has.
var odds = map[fault]float64{
	crash: 0.002, stall: 0.003, lostRequest: 0.004, lateRequest: 0.003, lostReply: 0.005, staleRead: 0.3,
	lostPrompt: 0.08, delayedPrompt: 0.15, repeatedPrompt: 0.2, rateLimit: 0.03, unknownError: 0.03,
	nullReceipt: 0.25, orphanReceipt: 0.5, opaqueBlock: 0.15, ghost: 0.15, skew: 0.3,
	rejectedFile: 0.3, lateReturn: 0.25, garbledReturn: 0.4,
}

// blows are what the timed faults do at once. Those with none act only through during.
var blows = map[fault]func(w *world, spell time.Duration){
	natsDown: nil, redisDown: nil, vaultDown: nil, nodesDown: nil, finalityStall: nil, poolMinTip: nil,
	builderMinTip: nil, fullBlocks: nil, blackHole: nil, noQueue: nil, refusedCalls: nil, noReceipts: nil,
	plainNode: nil, pausedToken: nil, muteToken: nil, costlyToken: nil, costlyData: nil, slowBank: nil, bankDown: nil,
	cappedFee: nil,

	kill:          func(w *world, _ time.Duration) { pick(w, w.processes).die() },
	rivalOwner:    func(w *world, spell time.Duration) { w.shareLeases(spell) },
	laggingView:   func(w *world, spell time.Duration) { pick(w, w.processes).lagFor(spell) },
	redisFlush:    func(w *world, _ time.Duration) { w.redis.restore(nil) },
	redisRollback: func(w *world, _ time.Duration) { w.redis.restore(pick(w, w.redis.snapshots)) },
	reorg:         func(w *world, _ time.Duration) { w.chain.reorg() },
	feeSpike:      func(w *world, _ time.Duration) { w.chain.spike = pick(w, []int64{5, 10, 30, 80}) },
	lastingFee:    func(w *world, _ time.Duration) { w.chain.baseFee = 4 * calmBaseFee },
	lastingTip:    func(w *world, _ time.Duration) { w.chain.minTip = raisedTip },
	droppedPool:   func(w *world, _ time.Duration) { w.chain.pool.drop(w) },
	laggingNode:   func(w *world, spell time.Duration) { pick(w, w.chain.nodes).lagFor(w, spell) },
	frozenNode:    func(w *world, spell time.Duration) { pick(w, w.chain.nodes).frozenUntil = w.now + spell },
	stranger:      func(w *world, _ time.Duration) { w.chain.intrude() },
	lowCeiling:    (*world).lowerCeiling,
	spurnedCall:   func(w *world, _ time.Duration) { w.spurning = true },

	pausedChain: stopFor(pausedChain), pausedKey: stopFor(pausedKey), pausedBank: stopFor(pausedBank),
	haltedChain: stopFor(haltedChain), restoredChain: stopFor(restoredChain),
}

// frequent faults matter only if they meet a transaction.
var frequent = map[fault]bool{
	kill: true, laggingView: true, redisFlush: true, redisRollback: true, reorg: true, droppedPool: true,
	laggingNode: true, frozenNode: true, stranger: true,
}

func (w *world) chooseFaults(among []fault) {
	share := pick(w, []float64{0.15, 0.3, 0.5, 0.8})
	for _, kind := range among {
		if !w.chance(share) {
			continue
		}
		w.note("this seed has: %s", kind)
		blow, timed := blows[kind]
		if !timed {
			w.odds[kind] = odds[kind] * pick(w, []float64{0.5, 1, 3})
			continue
		}
		times := 1 + w.random.IntN(2)
		if frequent[kind] {
			times *= pick(w, []int{1, 4, 8})
		}
		for range times {
			at := w.between(0, w.healAt)
			spell := min(w.between(time.Second, w.healAt/3), w.healAt-at)
			w.after(at, func() {
				w.count(string(kind))
				w.spells[kind] = max(w.spells[kind], w.now+spell)
				if blow != nil {
					blow(w, spell)
				}
			})
		}
	}
}

func (w *world) during(kind fault) bool { return w.now < w.spells[kind] }

func (w *world) strikes(kind fault) bool { return w.strikesAt(kind, 1) }

func (w *world) strikesAt(kind fault, weight float64) bool {
	if w.odds[kind] == 0 || !w.chance(w.odds[kind]*weight) {
		return false
	}
	w.count(string(kind))
	return true
}

// linger returns a long delay, and keeps the seed from ending before it has.
func (w *world) linger() time.Duration {
	delay := w.between(0, pick(w, []time.Duration{time.Second, 5 * time.Second, 20 * time.Second}))
	w.quietAt = max(w.quietAt, w.now+delay)
	return delay
}

var errTimeout = errors.New("no answer in time")

// Calls that change something are few among the polls, so faults favour them.
const (
	reading = 1
	writing = 8
)

// call is one round trip to a server. The caller may die or stall on either leg, and an error leaves open
// whether effect has run, will run, or never will.
func (p *process) call(outage fault, weight float64, effect func()) error {
	p.travel(weight)
	switch {
	case p.during(outage), p.strikesAt(lostRequest, weight):
	case p.strikesAt(lateRequest, weight):
		p.after(p.linger(), effect)
	default:
		effect()
		p.travel(weight)
		if !p.strikesAt(lostReply, weight) {
			return nil
		}
	}
	p.running.sleep(p.between(10*time.Millisecond, time.Second))
	return errTimeout
}

func (p *process) travel(weight float64) {
	delay := p.between(100*time.Microsecond, p.latency)
	if p.strikesAt(crash, weight) {
		p.die()
	} else if p.strikesAt(stall, weight) {
		delay = p.linger()
	}
	p.running.sleep(delay)
}
