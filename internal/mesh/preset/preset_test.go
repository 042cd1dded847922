package preset_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/mesh/preset"
)

func TestEachPresetsFileLoadsAndHoldsItsValues(t *testing.T) {
	const url = `https://user:p%40ss@example.com/v2/a"b'c\d?key=x&y=é #z: {{`
	for _, c := range preset.Chains {
		text, err := preset.File{Chain: c, URL: url, Listen: "[::1]:80", DataDir: "a: b"}.Text()
		path := filepath.Join(t.TempDir(), "txmesh.yaml")
		if err != nil || os.WriteFile(path, text, 0o600) != nil {
			t.Fatal(err)
		}
		cfg, _, err := config.Load(path, nil, nil)
		if err != nil {
			t.Fatalf("%s: %v", c.Name, err)
		}
		got := cfg.Chains[c.Name]
		if got.ID != c.ID || got.Endpoints[0].URL != url || got.Finality.Tag != "finalized" {
			t.Errorf("%s: got %+v", c.Name, got)
		}
		usdc := got.Tokens["USDC"]
		if (usdc == nil) != (c.USDC == "") {
			t.Fatalf("%s: its USDC is %v", c.Name, usdc)
		}
		// The checksum catches a slip in copying.
		if usdc != nil && (common.HexToAddress(usdc.Address).Hex() != c.USDC || usdc.WaitFor != time.Hour) {
			t.Errorf("%s: got %+v", c.Name, usdc)
		}
	}
}

func TestAPresetIsFoundAsPeopleNameIt(t *testing.T) {
	for given, want := range map[string]string{
		" Base ": "base", "base_sepolia": "base-sepolia", "Arbitrum One": "arbitrum", "BSC": "bnb",
		"polygon-mainnet": "polygon", "sepolia": "ethereum-sepolia", "43113": "avalanche-fuji", "bass": "", "": "",
	} {
		if got, err := preset.Find(given); got.Name != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v", given, got.Name, err)
		}
	}
	if _, err := preset.Find("https://example.com/s3cret"); strings.Contains(err.Error(), "s3cret") {
		t.Error(err)
	}
}
