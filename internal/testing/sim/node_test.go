package sim

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/evm/chain"
)

// node answers from its own head, which may be old or on a dead fork.
type node struct {
	name                  string
	head                  *block
	lagBlocks             uint64
	lagUntil, frozenUntil time.Duration
}

func (n *node) lagFor(w *world, spell time.Duration) {
	n.lagBlocks, n.lagUntil = 1+w.random.Uint64N(8), w.now+spell
}

func (n *node) sync(c *modelChain) {
	switch {
	case c.w.now < n.frozenUntil:
	case c.w.now < n.lagUntil:
		n.head = c.head.ancestor(c.head.height - min(c.head.height, n.lagBlocks))
	default:
		n.head = c.head
	}
}

// answer returns nil for a null.
func (n *node) answer(c *modelChain, method string, params []any) (any, error) {
	switch method {
	case "eth_blockNumber":
		return new(hexutil.Uint64(n.head.height)), nil
	case "eth_getBlockByNumber", "eth_getBlockByHash":
		return c.show(n.find(c, params[0])), nil
	case "eth_getBlockReceipts":
		return n.blockReceipts(c, n.find(c, params[0]))
	case "eth_getTransactionReceipt":
		return n.receipt(c, params[0].(common.Hash)), nil
	case "eth_getTransactionByHash":
		hash := common.HexToHash(params[0].(string))
		if n.mined(c, hash) != nil ||
			slices.ContainsFunc(c.pool, func(tx *transaction) bool { return tx.hash == hash }) {
			return new(struct{}), nil
		}
		return nil, nil
	case "eth_getTransactionCount", "eth_getBalance", "eth_estimateGas", "eth_call":
		if len(params) > 2 {
			return nil, errNoMethod
		}
		return n.readState(c, method, params[0], n.find(c, params[1]))
	case "eth_feeHistory":
		return n.feeHistory(c)
	case "eth_gasPrice":
		return wireBig(n.head.baseFee + n.head.marketTip), nil
	case "eth_maxPriorityFeePerGas":
		return wireBig(n.head.marketTip), nil
	case "eth_sendRawTransaction":
		return nil, n.take(c, params[0].(hexutil.Bytes))
	}
	panic("the model has no " + method)
}

func (n *node) find(c *modelChain, at any) *block {
	switch at := at.(type) {
	case hexutil.Uint64:
		return n.head.ancestor(uint64(at))
	case map[string]common.Hash:
		return n.find(c, at["blockHash"])
	case common.Hash:
		if b := c.blocks[at]; b != nil && (n.head.descendsFrom(b) || (b.height <= n.head.height && b.at < n.head.at)) {
			return b
		}
		return nil
	}
	switch at {
	case chain.Latest:
		return n.head
	case "finalized":
		return n.head.ancestor(n.head.finalHeight)
	}
	return n.head.ancestor(hexutil.MustDecodeUint64(at.(string)))
}

func (n *node) readState(c *modelChain, method string, subject any, b *block) (any, error) {
	switch {
	case b == nil:
		return nil, errNoHeader
	case c.w.during(plainNode) && b.height+1 < n.head.height:
		return nil, errNoState
	case method == "eth_getTransactionCount":
		return new(hexutil.Uint64(b.accounts[common.HexToAddress(subject.(string))].nonce)), nil
	case method == "eth_getBalance":
		return wireBig(b.accounts[common.HexToAddress(subject.(string))].wei), nil
	}
	m := subject.(chain.Message)
	if m.To == "" && m.From == "" {
		return b.ancestry(m.Data), nil
	}
	if slices.Contains(chain.DataFeeOracles, m.To) {
		return new(hexutil.Bytes), nil
	}
	switch string(m.Data[:min(4, len(m.Data))]) {
	case minterAllowance:
		return nil, errReverted
	case allowance, paused:
		var word common.Hash
		if b.paused && len(m.Data) == 4 {
			word[31] = 1
		}
		return new(hexutil.Bytes(word[:])), nil
	}
	if string(m.Data) == decimals {
		return new(hexutil.Bytes(common.Hash{31: tokenDecimals}.Bytes())), nil
	}
	if bytes.HasPrefix(m.Data, []byte(balanceOf)) {
		tokens := b.accounts[common.BytesToAddress(m.Data[4:])].tokens
		return new(hexutil.Bytes(common.BigToHash(bigOf(tokens)).Bytes())), nil
	}
	tx := &transaction{
		from: common.HexToAddress(m.From), to: common.HexToAddress(m.To), gas: int64(m.Gas), data: m.Data,
	}
	if m.Value != nil {
		tx.value = m.Value.ToInt().Int64()
	}
	switch o := b.evaluate(tx); {
	case tx.value > b.accounts[tx.from].wei:
		return nil, errNoFunds
	case o.outOfGas:
		c.w.witness.reverted(tx)
		return nil, errOutOfGas
	case o.reverted:
		c.w.witness.reverted(tx)
		return nil, errReverted
	case method == "eth_call":
		return new(hexutil.Bytes), nil
	default:
		return new(hexutil.Uint64(o.gas)), nil
	}
}

func (n *node) take(c *modelChain, signed []byte) error {
	w, hash := c.w, crypto.Keccak256Hash(signed)
	known := slices.IndexFunc(c.seen, func(tx *transaction) bool { return tx.hash == hash })
	if known < 0 {
		known, c.seen = len(c.seen), append(c.seen, parse(signed))
	}
	tx := c.seen[known]
	w.witness.sent(tx, signed)
	w.note("%s is given %.4x: nonce %d of %.3x", n.name, hash[:], tx.nonce, tx.from[:])
	switch sender := n.head.accounts[tx.from]; {
	case w.during(refusedCalls) && len(tx.data) > 0:
		return errOversized
	case w.during(cappedFee) && tx.gas*tx.feeCap > totalFeeCap:
		return errFeeCap
	case tx.gas < n.head.intrinsicGas(tx):
		return errIntrinsicGas
	case w.during(poolMinTip) && tx.tip < raisedTip:
		return errUnderpriced
	case tx.nonce < sender.nonce:
		return errNonceTooLow
	case tx.maxCost() > sender.wei:
		return errNoFunds
	case w.during(noQueue) && !c.pool.follows(tx, n.head.state):
		return errNonceTooHigh
	case w.during(blackHole):
		return nil
	}
	return c.pool.insert(tx)
}

func (n *node) mined(c *modelChain, hash common.Hash) *receipt {
	for _, r := range c.receipts[hash] {
		if n.head.descendsFrom(r.block) {
			return r
		}
	}
	return nil
}

func (n *node) receipt(c *modelChain, hash common.Hash) any {
	r, all := n.mined(c, hash), c.receipts[hash]
	if len(all) > 0 && !c.head.descendsFrom(all[0].block) && c.w.strikes(orphanReceipt) {
		r = all[0]
	}
	if r == nil || c.w.during(noReceipts) || c.w.strikes(nullReceipt) {
		return nil
	}
	return new(r.wire())
}

func (n *node) blockReceipts(c *modelChain, b *block) (any, error) {
	if c.w.during(plainNode) {
		return nil, errNoMethod
	}
	if b == nil || c.w.during(noReceipts) || c.w.strikes(nullReceipt) {
		return nil, nil
	}
	var receipts []chain.Receipt
	for _, r := range b.receipts {
		receipts = append(receipts, r.wire())
	}
	return &receipts, nil
}

func (n *node) feeHistory(c *modelChain) (any, error) {
	if c.w.during(plainNode) {
		return nil, errNoMethod
	}
	var history struct {
		BaseFees []*hexutil.Big   `json:"baseFeePerGas"`
		Fullness []float64        `json:"gasUsedRatio"`
		Rewards  [][]*hexutil.Big `json:"reward"`
	}
	history.BaseFees = append(history.BaseFees, wireBig(n.head.baseFee))
	for b := n.head; b != nil && len(history.Rewards) < 5; b = b.parent {
		history.BaseFees, history.Fullness = slices.Insert(history.BaseFees, 0, wireBig(b.baseFee)),
			append(history.Fullness, 0.5)
		history.Rewards = slices.Insert(history.Rewards, 0, []*hexutil.Big{
			wireBig(b.marketTip), wireBig(b.marketTip * 3 / 2), wireBig(b.marketTip * 2),
		})
	}
	return history, nil
}

func wireBig(n int64) *hexutil.Big { return (*hexutil.Big)(bigOf(n)) }

// ancestry runs the code that asks for two blocks' hashes. Its heights follow the first and third PUSH8.
func (b *block) ancestry(code []byte) *hexutil.Bytes {
	const reach, tail = 16, 5
	words := make(hexutil.Bytes, 5*common.HashLength)
	for i, push := range []int{0, (len(code) - tail) / 2} {
		if height := binary.BigEndian.Uint64(code[push+1:]); height < b.height && height+reach >= b.height {
			copy(words[(1+i)*common.HashLength:], b.ancestor(height).hash[:])
		}
	}
	return &words
}

// show gives a block, perhaps without its transactions.
func (c *modelChain) show(b *block) any {
	if b == nil {
		return nil
	}
	wire := b.wire()
	if c.w.strikes(opaqueBlock) {
		wire.Transactions, wire.GasUsed = []common.Hash{}, wire.GasUsed+1
	}
	return wire
}

func (b *block) wire() *chain.Block {
	wire := &chain.Block{
		Number: hexutil.Uint64(b.height), Hash: b.hash, Time: hexutil.Uint64(epoch.Add(b.at).Unix()),
		GasLimit: blockGas, BaseFee: wireBig(b.baseFee), Transactions: []common.Hash{},
	}
	if b.parent != nil {
		wire.Parent = b.parent.hash
	}
	for _, r := range b.receipts {
		wire.Transactions, wire.GasUsed = append(wire.Transactions, r.hash), wire.GasUsed+hexutil.Uint64(r.outcome.gas)
	}
	return wire
}

func (r *receipt) wire() chain.Receipt {
	wire := chain.Receipt{
		Hash: r.hash, BlockHash: r.block.hash, BlockNumber: hexutil.Uint64(r.block.height), Status: new(hexutil.Uint64),
		GasUsed: hexutil.Uint64(r.outcome.gas), EffectiveGasPrice: wireBig(r.price), Logs: []chain.Log{},
	}
	if r.succeeded() {
		*wire.Status = 1
	}
	wire.Logs = append(wire.Logs, r.logs()...)
	return wire
}
