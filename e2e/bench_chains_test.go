package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
)

// BenchmarkFinality counts the calls of every service while one mined payment waits for a finality that is 64 blocks
// of 12 seconds behind, or 640 of a quarter of a second. The count starts as the payment is mined. A relayer's node has
// the final block's state. The cases run side by side.
func BenchmarkFinality(b *testing.B) {
	const minutes = 2
	type waiting struct {
		name  string
		proxy *proxy.Proxy
		calls int
		mesh  *rig.Mesh
		id    string
	}
	var cases []*waiting
	for blockTime, lag := range map[time.Duration]int{12 * time.Second: 64, 250 * time.Millisecond: 640} {
		for relayer, every := range map[string]string{"": "1h", "-relaying": "1s"} {
			node := rig.Anvil(b, blockTime, "--slots-in-an-epoch", fmt.Sprint(lag/2), "--prune-history", "1000")
			node.Pause()
			node.Do("anvil_mine", lag)
			node.Do("evm_setAutomine", true)
			w := &waiting{name: blockTime.String() + relayer, proxy: proxy.Start(b, node.URL)}
			dev := rig.StartDev(b, node, "--rpc", "alpha="+w.proxy.URL, "--set", "relayer.poll-interval="+every)
			dev.Process.Kill()
			// The contracts are final before the count begins.
			node.Do("anvil_mine", lag+10)
			node.Resume()
			dev.Start(rig.Sets("finality=finalized", "poll-interval=250ms")...)
			w.mesh, cases = dev.Mesh, append(cases, w)
		}
	}
	for _, w := range cases {
		w.id = w.mesh.Reach(w.mesh.Submit(rig.Issue(rig.Fresh(), "1")), mined).Id
		w.calls = w.proxy.Total()
	}
	measured := figures{}
	for minute := range minutes {
		time.Sleep(time.Minute)
		for _, w := range cases {
			total := w.proxy.Total()
			measured[fmt.Sprintf("%s-calls-in-minute-%d", w.name, minute+1)] = float64(total - w.calls)
			w.calls = total
			equal(b, "the state", w.mesh.Get(w.id).State, mined)
		}
	}
	measured.report(b)
}

// BenchmarkSeeingABlock times from a block until its payment shows as mined, and counts the calls for each payment.
// Blocks come about two seconds after the send, and never steadily.
func BenchmarkSeeingABlock(b *testing.B) {
	const count = 15
	for _, way := range []string{"polling", "newHeads"} {
		b.Run(way, func(b *testing.B) {
			node := rig.Anvil(b, tick)
			p := proxy.Start(b, node.URL)
			endpoint := rig.Object{"url": p.URL}
			if way == "newHeads" {
				endpoint["ws-url"] = node.SocketURL()
			}
			m := rig.StartCluster(b, rig.Shape{
				Node: node, Endpoints: []any{endpoint}, NATSNodes: 1, Replicas: 1, Keys: 1,
				Sets: rig.Sets("poll-interval=250ms"),
			}).Mesh
			node.Pause()
			before := p.Total()
			var took []float64
			for i := range count {
				id := m.Reach(m.Submit(rig.Issue(rig.Fresh(), "1")), pending).Id
				time.Sleep(1500*time.Millisecond + time.Duration(i)*pace%time.Second)
				node.Mine(1)
				minedAt := time.Now()
				history := m.Succeed(id).History
				for _, step := range history {
					if step.State == mined {
						took = append(took, step.At.AsTime().Sub(minedAt).Seconds()*1000)
					}
				}
			}
			after := p.Total()
			figures{
				"p50-ms": percentile(took, 50), "max-ms": percentile(took, 100), "calls/tx": float64(after-before) / count,
			}.report(b)
		})
	}
}

func benchBehindProxy(b *testing.B, blockTime time.Duration) *stack {
	node := rig.Anvil(b, blockTime)
	s := &stack{proxy: proxy.Start(b, node.URL)}
	s.Mesh = rig.StartDev(b, node, "--rpc", "alpha="+s.proxy.URL).Mesh
	return s
}

// BenchmarkLeastTip pays 20 on a node that wants a tip of 25 gwei, while recent blocks tip 1.5.
func BenchmarkLeastTip(b *testing.B) {
	for name, floor := range floors {
		b.Run(name, func(b *testing.B) {
			s := benchBehindProxy(b, tick)
			s.wantTip(floor.suggested, floor.words)
			started, measured := time.Now(), figures{"refusals": 0}
			for _, id := range s.SubmitAll(rig.Issues(rig.Fresh(), 20)) {
				tip := float64(wei(last(s.Succeed(id)).MaxPriorityFeePerGas).Int64()) / gwei
				measured["highest-gwei"] = max(measured["highest-gwei"], tip)
			}
			measured["s"] = time.Since(started).Seconds()
			for _, tx := range s.proxy.Sent() {
				if tx.GasTipCap().Int64() < tipFloor {
					measured["refusals"]++
				}
			}
			s.Audit()
			measured.report(b)
		})
	}
}

// BenchmarkSequencer pays 200 on a node whose sends return at the next 250 ms tick.
func BenchmarkSequencer(b *testing.B) {
	const count, blockTime = 200, 250 * time.Millisecond
	s := benchBehindProxy(b, blockTime)
	s.sequence(blockTime)
	started := time.Now()
	s.Succeed(s.SubmitAll(rig.Issues(rig.Fresh(), count))...)
	figures{
		"settled/s": count / time.Since(started).Seconds(), "sends/tx": float64(len(s.proxy.Sent())) / count,
	}.report(b)
	s.Audit()
}
