package rig

import (
	"encoding/json"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/txmesh/txmesh/internal/testing/testtool"
)

// Node is a real EVM node, reached directly. What it says is the truth that tests judge by.
type Node struct {
	URL string
	RPC *rpc.Client
	// Process and metrics are set by Geth.
	Process *testtool.Process
	metrics string
	t       testing.TB
	// miner is held while a block is made, and guards paused.
	miner  sync.Mutex
	paused bool
}

// Dial reaches a node that is running.
func Dial(t testing.TB, url string) *Node {
	t.Helper()
	client, err := rpc.Dial(url)
	Must(t, err)
	t.Cleanup(client.Close)
	return &Node{URL: url, RPC: client, t: t}
}

// Anvil starts a node that makes a block at each tick, unless paused. Its finalized tag trails by two epochs,
// which is four blocks unless args say otherwise.
func Anvil(t testing.TB, tick time.Duration, args ...string) *Node {
	t.Helper()
	dir, address := t.TempDir(), testtool.FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	args = append(args, "--host", host, "--port", port, "--no-mining", "--silent", "--gas-limit", "60000000")
	for flag, value := range map[string]string{"--slots-in-an-epoch": "2", "--prune-history": "256"} {
		if !slices.Contains(args, flag) {
			args = append(args, flag, value)
		}
	}
	Must(t, Start(t, dir, "anvil", "anvil", []string{"HOME=" + dir}, args...).AwaitPort(address))
	n := Dial(t, "http://"+address)
	var miner sync.WaitGroup
	t.Cleanup(miner.Wait)
	miner.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(tick) {
			n.miner.Lock()
			if !n.paused {
				_ = n.RPC.Call(nil, "evm_mine")
			}
			n.miner.Unlock()
		}
	})
	return n
}

// Hardhat starts a node that mines each transaction as it comes, and makes no other block.
func Hardhat(t testing.TB) *Node {
	t.Helper()
	dir, address := t.TempDir(), testtool.FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	env := []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "CI=true"}
	Must(t, Start(t, dir, "hardhat", "hardhat", env, "node", "--hostname", host, "--port", port).AwaitPort(address))
	return Dial(t, "http://"+address)
}

// SocketURL is where the node takes WebSockets.
func (n *Node) SocketURL() string { return "ws" + strings.TrimPrefix(n.URL, "http") }

// Geth starts geth --dev with one-second blocks of a billion gas, and a pool that holds a whole benchmark.
func Geth(t testing.TB) *Node {
	t.Helper()
	dir, address := t.TempDir(), testtool.FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	metrics := testtool.FreeAddress()
	process := Start(t, dir, "geth", "geth", []string{"HOME=" + dir},
		"--dev", "--dev.period", "1", "--dev.gaslimit", "1000000000", "--miner.gaslimit", "1000000000", "--datadir",
		filepath.Join(dir, "data"),
		"--http", "--http.addr", host, "--http.port", port, "--http.api", "eth,net,txpool", "--ipcdisable",
		"--verbosity", "2",
		"--ws", "--ws.addr", host, "--ws.port", port, "--ws.api", "eth",
		"--txpool.nolocals", "--txpool.accountslots", "50000", "--txpool.globalslots", "50000", "--txpool.accountqueue",
		"50000", "--txpool.globalqueue", "50000",
		"--metrics", "--metrics.addr", host, "--metrics.port", strings.TrimPrefix(metrics, host+":"))
	Must(t, process.AwaitPort(address))
	n := Dial(t, "http://"+address)
	n.Process, n.metrics = process, metrics
	return n
}

// Calls returns how many JSON-RPC calls geth has served, with a batch's counted singly.
func (n *Node) Calls() int {
	n.t.Helper()
	response, err := http.Get("http://" + n.metrics + "/debug/metrics") //nolint:noctx // Killing the process ends it.
	Must(n.t, err)
	defer response.Body.Close()
	var counted struct {
		Calls int `json:"rpc/requests"`
	}
	Must(n.t, json.NewDecoder(response.Body).Decode(&counted))
	return counted.Calls
}

// With returns the same node for a subtest.
func (n *Node) With(t testing.TB) *Node {
	n.t = t
	return n
}

// Ask makes a call that must work.
func Ask[T any](n *Node, method string, args ...any) (result T) {
	n.t.Helper()
	if err := n.RPC.Call(&result, method, args...); err != nil {
		n.t.Fatalf("%s: %v", method, err)
	}
	return result
}

// Do makes a call for its effect.
func (n *Node) Do(method string, args ...any) {
	n.t.Helper()
	Ask[any](n, method, args...)
}

// Pause stops anvil's blocks.
func (n *Node) Pause() { n.setPaused(true) }

// Resume undoes Pause.
func (n *Node) Resume() { n.setPaused(false) }

func (n *Node) setPaused(paused bool) {
	n.miner.Lock()
	defer n.miner.Unlock()
	n.paused = paused
}

// Mine makes blocks at once.
func (n *Node) Mine(count int) {
	n.t.Helper()
	for range count {
		n.Do("evm_mine")
	}
}

// Head returns the newest block's number.
func (n *Node) Head() uint64 {
	n.t.Helper()
	return uint64(Ask[hexutil.Uint64](n, "eth_blockNumber"))
}

// Pass waits for so many more blocks.
func (n *Node) Pass(blocks uint64) {
	n.t.Helper()
	end := n.Head() + blocks
	Eventually(n.t, "blocks have passed", func() bool { return n.Head() >= end })
}

// Nonce returns how many transactions of an account are mined.
func (n *Node) Nonce(account common.Address) uint64 {
	n.t.Helper()
	return uint64(Ask[hexutil.Uint64](n, "eth_getTransactionCount", account, "latest"))
}

// Knows reports whether a transaction is in the pool or in a block.
func (n *Node) Knows(hash string) bool {
	n.t.Helper()
	return Ask[any](n, "eth_getTransactionByHash", hash) != nil
}

// Reorg puts empty blocks in place of anvil's last ones. Their transactions do not go back to the pool.
func (n *Node) Reorg(depth uint64) {
	n.t.Helper()
	n.miner.Lock()
	defer n.miner.Unlock()
	n.Do("anvil_reorg", depth, []any{})
}

// SetBalance sets an account's wei on anvil.
func (n *Node) SetBalance(account common.Address, wei *big.Int) {
	n.t.Helper()
	n.Do("anvil_setBalance", account, (*hexutil.Big)(wei))
}
