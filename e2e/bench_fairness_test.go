package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const farAway = 300 * time.Millisecond

// devOnGeth starts dev on geth. With a round trip, the node is that far away once dev has started.
func devOnGeth(b *testing.B, roundTrip time.Duration, args ...string) (*rig.Dev, *proxy.Proxy) {
	node := rig.Geth(b)
	if roundTrip == 0 {
		return rig.StartDev(b, node, append(args, "--rpc", "alpha="+node.URL)...), nil
	}
	p := proxy.Start(b, node.URL)
	dev := rig.StartDev(b, node, append(args, "--rpc", "alpha="+p.URL)...)
	p.Delay(roundTrip)
	return dev, p
}

// BenchmarkStarvation times one client's payment, submitted right after another client's flood.
func BenchmarkStarvation(b *testing.B) {
	behind := func(name string, roundTrip time.Duration, flood []*rig.Request) {
		b.Run(name, func(b *testing.B) {
			dev, p := devOnGeth(b, roundTrip)
			if p != nil {
				spurn(p)
			}
			other := anotherClient(b, dev.Mesh, "other")
			dev.SubmitAll(flood)
			block, started := dev.Node.Head(), time.Now()
			paid := other.Succeed(other.Submit(atSpeed("fast", rig.Issue(rig.Fresh(), "1"))[0]))
			figures{"s": time.Since(started).Seconds(), "blocks": float64(paid.Certificate.BlockNumber - block)}.report(b)
		})
	}
	behind("payroll", 0, atSpeed("slow", rig.Issues(rig.Fresh(), 3000)...))
	behind("payroll-far", farAway, atSpeed("slow", rig.Issues(rig.Fresh(), 3000)...))
	behind("failing", 0, repeated(15_000, outOfBounds))
	behind("refused-far", farAway, repeated(600, spurned))
}

// BenchmarkDistance holds the rate with a node that is far away against that on loopback. Both pass through the proxy.
func BenchmarkDistance(b *testing.B) {
	for _, size := range []struct{ inFlight, count int }{{64, 1920}, {2048, *transactions}} {
		var near float64
		for _, roundTrip := range []time.Duration{time.Nanosecond, farAway} {
			b.Run(fmt.Sprint(size.inFlight, "-", roundTrip.Round(time.Millisecond)), func(b *testing.B) {
				dev, _ := devOnGeth(b, roundTrip, rig.Sets(fmt.Sprint("max-in-flight=", size.inFlight))...)
				dev.Node.Fund(dev.Signers[0], rig.Ether(10_000))
				dev.Succeed(dev.Submit(rig.Issue(dev.Signers[0], fmt.Sprint(size.count))))
				measured := settle(b, dev.Mesh, repeated(size.count, func() *rig.Request {
					return rig.Transfer(dev.Signers[0], rig.Fresh(), "1")
				}))
				dev.Audit()
				if roundTrip != farAway {
					near = measured["settled/s"]
				} else if near > 0 {
					measured["of-loopback"] = measured["settled/s"] / near
				}
				measured.report(b)
			})
		}
	}
}

// BenchmarkWaiting measures the CPU that a backlog takes while it cannot move.
func BenchmarkWaiting(b *testing.B) {
	waiting := func(name string, requests func(*rig.Dev) []*rig.Request) {
		b.Run(name, func(b *testing.B) {
			dev, _ := devOnGeth(b, 0, append(rig.Sets(roomy), "--set", "bank.simulated-day=24h")...)
			for _, id := range dev.SubmitAll(requests(dev)) {
				dev.Until(id, "held", func(tx *rig.Transaction) bool {
					return tx.HeldBy != "" && tx.Hold.GetCode() != "SERVICE"
				})
			}
			// The events and the lists' index catch up.
			time.Sleep(10 * time.Second)
			const span = 30 * time.Second
			spent, calls := dev.Process.CPU(), dev.Node.Calls()
			time.Sleep(span)
			figures{
				"%-of-a-core": 100 * float64(dev.Process.CPU()-spent) / float64(span),
				"calls/min":   float64(dev.Node.Calls()-calls) / span.Minutes(),
			}.report(b)
		})
	}
	waiting("nothing", func(*rig.Dev) []*rig.Request { return nil })
	waiting("cutoff", func(dev *rig.Dev) []*rig.Request {
		account := dev.Account("123456789", "")
		return repeated(*transactions, func() *rig.Request { return rig.Funded(rig.Issue(rig.Fresh(), "1"), account) })
	})
	waiting("funds", func(*rig.Dev) []*rig.Request {
		return repeated(*transactions, func() *rig.Request {
			return rig.Call(&txmeshv1.Call{To: rig.Fresh().Hex(), Value: "1000 ether"})
		})
	})
}

// BenchmarkManyKeys counts the node calls for payments that come one after another.
func BenchmarkManyKeys(b *testing.B) {
	const count = 20
	for _, keys := range []string{"1", "64"} {
		b.Run(keys, func(b *testing.B) {
			dev, _ := devOnGeth(b, 0, "--set", "dev.signers="+keys)
			dev.Succeed(dev.Submit(rig.Issue(rig.Fresh(), "1")))
			calls := dev.Node.Calls()
			for range count {
				dev.Succeed(dev.Submit(rig.Issue(rig.Fresh(), "1")))
			}
			figures{"calls/tx": float64(dev.Node.Calls()-calls) / count}.report(b)
		})
	}
}

// BenchmarkAfter times a failure's way down a chain of requests that each follow the last.
func BenchmarkAfter(b *testing.B) {
	const links = 5000
	dev, _ := devOnGeth(b, 0)
	m := anotherClient(b, dev.Mesh, "shop")
	head := m.Submit(rig.Call(&txmeshv1.Call{To: rig.Fresh().Hex(), Value: "1000000 ether"}))
	ids := chainOf(m, "shop", head, links)
	started := time.Now()
	_, err := m.API.CancelTransaction(m.Context(), &txmeshv1.CancelTransactionRequest{Id: head})
	rig.Must(b, err)
	m.Reach(ids[links-1], failed)
	figures{"links/s": links / time.Since(started).Seconds()}.report(b)
}
