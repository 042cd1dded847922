package e2e

import (
	"crypto/rand"
	"flag"
	"log/slog"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/rpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/bus"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// BenchmarkLatency submits ten requests a second. The node itself says, by a WebSocket, when it has each and when it has a block.
func BenchmarkLatency(b *testing.B) {
	median(b, func(b *testing.B) figures {
		const count = 300
		node := rig.Geth(b)
		dev := rig.StartDev(b, node, "--rpc", "alpha="+node.URL)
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
		// The pause is no part of a second, so that requests meet every moment of a block.
		for ticks := time.Tick(99 * time.Millisecond); len(submitted) < count; <-ticks {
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
	})
}

// heard subscribes to a node's news, and returns a way to ask when it told of a hash.
func heard[T any](b *testing.B, node *rig.Node, topic string, hashOf func(T) string) func(hash string) time.Time {
	socket, err := rpc.DialContext(b.Context(), "ws"+strings.TrimPrefix(node.URL, "http"))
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

// BenchmarkIdle counts calls from a transaction's end on, with the relayer watching the chain.
func BenchmarkIdle(b *testing.B) {
	for name, start := range map[string]func(*testing.B, *rig.Node) *rig.Mesh{
		"dev": func(b *testing.B, node *rig.Node) *rig.Mesh {
			return rig.StartDev(b, node, "--rpc", "alpha="+node.URL).Mesh
		},
		"two replicas": func(b *testing.B, node *rig.Node) *rig.Mesh {
			return rig.StartCluster(b, rig.Shape{Node: node, Endpoints: []any{node.URL}, NATSNodes: 1, Replicas: 2, Keys: 1, Relays: true}).Mesh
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

var stored = flag.Int("stored", 1_000_000, "settled records in the benchmark of a large store")

// BenchmarkLargeStore reads through the API. Its records are copies of one that was really settled, put straight
// into NATS; one in a thousand is made a failure.
func BenchmarkLargeStore(b *testing.B) {
	dev := rig.StartDev(b, nil)
	model := dev.Succeed(dev.Submit(rig.Issue(rig.Fresh(), "1")))
	js, err := bus.Connect(dev.NATSURL, slog.New(slog.DiscardHandler))
	rig.Must(b, err)
	rig.Eventually(b, "NATS is connected", js.Conn().IsConnected)
	var ids []string
	var middle time.Time
	for len(ids) < *stored {
		records, s := make([]store.Held, 500), store.New(store.NewJetStream(js))
		for i := range records {
			tx := proto.CloneOf(model)
			tx.IdempotencyKey = rand.Text()
			if tx.Id = lifecycle.KeyID("dev", tx.IdempotencyKey); len(ids)%1000 == 0 {
				tx.State = failed
			}
			records[i].Record, ids = &lifecycle.Record{Client: "dev", Transaction: tx}, append(ids, tx.Id)
		}
		_, err := s.Commit(b.Context(), time.Now(), records)
		if rig.Must(b, err); len(ids) <= *stored/2 {
			middle = time.Now()
		}
	}
	js.Conn().Close()
	dev.Succeed(dev.Submit(rig.Issue(rig.Fresh(), "1")))
	timed := func(times int, call func()) float64 {
		var took []float64
		for range times {
			started := time.Now()
			call()
			took = append(took, time.Since(started).Seconds()*1000)
		}
		return percentile(took, 50)
	}
	measured := figures{}
	for unit, signal := range map[string]syscall.Signal{"restart-s": syscall.SIGTERM, "restart-after-kill-s": syscall.SIGKILL} {
		dev.Succeed(dev.Submit(rig.Issue(rig.Fresh(), "1")))
		dev.Process.End(signal)
		measured[unit] = timed(1, func() { dev.Start() }) / 1000
	}
	turn := 0
	measured["get-p50-ms"] = timed(301, func() { turn++; dev.Get(ids[turn*7919%len(ids)]) })
	for unit, request := range map[string]*txmeshv1.ListTransactionsRequest{
		"list-succeeded-ms": {State: "succeeded", Chain: rig.Chain}, "list-failed-ms": {State: "failed"}, "list-before-ms": {CreatedBefore: timestamppb.New(middle)},
	} {
		measured[unit] = timed(1, func() {
			page, err := dev.API.ListTransactions(dev.Context(), request)
			rig.Must(b, err)
			equal(b, unit+": the page is full", len(page.Transactions) >= min(100, *stored/1000), true)
		})
	}
	measured["peak-MB"] = dev.Process.PeakMB()
	measured.report(b)
}
