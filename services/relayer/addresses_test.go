package relayer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txmesh/txmesh/internal/config"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

var (
	first  = "0x" + strings.Repeat("1", 40)
	second = "0x" + strings.Repeat("2", 40)
)

func TestAFileThatIsBeingWrittenAnewStopsTheWatch(t *testing.T) {
	w := &watched{Watch: &config.Watch{AddressesFile: filepath.Join(t.TempDir(), "addresses")}}
	for _, step := range []struct {
		text  string
		taken bool
	}{{"", true}, {first + "\n" + second, true}, {"", false}, {"# of today\n", false}, {second, true}} {
		if err := os.WriteFile(w.AddressesFile, []byte(step.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := w.refresh(); (err == nil) != step.taken {
			t.Fatalf("with %q: %v", step.text, err)
		}
	}
	if w.listed.Has(first) || !w.listed.Has(second) {
		t.Fatal("the last file does not hold")
	}
}

func TestATransferThatTwoWatchesCoverIsStoredByEitherAsTheFirsts(t *testing.T) {
	watch := func(name string, addresses ...string) *watched {
		w := &watched{Watch: &config.Watch{Name: name, Addresses: addresses}, tokens: []*config.Token{{Address: "usd"}}}
		if err := w.refresh(); err != nil {
			t.Fatal(err)
		}
		return w
	}
	third := "0x" + strings.Repeat("3", 40)
	s := depositScanner{watched: watch("b", first, second), earlier: []*watched{watch("a", first, third)}}
	for to, want := range map[string]string{first: "a", second: "b", third: ""} {
		if got := s.watchOf(&txmeshv1.Deposit{Contract: "usd", To: to}, false); got != want {
			t.Errorf("a transfer to %s is stored for %q; want %q", to, got, want)
		}
	}
}
