package e2e

import (
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// pace is no part of a second, so that requests meet every moment of a block.
const pace = 99 * time.Millisecond

// BenchmarkLatency submits ten requests a second. The node itself says, by a WebSocket, when it has each and when it
// has a block.
func BenchmarkLatency(b *testing.B) { medians(b, builds(latency)...) }

func latency(b *testing.B, binary string) figures {
	const count = 300
	node := rig.Geth(b)
	dev := devOf(b, binary, node, "--set", "telemetry.profiles=true")
	defer profile(b, dev)()
	dev.Succeed(dev.Submit(rig.Issue(rig.Fresh(), "1")))
	taken := heard(b, node, "newPendingTransactions", func(hash string) string { return hash })
	blocks := heard(b, node, "newHeads", func(head struct{ Hash string }) string { return head.Hash })
	ended, err := dev.API.WatchTransactions(dev.Context(), &txmeshv1.WatchTransactionsRequest{EndedOnly: true})
	rig.Must(b, err)
	submitted, visible, done := map[string]time.Time{}, map[*rig.Transaction]time.Time{}, make(chan error, 1)
	go func() {
		var err error
		for len(visible) < count && err == nil {
			var tx *rig.Transaction
			tx, err = ended.Recv()
			visible[tx] = time.Now()
		}
		done <- err
	}()
	for ticks := time.Tick(pace); len(submitted) < count; <-ticks {
		request, now := rig.Issue(rig.Fresh(), "1"), time.Now()
		submitted[dev.Submit(request)] = now
	}
	rig.Must(b, <-done)
	var toNode, toSigner, toState []float64
	for tx, at := range visible {
		toNode = append(toNode, taken(tx.Attempts[0].Hash).Sub(submitted[tx.Id]).Seconds()*1000)
		toSigner = append(toSigner, tx.Attempts[0].SignedAt.AsTime().Sub(submitted[tx.Id]).Seconds()*1000)
		toState = append(toState, at.Sub(blocks(tx.Certificate.BlockHash)).Seconds()*1000)
	}
	dev.Audit()
	return figures{
		"to-node-p50-ms": percentile(toNode, 50), "to-node-p99-ms": percentile(toNode, 99),
		"to-signer-p50-ms": percentile(toSigner, 50), "block-to-state-p50-ms": percentile(toState, 50),
	}
}

// heard subscribes to a node's news, and returns a way to ask when it told of a hash.
func heard[T any](b *testing.B, node *rig.Node, topic string, hashOf func(T) string) func(hash string) time.Time {
	socket, err := rpc.DialContext(b.Context(), node.SocketURL())
	rig.Must(b, err)
	b.Cleanup(socket.Close)
	news := make(chan T)
	subscription, err := socket.EthSubscribe(b.Context(), news, topic)
	rig.Must(b, err)
	var times sync.Map
	go func() {
		for {
			select {
			case item := <-news:
				times.LoadOrStore(hashOf(item), time.Now())
			case <-subscription.Err():
				return
			}
		}
	}()
	return func(hash string) time.Time {
		at, told := times.Load(hash)
		if !told {
			b.Fatalf("%s never told of %s", topic, hash)
		}
		return at.(time.Time)
	}
}

// BenchmarkFloor times what a request waits for on its way to the node, each alone and at BenchmarkLatency's pace.
func BenchmarkFloor(b *testing.B) {
	const count = 50
	node := rig.Geth(b)
	m, records := rig.StartDev(b, node, "--rpc", "alpha="+node.URL).Mesh, bustest.Start(b).Records
	from, signed := presign(b, m, count)
	write := func(keys int) func(int) {
		return func(int) {
			messages := make([]store.Message, keys)
			for i := range messages {
				messages[i] = store.Message{Key: "tx." + rand.Text(), Data: make([]byte, 600)}
			}
			_, err := records.Write(b.Context(), messages, true)
			rig.Must(b, err)
		}
	}
	measured := figures{}
	for _, part := range []struct {
		unit string
		do   func(int)
	}{
		{"write-ms", write(1)},
		{"atomic-pair-ms", write(2)},
		{"estimate-ms", func(int) {
			rig.Ask[hexutil.Uint64](m.Node, "eth_estimateGas", rig.Object{
				"from": from, "to": m.Token.Address, "data": transferData(m),
			})
		}},
		{"send-ms", func(i int) { rig.Ask[common.Hash](m.Node, "eth_sendRawTransaction", signed[i]) }},
	} {
		took := make([]float64, count)
		for i := range took {
			time.Sleep(pace)
			started := time.Now()
			part.do(i)
			took[i] = time.Since(started).Seconds() * 1000
		}
		measured[part.unit] = percentile(took, 50)
	}
	measured.report(b)
}

// BenchmarkStart times dev from a new folder until it is ready, with its own chains.
func BenchmarkStart(b *testing.B) {
	rig.Binary(b)
	median(b, func(b *testing.B) figures {
		started := time.Now()
		rig.StartDev(b, nil)
		return figures{"ready-s": time.Since(started).Seconds()}
	})
}

// BenchmarkIdle counts calls from a transaction's end on, with the relayer watching the chain.
func BenchmarkIdle(b *testing.B) {
	for name, start := range map[string]func(*testing.B, *rig.Node) *rig.Mesh{
		"dev": func(b *testing.B, node *rig.Node) *rig.Mesh {
			return rig.StartDev(b, node, "--rpc", "alpha="+node.URL).Mesh
		},
		"two replicas": func(b *testing.B, node *rig.Node) *rig.Mesh {
			return rig.StartCluster(b, rig.Shape{
				Node: node, Endpoints: []any{node.URL}, NATSNodes: 1, Replicas: 2, Keys: 1, Relays: true,
			}).Mesh
		},
	} {
		b.Run(name, func(b *testing.B) {
			node := rig.Geth(b)
			m := start(b, node)
			m.Succeed(m.Submit(rig.Issue(rig.Fresh(), "1")))
			head, calls := node.Head(), node.Calls()
			time.Sleep(30 * time.Second)
			figures{"calls/block": float64(node.Calls()-calls) / float64(node.Head()-head)}.report(b)
		})
	}
}
