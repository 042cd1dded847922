package sim

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

const (
	calmBaseFee = gwei
	calmTip     = gwei / 10
	// raisedTip is the least that is taken while a minimum tip is in force.
	raisedTip = 3 * calmTip
	// totalFeeCap is under what a token call offers in a calm market, and over what it needs.
	totalFeeCap = 120_000 * calmBaseFee
	blockGas    = 30_000_000
)

type block struct {
	state
	hash    common.Hash
	height  uint64
	parent  *block
	at      time.Duration
	baseFee int64
	// marketTip is what other people's transactions paid in it.
	marketTip int64
	receipts  []*receipt
	// finalHeight is that of the newest final block when this one was the head.
	finalHeight uint64
}

type receipt struct {
	*transaction
	outcome
	block *block
	price int64
}

func (b *block) ancestor(height uint64) *block {
	for b != nil && b.height > height {
		b = b.parent
	}
	if b == nil || b.height != height {
		return nil
	}
	return b
}

func (b *block) descendsFrom(other *block) bool { return b.ancestor(other.height) == other }

// modelChain is the truth that the nodes tell only in part. Its final block is never reorged out.
type modelChain struct {
	w           *world
	blockTime   time.Duration
	head, final *block
	blocks      map[common.Hash]*block
	// receipts holds each transaction's inclusions on every fork, oldest first.
	receipts map[common.Hash][]*receipt
	pool     pool
	// seen is every transaction that a node was ever given. Whatever that node said, it may yet be mined.
	seen  []*transaction
	nodes []*node
	// spike multiplies the calm base fee during a feeSpike.
	spike int64
	// baseFee and minTip hold between spells. Healing does not lower them, so only a replacement gets past.
	baseFee, minTip int64
	toppingUp       bool
}

func newChain(w *world) *modelChain {
	genesis := &block{
		state: state{accounts: map[common.Address]holding{}}, hash: common.Hash{1}, baseFee: calmBaseFee,
		marketTip: calmTip,
	}
	c := &modelChain{
		w: w, blockTime: pick(w, []time.Duration{time.Second, 2 * time.Second}), head: genesis, final: genesis,
		blocks: map[common.Hash]*block{genesis.hash: genesis}, receipts: map[common.Hash][]*receipt{},
		baseFee: calmBaseFee, minTip: calmTip,
	}
	for _, key := range w.signers {
		wei := pick(w, []int64{ether, ether, ether, ether, ether, ether, 500_000 * calmBaseFee, 0})
		genesis.accounts[key.address] = holding{nonce: pick(w, []uint64{0, 0, 7}), wei: wei, tokens: 1000}
	}
	for _, holder := range holders {
		genesis.add(holder.address, 0, 1000)
	}
	genesis.add(wallet.address, ether, 0)
	for i := range 3 {
		c.nodes = append(c.nodes, &node{name: "node" + string(rune('A'+i)), head: genesis})
	}
	// A search for our hashes reaches the first block of a young chain, and not of an older one.
	for range pick(w, []int{0, 5, 90}) {
		c.extend()
	}
	c.tick()
	return c
}

func (c *modelChain) tick() {
	c.extend()
	c.announce()
	c.w.after(c.blockTime, c.tick)
}

func (c *modelChain) announce() {
	for _, n := range c.nodes {
		n.sync(c)
	}
}

func (c *modelChain) extend() {
	w, parent := c.w, c.head
	b := &block{
		state: parent.state, height: parent.height + 1, parent: parent, at: w.now, baseFee: c.baseFee,
		marketTip: c.minTip,
	}
	b.paused = w.during(pausedToken)
	b.mute = w.during(muteToken)
	b.costlyToken = w.during(costlyToken)
	b.costlyData = w.during(costlyData)
	b.hash[0], b.hash[1], b.hash[2] = 0xb1, byte(len(c.blocks)>>8), byte(len(c.blocks))
	if w.during(feeSpike) {
		b.baseFee = calmBaseFee * c.spike
	}
	if w.during(builderMinTip) || w.during(poolMinTip) {
		b.marketTip = raisedTip
	}
	if len(c.seen) > 0 || c.toppingUp {
		b.state = b.clone()
		c.fill(b)
	}
	c.head, c.blocks[b.hash] = b, b
	c.pool.prune(b.state)

	switch finality := w.settings.Finality; {
	case finality.Tag == "" && b.height >= c.final.height+finality.Depth:
		c.final = b.ancestor(b.height + 1 - finality.Depth)
	case finality.Tag != "" && b.height >= c.final.height+6 && !w.during(finalityStall):
		c.final = b.ancestor(b.height - 2)
	}
	b.finalHeight = c.final.height
	if w.now > 0 {
		w.note("block %d %.3x, base fee %d, final %d", b.height, b.hash[:], b.baseFee, b.finalHeight)
	}
}

func (c *modelChain) fill(b *block) {
	if c.toppingUp {
		for _, key := range c.w.signers {
			b.add(key.address, ether, 0)
		}
		c.toppingUp = false
	}
	for _, tx := range c.seen {
		if b.admits(tx, b.baseFee) && !slices.Contains(c.pool, tx) && c.w.strikes(ghost) {
			c.include(b, tx)
		}
	}
	for !c.w.during(fullBlocks) {
		next := slices.IndexFunc(c.pool, func(tx *transaction) bool {
			return b.admits(tx, b.baseFee) && min(tx.tip, tx.feeCap-b.baseFee) >= b.marketTip
		})
		if next < 0 {
			return
		}
		c.include(b, c.pool[next])
	}
}

func (c *modelChain) include(b *block, tx *transaction) {
	price := min(tx.feeCap, b.baseFee+tx.tip)
	r := &receipt{transaction: tx, outcome: b.apply(tx, price), block: b, price: price}
	b.receipts, c.receipts[tx.hash] = append(b.receipts, r), append(c.receipts[tx.hash], r)
	c.w.note("mined %.4x in block %d: nonce %d of %.3x, success %t", tx.hash[:], b.height, tx.nonce, tx.from[:],
		r.succeeded())
}

// reorg replaces some blocks that are not final with a branch that may be shorter, as long, or longer.
func (c *modelChain) reorg() {
	room := c.head.height - c.final.height
	if room > 0 {
		c.orphan(1 + c.w.random.Uint64N(room))
	}
}

func (c *modelChain) orphan(depth uint64) {
	c.w.note("the last %d blocks are orphaned", depth)
	var orphaned []*receipt
	for range depth {
		orphaned, c.head = append(orphaned, c.head.receipts...), c.head.parent
	}
	var returning []*transaction
	for _, r := range orphaned {
		if c.w.chance(0.5) {
			returning = append(returning, r.transaction)
		}
	}
	for range c.w.random.Uint64N(depth + 1) {
		c.extend()
	}
	for _, tx := range returning {
		_ = c.pool.insert(tx)
	}
	c.extend()
	c.announce()
}

// intrude has a stranger use one of our keys, at a nonce that we may have taken or be about to. Some take most of its
// funds.
func (c *modelChain) intrude() {
	key := pick(c.w, c.w.signers)
	has := c.head.accounts[key.address]
	wei := pick(c.w, []int64{1, 1, 1, max(has.wei-1_150_000*calmBaseFee, 1)})
	c.force(parse(key.pay(thief, has.nonce+pick(c.w, []uint64{0, 0, 0, 1}), wei, pick(c.w, []int64{calmTip, gwei}))))
}

// force puts a transaction in the builder's pool, in place of whatever has its nonce.
func (c *modelChain) force(tx *transaction) {
	c.w.note("someone else sends %.4x: nonce %d of %.3x", tx.hash[:], tx.nonce, tx.from[:])
	c.seen = append(c.seen, tx)
	c.pool = append(slices.DeleteFunc(c.pool, func(old *transaction) bool {
		return old.from == tx.from && old.nonce == tx.nonce
	}), tx)
}

// spender returns what spent an account's nonce in the chain that ends at a block, or nil.
func spender(b *block, from common.Address, nonce uint64) *receipt {
	for ; b != nil; b = b.parent {
		for _, r := range b.receipts {
			if r.from == from && r.nonce == nonce {
				return r
			}
		}
	}
	return nil
}
