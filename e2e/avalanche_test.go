package e2e

import (
	"encoding/hex"
	"encoding/json"
	"flag"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/core/warp"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

var avalancheBin = flag.String("avalanche", "", "the folder of the programs that scripts/avalanche builds")

// avalanche is dev on a real node, whose C-Chain is alpha and whose subnet's chain is beta.
type avalanche struct {
	URL, CChain, Subnet string
	dev                 *rig.Dev
	nodes               map[string]*rig.Node
}

func startAvalanche(t *testing.T) *avalanche {
	dir := t.TempDir()
	_, port, _ := net.SplitHostPort(testtool.FreeAddress())
	// The test's folder is removed once the node has stopped writing to it.
	t.Cleanup(func() { rig.Eventually(t, "the node has ended", func() bool { return os.RemoveAll(dir) == nil }) })
	program := func(name string) string { return filepath.Join(*avalancheBin, name) }
	network := rig.Start(t, dir, "localnet", program("localnet"), []string{"HOME=" + dir},
		"-node", program("main"), "-port", port)
	rig.Must(t, network.AwaitOutput("the network is ready"))
	text, err := os.ReadFile(filepath.Join(dir, "network.json"))
	rig.Must(t, err)
	a := new(avalanche)
	rig.Must(t, json.Unmarshal(text, a))
	a.nodes = map[string]*rig.Node{"alpha": rig.Dial(t, a.CChain), "beta": rig.Dial(t, a.Subnet)}
	return a
}

func (a *avalanche) blockchain(name string) common.Hash {
	node := a.nodes[name]
	return node.At(node.Artifact("StandInWarp"), rig.WarpPrecompile).Word("getBlockchainID")
}

// aggregator serves the signature aggregator's API with the signatures that a node's Warp API collects.
func aggregatorOver(t *testing.T, node *rig.Node) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Message string
			Subnet  string `json:"signing-subnet-id"`
			Quorum  int    `json:"quorum-percentage"`
		}
		_ = json.NewDecoder(r.Body).Decode(&request)
		var signed hexutil.Bytes
		id := warp.Message{Unsigned: common.FromHex(request.Message)}.ID()
		err := node.RPC.Call(&signed, "warp_getMessageAggregateSignature", id, request.Quorum, request.Subnet)
		reply := rig.Object{"signed-message": hex.EncodeToString(signed)}
		if err != nil {
			reply = rig.Object{"error": err.Error()}
		}
		_ = json.NewEncoder(w).Encode(reply)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// sets adds a source named FROM-TO to dev's settings.
func (a *avalanche) sets(messenger *rig.Contract, from, to string, settings ...string) []string {
	return rig.SourceSets(from+"-"+to, append(settings, "chain="+from, "protocol=teleporter",
		"messenger="+messenger.Address.Hex(), "reward-address="+rewardAddress.Hex(), "p-chain-api="+a.URL,
		"process-historical-blocks-from-height=0",
		"destinations."+to+".blockchain-id="+warp.ID(a.blockchain(to)).String())...)
}

func TestOnAvalanche(t *testing.T) {
	if *avalancheBin == "" {
		t.Skip("scripts/avalanche runs it")
	}
	a := startAvalanche(t)
	c, subnet := a.nodes["alpha"], a.nodes["beta"]
	// As the first transaction of the same account, the two have the same address.
	near, far := c.Deploy(c.Artifact("StandInMessenger")), subnet.Deploy(subnet.Artifact("StandInMessenger"))
	own, strict := c.Deploy(near.Artifact), c.Deploy(near.Artifact)
	routes := slices.Concat(
		a.sets(own, "alpha", "alpha", "warp-api-endpoints="+a.CChain),
		a.sets(near, "alpha", "beta", "signature-aggregators="+aggregatorOver(t, c)),
		a.sets(far, "beta", "alpha", "warp-api-endpoints="+a.Subnet),
		strings.Fields(strings.ReplaceAll(strings.Join(a.sets(strict, "alpha", "alpha", "warp-api-endpoints="+a.CChain,
			"destinations.alpha.quorum-percentage=100"), " "), "alpha-alpha", "strict")))
	a.dev = rig.StartDev(t, c,
		slices.Concat(rig.Sets(brisk...), routes, []string{"--rpc", "alpha=" + a.CChain, "--rpc", "beta=" + a.Subnet})...)
	between := func(t *testing.T, gateway, exit *rig.Contract, from, to string) *teleporter {
		a.dev.With(t)
		node := a.nodes[to].With(t)
		return &teleporter{destination: a.blockchain(to), route: &route{
			t: t, dev: a.dev, alpha: a.nodes[from].With(t), beta: node, gateway: gateway, exit: exit,
			tally: node.Deploy(node.Artifact("Tally")),
		}}
	}

	t.Run("doctor reads each route's quorum", func(t *testing.T) {
		output, _ := rig.Run(t, "", a.dev.Env, append([]string{"doctor", "--config", a.dev.Config}, routes...)...)
		contains(t, output, "alpha-alpha.warp-api-endpoints[0]: it answers",
			"alpha-alpha.destinations.alpha: it needs 67% of the stake of the subnet 11111111111111111111111111111111LpoYY",
			"alpha-beta.destinations.beta: it needs 67%", "which has 4 signers", "which has 1 signers",
			"beta-alpha.destinations.alpha: it needs 67%")
	})
	t.Run("from the subnet to the C-Chain, and a receipt back", func(t *testing.T) {
		r := between(t, far, near, "beta", "alpha")
		r.sendNumbers(2)
		r.settled(r.sent)
		back := between(t, near, far, "alpha", "beta")
		back.reach(back.sendTo(common.Address{}, 0, nil, nil), delivered)
		equal(t, "whom the receipt names", common.BytesToAddress(far.Word("rewarded", common.Big2).Bytes()), rewardAddress)
	})
	t.Run("from the C-Chain to the subnet, by the aggregator's API", func(t *testing.T) {
		r := between(t, near, far, "alpha", "beta")
		r.sendNumbers(20)
		r.settled(r.sent)
	})
	t.Run("from the C-Chain to itself", func(t *testing.T) {
		between(t, own, own, "alpha", "alpha").honoursItsMessages(a.dev.Signers[0])
	})
	t.Run("the node's answer that is short of the quorum is not sent", func(t *testing.T) {
		r := between(t, strict, strict, "alpha", "alpha")
		m := r.waits(r.sendNumbers(1), "has the signatures of 99% of the stake, and the quorum is 100%")
		equal(t, "it has a delivery", m.Delivery != nil, false)
	})
	t.Run("payments", func(t *testing.T) {
		dev := rig.StartDev(t, c.With(t), append(rig.Sets(brisk...), "--rpc", "alpha="+a.CChain)...)
		s := &stack{Mesh: dev.Mesh, probe: c.Deploy(c.Artifact("Probe"))}
		s.play(t, anywhere)
	})
	t.Run("a rewind to blocks whose state the node has pruned", func(t *testing.T) {
		r := between(t, own, own, "alpha", "alpha")
		for c.RPC.Call(nil, "eth_getBalance", own.Address, "0x5") == nil {
			c.Fund(rig.Fresh(), common.Big1)
		}
		r.command("relayer", "rewind", "--block", "5")
		r.reach(r.sendNumbers(1), delivered)
		eachOnce(t, r.tally, r.sent)
	})
}
