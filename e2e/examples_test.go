package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testtool"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// blocks returns a page's code in one language. There must be some.
func blocks(t *testing.T, page, language string) (code []string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(readFile(t, page), -1) {
		code = append(code, block[1])
	}
	equal(t, page+" has "+language, len(code) > 0, true)
	return code
}

// ownTests matches the README's lines that start a mesh, or run the tests. Other tests run those.
var ownTests = regexp.MustCompile(`(?m)^(go run \./cmd/txmesh dev|txmesh dev|go install|scripts/|docker ).*`)

func TestTheExamplesOfTheReadmeAndTheDocsWork(t *testing.T) {
	t.Parallel()
	dev, home := rig.StartDev(t, nil), t.TempDir()
	rig.Must(t, os.Mkdir(filepath.Join(home, ".txmesh"), 0o700))
	rig.Must(t, os.Symlink(dev.Data, filepath.Join(home, ".txmesh", "dev")))
	path := "PATH=" + filepath.Dir(rig.Binary(t)) + ":" + filepath.Join(testtool.Root(), ".tools", "bin") + ":" + os.Getenv("PATH")
	asTyped := []string{path, "HOME=" + home, "TXMESH_URL=", "TXMESH_API_KEY="}
	holds := func(digit string) int64 {
		return dev.Token.Read("balanceOf", common.HexToAddress("0x"+strings.Repeat(digit, 40)))
	}

	t.Run("README.md", func(t *testing.T) {
		script := ownTests.ReplaceAllString(strings.Join(blocks(t, "README.md", "sh"), ""), "")
		script = strings.NewReplacer("http://127.0.0.1:8080", dev.URL, "curl ", "curl --fail-with-body ", "go run ./cmd/txmesh", "txmesh").Replace(script)
		shell(t, script, asTyped...)
		made := dev.List(new(txmeshv1.ListTransactionsRequest))
		equal(t, "it makes a transaction", len(made) > 0, true)
		for _, tx := range made {
			dev.With(t).Succeed(tx.Id)
		}
	})
	t.Run("commands.md", func(t *testing.T) {
		before := holds("1")
		contains(t, shell(t, strings.Join(blocks(t, "docs/commands.md", "sh"), ""), asTyped...), "would succeed", "Paid: 2 rows, 1250.5 DEMO")
		equal(t, "the first account's gain", holds("1")-before, 1_210_250_000)
		equal(t, "the second account", holds("2"), 50_750_000)
	})
	t.Run("client.md", func(t *testing.T) {
		_, err := testtool.Find("grpcurl")
		rig.Must(t, err)
		examples := strings.Join(strings.Fields(readFile(t, "examples/pay/main.go")+readFile(t, "examples/regions/main.go")), " ")
		for _, block := range blocks(t, "docs/client.md", "go") {
			contains(t, examples, strings.Join(strings.Fields(block), " "))
		}
		// Go keeps its caches in the real home.
		script := strings.ReplaceAll(strings.Join(blocks(t, "docs/client.md", "sh"), ""), "~/", home+"/")
		contains(t, shell(t, "cd '"+testtool.Root()+"'\n"+script, path), "paid by 0x", "example-103 is paid by 0x", "expected_fee", "expectedFee")
		for digit, want := range map[string]int64{"3": 12_500_000, "4": 3 * demo, "5": 12_500_000, "6": 12_500_000} {
			equal(t, "account "+digit, holds(digit), want)
		}
	})
}
