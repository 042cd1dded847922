package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/testtool"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const typescriptGuide = "docs/guides/typescript.md"

// nodeProject is an empty project that has installed the packed client, and compiled the docs' examples.
type nodeProject struct {
	dir string
	env []string
}

func newNodeProject(t *testing.T, hookAddress string) *nodeProject {
	tool(t, "npm")
	tools := filepath.Join(testtool.Root(), "clients", "typescript", "node_modules")
	compiler := tool(t, filepath.Join(tools, ".bin", "tsc"))
	p := &nodeProject{dir: t.TempDir(), env: []string{
		searchPath(t), "CLONE=" + testtool.Root(), "npm_config_offline=true", "npm_config_audit=false",
	}}
	code := blocks(t, typescriptGuide, "ts")
	equal(t, "the guide's examples", len(code), 3)
	connect, _, _ := strings.Cut(code[0], "const stored")
	_, hookPort, _ := strings.Cut(hookAddress, ":")
	for name, text := range map[string]string{
		"package.json": "{}",
		"pay.mjs":      code[0],
		"pay.mts":      code[0],
		"events.mts":   connect + code[1],
		"webhook.mts":  strings.Replace(code[2], "9000", hookPort, 1),
		"readme.mts":   blocks(t, "clients/typescript/README.md", "ts")[0],
		"tour.mts":     readFile(t, "e2e/testdata/typescript/tour.mts"),
	} {
		rig.Must(t, os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600))
	}
	p.run(t, example(t, "guides/typescript", "npm pack"))
	p.run(t, compiler+" --strict --module nodenext --lib es2023 --skipLibCheck --typeRoots "+
		filepath.Join(tools, "@types")+" --types node --outDir out *.mts")
	return p
}

func (p *nodeProject) run(t *testing.T, script string, env ...string) string {
	t.Helper()
	return shell(t, "cd '"+p.dir+"'\n"+script, append(env, p.env...)...)
}

func (p *nodeProject) start(t *testing.T, name, file string, env ...string) *testtool.Process {
	return rig.Start(t, t.TempDir(), name, tool(t, "node"), env, filepath.Join(p.dir, file))
}

// extraGateway is a process of its own, which serves dev's mesh.
func extraGateway(t *testing.T, dev *rig.Dev) (process *testtool.Process, gatewayURL string) {
	address := testtool.FreeAddress()
	process = rig.Start(t, t.TempDir(), "gateway", rig.Binary(t), nil, "run", "gateway", "--config", dev.Config,
		"--set", "nats.url="+dev.NATSURL, "--set", "api.listen="+address)
	rig.Must(t, process.Await(rig.Ready("http://"+address)))
	return process, "http://" + address
}

// dyingGateway is killed once it has stored a request, and before its answer gets out.
func dyingGateway(t *testing.T, dev *rig.Dev) (process *testtool.Process, frontURL string) {
	process, address := extraGateway(t, dev)
	target, err := url.Parse(address)
	rig.Must(t, err)
	pass := httputil.NewSingleHostReverseProxy(target)
	pass.ModifyResponse = func(response *http.Response) error {
		if response.Request.Method != http.MethodPost || response.StatusCode != http.StatusOK {
			return nil
		}
		process.Kill()
		return http.ErrAbortHandler
	}
	pass.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	front := httptest.NewServer(pass)
	t.Cleanup(front.Close)
	return process, front.URL
}

func TestTheTypeScriptClient(t *testing.T) {
	t.Parallel()
	tool(t, "jq")
	hookAddress := testtool.FreeAddress()
	project := newNodeProject(t, hookAddress)
	hook := project.start(t, "webhook", "out/webhook.mjs", "WEBHOOK_SECRET="+webhookSecret)
	rig.Must(t, hook.AwaitPort(hookAddress))
	node := rig.Anvil(t, 100*time.Millisecond)
	dev := rig.StartDev(t, node, "--rpc", rig.Chain+"="+node.URL,
		"--set", "chains."+rig.Chain+".replace-after-blocks=100000",
		"--set", "webhooks.shop.url=http://"+hookAddress, "--set", "webhooks.shop.secret="+webhookSecret,
		"--set", "webhooks.shop.clients=dev", "--set", "controls.approvals.large.token=DEMO",
		"--set", "controls.approvals.large.above=100", "--set", "controls.approvals.large.approvers=1")
	key := "TXMESH_API_KEY=" + dev.Key
	holds := func(digit string) int64 {
		return dev.Token.Read("balanceOf", common.HexToAddress("0x"+strings.Repeat(digit, 40)))
	}

	// One gateway dies with the answer to the submit, and the next while the payment and the events are followed.
	first, firstURL := dyingGateway(t, dev)
	second, secondURL := extraGateway(t, dev)
	nonce := node.Nonce(dev.Signers[0])
	node.Pause()
	follower := project.start(t, "events", "out/events.mjs", key, "GATEWAYS="+secondURL+","+dev.URL)
	payer := project.start(t, "pay", "pay.mjs", key, "GATEWAYS="+firstURL+","+secondURL+","+dev.URL)
	rig.Must(t, payer.AwaitOutput("STATE_PENDING"))
	rig.Must(t, follower.AwaitOutput("transaction.pending invoice-1042"))
	equal(t, "the first gateway runs", first.Running(), false)
	second.Kill()
	node.Resume()
	rig.Eventually(t, "the example has ended", func() bool { return !payer.Running() })

	made := dev.List(new(txmeshv1.ListTransactionsRequest))
	equal(t, "transactions", len(made), 1)
	paid := "paid by " + dev.Succeed(made[0].Id).Certificate.Hash
	contains(t, payer.Output(), "failed-over "+secondURL, "failed-over "+dev.URL, paid)
	rig.Must(t, hook.AwaitOutput("transaction.succeeded invoice-1042"))
	rig.Must(t, follower.AwaitOutput("transaction.succeeded invoice-1042"))
	for _, state := range []string{"queued", "pending", "succeeded"} {
		equal(t, "events of "+state, strings.Count(follower.Output(), "transaction."+state), 1)
	}

	again := strings.NewReplacer("http://127.0.0.1:8080", dev.URL, "~/.txmesh/dev", dev.Data).
		Replace(example(t, "guides/typescript", "node pay.mjs"))
	contains(t, project.run(t, again), paid)
	equal(t, "the recipient's tokens", holds("7"), 12_500_000)
	equal(t, "the nonces that were spent", node.Nonce(dev.Signers[0])-nonce, 1)

	approver, err := rig.Run(t, "", nil, "api-keys", "create", "--client", "treasurer", "--scope", "approve",
		"--config", dev.Config)
	rig.Must(t, err)
	project.run(t, "node out/readme.mjs && node out/tour.mjs", key, "TXMESH_URL="+dev.URL, "APPROVER_KEY="+approver)
	equal(t, "the README's recipient", holds("3"), 12_500_000)
	equal(t, "the tour's recipient", holds("8"), 101_000_001)
}
