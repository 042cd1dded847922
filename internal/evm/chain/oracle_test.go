package chain_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/internal/evm/chain"
)

func TestTheMarket(t *testing.T) {
	const (
		usual = `["0x1","0x2","0x3"]`
		odd   = `["0x900","0x900","0x900"]`
		zero  = `["0x0","0x0","0x0"]`
	)
	history := func(fullness, rewards string) any {
		return json.RawMessage(`{"baseFeePerGas":["0x50","0x5a"],"gasUsedRatio":[` + fullness + `],"reward":[` +
			rewards + `]}`)
	}
	missing := rpcError{Code: -32601, Message: "Method not found"}
	// The head's base fee is 80, and the next block's is 90.
	for _, c := range []struct {
		name                string
		history, tip, price any
		noBaseFee, legacy   bool
		want                string
	}{
		{
			name: "is the median of recent blocks", history: history("0.5,1,0.5", usual+","+odd+","+usual),
			want: "{90 [1 2 3] false}",
		},
		{
			name:    "leaves out empty blocks",
			history: history("0,0,0,0,1,1,1", zero+","+zero+","+zero+","+zero+","+usual+","+usual+","+usual),
			want:    "{90 [1 2 3] false}",
		},
		{
			name: "is the node's suggestion after too few blocks", history: history("1,1", odd+","+odd), tip: "0x14",
			price: "0xc8", want: "{90 [20 22 25] false}",
		},
		{
			name: "is the node's suggestion where nobody tips", history: history("1,1,1", zero+","+zero+","+zero),
			tip: "0x14", price: "0xc8", want: "{90 [20 22 25] false}",
		},
		{
			name: "survives ragged rewards", history: history("1,1,1", `null,["0x1"],["0x1",null,"0x3"],`+usual),
			tip: "0x14", price: "0xc8", want: "{90 [20 22 25] false}",
		},
		{
			name:    "survives null arrays",
			history: json.RawMessage(`{"baseFeePerGas":null,"gasUsedRatio":null,"reward":null}`), tip: "0x14",
			price: "0xc8", want: "{80 [20 22 25] false}",
		},
		{name: "needs no fee history", history: missing, tip: "0x14", price: "0xc8", want: "{80 [20 22 25] false}"},
		{name: "needs only a gas price", history: missing, tip: missing, price: "0x64", want: "{80 [20 22 25] false}"},
		{name: "has no negative tip", history: missing, tip: missing, price: "0x1", want: "{80 [0 1 1] false}"},
		{
			name: "is legacy with no base fee", history: history("", ""), tip: "0x1", price: "0x64", noBaseFee: true,
			want: "{0 [100 110 125] true}",
		},
		{
			name: "is legacy when the settings say so", history: history("1,1,1", usual+","+usual+","+usual),
			legacy: true, want: "{90 [1 2 3] true}",
		},
		{
			name: "is not guessed", history: missing, price: rpcError{Code: -32000, Message: "node is syncing"},
			want: "the gas price: node is syncing",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			n := newNode(t, "only", "eu")
			n.set("eth_feeHistory", c.history)
			n.set("eth_maxPriorityFeePerGas", c.tip)
			n.set("eth_gasPrice", c.price)
			client, head := newClient(n), &chain.Block{BaseFee: (*hexutil.Big)(big.NewInt(80))}
			client.Legacy = c.legacy
			if c.noBaseFee {
				head.BaseFee = nil
			}
			market, err := client.Market(t.Context(), head)
			got := fmt.Sprintf("{%v %v %v}", market.Base, market.Tips, market.Legacy)
			if err != nil {
				got = err.Error()
			}
			if got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
