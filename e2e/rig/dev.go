package rig

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

// Dev is txmesh dev.
type Dev struct {
	*Mesh
	Process *testtool.Process
	Data    string
	Info    Info
	ownNode bool
}

// Info is dev.json, by the spelling that outside programs rely on.
type Info struct {
	URL          string `json:"url"`
	APIKey       string `json:"api_key"`
	NATSURL      string `json:"nats_url"`
	RedisURL     string `json:"redis_url"`
	TelemetryURL string `json:"telemetry_url"`
	// Chains are the EVM chains under "chains", and Ledger is the one named "ledger" there.
	Chains map[string]ChainInfo `json:"-"`
	Ledger Ledger               `json:"-"`
}

// ChainInfo is an EVM chain in dev.json.
type ChainInfo struct {
	RPC       string           `json:"rpc"`
	Token     common.Address   `json:"token"`
	Messenger common.Address   `json:"messenger"`
	Executor  common.Address   `json:"executor"`
	Packer    common.Address   `json:"packer"`
	Signers   []common.Address `json:"signers"`
	Relayers  []common.Address `json:"relayers"`
}

func readInfo(t testing.TB, text []byte) Info {
	t.Helper()
	var file struct {
		Info
		Chains map[string]json.RawMessage `json:"chains"`
	}
	Must(t, json.Unmarshal(text, &file))
	info := file.Info
	info.Chains = map[string]ChainInfo{}
	for name, entry := range file.Chains {
		if name == LedgerName {
			Must(t, json.Unmarshal(entry, &info.Ledger))
			continue
		}
		var chain ChainInfo
		Must(t, json.Unmarshal(entry, &chain))
		info.Chains[name] = chain
	}
	return info
}

// Sets turns settings of the chain, such as "finality=3", into flags.
func Sets(settings ...string) (args []string) {
	for _, setting := range settings {
		args = append(args, "--set", "chains."+Chain+"."+setting)
	}
	return args
}

// SourceSets turns settings of a relayer's source into flags.
func SourceSets(source string, settings ...string) (args []string) {
	for _, setting := range settings {
		args = append(args, "--set", "relayer.sources."+source+"."+setting)
	}
	return args
}

// StartDev runs dev until the test ends. If args have --rpc, node is the one behind it; else it is nil.
func StartDev(t testing.TB, node *Node, args ...string) *Dev {
	t.Helper()
	return StartDevFrom(t, Binary(t), filepath.Join(t.TempDir(), "data"), node, args...)
}

// StartDevFrom is StartDev with any build of txmesh, on a data folder that may have been used.
func StartDevFrom(t testing.TB, binary, data string, node *Node, args ...string) *Dev {
	t.Helper()
	address := testtool.FreeAddress()
	d := &Dev{Mesh: &Mesh{URL: "http://" + address, Node: node, t: t}, Data: data, ownNode: node == nil}
	args = append([]string{"dev", "--data", data, "--listen", address}, args...)
	d.Process = Start(t, filepath.Dir(data), "dev", binary, nil, args...)
	d.Processes, d.Config = []*testtool.Process{d.Process}, filepath.Join(d.Data, "config.yaml")
	d.await()
	d.connect()
	return d
}

// Start runs dev again on the same data, after it has ended, with more flags.
func (d *Dev) Start(args ...string) {
	d.t.Helper()
	d.Process.Args = append(d.Process.Args, args...)
	Must(d.t, d.Process.Start())
	d.await()
}

func (d *Dev) await() {
	d.t.Helper()
	Must(d.t, d.Process.Await(Ready(d.URL)))
	text, err := os.ReadFile(filepath.Join(d.Data, "dev.json"))
	Must(d.t, err)
	d.Info = readInfo(d.t, text)
	chain := d.Info.Chains[Chain]
	if d.ownNode {
		d.Node = Dial(d.t, chain.RPC)
	}
	// Clients may be reading the key while dev starts again.
	if d.Key == "" {
		d.Key = d.Info.APIKey
	}
	d.NATSURL, d.Signers, d.Token = d.Info.NATSURL, chain.Signers, d.Node.At(contracts.Token(), chain.Token)
}
