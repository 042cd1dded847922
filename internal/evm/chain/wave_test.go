package chain_test

import (
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/evm/chain"
)

// countRequests counts the requests that a node gets from now on.
func countRequests(n *node) *atomic.Int64 {
	var count atomic.Int64
	n.setRewrite(func(_ []rpcCall, replies []any) (int, any) {
		count.Add(1)
		return http.StatusOK, replies
	})
	return &count
}

// gather puts a gate before a node, at which each request of more than a size waits until so many are there.
func gather(t *testing.T, n *node, size, together int64) {
	var arrived atomic.Int64
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > size {
			arrived.Add(1)
			eventually(t, "the requests overlap", func() bool { return arrived.Load() >= together })
		}
		n.ServeHTTP(w, r)
	}))
	t.Cleanup(gate.Close)
	n.URL = gate.URL
}

func TestTheChunksOfALargeReadGoSideBySide(t *testing.T) {
	n := newNode(t, "only", "eu")
	gather(t, n, 500, 11)
	echoMany(t, newPool(n), 1024)
}

func TestThousandsOfSendsTakeFewRoundTrips(t *testing.T) {
	n := newNode(t, "only", "eu")
	n.set("eth_sendRawTransaction", "0x00")
	client := newClient(n)
	requests := countRequests(n)
	// The first sends find out what the node takes.
	eventually(t, "they take three requests", func() bool {
		requests.Store(0)
		_, calls, err := client.Send(t.Context(), make([][]byte, 2048))
		return err == nil && calls[2047].Err == nil && requests.Load() == 3
	})
}

func pricedNode(t *testing.T) *node {
	n := newNode(t, "only", "eu")
	n.set("eth_getBlockByNumber", map[string]any{"hash": common.Hash{1}, "baseFeePerGas": "0x5", "transactions": []any{}})
	n.set("eth_gasPrice", "0x7")
	n.set("eth_call", "0x")
	return n
}

func TestTheHeadAndTheMarketTakeOneRoundTrip(t *testing.T) {
	n := pricedNode(t)
	client := newClient(n)
	if _, err := client.Height(t.Context()); err != nil {
		t.Fatal(err)
	}
	requests := countRequests(n)
	for range 3 {
		if _, market, err := client.HeadAndMarket(t.Context()); err != nil || market.DataFee(100).Sign() != 0 {
			t.Fatalf("got %v, %v", market, err)
		}
	}
	if requests.Load() != 3 || n.asked("eth_call") != 2*len(chain.DataFeeOracles) {
		t.Errorf("%d requests, and %d calls for an L1 fee that is not there", requests.Load(), n.asked("eth_call"))
	}
}

func TestTheMarketHasARollupsL1Fee(t *testing.T) {
	for _, oracle := range chain.DataFeeOracles {
		n := pricedNode(t)
		// Its fee is 1,000 wei and 10 for each byte.
		n.set("eth_call", func(call rpcCall) any {
			_, data, _ := strings.Cut(string(call.Params[0]), `"data":"0x49948e0e`)
			if !strings.Contains(string(call.Params[0]), oracle) {
				return "0x"
			}
			return common.BigToHash(big.NewInt(1000 + 10*common.HexToHash(data[64:128]).Big().Int64()))
		})
		client := newClient(n)
		for range 2 {
			_, market, err := client.HeadAndMarket(t.Context())
			if err != nil || market.DataFee(0).Int64() != 2280 || market.DataFee(500).Int64() != 7280 {
				t.Errorf("%s: got %v, %v", oracle, market.Data, err)
			}
			n.set("eth_call", rpcError{Code: -32000, Message: "something new"})
		}
	}
}
