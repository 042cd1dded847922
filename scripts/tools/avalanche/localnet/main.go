// Command localnet runs an Avalanche network of one node on loopback, with Warp on, for scripts/avalanche. Beside the
// C-Chain it has a subnet with a second chain of the same VM. The primary network has three more validators, which
// have little stake and never run, so that a signature's bits, its subnet and a short quorum mean something.
//
// It works in the current folder, writes network.json once the chains answer, and runs until it is killed.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/ava-labs/avalanchego/api/info"
	"github.com/ava-labs/avalanchego/ids"
	"github.com/ava-labs/avalanchego/staking"
	"github.com/ava-labs/avalanchego/utils/crypto/bls"
	"github.com/ava-labs/avalanchego/utils/crypto/bls/signer/localsigner"
)

var (
	nodePath = flag.String("node", "", "the path of avalanchego")
	port     = flag.Int("port", 9650, "the port of the node's API")
)

func must(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func write(path string, data []byte) {
	must(os.MkdirAll(filepath.Dir(path), 0o700))
	must(os.WriteFile(path, data, 0o600))
}

type object = map[string]any

func encode(value any) []byte { return get(json.Marshal(value)) }

func main() {
	flag.Parse()
	// The node ends with the thread that starts it.
	runtime.LockOSThread()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	uri := fmt.Sprint("http://127.0.0.1:", *port)

	// The node's bit is neither the first nor the last.
	signers := orderedSigners(4)
	own := signers[2]
	write("signer.key", own.ToBytes())
	must(staking.InitNodeStakingKeyPair("staker.key", "staker.crt"))
	pair := get(staking.LoadTLSCertFromFiles("staker.key", "staker.crt"))
	nodeID := ids.NodeIDFromCert(get(staking.ParseCertificate(pair.Leaf.Raw)))
	write("genesis.json", primaryGenesis(nodeID, own))
	write("chains/C/config.json", chainSettings())

	node := start()
	await(ctx, uri, "P")
	subnet, blockchain := populate(ctx, uri, nodeID, slices.Delete(signers, 2, 3))
	must(node.Process.Signal(syscall.SIGTERM))
	must(node.Wait())

	write(filepath.Join("chains", blockchain.String(), "config.json"), chainSettings())
	node = start("--track-subnets=" + subnet.String())
	endpoint := func(chain string) string {
		await(ctx, uri, chain)
		url := uri + "/ext/bc/" + chain + "/rpc"
		must(call(url, "personal_importRawKey", fmt.Sprintf("%x", faucet.Bytes()), ""))
		must(call(url, "personal_unlockAccount", faucet.EthAddress(), "", 0))
		return url
	}
	write("network.json", encode(object{"URL": uri, "CChain": endpoint("C"), "Subnet": endpoint(blockchain.String())}))
	log.Print("the network is ready")
	must(node.Wait())
}

// orderedSigners returns new keys in the order of a signature's bits.
func orderedSigners(count int) (signers []*localsigner.LocalSigner) {
	for range count {
		signers = append(signers, get(localsigner.New()))
	}
	slices.SortFunc(signers, func(a, b *localsigner.LocalSigner) int {
		return bytes.Compare(bls.PublicKeyToUncompressedBytes(a.PublicKey()), bls.PublicKeyToUncompressedBytes(b.PublicKey()))
	})
	return signers
}

// chainSettings lets the node sign for the faucet, as a development node does. Pruning stays on.
func chainSettings() []byte {
	return encode(object{
		"warp-api-enabled":                 true,
		"keystore-insecure-unlock-allowed": true,
		"state-sync-enabled":               false,
		"log-level":                        "warn",
		"eth-apis": []string{
			"eth", "eth-filter", "net", "web3", "internal-eth", "internal-blockchain", "internal-transaction",
			"internal-account", "internal-personal",
		},
	})
}

func start(more ...string) *exec.Cmd {
	dir := get(os.Getwd())
	node := exec.Command(*nodePath, append(more,
		fmt.Sprint("--network-id=", networkID), "--genesis-file=genesis.json", "--data-dir="+dir,
		"--chain-config-dir=chains",
		"--staking-tls-key-file=staker.key", "--staking-tls-cert-file=staker.crt", "--staking-signer-key-file=signer.key",
		// With its address given, it looks for neither a router nor a public IP.
		"--public-ip=127.0.0.1", "--staking-host=127.0.0.1", "--staking-port=0",
		"--http-host=127.0.0.1", fmt.Sprint("--http-port=", *port), "--bootstrap-ips=", "--bootstrap-ids=",
		// Each question to an absent validator waits this long.
		"--network-initial-timeout=500ms", "--network-minimum-timeout=500ms", "--network-maximum-timeout=1s",
		"--proposervm-use-current-height", "--proposervm-min-block-delay=0s", "--log-display-level=warn", "--fd-limit=4096",
		"--system-tracker-disk-required-available-space-percentage=0",
		"--system-tracker-disk-warning-available-space-percentage=0",
	)...)
	node.Stdout = os.Stdout
	node.Stderr = os.Stderr
	node.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	must(node.Start())
	return node
}

func await(ctx context.Context, uri, chain string) {
	for client := info.NewClient(uri); ; time.Sleep(100 * time.Millisecond) {
		must(ctx.Err())
		if ready, _ := client.IsBootstrapped(ctx, chain); ready {
			return
		}
	}
}

func call(url, method string, params ...any) error {
	request := encode(object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
	response, err := http.Post(url, "application/json", bytes.NewReader(request))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var reply struct{ Error *struct{ Message string } }
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || reply.Error == nil {
		return err
	}
	return errors.New(method + ": " + reply.Error.Message)
}
