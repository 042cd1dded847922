package rig

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"go.yaml.in/yaml/v3"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/internal/dev/devledger"
	"github.com/txmesh/txmesh/internal/testing/audit"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

// Services are those that a Cluster runs. It has a relayer only if its shape says so.
var Services = []string{"gateway", "orchestrator", "signer", "sender", "pending-watcher", "replacer", "relayer"}

// Cluster is each service in processes of its own, on real NATS, Redis and Vault.
type Cluster struct {
	*Mesh
	NATS []*testtool.Server
	// Routes stands between the NATS nodes, if the shape says so.
	Routes proxy.Routes
	Redis  *testtool.Server
	// RedisTap stands between the signers and Redis.
	RedisTap *proxy.Tap
	Vault    *testtool.VaultServer
	// Replicas holds each service's processes.
	Replicas map[string][]*testtool.Process
	// Gateways are the URLs of the gateway's replicas.
	Gateways []string
	// Sets are the gateway's flags.
	Sets []string
	// Messenger is the ERC-7786 gateway.
	Messenger *Contract
	Ledger    Ledger
}

// Shape says how a Cluster is made.
type Shape struct {
	Node                      *Node
	Endpoints                 []any
	NATSNodes, Replicas, Keys int
	// Partitions has the NATS nodes reach each other through Routes.
	Partitions bool
	// Relays has the chain relay messages to itself.
	Relays bool
	// Packs has requests share transactions.
	Packs bool
	// Bank is the folder of a simulated bank, or empty.
	Bank string
	// Ledger, if set, is an empty one for the mesh to work on too.
	Ledger *devledger.Ledger
	// Sets are flags for every command.
	Sets []string
}

// StartCluster sets a mesh up with the operator's commands, and runs it until the test ends.
func StartCluster(t testing.TB, shape Shape) *Cluster {
	t.Helper()
	dir := t.TempDir()
	c := &Cluster{
		Mesh:     &Mesh{Node: shape.Node, Config: filepath.Join(dir, "txmesh.yaml"), t: t},
		Replicas: map[string][]*testtool.Process{},
	}
	c.startServers(dir, shape)
	id := Ask[string](shape.Node, "eth_chainId")
	text, err := yaml.Marshal(Object{
		"data-dir": filepath.Join(dir, "data"),
		"nats":     Object{"url": c.NATSURL, "replicas": shape.NATSNodes},
		"redis":    Object{"url": "redis://" + c.RedisTap.Address},
		"vault":    Object{"address": c.Vault.URL},
		"chains": Object{
			Chain: Object{
				"id":            common.HexToHash(id).Big().Uint64(),
				"endpoints":     shape.Endpoints,
				"finality":      1,
				"poll-interval": "100ms",
			},
		},
	})
	Must(t, err)
	Must(t, os.WriteFile(c.Config, text, 0o600))

	// A new NATS cluster may take longer to elect a leader than a command waits.
	Eventually(t, "seals are on", func() bool {
		_, err = Run(t, "", nil, "seals", "on", "--config", c.Config)
		return err == nil
	})
	c.Key = c.Command("api-keys", "create", "--client", "tests", "--scope", "read,submit,admin")
	c.Env = []string{"TXMESH_VAULT_TOKEN=" + c.Vault.Root.Token()}
	for range shape.Keys {
		c.Signers = append(c.Signers, common.HexToAddress(c.Command("keys", "create")))
		shape.Node.Fund(c.Signers[len(c.Signers)-1], Ether(100))
	}
	if shape.Ledger != nil {
		c.openLedger(dir, shape.Ledger)
	}
	if shape.Bank != "" {
		for _, set := range []string{
			"routing-number=" + Routing, "company-id=1000000001", "company-name=tests",
			"outbox=" + shape.Bank + "/outbox", "inbox=" + shape.Bank + "/inbox", "simulated-day=1s",
			"poll-interval=250ms",
		} {
			shape.Sets = append(slices.Clone(shape.Sets), "--set", "bank."+set)
		}
		Start(t, dir, "bank", Binary(t), nil,
			append([]string{"bank", "simulate", "--config", c.Config}, shape.Sets...)...)
	}
	var packer *Contract
	if shape.Packs {
		packer = shape.Node.Deploy(contracts.Packer(), Fresh(), c.Signers)
		shape.Sets = slices.Concat(shape.Sets, Sets("packer="+packer.Address.Hex(), "pack=100"))
	}
	// The gateway reads a token's address at its start, so it starts once the others have deployed that.
	for _, service := range Services[1:6] {
		c.startReplicas(dir, service, shape)
	}
	deploy := []string{"token", "deploy", "--chain", Chain, "--symbol", "DEMO"}
	if packer != nil {
		deploy = append(deploy, Sets("packer="+packer.Address.Hex())...)
	}
	c.Token = shape.Node.At(contracts.Token(), common.HexToAddress(c.Command(deploy...)))
	c.Unclaimed = func(mined audit.Mined) bool {
		return mined.To == nil && (mined.Nonce == 0 || (shape.Relays && mined.Nonce == 1))
	}
	if shape.Relays {
		shape.Node.Fund(common.HexToAddress(c.Command("keys", "create", "--relayer")), Ether(100))
		messenger := c.Command("relayer", "deploy", "--chain", Chain, "--admin", Fresh().Hex())
		c.Messenger = shape.Node.At(contracts.Gateway(), common.HexToAddress(messenger))
		shape.Sets = slices.Concat(shape.Sets, SourceSets(Chain, "messenger="+messenger,
			"destinations."+Chain+".messenger="+messenger, "process-historical-blocks-from-height=1"))
		c.startReplicas(dir, "relayer", shape)
	}
	shape.Sets = slices.Concat(shape.Sets,
		Sets("tokens.DEMO.address="+c.Token.Address.Hex(), fmt.Sprint("tokens.DEMO.dollars=", shape.Bank != "")))
	c.Sets = shape.Sets
	c.startReplicas(dir, "gateway", shape)
	for i, url := range c.Gateways {
		Must(t, c.Replicas["gateway"][i].Await(Ready(url)))
	}
	c.URL, c.Processes = c.Gateways[0], slices.Concat(slices.Collect(maps.Values(c.Replicas))...)
	c.connect()
	return c
}

func (c *Cluster) startReplicas(dir, service string, shape Shape) {
	c.t.Helper()
	for i := range shape.Replicas {
		args := append([]string{"run", service, "--config", c.Config}, shape.Sets...)
		env := []string(nil)
		if service == "signer" || (shape.Bank != "" && (service == "gateway" || service == "orchestrator")) {
			env = c.Env
		}
		if service == "gateway" {
			address := testtool.FreeAddress()
			args = append(args, "--set", "api.listen="+address)
			c.Gateways = append(c.Gateways, "http://"+address)
		}
		c.Replicas[service] = append(c.Replicas[service],
			Start(c.t, dir, fmt.Sprint(service, i), Binary(c.t), env, args...))
	}
}

func (c *Cluster) startServers(dir string, shape Shape) {
	c.t.Helper()
	var err error
	c.Redis, err = testtool.Redis(dir)
	Must(c.t, err)
	c.t.Cleanup(c.Redis.Kill)
	c.RedisTap = proxy.StartTap(c.t, strings.TrimPrefix(c.Redis.URL, "redis://"))
	c.Vault, err = testtool.Vault(dir)
	Must(c.t, err)
	c.t.Cleanup(c.Vault.Kill)

	// A node listens for routes on its port, and the others call its front.
	var urls, ports, fronts []string
	for i := range shape.NATSNodes {
		port := testtool.FreeAddress()
		front := port
		if shape.Partitions {
			front = c.Routes.Front(c.t, fmt.Sprint("nats", i), port)
		}
		urls = append(urls, "nats://"+testtool.FreeAddress())
		ports = append(ports, port)
		fronts = append(fronts, front)
	}
	for i, url := range urls {
		name := fmt.Sprint("nats", i)
		address := strings.TrimPrefix(url, "nats://")
		settings := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream { store_dir: %q, sync_interval: always }\n",
			name, address, filepath.Join(dir, name))
		if shape.NATSNodes > 1 {
			settings += fmt.Sprintf("cluster { name: tests, listen: %q, advertise: %q, routes: [\"nats://%s\"] }\n",
				ports[i], fronts[i], strings.Join(fronts, `", "nats://`))
		}
		file := filepath.Join(dir, name+".conf")
		Must(c.t, os.WriteFile(file, []byte(settings), 0o600))
		process := Start(c.t, dir, name, "nats-server", nil, "--config", file)
		Must(c.t, process.AwaitPort(address))
		c.NATS = append(c.NATS, &testtool.Server{Process: process, URL: url})
	}
	c.NATSURL = strings.Join(urls, ",")
}
