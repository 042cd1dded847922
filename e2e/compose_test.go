package e2e

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/e2e/compose"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/bank/simulated"
	"github.com/txmesh/txmesh/internal/relay/protocol"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/testing/testtool"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// urlSecret is in the URLs of a live endpoint and of a dead one.
const urlSecret = "pr0v1der-5ecret"

const accountSecret = "7351902846"

// composed is docker-compose.yml as local processes.
type composed struct {
	*compose.Stack
	*stack
	t *testing.T
	// told is all that commands, the API and the metrics have said.
	told strings.Builder

	mu sync.Mutex
	// spans lists each trace's spans, as SERVICE:NAME.
	spans map[string][]string
}

func (c *composed) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	request := new(collector.ExportTraceServiceRequest)
	_ = proto.Unmarshal(body, request)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.ResourceSpans {
		for _, span := range resource.ScopeSpans[0].Spans {
			id := hex.EncodeToString(span.TraceId)
			c.spans[id] = append(c.spans[id], resource.Resource.Attributes[0].Value.GetStringValue()+":"+span.Name)
		}
	}
}

func (c *composed) output(command *exec.Cmd, err error) (string, error) {
	rig.Must(c.t, err)
	var stderr strings.Builder
	command.Stderr = &stderr
	output, err := command.Output()
	c.told.WriteString(string(output) + stderr.String())
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return strings.TrimSpace(string(output)), err
}

func (c *composed) txmesh(args ...string) string {
	c.t.Helper()
	output, err := c.output(c.Run("txmesh", args...))
	if err != nil {
		c.t.Fatal(args, err, output)
	}
	return output
}

func (c *composed) file(volume, name string, into any) {
	text, err := os.ReadFile(filepath.Join(c.Volume(volume), name))
	rig.Must(c.t, errors.Join(err, yaml.Unmarshal(text, into)))
}

type stackInfo struct {
	APIKey string `yaml:"api_key"`
	Chains map[string]struct {
		Token, Messenger string
		Signers          []string
	}
}

// openStack looks for the tools first, since a stack that lacks one only seems slow to start.
func openStack(t *testing.T) *compose.Stack {
	for _, name := range strings.Fields("nats-server redis-server postgres vault txmesh-vault-plugin anvil wget curl") {
		tool(t, name)
	}
	dir := t.TempDir()
	// PostgreSQL may run as another user.
	rig.Must(t, os.Chmod(filepath.Dir(dir), 0o711))
	project, err := compose.Open(dir, rig.Binary(t))
	rig.Must(t, err)
	return project
}

func (c *composed) up(scale map[string]int) stackInfo {
	rig.Must(c.t, c.Up(compose.Options{Scale: scale}))
	return c.connect()
}

// connect finds the gateway and the chain, whose ports each start changes.
func (c *composed) connect() (info stackInfo) {
	c.file("cli-secrets", "stack.json", &info)
	if c.Mesh == nil {
		c.Mesh = rig.Client(c.t, "http://127.0.0.1", info.APIKey)
	}
	c.Node = rig.Dial(c.t, "http://"+c.Address("alpha", "8545"))
	c.Token = c.Node.At(contracts.Token(), common.HexToAddress(info.Chains["alpha"].Token))
	c.Signers = []common.Address{common.HexToAddress(info.Chains["alpha"].Signers[0])}
	c.Reconnect("http://" + c.Address("gateway", "8080"))
	return info
}

// relay sends a message from alpha to beta.
func (c *composed) relay(info stackInfo) {
	beta := rig.Dial(c.t, "http://"+c.Address("beta", "8545"))
	inbox := beta.Deploy(contracts.Inbox(), common.HexToAddress(info.Chains["beta"].Messenger))
	gateway := c.Node.At(contracts.Gateway(), common.HexToAddress(info.Chains["alpha"].Messenger))
	sent := c.Succeed(c.Submit(gateway.Call("sendMessage", protocol.Interoperable(31338, inbox.Address),
		[]byte("hello"), [][]byte{})))
	rig.Eventually(c.t, "the message is delivered", func() bool {
		found, _ := c.Relay.ListMessages(c.Context(), &txmeshv1.ListMessagesRequest{
			SourceTransaction: sent.Certificate.Hash,
		})
		return len(found.GetMessages()) == 1 && found.Messages[0].Delivery.GetState() == succeeded
	})
}

// replace has every service pass prompts to every queue that it may.
func (c *composed) replace() {
	w, holder := newWallet(c.t, c.Node), rig.Fresh()
	c.Node.Do("evm_setIntervalMining", 0)
	ids := c.SubmitAll([]*rig.Request{rig.Issue(holder, "1"), rig.Issue(holder, "2"), raw(w.pay(0, holder))})
	for i, verb := range []string{":speed-up", ":cancel"} {
		c.Until(ids[i], "sent", attempts(1))
		c.told.WriteString(c.REST(http.MethodPost, "/v1/transactions/"+ids[i]+verb, "").Text)
		c.Until(ids[i], "replaced", attempts(2))
	}
	c.Node.Do("evm_setIntervalMining", 1)
	c.Succeed(ids[0], ids[2])
	c.Reach(ids[1], cancelled)
}

// redrive has the gateway put back a dead letter of each queue, though it may write only some of them.
func (c *composed) redrive() {
	letters := func() (all []*txmeshv1.DeadLetter) {
		rig.Eventually(c.t, "each queue has a dead letter", func() bool {
			page, err := txmeshv1.NewConsoleServiceClient(c.Conn).ListDeadLetters(c.Context(),
				new(txmeshv1.ListDeadLettersRequest))
			rig.Must(c.t, err)
			all = page.DeadLetters
			return len(all) == len(bus.Queues)
		})
		return all
	}
	for _, queue := range bus.Queues {
		_, err := c.output(c.Exec("nats", "nats", "publish", queue.Subject("alpha"), "garbage"))
		rig.Must(c.t, err)
	}
	before := letters()
	for _, letter := range before {
		equal(c.t, "redriving from "+letter.Subject, c.REST(http.MethodPost,
			fmt.Sprintf("/v1/dead-letters/%d:redrive", letter.Sequence), "").Status, http.StatusOK)
	}
	equal(c.t, "all have come back anew", letters()[0].Sequence > before[len(before)-1].Sequence, true)
}

func TestTheComposeStackRunsTwiceOverTheSameState(t *testing.T) {
	t.Parallel()
	project := openStack(t)
	c := &composed{Stack: project, stack: new(stack), t: t, spans: map[string][]string{}}
	traces := httptest.NewServer(c)
	defer traces.Close()
	defer func() {
		c.Down()
		if t.Failed() {
			t.Log(shell(t, "grep -v INFO "+c.Dir+"/logs/*.log | tail -n 40 | cut -c 1-400"))
		}
	}()
	for _, name := range rig.Services {
		c.Services[name].Environment = map[string]string{
			"TXMESH_TELEMETRY_TRACES_URL": traces.URL, "TXMESH_LOG_LEVEL": "debug", "TXMESH_ARCHIVE_AFTER": "1s",
			"TXMESH_CHAINS_ALPHA_ENDPOINTS": "http://" + testtool.FreeAddress() + "/" + urlSecret +
				",http://alpha:8545/?key=" + urlSecret,
		}
	}
	hook := receive(t, http.StatusInternalServerError)
	for _, name := range []string{"bootstrap", "orchestrator"} {
		for _, set := range []string{
			"url=" + hook.URL, "secret=" + webhookSecret, "clients=*", "types=bank", "retry-after=1s",
		} {
			c.Services[name].Command = append(c.Services[name].Command, "--set", "webhooks.hook."+set)
		}
	}
	info := c.up(map[string]int{"gateway": 2, "orchestrator": 2, "signer": 2, "sender": 2})
	alice := rig.Fresh()
	first := rig.Issue(alice, "100")
	paid := c.Succeed(c.Submit(first))
	c.Succeed(c.SubmitAll([]*rig.Request{rig.Transfer(alice, rig.Fresh(), "1"), rig.Redeem(alice, "1")})...)
	funded := c.Submit(rig.Funded(rig.Issue(rig.Fresh(), "1"), c.Account(accountSecret, "")))
	const keyed = `, "idempotency_key": "account-1"`
	equal(t, "a repeated registration", c.Account("10001", keyed), c.Account("10001", keyed))
	bounced := c.Submit(rig.Funded(rig.Issue(alice, "1"), c.Account(simulated.NoFunds, "")))
	renumbered := c.Submit(after(rig.Funded(rig.Redeem(alice, "1"), c.Account(simulated.Renumbered, "")), paid.Id))
	c.Succeed(renumbered, c.Submit(sequence(rig.Issue(alice, "2"), rig.Redeem(alice, "1"))))
	c.replace()
	c.relay(info)
	c.Raised("ENDPOINT_DOWN")
	c.Reach(bounced, failed)
	c.Succeed(funded)
	contains(t, c.txmesh("reconcile"), "unexplained")
	contains(t, sse(t, c.Mesh, "?cursor=start", "", "bank.returned"), bounced)
	rig.Eventually(t, "a webhook has come after a retry", func() bool {
		hook.mu.Lock()
		defer hook.mu.Unlock()
		hook.status = http.StatusOK
		return len(hook.taken) > 0
	})
	contains(t, c.txmesh("doctor"), "each stream has 3 copies", "nats.monitors[2]: the node syncs every write",
		"token DEMO on beta: every key can issue it")
	report, err := c.output(c.Exec("nats", "nats", "stream", "report"))
	contains(t, fmt.Sprint(report, err), "TXMESH_RECORDS", "<nil>")

	for _, path := range []string{
		"alerts", "relayers", "transactions", "messages", "overview", "lanes", "bank-files", "explorers",
		"transactions:search?query=" + paid.Certificate.Hash,
	} {
		response := c.REST(http.MethodGet, "/v1/"+path, "")
		equal(t, path, response.Status, http.StatusOK)
		c.told.WriteString(response.Text)
	}
	contains(t, c.txmesh("doctor"), "settled records leave NATS")
	c.redrive()
	var metrics string
	for name := range c.Processes {
		if c.Ports[name+":9100"] != "" {
			_, text := get(t, "http://"+c.Address(name, "9100")+"/metrics")
			metrics += text
		}
	}
	c.told.WriteString(metrics)
	metricsExist(t, metrics, c.Address("orchestrator", "9100"))
	contains(t, metrics, `txmesh_attempts_total{chain="alpha",kind="replacement"} 1`,
		`txmesh_alerts_open{chain="alpha",kind="ENDPOINT_DOWN"} 1`)

	// A stop in the midst of work hands that to the other replica.
	ids := c.SubmitAll(rig.Issues(alice, 150))
	for _, name := range []string{"signer", "sender", "orchestrator", "gateway.2"} {
		equal(t, name+" ends with", c.Processes[name].End(syscall.SIGTERM).ExitCode(), 0)
	}
	c.Succeed(ids...)
	equal(t, "what NATS has refused", shell(t, "grep -hi violation "+c.Dir+"/logs/*.log || true"), "")
	c.forbiddenIsRefused()
	secrets := c.secrets(info)

	ids = c.SubmitAll(rig.Issues(alice, 100))
	c.Down()
	contains(t, shell(t, "grep -h "+paid.Id+" "+c.Dir+"/logs/*.log"), `"state":"queued"`, `"state":"signed"`,
		`"state":"succeeded"`)
	contains(t, c.spans[paid.Id], "txmesh-gateway:accept", "txmesh-orchestrator:plan", "txmesh-signer:sign",
		"txmesh-pending-watcher:watch", "txmesh-pending-watcher:transaction")
	equal(t, "the stack's facts", fmt.Sprint(c.up(nil)), fmt.Sprint(info))
	equal(t, "a repeat", c.Get(c.Submit(first)).Certificate.Hash, paid.Certificate.Hash)
	c.Succeed(append(ids, c.Submit(rig.Issue(alice, "1")))...)
	equal(t, "alice", c.Token.Read("balanceOf", alice), 349*demo)
	c.Audit()
	c.Down()
	c.noneHolds(secrets)
}
