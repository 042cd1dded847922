package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	listed    = "0x1111111111111111111111111111111111111111"
	withToken = minimal + "    tokens: {USD: {address: '0x2222222222222222222222222222222222222222'}}\n"
)

func TestAControlThatWouldNeverApplyIsRefused(t *testing.T) {
	for sets, words := range map[string]string{
		"deny=0x1111": "controls.deny[0]",
		"approvals.a.token=EUR approvals.a.above=1":                         "is no chain's token",
		"approvals.a.token=USD":                                             "controls.approvals.a.above: is missing",
		"approvals.a.token=USD approvals.a.above=1,000":                     "controls.approvals.a.above",
		"approvals.a.token=coin approvals.a.above=1":                        "needs a unit",
		"approvals.a.token=USD approvals.a.above=1 approvals.a.chains=bass": "is not under chains",
		"approvals.a.token=USD approvals.a.above=1 approvals.a.approvers=0": "must be from 1",
		"clients.shop.tokens.EUR.max-amount=1":                              "is no chain's token",
		"clients.shop.tokens.USD.max-amount=-1":                             "controls.clients.shop.tokens.USD.max-amount",
		"oracles.bass.address=" + listed:                                    "is not under chains",
	} {
		contains(t, refusal(t, withToken, nil,
			strings.Fields("controls."+strings.ReplaceAll(sets, " ", " controls."))...), words)
	}
}

func TestRulesAreReadAgainFromTheirFiles(t *testing.T) {
	file := filepath.Join(t.TempDir(), "deny.txt")
	cfg := load(t, withToken, nil, "controls.deny-file="+file)
	_, err := cfg.ReadRules()
	contains(t, err.Error(), "controls.deny-file: "+file)

	saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("Address\r\n" + listed + "\r\n")
	equal(t, "writing", os.WriteFile(file, []byte(saved), 0o600), nil)
	rules, err := cfg.ReadRules()
	equal(t, "the error", err, nil)
	equal(t, "it is listed", rules.Controls.Deny.Has(listed), true)
	contains(t, rules.Summary, "deny 1 addresses")
}
