package config

import (
	"cmp"
	"maps"
	"slices"

	"github.com/txmesh/txmesh/internal/core/warp"
)

// TeleporterMessenger is where Teleporter is deployed, on every chain.
const TeleporterMessenger = "0x253b2784c75e510dD0fF1da844684a1aC0aa5fcf"

// minQuorumPercent is the least that a chain can be set to.
const minQuorumPercent = 33

// checkTeleporter comes before the checks that all protocols share, since it fills in the messengers.
func (s *Source) checkTeleporter(m *problems, key string) {
	s.Messenger = cmp.Or(s.Messenger, TeleporterMessenger)
	m.unless(s.RewardAddress != "", key+".reward-address", "is missing; name the account that gets the senders' fees")
	if s.RewardAddress != "" {
		m.contract(key+".reward-address", &s.RewardAddress)
	}
	m.unless(len(s.PChainAPIs) > 0, key+".p-chain-api", "is missing; signatures are checked against its validators")
	m.unless(len(s.Aggregators)+len(s.WarpAPIs) > 0, key+".signature-aggregators",
		"name at least one, or a node under warp-api-endpoints")
	urls := s.teleporterURLs()
	for _, name := range slices.Sorted(maps.Keys(urls)) {
		for i, address := range urls[name] {
			m.unless(hasScheme(address, "http", "https"), key+"."+name, "entry %d is not an http or https URL", i+1)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Destinations)) {
		route, own := s.Destinations[name], key+".destinations."+name
		route.Messenger = cmp.Or(route.Messenger, s.Messenger)
		var err error
		route.Blockchain, err = warp.ParseID(route.BlockchainID)
		m.unless(err == nil, own+".blockchain-id", "%v", err)
		m.unless(err != nil || route.Blockchain != (warp.ID{}), own+".blockchain-id",
			"is the id of the P-Chain and of the primary network, and not of an EVM chain")
		percent := route.QuorumPercent
		m.unless(percent == 0 || (percent >= minQuorumPercent && percent <= 100), own+".quorum-percentage",
			"must be from %d to 100", minQuorumPercent)
	}
}

// refuseTeleporter names the settings that a source of another protocol has no use for.
func (s *Source) refuseTeleporter(m *problems, key string) {
	const only = "applies only to teleporter"
	m.unless(s.RewardAddress == "", key+".reward-address", only)
	urls := s.teleporterURLs()
	for _, name := range slices.Sorted(maps.Keys(urls)) {
		m.unless(len(urls[name]) == 0, key+"."+name, only)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Destinations)) {
		route, own := s.Destinations[name], key+".destinations."+name
		m.unless(route.BlockchainID == "", own+".blockchain-id", only)
		m.unless(route.QuorumPercent == 0, own+".quorum-percentage", only)
	}
}

func (s *Source) teleporterURLs() map[string][]string {
	return map[string][]string{
		"p-chain-api":           s.PChainAPIs,
		"signature-aggregators": s.Aggregators,
		"warp-api-endpoints":    s.WarpAPIs,
	}
}
