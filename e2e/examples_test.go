package e2e

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/testing/testtool"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// blocks returns a page's code in one language. There must be some.
func blocks(t *testing.T, page, language string) (code []string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(readFile(t, page),
		-1) {
		code = append(code, block[1])
	}
	equal(t, page+" has "+language, len(code) > 0, true)
	return code
}

// example returns the one sh block of a page in docs that has some words.
func example(t *testing.T, page, words string) string {
	t.Helper()
	found := slices.DeleteFunc(blocks(t, "docs/"+page+".md", "sh"), func(block string) bool {
		return !strings.Contains(block, words)
	})
	equal(t, page+"'s examples with "+words, len(found), 1)
	return found[0]
}

// searchPath is the variable with which a shell finds txmesh and the tools.
func searchPath(t *testing.T) string {
	return "PATH=" + filepath.Dir(rig.Binary(t)) + ":" + filepath.Join(testtool.Root(), ".tools", "bin") + ":" +
		os.Getenv("PATH")
}

// withConfig starts a script whose operator commands read another file than txmesh.yaml.
func withConfig(file string) string {
	return `txmesh() { command txmesh "$@" --config ` + file + "; }\n"
}

// ownTests matches the README's lines that start a mesh, or run the tests. Other tests run those.
var ownTests = regexp.MustCompile(`(?m)^(go run \./cmd/txmesh dev|txmesh dev|go install|scripts/|docker ).*`)

func TestTheExamplesOfTheReadmeAndTheDocsWork(t *testing.T) {
	t.Parallel()
	tool(t, "curl")
	tool(t, "jq")
	dev, home := rig.StartDev(t, nil), t.TempDir()
	rig.Must(t, os.Mkdir(filepath.Join(home, ".txmesh"), 0o700))
	rig.Must(t, os.Symlink(dev.Data, filepath.Join(home, ".txmesh", "dev")))
	path := searchPath(t)
	asTyped := []string{path, "HOME=" + home}
	holds := func(digit string) int64 {
		return dev.Token.Read("balanceOf", common.HexToAddress("0x"+strings.Repeat(digit, 40)))
	}

	t.Run("README.md", func(t *testing.T) {
		script := ownTests.ReplaceAllString(strings.Join(blocks(t, "README.md", "sh"), ""), "")
		script = strings.NewReplacer("http://127.0.0.1:8080", dev.URL, "curl ", "curl --fail-with-body ",
			"go run ./cmd/txmesh", "txmesh").Replace(script)
		shell(t, script, asTyped...)
		made := dev.List(new(txmeshv1.ListTransactionsRequest))
		equal(t, "it makes a transaction", len(made) > 0, true)
		for _, tx := range made {
			dev.With(t).Succeed(tx.Id)
		}
	})
	t.Run("commands.md", func(t *testing.T) {
		before := holds("1")
		contains(t, shell(t, strings.Join(blocks(t, "docs/reference/commands.md", "sh"), ""), asTyped...), "would succeed",
			"Paid: 2 rows, 1250.5 DEMO")
		equal(t, "the first account's gain", holds("1")-before, 1_210_250_000)
		equal(t, "the second account", holds("2"), 50_750_000)
	})
	t.Run("client.md", func(t *testing.T) {
		tool(t, "grpcurl")
		examples := strings.Join(strings.Fields(readFile(t, "examples/pay/main.go")+readFile(t,
			"examples/regions/main.go")), " ")
		for _, block := range blocks(t, "docs/guides/client.md", "go") {
			contains(t, examples, strings.Join(strings.Fields(block), " "))
		}
		// Go keeps its caches in the real home.
		script := strings.ReplaceAll(strings.Join(blocks(t, "docs/guides/client.md", "sh"), ""), "~/", home+"/")
		contains(t, shell(t, "cd '"+testtool.Root()+"'\n"+script, path), "paid by 0x", "example-103 is paid by 0x",
			"expected_fee", "expectedFee")
		for digit, want := range map[string]int64{"3": 12_500_000, "4": 3 * demo, "5": 12_500_000, "6": 12_500_000} {
			equal(t, "account "+digit, holds(digit), want)
		}
	})
	t.Run("bank.md", func(t *testing.T) {
		before := holds("1")
		output := shell(t, strings.ReplaceAll(example(t, "guides/bank", "bank-accounts"), "http://127.0.0.1:8080", dev.URL),
			asTyped...)
		contains(t, strings.Fields(output), "dollars in 20.00")
		equal(t, "the account's gain", holds("1")-before, 20*demo)
	})
	t.Run("events.md", func(t *testing.T) {
		script := strings.ReplaceAll(example(t, "guides/events", "curl"), "http://127.0.0.1:8080", dev.URL)
		rig.Must(t, rig.Start(t, t.TempDir(), "curl", "bash", asTyped, "-c",
			"exec "+script).AwaitOutput("event: transaction.succeeded"))
	})
	t.Run("books.md", func(t *testing.T) {
		contains(t, shell(t, example(t, "guides/books", "txmesh export")+"cat january.csv", asTyped...), "issue on alpha",
			"metadata.invoice")
	})
	t.Run("running.md", func(t *testing.T) {
		contains(t, shell(t, example(t, "start/running", "keys list"), asTyped...), dev.Signers[0].Hex())
	})
}

func TestTheWebhookExamplesDeliverAnEventAndDeliverItAgain(t *testing.T) {
	t.Parallel()
	var taken atomic.Int64
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.Header.Get("Webhook-Id"), "transaction-succeeded") {
			taken.Add(1)
		}
	}))
	t.Cleanup(hook.Close)
	home, address := t.TempDir(), testtool.FreeAddress()
	env := []string{searchPath(t), "HOME=" + home}
	script := strings.NewReplacer("txmesh dev", "exec txmesh dev --listen "+address, "http://127.0.0.1:9000",
		hook.URL).Replace(example(t, "guides/events", "txmesh dev"))
	rig.Must(t, rig.Start(t, home, "dev", "bash", env, "-ec", script).Await(rig.Ready("http://"+address)))
	shell(t, "txmesh issue 1 DEMO --to "+rig.Fresh().Hex(), env...)
	rig.Eventually(t, "the event has come", func() bool { return taken.Load() > 0 })
	before := taken.Load()
	redeliver := withConfig("~/.txmesh/dev/config.yaml") + example(t, "guides/events", "redeliver")
	contains(t, shell(t, redeliver, env...), "payments")
	rig.Eventually(t, "it has come again", func() bool { return taken.Load() > before })
}

func TestTheSettingsThatTheDocsShowAreAccepted(t *testing.T) {
	t.Parallel()
	const chains = "chains:\n  base: {id: 8453, endpoints: [http://127.0.0.1:1], tokens: {USDX: {address: " +
		"'0x1111111111111111111111111111111111111111'}}}\n  optimism: {id: 10, endpoints: " +
		"[http://127.0.0.1:1]}\n  avalanche: {id: 43114, endpoints: [http://127.0.0.1:1]}\n" +
		"  game: {id: 99999, endpoints: [http://127.0.0.1:1]}\n"
	filled := strings.NewReplacer("0x…", rig.Fresh().Hex(), "whsec_…", webhookSecret)
	pages, err := fs.Glob(os.DirFS(testtool.Root()), "docs/*/*.md")
	rig.Must(t, err)
	pages = slices.DeleteFunc(append(pages, "README.md"), func(page string) bool {
		return !strings.Contains(readFile(t, page), "```yaml")
	})
	equal(t, "a page has settings", len(pages) > 0, true)
	for _, page := range pages {
		for _, block := range blocks(t, page, "yaml") {
			file := filepath.Join(t.TempDir(), "txmesh.yaml")
			block = strings.TrimPrefix(block, "chains:\n")
			rig.Must(t, os.WriteFile(file, []byte(chains+filled.Replace(block)), 0o600))
			if _, _, err := config.Load(file, nil, nil); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
