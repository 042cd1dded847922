package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/txmesh/txmesh/internal/config"
)

const messenger = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"

// relaying has the source alpha. S stands for its key.
func relaying(sets string) (*config.Config, error) {
	cfg := config.Default()
	all := "chains.alpha.id=1 chains.alpha.endpoints=http://127.0.0.1 chains.beta.id=2 " +
		"chains.beta.endpoints=http://127.0.0.1 " +
		"S.messenger=" + strings.ToLower(messenger) + " S.destinations.beta.messenger=" + messenger + " " + sets
	if _, err := cfg.Override(nil,
		strings.Fields(strings.ReplaceAll(all, "S.", "relayer.sources.alpha."))); err != nil {
		return nil, err
	}
	return cfg, cfg.Check()
}

func TestASourceIsPutInItsNormalForm(t *testing.T) {
	for sets, want := range map[string]string{
		"": "[" + config.Wildcard + "]",
		"S.protocol=ERC-7786 S.chain=Alpha S.allowed-origin-sender-addresses=" + strings.ToLower(messenger) + "," +
			config.Wildcard + "," + messenger: "[" + config.Wildcard + " " + messenger + "]",
	} {
		cfg, err := relaying(sets)
		if err != nil {
			t.Fatal(err)
		}
		if s := cfg.Relayer.Sources["alpha"]; fmt.Sprint(s.Senders) != want || s.Protocol != config.ERC7786 ||
			s.Chain != "alpha" || s.Messenger != messenger {
			t.Errorf("%s: got %+v", sets, s)
		}
	}
}

func TestRelayerSettingsThatAreWrongOrContradictEachOtherAreNamed(t *testing.T) {
	for sets, want := range map[string]string{
		"relayer.process-missed-blocks=false relayer.start-from-last-seen=true":         "relayer.start-from-last-seen: contradicts",
		"relayer.process-missed-blocks=false S.process-historical-blocks-from-height=0": "from-height: contradicts",
		"S.allowed-origin-sender-addresses=0x12":                                        "allowed-origin-sender-addresses: ",
		"S.chain=gamma":                                                                 `alpha.chain: "gamma" is not under chains`,
		"S.protocol=cctp":                                                               "alpha.protocol: must be",
		"S.p-chain-api=http://127.0.0.1/secret":                                         "p-chain-api: applies only to teleporter",
		"S.destinations.beta.blockchain-id=" + cChain:                                   "blockchain-id: applies only to teleporter",
		"S.validators=folder":                                                           "validators: apply only to hyperlane",
		"S.protocol=hyperlane S.validators=s3://secret":                                 "validators: must each be",
		"S.destinations.beta.domain=7":                                                  "beta.domain: applies only",
		"S.destinations.gamma.messenger=" +
			messenger: "destinations.gamma: is not under chains",
		"S.protocol=hyperlane S.destinations.alpha.domain=2 S.destinations.alpha.messenger=" +
			messenger: "2 is also the domain of alpha",
		"relayer.sources.twin.chain=alpha relayer.sources.twin.messenger=" +
			messenger: "twin: has the chain and the messenger of",
	} {
		if _, err := relaying(sets); err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", sets, err)
		}
	}
}

const (
	cChain      = "2q9e4r6Mu3U68nU1fYjgbR6JvwrRx36CohpAX5UQxse55x1Q5"
	teleporting = "S.protocol=Teleporter S.reward-address=" + messenger + " S.p-chain-api=http://127.0.0.1 " +
		"S.signature-aggregators=http://127.0.0.1/secret S.destinations.beta.blockchain-id=" + cChain + " "
)

func TestATeleporterSourceNeedsNoMessengerAndNamesItsMistakes(t *testing.T) {
	cfg, err := relaying(teleporting + "S.messenger= S.destinations.beta.messenger=")
	if err != nil {
		t.Fatal(err)
	}
	route := cfg.Relayer.Sources["alpha"].Destinations["beta"]
	if route.Messenger != config.TeleporterMessenger || route.Blockchain.String() != cChain {
		t.Errorf("got %+v", route)
	}
	for sets, want := range map[string]string{
		"S.reward-address=":                       "reward-address: is missing; name",
		"S.reward-address=" + config.Wildcard:     "reward-address: is the zero address",
		"S.p-chain-api=":                          "p-chain-api: is missing",
		"S.signature-aggregators=":                "signature-aggregators: name at least one",
		"S.warp-api-endpoints=host/secret":        "warp-api-endpoints: entry 1 is not an http",
		"S.messenger=":                            "beta.messenger: must be the source's",
		"S.destinations.beta.blockchain-id=":      "blockchain-id: is missing",
		"S.destinations.beta.blockchain-id=43114": "blockchain-id: is neither CB58",
		"S.destinations.beta.blockchain-id=" + strings.Replace(cChain, "e4", "4e", 1): "blockchain-id: has a wrong checksum",
		"S.destinations.beta.blockchain-id=11111111111111111111111111111111LpoYY":     "is the id of the P-Chain",
		"S.destinations.alpha.blockchain-id=" + cChain:                                "beta.blockchain-id: is also that of alpha",
		"S.destinations.beta.quorum-percentage=101":                                   "quorum-percentage: must be from 33",
	} {
		_, err := relaying(teleporting + sets)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", sets, err)
		}
	}
}
