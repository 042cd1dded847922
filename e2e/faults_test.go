package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

// faults are those of the chaos run. Each returns its victim's name, and what ends it.
var faults = []struct {
	name   string
	strike func(*chaos) (victim string, heal func())
}{
	{"kill", func(c *chaos) (string, func()) { return c.kill(one(c, c.service())) }},
	{"kill", func(c *chaos) (string, func()) { return c.kill(c.service()...) }},
	{"kill", func(c *chaos) (string, func()) { _, heal := c.kill(c.Processes...); return "every service", heal }},
	{"kill", func(c *chaos) (string, func()) { return c.kill(c.Replicas["relayer"]...) }},
	{"pause", func(c *chaos) (string, func()) { return c.pause(one(c, c.service()), one(c, c.service())) }},
	{"kill", func(c *chaos) (string, func()) { return c.kill(one(c, c.NATS).Process) }},
	{"kill the records' leader,", func(c *chaos) (string, func()) { return c.kill(c.leader()) }},
	{"pause the records' leader,", func(c *chaos) (string, func()) { return c.pause(c.leader()) }},
	{"partition off the records' leader,", (*chaos).partitionLeader},
	{"partition off a follower,", (*chaos).partitionFollower},
	{"kill", func(c *chaos) (string, func()) { return c.kill(c.Redis.Process) }},
	{"flush Redis", func(c *chaos) (string, func()) {
		client := redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(c.Redis.URL, "redis://")})
		defer client.Close()
		rig.Must(c.t, client.FlushAll(c.t.Context()).Err())
		return "", func() {}
	}},
	// A signer needs Vault only to unwrap a key, so the seal is felt once it has started again.
	{"seal Vault and restart the signers", func(c *chaos) (string, func()) {
		rig.Must(c.t, c.Vault.Root.Sys().Seal())
		_, restart := c.kill(c.Replicas["signer"]...)
		restart()
		return "", func() { rig.Must(c.t, c.Vault.Unseal()) }
	}},
	{
		"cut the first endpoint",
		func(c *chaos) (string, func()) { c.endpoints[0].Cut(); return "", c.endpoints[0].Heal },
	},
	{"cut both endpoints", func(c *chaos) (string, func()) {
		c.endpoints[0].Cut()
		c.endpoints[1].Cut()
		return "", func() { c.endpoints[0].Heal(); c.endpoints[1].Heal() }
	}},
	{"stop blocks, then drop the pool", func(c *chaos) (string, func()) {
		c.Node.Pause()
		return "", func() { c.Node.Do("anvil_dropAllTransactions"); c.Node.Resume() }
	}},
	{"have two regions of the ledger", (*chaos).ailLedger},
	{"reorg", func(c *chaos) (string, func()) {
		depth := 1 + c.random.Uint64N(chaosFinality-1)
		return fmt.Sprint(depth, " blocks at the end"), func() { c.Node.Reorg(depth) }
	}},
}

func one[T any](c *chaos, items []T) T { return items[c.random.IntN(len(items))] }

// service returns the replicas of a service.
func (c *chaos) service() []*testtool.Process { return c.Replicas[one(c, rig.Services)] }

func nameOf(process *testtool.Process) string {
	return strings.TrimSuffix(filepath.Base(process.Log), ".log")
}

func each(processes []*testtool.Process, act func(*testtool.Process)) string {
	var names []string
	for _, process := range processes {
		act(process)
		names = append(names, nameOf(process))
	}
	return strings.Join(names, " and ")
}

func (c *chaos) kill(processes ...*testtool.Process) (string, func()) {
	return each(processes, (*testtool.Process).Kill), func() {
		each(processes, func(p *testtool.Process) { rig.Must(c.t, p.Start()) })
	}
}

func (c *chaos) pause(processes ...*testtool.Process) (string, func()) {
	signal := func(signal syscall.Signal) string {
		return each(processes, func(p *testtool.Process) { p.Signal(signal) })
	}
	return signal(syscall.SIGSTOP), func() { signal(syscall.SIGCONT) }
}

// partitionLeader lasts until the others have elected a leader, so that the old one's clients see a past that the
// rest have left.
func (c *chaos) partitionLeader() (string, func()) {
	old := c.leader()
	c.Routes.Cut(nameOf(old))
	majority := c.besides(old)[0].URL
	rig.Eventually(c.t, "the majority has a leader of its own", func() bool { return c.leaderAt(majority) != old })
	c.load(20, time.Second)
	return nameOf(old), c.Routes.Heal
}

func (c *chaos) partitionFollower() (string, func()) {
	follower := nameOf(one(c, c.besides(c.leader())).Process)
	c.Routes.Cut(follower)
	return follower, c.Routes.Heal
}

// besides returns the other NATS nodes.
func (c *chaos) besides(node *testtool.Process) []*testtool.Server {
	return slices.DeleteFunc(slices.Clone(c.NATS), func(other *testtool.Server) bool { return other.Process == node })
}

// leader returns the NATS node that leads the stream of records.
func (c *chaos) leader() *testtool.Process { return c.leaderAt(c.NATSURL) }

// leaderAt is leader as the nodes at a URL see it.
func (c *chaos) leaderAt(url string) *testtool.Process {
	place := -1
	rig.Eventually(c.t, "the records have a leader", func() bool {
		conn, err := nats.Connect(url)
		if err != nil {
			return false
		}
		defer conn.Close()
		js, _ := jetstream.New(conn)
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
		defer cancel()
		if stream, err := js.Stream(ctx, "TXMESH_RECORDS"); err == nil {
			place = slices.IndexFunc(c.NATS, func(node *testtool.Server) bool {
				return nameOf(node.Process) == stream.CachedInfo().Cluster.Leader
			})
		}
		return place >= 0
	})
	return c.NATS[place].Process
}
