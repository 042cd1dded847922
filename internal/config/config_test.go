package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/txmesh/txmesh/internal/config"
)

const usdc = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"

// minimal ends inside chains.base, so that a test can add a key at any depth.
const minimal = `chains:
  base:
    id: 8453
    endpoints: [https://node.example]
`

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "txmesh.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, text string, environ []string, sets ...string) *config.Config {
	t.Helper()
	cfg, warnings, err := config.Load(write(t, text), environ, sets)
	if err != nil || len(warnings) > 0 {
		t.Fatalf("error %v, warnings %q", err, warnings)
	}
	return cfg
}

func refusal(t *testing.T, text string, environ []string, sets ...string) string {
	t.Helper()
	_, _, err := config.Load(write(t, text), environ, sets)
	if err == nil {
		t.Errorf("it accepts %.200q with %q and %q", text, environ, sets)
		return ""
	}
	return err.Error()
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want it to hold %q", got, want)
	}
}

func TestDefaultsAreTheDocumentedOnes(t *testing.T) {
	cfg := load(t, minimal, nil)
	base := cfg.Chains["base"]
	equal(t, "name", base.Name, "base")
	equal(t, "finality", base.Finality, config.Finality{Tag: "finalized"})
	equal(t, "replace-after-blocks", base.ReplaceAfterBlocks, uint64(80))
	equal(t, "replace-after", base.ReplaceAfter, time.Duration(0))
	equal(t, "recheck", fmt.Sprint(base.Recheck), "[3s 9s 27s 1m0s]")
	equal(t, "failover-after", base.FailoverAfter, time.Minute)
	equal(t, "max-fee", base.MaxFee.String(), "500000000000")
	equal(t, "max-in-flight", base.MaxInFlight, 64)
	equal(t, "dev.signers", cfg.Dev.Signers, 1)
	equal(t, "api.listen", cfg.API.Listen, "127.0.0.1:8080")
}

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	const plain = minimal + "    max-fee: 2 gwei\n    tokens:\n      USDC:\n        address: " + usdc + "\n"
	crlf := strings.ReplaceAll(plain, "\n", "\r\n")
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(crlf)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := load(t, plain, nil).Chains
	equal(t, "an unquoted address", want["base"].Tokens["USDC"].Address, usdc)
	for name, text := range map[string]string{
		"CRLF":              crlf,
		"BOM":               "\ufeff" + plain,
		"BOM and a comment": "\ufeff# settings\r\n" + crlf,
		"UTF-16":            string(wide),
		"no last newline":   strings.TrimSpace(plain),
		"trailing spaces":   strings.ReplaceAll(plain, "\n", "  \n"),
		"comments":          strings.ReplaceAll(plain, "\n", " # größer\n\n"),
		"document markers":  "---\n" + plain + "...\n",
		"a last separator":  plain + "---\n",
		"empty sections":    plain + "vault:\nredis: {}\n",
		"a folded value":    strings.Replace(plain, "2 gwei", ">\n      2 gwei", 1),
		"upper-case unit":   strings.Replace(plain, "2 gwei", "2GWEI", 1),
		"lower-case hex":    strings.Replace(plain, usdc, strings.ToLower(usdc), 1),
		"JSON":              `{"chains": {"base": {"id": "8453", "endpoints": "https://node.example", "max-fee": 2000000000, "tokens": {"USDC": {"address": "` + usdc + `"}}}}}`,
	} {
		t.Run(name, func(t *testing.T) { equal(t, "chains", load(t, text, nil).Chains, want) })
	}
}

func TestWordsAreReadInAnyLetterCase(t *testing.T) {
	cfg := load(t, minimal+"    finality: Safe\n    legacy: YES\n    replace-after: 1M 30S\nlog: {level: DEBUG, format: JSON}\n", nil)
	equal(t, "finality", cfg.Chains["base"].Finality, config.Finality{Tag: "safe"})
	equal(t, "legacy", cfg.Chains["base"].Legacy, true)
	equal(t, "replace-after", cfg.Chains["base"].ReplaceAfter, 90*time.Second)
	equal(t, "log.format", cfg.Log.Format, "json")
}

func TestTextIsNotRetypedByYAML(t *testing.T) {
	for _, password := range []string{"007", "1e3", "0x10", "no", "2024-01-01"} {
		equal(t, "password", load(t, minimal+"keystore: {password: "+password+"}\n", nil).Keystore.Password, password)
	}
}

func TestAnchorsAndMergesMeanWhatYAMLSays(t *testing.T) {
	chains := load(t, `chains:
  first: &first
    id: 1
    endpoints: [&node https://node.example]
    max-in-flight: 8
    tokens: {USDC: {address: `+usdc+`}}
  second: &second
    id: 2
    max-in-flight: 16
    <<: *first
    tokens: {DAI: {address: `+usdc+`}}
  third:
    <<: [{max-in-flight: 32, legacy: true}, *second]
    id: 3
    endpoints: [https://other.example, *node]
`, nil).Chains
	equal(t, "a merged key", chains["second"].Endpoints[0].URL, "https://node.example")
	equal(t, "its own name", chains["second"].Endpoints[0].Name, "chains.second.endpoints[0]")
	equal(t, "an own key before the merge", chains["second"].MaxInFlight, 16)
	equal(t, "the anchor", chains["first"].MaxInFlight, 8)
	equal(t, "the first of two merges", chains["third"].MaxInFlight, 32)
	equal(t, "an alias", chains["third"].Endpoints[1].URL, "https://node.example")
	// A token's address on one chain is something else, or nothing, on another.
	for _, name := range []string{"second", "third"} {
		if tokens := chains[name].Tokens; len(tokens) != 1 || tokens["DAI"] == nil {
			t.Errorf("%s: own tokens must replace the merged ones, got %v", name, tokens)
		}
	}
}

func TestAnEndpointWithoutARegionIsARegionOfItsOwn(t *testing.T) {
	cfg := load(t, "chains: {base: {id: 1, endpoints: [https://a.example, {url: https://b.example, name: b}, {url: https://c.example, region: eu}]}}", nil)
	equal(t, "endpoints", cfg.Chains["base"].Endpoints, []config.Endpoint{
		{URL: "https://a.example", Name: "chains.base.endpoints[0]", Region: "chains.base.endpoints[0]"},
		{URL: "https://b.example", Name: "b", Region: "b"},
		{URL: "https://c.example", Name: "chains.base.endpoints[2]", Region: "eu"},
	})
}

func TestTokenFunctionsGetTheirNormalForm(t *testing.T) {
	cfg := load(t, minimal+"    tokens: {USDC: {address: "+usdc+", functions: {mint: issue, burn-from: 'burn( uint )'}}}\n", nil)
	want := config.Functions{
		Mint: "issue(address,uint256)", BurnFrom: "burn(uint256)",
		Transfer: "transfer(address,uint256)", TransferFrom: "transferFrom(address,address,uint256)",
	}
	equal(t, "functions", cfg.Chains["base"].Tokens["USDC"].Functions, want)
	equal(t, "a second check", cfg.Check(), nil)
	equal(t, "functions after it", cfg.Chains["base"].Tokens["USDC"].Functions, want)
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	absolute := filepath.Join(t.TempDir(), "b.json")
	path := write(t, minimal+"    abis: [abis/a.json, '"+absolute+"']\n")
	cfg, _, err := config.Load(path, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "data-dir", cfg.DataDir, filepath.Join(filepath.Dir(path), "txmesh-data"))
	equal(t, "abis", cfg.Chains["base"].ABIs, []string{filepath.Join(filepath.Dir(path), "abis", "a.json"), absolute})
}

func TestAMistakeInAFileNamesItsKey(t *testing.T) {
	for added, want := range map[string]string{
		"chain: {}":                       "chain: unknown key; the keys here are include, data-dir, api,",
		"Log: {}":                         "Log: unknown key",
		"    max_fee: 1":                  "chains.base.max_fee: unknown key",
		"    name: other":                 "chains.base.name: unknown key",
		"    top-up: {cap: 1}":            "chains.base.top-up.cap: unknown key",
		"    id: 1":                       "chains.base.id: is set twice",
		"  base: {}":                      "chains.base: is set twice",
		"    max-fee:":                    "chains.base.max-fee: has no value",
		"    max-fee: [1]":                "chains.base.max-fee: takes a single value",
		"    finality: {tag: safe}":       "chains.base.finality: takes a single value",
		"    recheck: [1s, soon]":         `chains.base.recheck[1]: "soon" is not a time`,
		"    recheck: {first: 1s}":        "chains.base.recheck.first: unknown key; this is a list",
		"    tokens: [USDC]":              "chains.base.tokens: takes keys of its own",
		"    <<: 5":                       "chains.base.<<: takes an alias",
		"api: 8080":                       "api: takes keys of its own",
		"  Other: {}":                     "chains.Other: a chain's name is",
		"  a.b: {}":                       "chains.a.b: a chain's name is",
		"  other:":                        "chains.other.id: is missing",
		"  other: {id: 8453}":             "chains.other.id: 8453 is also the id of chains.base",
		"    tokens: {'U S': {}}":         "chains.base.tokens.U S: a token's name is",
		"    tokens: {A: {}}":             "chains.base.tokens.A.address: is missing",
		"    tokens: {Usdc: , USDC: }":    "chains.base.tokens.Usdc: differs from another token only in letter case",
		"  other: {endpoints: [{url: }]}": "chains.other.endpoints[0].url: has no value",
		"  other: {endpoints: [{name: a}, {name: a}]}": `chains.other.endpoints[1].name: "a" is used twice`,
	} {
		contains(t, refusal(t, minimal+added+"\n", nil), want)
	}
}

func TestAValueOutOfBoundsNamesItsKey(t *testing.T) {
	for key, values := range map[string][]string{
		"data-dir":                            {""},
		"api.listen":                          {"8080", "localhost", "localhost:port", ":65536", "localhost:"},
		"api.max-backlog":                     {"0", "-1", "2147483648", "1e6"},
		"nats.url":                            {"localhost:4222", "nats://a:4222,b:4222", "http://a"},
		"nats.replicas":                       {"2", "3"},
		"nats.queue-age":                      {"59s", "1d"},
		"redis.url":                           {"localhost:6379"},
		"vault.address":                       {"vault:8200"},
		"vault.secret-id":                     {"alone"},
		"log.level":                           {"loud"},
		"log.format":                          {"xml"},
		"dev.signers":                         {"0", "65"},
		"chains.base.id":                      {"0", "1.5", "9223372036854775808"},
		"chains.base.endpoints":               {""},
		"chains.base.finality":                {"0", "latest", "-1", "9999999"},
		"chains.base.legacy":                  {"maybe"},
		"chains.base.replace-after-blocks":    {"0"},
		"chains.base.replace-after":           {"-1s", "30"},
		"chains.base.recheck":                 {"", "1s,0s"},
		"chains.base.failover-after":          {"0"},
		"chains.base.fill-gap-after":          {"0"},
		"chains.base.poll-interval":           {"0"},
		"chains.base.rpc-timeout":             {"0"},
		"chains.base.max-fee":                 {"0", "0.5", "1,000 gwei"},
		"chains.base.max-market-multiple":     {"1"},
		"chains.base.explorer":                {"scan.example", "javascript:alert(1)", "https://u:p@scan.example", "https://scan.example/?key=k"},
		"chains.base.max-in-flight":           {"0", "50001"},
		"chains.base.gas-margin-percent":      {"1001", "20%"},
		"chains.base.tokens.A.address":        {usdc[:41], usdc[:41] + "4", "0x" + strings.Repeat("0", 40)},
		"chains.base.tokens.A.functions.mint": {"", "mint(uint256)", "mint(address,uint256", "1mint"},
	} {
		for _, value := range values {
			contains(t, refusal(t, minimal, nil, key+"="+value), key+": ")
		}
	}
	contains(t, refusal(t, minimal, nil, "nats.url=x"), "must be nats://HOST:PORT, or")
	contains(t, refusal(t, minimal, nil, "vault.token=x"), "vault.address: is missing")
	contains(t, refusal(t, minimal, nil, "chains.base.top-up.amount=1 ether"), "chains.base.top-up.daily-cap: ")
}

func TestAValueAtItsBoundIsAccepted(t *testing.T) {
	cfg := load(t, minimal, nil, "api.listen=[::1]:0", "dev.signers=64", "nats.queue-age=1m", "nats.url=nats://a:4222, tls://b:4222", "nats.replicas=5",
		"chains.base.finality=1", "chains.base.max-in-flight=50000", "chains.base.gas-margin-percent=1000", "chains.base.max-market-multiple=2")
	equal(t, "finality", cfg.Chains["base"].Finality, config.Finality{Depth: 1})
	equal(t, "max-in-flight", cfg.Chains["base"].MaxInFlight, 50_000)
}

func TestOneStartShowsEveryValueThatIsOutOfBounds(t *testing.T) {
	got := refusal(t, minimal+"    max-in-flight: 0\nlog: {level: loud}\n", nil)
	equal(t, "mistakes", strings.Split(got, "\n"), []string{
		"log.level: must be debug, info, warn or error", "chains.base.max-in-flight: must be from 1 to 50000",
	})
}

func TestAFileThatHoldsNoSettingsSaysWhatIsWrong(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", "chains: name at least one chain"},
		{"# nothing yet\n", "chains: name at least one chain"},
		{"---\n", "chains: name at least one chain"},
		{"hello", "must hold KEY: VALUE lines"},
		{"- a\n", "must hold KEY: VALUE lines"},
		{"chains:\n\tbase: {}\n", "line 2"},
		{"\x00\x01\x02", "txmesh.yaml: "},
		{minimal + "---\nlog: {level: debug}\n", "more than one YAML document"},
		{minimal + "---\n---\nlog: {level: debug}\n", "more than one YAML document"},
		{minimal + "#" + strings.Repeat(" ", 1<<20), "larger than 1 MiB"},
		{"api: &self {<<: *self}", "an alias that holds itself"},
		{"api: {<<: &self [*self]}", "api.<<: takes an alias"},
	} {
		contains(t, refusal(t, c.text, nil), c.want)
	}
	for _, path := range []string{filepath.Join(t.TempDir(), "absent.yaml"), t.TempDir()} {
		_, _, err := config.Load(path, nil, nil)
		contains(t, fmt.Sprint(err), path+": ")
	}
}

func TestAliasesCannotBlowUpASmallFile(t *testing.T) {
	var text strings.Builder
	text.WriteString("chains:\n  c0: &c0 {id: 1}\n")
	for i := range 40 {
		fmt.Fprintf(&text, "  c%d: &c%d {<<: [*c%d, *c%d]}\n", i+1, i+1, i, i)
	}
	contains(t, refusal(t, text.String(), nil), "too many values")
}

func TestSetBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	base := load(t, minimal+"    max-in-flight: 1\n    replace-after-blocks: 1\n    min-gas-margin: 1\n",
		[]string{"TXMESH_CHAINS_BASE_MAX_IN_FLIGHT=2", "TXMESH_CHAINS_BASE_REPLACE_AFTER_BLOCKS=2"},
		"chains.base.max-in-flight=9", "chains.base.max-in-flight=3").Chains["base"]
	equal(t, "the last --set", base.MaxInFlight, 3)
	equal(t, "the variable", base.ReplaceAfterBlocks, uint64(2))
	equal(t, "the file", base.MinGasMargin, uint64(1))
}

func TestVariablesReachKeysWhoseNamesOverlap(t *testing.T) {
	cfg := load(t, minimal+"    tokens: {wEth: {}}\n  base-sepolia: {id: 2}\n", []string{
		"TXMESH_CHAINS_BASE_SEPOLIA_ENDPOINTS_1_REGION=eu",
		"TXMESH_CHAINS_BASE_SEPOLIA_ENDPOINTS=https://a.example/?key=a=b, https://b.example",
		"TXMESH_CHAINS_BASE_REPLACE_AFTER=5s",
		"TXMESH_CHAINS_BASE_REPLACE_AFTER_BLOCKS=7",
		"TXMESH_CHAINS_BASE_TOKENS_WETH_ADDRESS=" + usdc,
		"TXMESH_VAULT_TRANSIT_KEY=mesh",
	})
	base, sepolia := cfg.Chains["base"], cfg.Chains["base-sepolia"]
	equal(t, "a URL with = in it", sepolia.Endpoints[0].URL, "https://a.example/?key=a=b")
	equal(t, "one item of a list", sepolia.Endpoints[1].Region, "eu")
	equal(t, "replace-after", base.ReplaceAfter, 5*time.Second)
	equal(t, "replace-after-blocks", base.ReplaceAfterBlocks, uint64(7))
	equal(t, "a token", base.Tokens["wEth"].Address, usdc)
	equal(t, "vault.transit-key", cfg.Vault.TransitKey, "mesh")
}

func TestAnUnknownVariableIsAWarningWithoutItsValue(t *testing.T) {
	_, warnings, err := config.Load(write(t, minimal), []string{
		"HOME=/home", "TXMESH_URL=x", "TXMESH_API_KEY=x", "TXMESH_VAULT_TOKN=hunter2", "TXMESH_CHAINS_OTHER_ID=1",
	}, nil)
	equal(t, "error", err, nil)
	equal(t, "warnings", warnings, []string{"TXMESH_CHAINS_OTHER_ID names no setting, and is ignored", "TXMESH_VAULT_TOKN names no setting, and is ignored"})
}

func TestAMistakeInAnOverrideNamesWhereItWasMade(t *testing.T) {
	contains(t, refusal(t, minimal, []string{"TXMESH_DEV_SIGNERS=many"}), `TXMESH_DEV_SIGNERS: dev.signers: "many" is not`)
	for set, want := range map[string]string{
		"dev.signers":                   "--set dev.signers: write KEY=VALUE",
		"dev.signer=1":                  "--set dev.signer: unknown key",
		"chain.base.id=1":               "--set chain.base.id: unknown key",
		"chains.base=1":                 "--set chains.base: takes keys of its own",
		"chains.base.id.hex=1":          "--set chains.base.id: takes a single value",
		"chains.base.endpoints.1.url=x": "--set chains.base.endpoints.1.url: unknown key; this is a list",
		"chains.bsae.max-fee=1":         "chains.bsae.id: is missing",
	} {
		contains(t, refusal(t, minimal, nil, set), want)
	}
}

func TestSetAloneCanDescribeAChain(t *testing.T) {
	chain := load(t, "", nil, "chains.a.id=1", "chains.a.endpoints=https://a.example,https://b.example,", "chains.a.recheck=1s, 2s").Chains["a"]
	equal(t, "endpoints", len(chain.Endpoints), 2)
	equal(t, "recheck", chain.Recheck, []time.Duration{time.Second, 2 * time.Second})
	equal(t, "a default", chain.MaxInFlight, 64)
}

func TestAddedChainsAndTokensHaveTheDefaultsOfAFile(t *testing.T) {
	cfg := config.Default()
	chain := cfg.AddChain("base")
	chain.ID, chain.Endpoints = 8453, []config.Endpoint{{URL: "https://node.example"}}
	chain.AddToken("USDC", usdc)
	equal(t, "check", cfg.Check(), nil)
	equal(t, "chains", cfg.Chains, load(t, minimal, nil, "chains.base.tokens.USDC.address="+usdc).Chains)
}

func TestNoErrorShowsASecretFromAURL(t *testing.T) {
	const url = "https://u:hunter2@node.example/hunter2?hunter2=hunter2"
	var errs []string
	for _, key := range []string{"nats.url", "redis.url", "vault.address", "chains.base.endpoints"} {
		for _, value := range []string{"wss" + url[5:], url[8:], url + "\x7f", "nats://u:hunter2%zz@node.example"} {
			errs = append(errs, refusal(t, minimal, nil, key+"="+value))
		}
	}
	for _, set := range []string{url, "chains.base.endpoints " + url, "nats.url:nats://u:hunter2@node.example", "chains.base.endpoint=" + url,
		"chains.base.id=" + url, "chains.base.max-fee=" + url, "api.listen=" + url, "chains.base.tokens.A.functions.mint=" + url} {
		errs = append(errs, refusal(t, minimal, nil, set))
	}
	for _, added := range []string{
		"  other:\n    endpoints:\n      " + url + ": eu",
		"  other:\n    endpoints:\n      - " + url + ":\n          region: eu",
		"  other:\n    endpoints: [{url:https://node.example/hunter2}]",
		"  other:\n    endpoints: [{name: '" + url + "'}, {name: '" + url + "'}]",
		"  " + url + ": {}",
		"    rpc: " + url,
		"redis: \"" + url,
	} {
		errs = append(errs, refusal(t, minimal+added+"\n", nil))
	}
	errs = append(errs, refusal(t, minimal, []string{"TXMESH_CHAINS_BASE=" + url}))
	for _, leak := range slices.DeleteFunc(errs, func(err string) bool { return !strings.Contains(err, "hunter2") }) {
		t.Error(leak)
	}
}

func TestATokensNameMayHaveADot(t *testing.T) {
	cfg := config.Default()
	_, err := cfg.Override(nil, []string{"chains.base.tokens.USDC.e.address=first", "chains.base.tokens.USDC.e.functions.mint=create"})
	if err == nil {
		_, err = cfg.Override([]string{"TXMESH_CHAINS_BASE_TOKENS_USDC_E_ADDRESS=second"}, nil)
	}
	if token := cfg.Chains["base"].Tokens["USDC.e"]; err != nil || token.Address != "second" || token.Functions.Mint != "create" {
		t.Errorf("got %+v, %v", token, err)
	}
}
