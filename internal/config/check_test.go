package config_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/txmesh/txmesh/internal/config"
)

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
		"data-dir":                         {""},
		"api.listen":                       {"8080", "localhost", "localhost:port", ":65536", "localhost:"},
		"api.max-backlog":                  {"0", "-1", "2147483648", "1e6"},
		"nats.url":                         {"localhost:4222", "nats://a:4222,b:4222", "http://a"},
		"nats.replicas":                    {"2", "3"},
		"nats.queue-age":                   {"59s", "1d"},
		"redis.url":                        {"localhost:6379"},
		"vault.address":                    {"vault:8200"},
		"vault.secret-id":                  {"alone"},
		"log.level":                        {"loud"},
		"log.format":                       {"xml"},
		"dev.signers":                      {"0", "65"},
		"chains.base.id":                   {"0", "1.5", "9223372036854775808"},
		"chains.base.endpoints":            {""},
		"chains.base.finality":             {"0", "latest", "-1", "9999999"},
		"chains.base.legacy":               {"maybe"},
		"chains.base.replace-after-blocks": {"0"},
		"chains.base.replace-after":        {"-1s", "30"},
		"chains.base.recheck":              {"", "1s,0s"},
		"chains.base.failover-after":       {"0"},
		"chains.base.fill-gap-after":       {"0"},
		"chains.base.poll-interval":        {"0"},
		"chains.base.rpc-timeout":          {"0"},
		"chains.base.max-fee":              {"0", "0.5", "1,000 gwei"},
		"chains.base.max-market-multiple":  {"1"},
		"chains.base.explorer": {
			"scan.example", "javascript:alert(1)", "https://u:p@scan.example", "https://scan.example/?key=k",
		},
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
	cfg := load(t, minimal, nil, "api.listen=[::1]:0", "dev.signers=64", "nats.queue-age=1m",
		"nats.url=nats://a:4222, tls://b:4222", "nats.replicas=5",
		"chains.base.finality=1", "chains.base.max-in-flight=50000", "chains.base.gas-margin-percent=1000",
		"chains.base.max-market-multiple=2")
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

func TestNoErrorShowsASecretFromAURL(t *testing.T) {
	const url = "https://u:hunter2@node.example/hunter2?hunter2=hunter2"
	var errs []string
	for _, key := range []string{"nats.url", "redis.url", "vault.address", "chains.base.endpoints"} {
		for _, value := range []string{"ftp" + url[5:], url[8:], url + "\x7f", "nats://u:hunter2%zz@node.example"} {
			errs = append(errs, refusal(t, minimal, nil, key+"="+value))
		}
	}
	for _, set := range []string{url, "chains.base.endpoints " + url, "nats.url:nats://u:hunter2@node.example",
		"chains.base.endpoint=" + url,
		"chains.base.id=" + url, "chains.base.max-fee=" + url, "api.listen=" + url,
		"chains.base.tokens.A.functions.mint=" + url} {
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
