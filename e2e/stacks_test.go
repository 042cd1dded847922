package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/types"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	queued    = txmeshv1.State_STATE_QUEUED
	signed    = txmeshv1.State_STATE_SIGNED
	pending   = txmeshv1.State_STATE_PENDING
	mined     = txmeshv1.State_STATE_MINED
	succeeded = txmeshv1.State_STATE_SUCCEEDED
	failed    = txmeshv1.State_STATE_FAILED
	cancelled = txmeshv1.State_STATE_CANCELLED
	expired   = txmeshv1.State_STATE_EXPIRED

	// tick is the pause between anvil's blocks.
	tick = 150 * time.Millisecond
	// demo is one DEMO in base units.
	demo = 1_000_000
)

// stack is a mesh with what scenarios work on. On dev's own chain it has no proxy and no odd token.
type stack struct {
	*rig.Mesh
	proxy      *proxy.Proxy
	probe, odd *rig.Contract
}

type scenario struct {
	name string
	run  func(*testing.T, *stack)
}

// anywhere needs nothing of the node but the standard calls.
var anywhere = []scenario{
	{"tokens are issued, transferred and redeemed", tokensMove},
	{"a key moves its own tokens", ownTokensMove},
	{"REST takes camelCase and the header, and answers in snake_case", restSpelling},
	{"a repeated request pays once, and another meaning conflicts", repeatsPayOnce},
	{"a batch has a result for each of 1,000 items", batchResults},
	{"calls take data or a signature, send value and deploy", callsAndDeployments},
	{"a call's access list is simulated and signed", accessListsAreSigned},
	{"reverts are decoded and take no nonce", revertsAreDecoded},
	{"lists filter and page", listsFilterAndPage},
	{"a watch streams to the end", watchesStream},
	{"balances are read at a certificate's block", balancesAtABlock},
	{"raw bytes are sent and tracked", rawIsTracked},
	{"what has expired is never signed", expiredIsNeverSigned},
	{"bad input is refused and stores nothing", badInputIsRefused},
	{"API keys guard the API and keep clients apart", keysGuardTheAPI},
	{"health, reflection and OpenAPI need no key", publicRoutes},
}

// onAnvil needs the proxy, or control of the blocks.
var onAnvil = []scenario{
	{"a revert on chain is retried three times, then fails with its reason", revertIsRetried},
	{"a stuck transaction is replaced at its nonce", stuckIsReplaced},
	{"a transaction that the pool drops is sent again as the same bytes", droppedIsResent},
	{"cancel spends the nonce", cancelSpendsTheNonce},
	{"expiry cancels what is signed", expiryCancels},
	{"speed-up replaces at once", speedUpReplaces},
	{"faster speeds offer more", speedsDiffer},
	{"a displaced raw transaction fails", displacedRawFails},
	{"another token works by its functions' names", oddTokenWorks},
}

// brisk shortens the waits that scenarios sit through.
var brisk = []string{
	"recheck=500ms", "replace-after-blocks=25", "fill-gap-after=1s", "abis=" + rig.ArtifactPath("Probe"),
}

func (s *stack) play(t *testing.T, scenarios ...[]scenario) {
	for _, each := range slices.Concat(scenarios...) {
		t.Run(each.name, func(t *testing.T) {
			s.With(t)
			if s.proxy != nil {
				defer s.proxy.Heal()
				defer s.Node.Resume()
			}
			each.run(t, s)
		})
	}
	t.Log(s.Audit())
}

// behindProxy starts anvil with the test contracts, and returns the settings that name them.
func behindProxy(t *testing.T) (*stack, *rig.Node, []string) {
	node := rig.Anvil(t, tick)
	s := &stack{
		proxy: proxy.Start(t, node.URL), probe: node.Deploy(node.Artifact("Probe")),
		odd: node.Deploy(node.Artifact("OddToken")),
	}
	return s, node, rig.Sets(append(slices.Clone(brisk), "tokens.ODD.address="+s.odd.Address.Hex(),
		"tokens.ODD.functions.mint=create",
		"tokens.ODD.functions.burn-from=destroy", "tokens.ODD.functions.transfer=pay",
		"tokens.ODD.functions.transfer-from=move")...)
}

// devBehindProxy starts dev on such an anvil, with more flags.
func devBehindProxy(t *testing.T, args ...string) (*stack, *rig.Dev) {
	s, node, sets := behindProxy(t)
	dev := rig.StartDev(t, node, slices.Concat(sets, []string{"--rpc", "alpha=" + s.proxy.URL}, args)...)
	s.Mesh = dev.Mesh
	return s, dev
}

// clusterBehindProxy starts two replicas of each service on such an anvil.
func clusterBehindProxy(t *testing.T) (*stack, *rig.Cluster) {
	s, node, sets := behindProxy(t)
	c := rig.StartCluster(t, rig.Shape{
		Node: node, Endpoints: []any{s.proxy.URL}, NATSNodes: 1, Replicas: 2, Keys: 1, Sets: sets,
	})
	s.Mesh = c.Mesh
	return s, c
}

func TestOnDevsOwnChain(t *testing.T) {
	t.Parallel()
	dev := rig.StartDev(t, nil, rig.Sets(brisk...)...)
	s := &stack{Mesh: dev.Mesh, probe: dev.Node.Deploy(dev.Node.Artifact("Probe"))}
	s.play(t, anywhere)
}

func TestOnDevWithAnvil(t *testing.T) {
	t.Parallel()
	s, _ := devBehindProxy(t)
	s.play(t, onAnvil)
}

func TestOnSeparateProcesses(t *testing.T) {
	t.Parallel()
	s, _ := clusterBehindProxy(t)
	s.play(t, anywhere, onAnvil)
}

// faulty is dev behind a proxy. It replaces nothing unless the settings say so, and is audited after the test.
func faulty(t *testing.T, test func(*stack, *rig.Dev), settings ...string) {
	t.Parallel()
	s, dev := devBehindProxy(t, append(rig.Sets("replace-after-blocks=100000"), rig.Sets(settings...)...)...)
	test(s, dev)
	s.Audit()
}

// payOnce has so many requests succeed, each by its first attempt.
func (s *stack) payOnce(t *testing.T, count int) {
	t.Helper()
	alice := rig.Fresh()
	for _, id := range s.SubmitAll(rig.Issues(alice, count)) {
		tx := s.Succeed(id)
		equal(t, "attempts and retries", fmt.Sprint(len(tx.Attempts), tx.Retries), "1 0")
	}
	equal(t, "alice", s.Token.Read("balanceOf", alice), int64(count)*demo)
}

// polled waits until the mesh has had ample looks at the chain as it is now.
func (s *stack) polled(t *testing.T) {
	t.Helper()
	polls := func() int { return s.proxy.Count("eth_blockNumber") + s.proxy.Count("eth_getBlockByNumber") }
	enough := polls() + 15
	rig.Eventually(t, "the mesh has looked at the chain", func() bool { return polls() >= enough })
}

// sends counts how often an attempt's bytes have come to the proxy.
func (s *stack) sends(hash string) int {
	return len(slices.DeleteFunc(s.proxy.Sent(), func(tx *types.Transaction) bool { return tx.Hash().Hex() != hash }))
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(text), part) {
			t.Fatalf("%q is missing from: %.2000s", part, fmt.Sprint(text))
		}
	}
}

func attempts(count int) func(*rig.Transaction) bool {
	return func(tx *rig.Transaction) bool { return len(tx.Attempts) >= count && tx.Attempts[count-1].SentAt != nil }
}

// states lists a history, without repeats.
func states(tx *rig.Transaction) string {
	var names []string
	for _, step := range tx.History {
		names = append(names, strings.TrimPrefix(step.State.String(), "STATE_"))
	}
	return strings.Join(slices.Compact(names), " ")
}
