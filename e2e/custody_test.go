package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/kmstest"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

// custodians is dev, which began with key files alone, and now reaches Vault and both stand-ins too.
type custodians struct {
	*rig.Dev
	vault    *testtool.VaultServer
	aws, gcp *kmstest.Service
	sets     []string
}

func addCustodians(t testing.TB, dev *rig.Dev) *custodians {
	vault, err := testtool.Vault(t.TempDir())
	rig.Must(t, err)
	t.Cleanup(vault.Kill)
	rig.Must(t, vault.MountPlugin())
	aws, env := kmstest.AWS(t)
	gcp, google := kmstest.GCP(t)
	c := &custodians{Dev: dev, vault: vault, aws: aws, gcp: gcp, sets: []string{
		"--set", "vault.address=" + vault.URL,
		"--set", "custody.gcp.key-ring=" + google.KeyRing, "--set", "custody.gcp.endpoint=" + google.Endpoint,
	}}
	dev.Env = append([]string{"TXMESH_VAULT_TOKEN=" + vault.Root.Token(), "AWS_MAX_ATTEMPTS=1"}, env...)
	dev.Process.Kill()
	dev.Process.Env = append(dev.Process.Env, dev.Env...)
	dev.Start(c.sets...)
	return c
}

func (c *custodians) command(args ...string) string { return c.Command(slices.Concat(args, c.sets)...) }

func (c *custodians) key(custody string) string {
	address := common.HexToAddress(c.command("keys", "create", "--custody", custody))
	c.Node.Fund(address, rig.Ether(1000))
	c.Signers = append(c.Signers, address)
	return address.Hex()
}

func TestOneMeshMixesCustodiesAndOneThatFailsHoldsOnlyItsLane(t *testing.T) {
	t.Parallel()
	node := rig.Anvil(t, tick)
	c := addCustodians(t, rig.StartDev(t, node, "--rpc", "alpha="+node.URL))
	file, vault, aws, gcp := c.Signers[0].Hex(), c.key("vault"), c.key("AWS"), c.key("gcp")
	alice, paid := rig.Fresh(), int64(0)
	submit := func(count int, keys ...string) (ids []string) {
		for _, key := range keys {
			ids = append(ids, c.SubmitAll(weiTo(alice, count, key))...)
			paid += int64(count)
		}
		return ids
	}
	c.Succeed(submit(10, file, vault, aws, gcp)...)
	contains(t, c.command("keys", "list"), "keystore", "vault-plugin", "aws", "gcp")
	// It fails, since the new keys lack the roles of the token and the executor.
	report, _ := rig.Run(t, "", c.Env, append([]string{"doctor", "--config", c.Config}, c.sets...)...)
	contains(t, report, "key "+vault+": it opens", "key "+aws+": it opens", "key "+gcp+": it opens")

	// One is throttled in the middle of a batch, one is sealed, and one takes longer than its calls may.
	c.aws.Allowed.Store(7)
	rig.Must(t, c.vault.Root.Sys().Seal())
	c.gcp.Delay.Store(int64(6 * time.Second))
	asked := c.gcp.Asked.Load()
	held := submit(20, aws, vault, gcp)
	rig.Eventually(t, "the slow one is asked", func() bool { return c.gcp.Asked.Load() > asked })
	c.Succeed(submit(10, file)...)
	c.gcp.Delay.Store(0)
	c.Until(held[19], "held", heldBy("key "+aws+" "))
	contains(t, c.RaisedAbout("KEY_UNAVAILABLE", aws), "ThrottlingException")
	contains(t, c.RaisedAbout("KEY_UNAVAILABLE", vault), "Vault is sealed")
	c.Succeed(held[40:]...)
	c.aws.Allowed.Store(-1)
	rig.Must(t, c.vault.Unseal())
	c.Succeed(held...)
	c.Cleared("KEY_UNAVAILABLE")

	c.gcp.Confused.Store(true)
	refused := submit(1, gcp)[0]
	equal(t, "its attempts", len(c.Until(refused, "held", heldBy("is not that of its address")).Attempts), 0)
	c.gcp.Confused.Store(false)
	c.Succeed(refused)
	equal(t, "alice", node.Balance(alice).Int64(), paid)
	c.Audit()
}

func TestAKeyMovesIntoVaultWithItsAddressAndItsWork(t *testing.T) {
	withBank(t, func(b banked) {
		alice, key, account := rig.Fresh(), b.Signers[0].Hex(), b.Account("10001", "")
		c := addCustodians(t, b.dev)
		b.proxy.Swallow()
		stuck := b.Reach(b.Submit(rig.Issue(alice, "1")), pending).Id
		contains(t, c.command("keys", "move", key), "Vault signs with "+key, "Delete its file")
		contains(t, c.command("keys", "move", key), "Vault signs with "+key)
		rig.Must(t, os.Remove(filepath.Join(c.Data, "keys", key+".json")))
		b.dev.Process.Kill()
		b.dev.Start()
		b.Until(stuck, "replaced", attempts(2))
		b.proxy.Heal()
		// The account was registered before the mesh had Vault.
		b.Succeed(stuck, b.Submit(rig.Funded(rig.Issue(alice, "2"), account)))
		equal(t, "alice", b.Token.Read("balanceOf", alice), 3*demo)
	})
}

func TestAnUpgradedBankSaysWhichKeyItsVaultPoliciesLack(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		vault, err := testtool.Vault(t.TempDir())
		rig.Must(t, err)
		t.Cleanup(vault.Kill)
		write := func(path string, data map[string]any) {
			_, err := vault.Root.Logical().Write(path, data)
			rig.Must(t, err)
		}
		var policy string
		allow := func(path string) {
			policy += fmt.Sprintf("path %q { capabilities = [\"update\"] }\n", "transit/"+path)
			rig.Must(t, vault.Root.Sys().PutPolicy("mesh", policy))
		}
		// The mount may be there already.
		_, _ = vault.Root.Logical().Write("sys/mounts/transit", map[string]any{"type": "transit"})
		write("transit/keys/txmesh-bank", map[string]any{"derived": true})
		write("transit/keys/txmesh-bank-holders", map[string]any{"derived": true})
		allow("encrypt/txmesh-bank")
		allow("decrypt/txmesh-bank")
		// Names that were encrypted with this alone could not be filed.
		allow("encrypt/txmesh-bank-holders")
		login, err := vault.Root.Logical().Write("auth/token/create", map[string]any{"policies": []string{"mesh"}})
		rig.Must(t, err)

		dev := r.start("--set", "vault.address="+vault.URL, "--set", "vault.token="+login.Auth.ClientToken)
		for _, service := range []string{"gateway", "orchestrator"} {
			contains(t, dev.RaisedAbout("BANK_STALLED", service).Cause, "update on", "transit/decrypt/txmesh-bank-holders")
		}
		r.finishes(dev)
		allow("decrypt/txmesh-bank-holders")
		dev.Cleared("BANK_STALLED")
		id := dev.Account("10009", "")
		contains(t, dev.REST(http.MethodGet, "/v1/bank-accounts", "").Text, id, "Zoë")
	})
}
