package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/audit"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

// typist enters an example one line at a time, so that a test can do what its comments ask in between.
type typist struct {
	t *testing.T
	// before starts each line's script.
	before string
	env    []string
	lines  []string
}

// turnTo takes the next example, with pairs of a placeholder and its value. The last one must be used up.
func (y *typist) turnTo(example string, pairs ...string) {
	y.t.Helper()
	equal(y.t, "lines that were left out", strings.Join(y.lines, "\n"), "")
	y.lines = regexp.MustCompile(`(?m)^[^#\n].*`).FindAllString(strings.NewReplacer(pairs...).Replace(example), -1)
}

// take returns the next line, which must have these words.
func (y *typist) take(words string) (line string) {
	y.t.Helper()
	equal(y.t, "a line is left for "+words, len(y.lines) > 0, true)
	line, y.lines = y.lines[0], y.lines[1:]
	contains(y.t, line, words)
	return line
}

// enter runs the next line, and returns its standard output.
func (y *typist) enter(words string) string {
	y.t.Helper()
	script := y.before + "{\n" + y.take(words) + "\n} 2>errors || { cat errors; exit 1; }"
	return strings.TrimSpace(shell(y.t, script, y.env...))
}

func startTypist(t *testing.T, dir string, env ...string) *typist {
	y := &typist{t: t, before: "cd '" + dir + "'\n", env: append(env, searchPath(t))}
	t.Cleanup(func() {
		if !t.Failed() && !t.Skipped() {
			y.turnTo("")
		}
	})
	return y
}

func TestTheExamplesSetUpAMeshOnOneMachine(t *testing.T) {
	t.Parallel()
	node, dir, address := rig.Anvil(t, tick), t.TempDir(), testtool.FreeAddress()
	settings := strings.NewReplacer("http://127.0.0.1:8545", node.URL, "127.0.0.1:8080", address).Replace(readFile(t,
		"txmesh.example.yaml"))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "txmesh.example.yaml"), []byte(settings), 0o600))
	y := startTypist(t, dir)

	y.turnTo(example(t, "start/running", "txmesh run all"))
	y.enter("cp ")
	y.before += y.take("export ") + "\n"
	y.enter("seals on")
	node.Fund(common.HexToAddress(y.enter("keys create")), rig.Ether(1))
	token := y.enter("token deploy")
	settings = strings.Replace(settings, "    #tokens:", `    tokens: {USDX: {address: "`+token+`"}}`, 1)
	rig.Must(t, os.WriteFile(filepath.Join(dir, "txmesh.yaml"), []byte(settings), 0o600))
	key := y.enter("api-keys create")
	rig.Must(t, rig.Start(t, dir, "mesh", "bash", y.env, "-ec",
		y.before+"exec "+y.take("run all")).Await(rig.Ready("http://"+address)))
	m, alice := rig.Client(t, "http://"+address, key), rig.Fresh()
	request := rig.Issue(alice, "1")
	request.Chain, request.GetIssue().Token = "local", "USDX"
	m.Succeed(m.Submit(request))
	equal(t, "alice", node.At(contracts.Token(), common.HexToAddress(token)).Read("balanceOf", alice), demo)

	admin := rig.Fresh()
	y.turnTo(example(t, "guides/relayer", "relayer deploy"), "base", "local", "0xYourAdmin", admin.Hex())
	node.Fund(common.HexToAddress(y.enter("keys create")), rig.Ether(1))
	gateway := node.At(contracts.Gateway(), common.HexToAddress(y.enter("relayer deploy")))
	equal(t, "the admin has its role", gateway.Word("hasRole", common.Hash{}, admin), common.Hash{31: 1})

	y.turnTo(example(t, "guides/security", "api-keys"), "base", "local")
	payroll := rig.Client(t, m.URL, y.enter("api-keys create"))
	answers := func(status int) func() bool {
		return func() bool { return payroll.REST(http.MethodGet, "/v1/transactions", "").Status == status }
	}
	rig.Eventually(t, "the key works", answers(http.StatusOK))
	listed := regexp.MustCompile(`(\S+) +payroll`).FindStringSubmatch(y.enter("api-keys list"))
	y.lines[0] = strings.Replace(y.lines[0], "ID", listed[1], 1)
	y.enter("api-keys revoke")
	rig.Eventually(t, "it is refused", answers(http.StatusUnauthorized))
}

func TestTheExampleMakesTheTransitKeys(t *testing.T) {
	t.Parallel()
	vault, err := testtool.Vault(t.TempDir())
	rig.Must(t, err)
	t.Cleanup(vault.Kill)
	shell(t, example(t, "guides/security", "vault secrets"), searchPath(t), "HOME="+t.TempDir(), "VAULT_ADDR="+vault.URL,
		"VAULT_TOKEN="+vault.Root.Token())
	for _, name := range []string{"txmesh", "txmesh-bank", "txmesh-bank-holders"} {
		key, err := vault.Root.Logical().Read("transit/keys/" + name)
		rig.Must(t, err)
		equal(t, name+" is derived", key != nil && key.Data["derived"] == true, true)
	}
}

func TestTheExamplesRestoreABackupAndPayEachRequestOnce(t *testing.T) {
	withBank(t, func(b banked) {
		b.Unclaimed = func(mined audit.Mined) bool { return string(mined.Data) == "txmesh recover" }
		y, alice := startTypist(t, t.TempDir()), rig.Fresh()
		y.before += withConfig(b.Config)
		b.Succeed(b.Submit(rig.Funded(rig.Issue(alice, "4"), b.Account("10001", ""))))
		b.Command("chains", "pause", rig.Chain)
		twins := b.SubmitAll([]*rig.Request{rig.Issue(alice, "1"), rig.Issue(alice, "1")})
		y.turnTo(example(t, "guides/backup", "txmesh backup mesh.backup"))
		y.enter("backup")
		b.REST(http.MethodPost, "/v1/transactions/"+twins[1]+":cancel", "")
		b.Reach(twins[1], cancelled)
		b.Command("chains", "resume", rig.Chain)
		paid := b.Succeed(twins[0]).Certificate.Hash
		restored{dev: b.dev, t: t}.lose()

		y.turnTo(example(t, "guides/backup", "recover close"), "DIR", b.taken, "settle ID", "settle "+twins[0], "release ID",
			"release "+twins[1], "CHAIN", rig.Chain)
		contains(t, example(t, "guides/bank", "bank resume"), "txmesh bank resume --sent DIR ")
		y.enter("restore")
		b.dev.Start()
		contains(t, y.enter("recover"), "2 doubtful")
		for _, words := range []string{
			"bank resume", "recover settle", "recover release", "chains resume", "recover close",
		} {
			y.enter(words)
		}
		b.Succeed(twins...)
		equal(t, "the settled one's certificate", b.Get(twins[0]).Certificate.Hash, paid)
		equal(t, "alice", b.Token.Read("balanceOf", alice), 6*demo)
		b.cents(map[string]int64{"10001": 400})
	})
}
