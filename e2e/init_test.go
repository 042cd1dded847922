package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

var keyToFund = regexp.MustCompile(`Fund (0x\w+)`)

func TestFourStepsLeadFromACloneToAFirstPayment(t *testing.T) {
	t.Parallel()
	node, dir, address := rig.Anvil(t, tick, "--chain-id", "84532"), t.TempDir(), testtool.FreeAddress()
	// The reference token stands in for USDC, at its address. Its balances are the first of its variables.
	standIn := node.Deploy(contracts.Token(), "USD Coin", "USDC", uint8(6), rig.Fresh(), []common.Address{})
	usdc := node.At(contracts.Token(), common.HexToAddress("0x036CbD53842c5426634e7929541eC2318f3dCF7e"))
	node.Do("anvil_setCode", usdc.Address, rig.Ask[hexutil.Bytes](node, "eth_getCode", standIn.Address, "latest"))
	y, bob := startTypist(t, dir), rig.Fresh()
	steps := strings.NewReplacer("go run ./cmd/txmesh", "txmesh",
		"https://sepolia.base.org", node.URL+" --listen "+address,
		"0xRecipient", bob.Hex()).Replace(example(t, "start/public-chain", "txmesh init"))

	y.turnTo(steps)
	output := y.enter("init")
	contains(t, output, "it serves chain 84532", "warn  key 0x", "with ETH for gas")
	key := common.HexToAddress(keyToFund.FindStringSubmatch(output)[1])
	node.Fund(key, rig.Ether(1))
	slot := crypto.Keccak256Hash(common.LeftPadBytes(key[:], 32), number(0))
	node.Do("anvil_setStorageAt", usdc.Address, slot, hexutil.Bytes(number(5*demo)))
	rig.Must(t, rig.Start(t, dir, "mesh", "bash", y.env, "-ec",
		y.before+"exec "+y.take("run all")).Await(rig.Ready("http://"+address)))
	y.lines[0] = strings.Replace(y.lines[0], "0xYourKey", key.Hex(), 1)
	y.enter("transfer")
	equal(t, "bob", usdc.Read("balanceOf", bob), demo)
}

func TestInitChecksTheChainOverwritesNothingAndGoesOnAfterAFailure(t *testing.T) {
	t.Parallel()
	const secret = "s3cr3t-0f-the-pr0vider"
	p, dir := proxy.Start(t, rig.Anvil(t, tick, "--chain-id", "97").URL), t.TempDir()
	url, settings := p.URL+"/v2/"+secret, filepath.Join(dir, "my mesh.yaml")
	run := func(args ...string) string {
		t.Helper()
		output, err := rig.Run(t, "", nil, append(args, "--config", settings)...)
		if err != nil {
			output += err.Error()
		}
		equal(t, "the secret is shown", strings.Contains(output, secret), false)
		return output
	}
	initFor := func(chain, url string) string { return run("init", "--chain", chain, "--rpc", url) }
	files := func() (all string) {
		for _, name := range []string{"my mesh.yaml", "my mesh.password", "my mesh.env"} {
			text, _ := os.ReadFile(filepath.Join(dir, name))
			all += string(text)
		}
		return all
	}

	contains(t, initFor("base", url), "serves chain 97, which is bnb-testnet, but base is chain 8453")
	contains(t, initFor("bass", url), "is not one of ethereum, ")
	contains(t, initFor("bnb-testnet", strings.TrimPrefix(url, "http://")), "--rpc: must be an http")
	contains(t, run("init", "--chain", "bnb-testnet", url), "takes no argument")
	p.Cut()
	contains(t, initFor("bnb-testnet", url), "--rpc: broke the connection")
	p.Heal()
	left, _ := os.ReadDir(dir)
	equal(t, "files after those failures", len(left), 0)

	// A file in the data folder's place stops it halfway.
	data := filepath.Join(dir, "my mesh-data")
	rig.Must(t, os.WriteFile(data, nil, 0o600))
	contains(t, initFor("bnb-testnet", url), "Wrote", "exit status 1")
	rig.Must(t, os.Remove(data))
	first := initFor("bnb-testnet", url)
	contains(t, first, "Made the signing key", "Made the API key", "with BNB for gas", "run all --config '")
	written := files()

	again := initFor("BSC Testnet", url)
	equal(t, "the key", keyToFund.FindString(again), keyToFund.FindString(first))
	equal(t, "it made or wrote more", strings.Contains(again, "Made") || strings.Contains(again, "Wrote"), false)
	contains(t, initFor("bnb-testnet", p.URL), "exists, with another endpoint")
	equal(t, "the files", files(), written)
	equal(t, "keys and API keys", len(lines(run("keys", "list")))+len(lines(run("api-keys", "list"))), 4)
	contains(t, run("audit"), "init")
	equal(t, "stored files that hold the secret", holding(t, secret, data), "")
	for _, name := range []string{settings, filepath.Join(dir, "my mesh.password"), filepath.Join(dir, "my mesh.env")} {
		info, err := os.Stat(name)
		rig.Must(t, err)
		equal(t, "who may read "+name, info.Mode().Perm(), 0o600)
	}

	rig.Must(t, os.Remove(settings))
	rig.Must(t, os.Remove(filepath.Join(dir, "my mesh.password")))
	contains(t, initFor("bnb-testnet", url), "holds keys already")
}
