package e2e

import (
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"go.yaml.in/yaml/v3"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/testtool"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	anvilID = 31337
	betaID  = 5

	waiting   = txmeshv1.MessageState_MESSAGE_STATE_WAITING
	delivered = txmeshv1.MessageState_MESSAGE_STATE_DELIVERED
	parked    = txmeshv1.MessageState_MESSAGE_STATE_PARKED
)

var wildcard common.Address

// route is dev on two anvils behind proxies, with a recipient on beta. Payloads are numbers.
type route struct {
	t           testing.TB
	dev         *rig.Dev
	alpha, beta *rig.Node
	near, far   *proxy.Proxy
	// gateway is the source, and exit the messenger on beta.
	gateway, exit, tally *rig.Contract
	senders              []common.Address
	sent                 int64
}

func startRoute(t testing.TB, args ...string) *route {
	// Later forks keep block hashes in the state, which makes each of anvil's blocks slower than the last.
	r := &route{
		t: t, alpha: rig.Anvil(t, tick, "--hardfork", "cancun"),
		beta: rig.Anvil(t, tick, "--chain-id", fmt.Sprint(betaID)),
	}
	r.near, r.far, r.tally = proxy.Start(t, r.alpha.URL), proxy.Start(t, r.beta.URL),
		r.beta.Deploy(r.beta.Artifact("Tally"))
	r.senders = rig.Ask[[]common.Address](r.alpha, "eth_accounts")[1:]
	r.dev = rig.StartDev(t, r.alpha,
		append([]string{"--rpc", "alpha=" + r.near.URL, "--rpc", "beta=" + r.far.URL}, args...)...)
	r.gateway, r.exit = r.alpha.At(contracts.Gateway(), r.dev.Info.Chains["alpha"].Messenger),
		r.beta.At(contracts.Gateway(), r.dev.Info.Chains["beta"].Messenger)
	return r
}

// ownRoute has a source that dev does not serve, for instances that the test starts.
func ownRoute(t *testing.T, args ...string) *route {
	t.Parallel()
	r := startRoute(t, append([]string{"--set", "relayer.poll-interval=1h"}, args...)...)
	r.gateway = r.alpha.Deploy(contracts.Gateway(), rig.Fresh(), []common.Address{})
	return r
}

// instance runs a relayer of the source as a process of its own, and waits until it has started.
func (r *route) instance(senders []common.Address, args ...string) *testtool.Process {
	r.t.Helper()
	return r.instanceTo("beta", senders, args...)
}

// instanceTo is instance with a name for the destination's chain.
func (r *route) instanceTo(destination string, senders []common.Address, args ...string) *testtool.Process {
	r.t.Helper()
	var allowed []string
	for _, sender := range senders {
		allowed = append(allowed, sender.Hex())
	}
	text, err := yaml.Marshal(rig.Object{
		"nats": rig.Object{"url": r.dev.NATSURL}, "log": rig.Object{"level": "debug"}, "data-dir": r.dev.Data,
		"chains": rig.Object{
			"alpha":     rig.Object{"id": anvilID, "endpoints": r.near.URL, "finality": 1, "failover-after": "1s"},
			destination: rig.Object{"id": betaID, "endpoints": r.far.URL, "finality": 1},
		},
		"relayer": rig.Object{"poll-interval": "100ms", "retry-after": "200ms,200ms",
			"sources": rig.Object{"alpha": rig.Object{
				"messenger": r.gateway.Address.Hex(), "allowed-origin-sender-addresses": allowed,
				"destinations": rig.Object{destination: rig.Object{"messenger": r.exit.Address.Hex()}},
			}}},
	})
	rig.Must(r.t, err)
	dir := r.t.TempDir()
	rig.Must(r.t, os.WriteFile(filepath.Join(dir, "txmesh.yaml"), text, 0o600))
	process := rig.Start(r.t, dir, "relayer", rig.Binary(r.t), nil, append([]string{"run", "relayer"}, args...)...)
	rig.Must(r.t, process.AwaitOutput("has its checkpoints"))
	return process
}

func stop(process *testtool.Process) { process.End(syscall.SIGTERM) }

func number(n int64) []byte { return common.BigToHash(big.NewInt(n)).Bytes() }

// interoperable is an ERC-7930 address, for a chain id of one or two bytes.
func interoperable(chainID int64, account common.Address) []byte {
	reference := big.NewInt(chainID).Bytes()
	return slices.Concat([]byte{0, 1, 0, 0, byte(len(reference))}, reference, []byte{20}, account[:])
}

func (r *route) recipient() []byte { return interoperable(betaID, r.tally.Address) }

// send sends the next number, and waits for its block.
func (r *route) send(from common.Address) *rig.Receipt {
	r.t.Helper()
	r.sent++
	return r.sendAs(from, r.recipient(), number(r.sent-1))
}

func (r *route) sendAs(from common.Address, recipient, payload []byte, attributes ...[]byte) *rig.Receipt {
	r.t.Helper()
	return r.alpha.Mined(r.alpha.Send(rig.Object{
		"from": from, "to": r.gateway.Address, "data": r.gateway.Data("sendMessage", recipient, payload, attributes),
	}))
}

// message returns the first message of a source transaction, or nil.
func (r *route) message(sent *rig.Receipt) *txmeshv1.Message {
	r.t.Helper()
	found, err := r.dev.Relay.ListMessages(r.dev.Context(), &txmeshv1.ListMessagesRequest{
		SourceTransaction: sent.TransactionHash.Hex(),
	}, rig.WaitForReady)
	rig.Must(r.t, err)
	if len(found.Messages) == 0 {
		return nil
	}
	return found.Messages[0]
}

func (r *route) reach(sent *rig.Receipt, state txmeshv1.MessageState) (m *txmeshv1.Message) {
	r.t.Helper()
	rig.Eventually(r.t, "a message is "+state.String(), func() bool {
		m = r.message(sent)
		return m.GetState() == state
	})
	return m
}

// relayer returns one of the source's application relayers, or nil.
func (r *route) relayer(sender common.Address) *txmeshv1.Relayer {
	r.t.Helper()
	all, err := r.dev.Relay.ListRelayers(r.dev.Context(), new(txmeshv1.ListRelayersRequest), rig.WaitForReady)
	rig.Must(r.t, err)
	for _, relayer := range all.Relayers {
		if relayer.Chain == "alpha" && relayer.Messenger == r.gateway.Address.Hex() && relayer.Sender == sender.Hex() {
			return relayer
		}
	}
	return nil
}

// caughtUp waits until the senders' checkpoints have reached the head as it is now.
func (r *route) caughtUp(senders ...common.Address) {
	r.t.Helper()
	head := r.alpha.Head()
	for _, sender := range senders {
		rig.Eventually(r.t, "a checkpoint has caught up", func() bool {
			relayer := r.relayer(sender)
			return relayer.GetCheckpoint() >= head && relayer.SourceCheckpoint >= head
		})
	}
}

// command runs an operator's command on the source.
func (r *route) command(args ...string) string {
	r.t.Helper()
	return r.dev.Command(append(args, "--chain", "alpha", "--messenger", r.gateway.Address.Hex())...)
}

// settled waits until no message is under way, and demands that the recipient had each of so many numbers once.
func (r *route) settled(count int64) {
	r.t.Helper()
	rig.Eventually(r.t, "every message is delivered", func() bool {
		open, err := r.dev.Relay.ListMessages(r.dev.Context(), new(txmeshv1.ListMessagesRequest))
		return err == nil && r.tally.Read("count") >= count &&
			!slices.ContainsFunc(open.Messages, func(m *txmeshv1.Message) bool { return m.State != parked })
	})
	eachOnce(r.t, r.tally, count)
}

func eachOnce(t testing.TB, tally *rig.Contract, count int64) {
	t.Helper()
	for n := range count {
		equal(t, fmt.Sprint("deliveries of message ", n), tally.Read("times", number(n)), 1)
	}
	equal(t, "deliveries", tally.Read("count"), count)
}
