package e2e

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
)

// pruned is a node that has the state of its last few blocks only.
func pruned(call proxy.Call, node proxy.Node) proxy.Reply {
	var at struct{ BlockHash *common.Hash }
	if call.Method == "eth_call" {
		proxy.Decode(call.Params[1], &at)
	}
	if at.BlockHash == nil {
		return node(call)
	}
	var block struct{ Number hexutil.Uint64 }
	var head hexutil.Uint64
	proxy.Decode(node(proxy.NewCall("eth_getBlockByHash", at.BlockHash, false)).Result, &block)
	proxy.Decode(node(proxy.NewCall("eth_blockNumber")).Result, &head)
	if block.Number+8 < head {
		return proxy.Error(-32000, "missing trie node")
	}
	return node(call)
}

func TestAPrunedNodeIsReadByItsLogsAndLosesNoMessage(t *testing.T) {
	t.Parallel()
	// Each returns a route, the way to send its next number, and its settings.
	protocols := map[string]func(*testing.T) (*route, func() *rig.Receipt, []string){
		"erc7786": func(t *testing.T) (*route, func() *rig.Receipt, []string) {
			r := ownRoute(t)
			return r, func() *rig.Receipt { return r.send(r.senders[0]) }, nil
		},
		"hyperlane": func(t *testing.T) (*route, func() *rig.Receipt, []string) {
			h := startHyperlane(t)
			return h.route, h.dispatch, h.sets()
		},
		"teleporter": func(t *testing.T) (*route, func() *rig.Receipt, []string) {
			r := startTeleporter(t)
			return r.route, func() *rig.Receipt { return r.sendNumbers(1) }, r.sets()
		},
	}
	for name, start := range protocols {
		t.Run(name, func(t *testing.T) {
			r, send, sets := start(t)
			// The scan starts far from the last message before it, and the final block has no state either.
			send()
			r.sent = 0
			r.alpha.Do("anvil_mine", 300)
			sets = append(sets, "--set", "chains.alpha.finality=20")
			sets = append(sets, rig.SourceSets("alpha", fmt.Sprint("process-historical-blocks-from-height=", r.alpha.Head()))...)
			for range 3 {
				send()
				r.alpha.Do("anvil_mine", 800)
			}
			var blind atomic.Bool
			var oldBlocks atomic.Int32
			history := r.alpha.Head() - 300
			r.near.Set(func(call proxy.Call, node proxy.Node) proxy.Reply {
				reply := pruned(call, node)
				var block struct{ Number *hexutil.Uint64 }
				proxy.Decode(reply.Result, &block)
				if block.Number != nil && uint64(*block.Number) < history {
					oldBlocks.Add(1)
				}
				if call.Method == "eth_getLogs" && blind.Load() {
					return proxy.Result([]any{})
				}
				return reply
			})
			r.instance(nil, sets...)
			r.settled(r.sent)
			t.Logf("it read %d of 2,100 old blocks", oldBlocks.Load())
			equal(t, "those are few", oldBlocks.Load() <= 20, true)

			blind.Store(true)
			send()
			r.alpha.Do("anvil_mine", 30)
			r.settled(r.sent)
		})
	}
}
