package config

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/core/warp"
)

// The protocols.
const (
	ERC7786    = "erc7786"
	Hyperlane  = "hyperlane"
	Teleporter = "teleporter"
)

// Wildcard stands for every sender.
const Wildcard = "0x0000000000000000000000000000000000000000"

// maxSenders keeps a source's checkpoints within one read of NATS.
const maxSenders = 1000

// Relayer is what one relayer instance serves, and where it starts.
type Relayer struct {
	ProcessMissedBlocks bool               `key:"process-missed-blocks" default:"true"`
	StartFromLastSeen   bool               `key:"start-from-last-seen"`
	PollInterval        time.Duration      `key:"poll-interval" default:"1s"`
	RetryAfter          []time.Duration    `key:"retry-after" default:"10s,1m,5m"`
	Sources             map[string]*Source `key:"sources"`
}

// Source is one messenger contract.
type Source struct {
	// Name is the source's key under sources, and by default its chain.
	Name         string
	Chain        string                  `key:"chain"`
	Protocol     string                  `key:"protocol" default:"erc7786"`
	Messenger    string                  `key:"messenger"`
	Senders      []string                `key:"allowed-origin-sender-addresses"`
	FromHeight   *uint64                 `key:"process-historical-blocks-from-height"`
	Destinations map[string]*Destination `key:"destinations"`
	// Validators are folders and URLs. A URL may hold a secret.
	Validators []string `key:"validators"`

	// These are Teleporter's. Their URLs may hold secrets too.
	RewardAddress string   `key:"reward-address"`
	PChainAPIs    []string `key:"p-chain-api"`
	Aggregators   []string `key:"signature-aggregators"`
	WarpAPIs      []string `key:"warp-api-endpoints"`
}

// Destination is a source's route to one chain.
type Destination struct {
	// Name is the chain's.
	Name      string
	Messenger string `key:"messenger"`
	// Domain is the number by which messages name the chain. It is the chain's id unless set.
	Domain uint64 `key:"domain"`
	MaxGas uint64 `key:"max-gas" default:"2000000"`

	// BlockchainID is Teleporter's name for the chain. Check fills in Blockchain from it.
	BlockchainID string `key:"blockchain-id"`
	Blockchain   warp.ID
	// QuorumPercent is zero to take the chain's own.
	QuorumPercent uint64 `key:"quorum-percentage"`
}

// IsURL tells a validator's URL from its folder.
func IsURL(location string) bool { return strings.Contains(location, "://") }

func (r *Relayer) check(m *problems, chains map[string]*Chain) {
	const skipping = "contradicts relayer.process-missed-blocks: false, which starts at the tip"
	m.unless(r.ProcessMissedBlocks || !r.StartFromLastSeen, "relayer.start-from-last-seen", skipping)
	m.unless(r.PollInterval > 0, "relayer.poll-interval", "must be above zero")
	seen := map[[2]string]string{}
	for _, name := range slices.Sorted(maps.Keys(r.Sources)) {
		source, key := r.Sources[name], "relayer.sources."+name
		source.check(m, key, chains)
		m.unless(r.ProcessMissedBlocks || source.FromHeight == nil,
			key+".process-historical-blocks-from-height", skipping)
		same := [2]string{source.Chain, source.Messenger}
		m.unless(seen[same] == "", key, "has the chain and the messenger of relayer.sources.%s", seen[same])
		seen[same] = name
	}
}

func (s *Source) check(m *problems, key string, chains map[string]*Chain) {
	s.Chain = strings.ToLower(cmp.Or(s.Chain, s.Name))
	m.unless(chains[s.Chain] != nil, key+".chain", "%s is not under chains", units.Quote(s.Chain))
	s.Protocol = strings.ReplaceAll(strings.ToLower(s.Protocol), "-", "")
	m.unless(slices.Contains([]string{ERC7786, Hyperlane, Teleporter}, s.Protocol), key+".protocol",
		"must be erc7786, hyperlane or teleporter")
	if s.Protocol == Teleporter {
		s.checkTeleporter(m, key)
	} else {
		s.refuseTeleporter(m, key)
	}
	m.contract(key+".messenger", &s.Messenger)
	m.unless(s.Protocol == Hyperlane || len(s.Validators) == 0, key+".validators", "apply only to hyperlane")
	for i, location := range s.Validators {
		s.Validators[i] = strings.TrimPrefix(location, "file://")
		m.unless(!IsURL(s.Validators[i]) || hasScheme(location, "http", "https"),
			key+".validators", "must each be a folder, or an http or https URL")
	}

	m.unless(len(s.Senders) <= maxSenders, key+".allowed-origin-sender-addresses",
		"has more than %d; serve the rest from another instance", maxSenders)
	for i, given := range s.Senders {
		address, err := units.Address(given)
		m.unless(err == nil, key+".allowed-origin-sender-addresses", "%v", err)
		s.Senders[i] = address.Hex()
	}
	if len(s.Senders) == 0 {
		s.Senders = []string{Wildcard}
	}
	slices.Sort(s.Senders)
	s.Senders = slices.Compact(s.Senders)

	m.unless(len(s.Destinations) > 0, key+".destinations", "name at least one chain")
	domains := map[uint64]string{}
	for _, name := range slices.Sorted(maps.Keys(s.Destinations)) {
		route := s.Destinations[name]
		own := key + ".destinations." + name
		m.contract(own+".messenger", &route.Messenger)
		m.unless(s.Protocol != Teleporter || route.Messenger == s.Messenger, own+".messenger",
			"must be the source's, since Teleporter takes messages only from its own address")
		m.unless(route.MaxGas > 0, own+".max-gas", "must be above zero")
		m.unless(s.Protocol == Hyperlane || route.Domain == 0, own+".domain", "applies only to hyperlane")
		m.unless(chains[name] != nil, own, "is not under chains")
		if chains[name] == nil {
			continue
		}
		domain := route.Number(chains[name])
		m.unless(s.Protocol != Hyperlane || domain <= math.MaxUint32, own+".domain", "must fit 32 bits")
		if s.Protocol == Teleporter {
			m.unless(domains[domain] == "", own+".blockchain-id", "is also that of %s", domains[domain])
		} else {
			m.unless(domains[domain] == "", own+".domain", "%d is also the domain of %s", domain, domains[domain])
		}
		domains[domain] = name
	}
}

// Number returns the number by which messages are matched to the route.
func (d *Destination) Number(chain *Chain) uint64 {
	if d.Blockchain != (warp.ID{}) {
		return d.Blockchain.Number()
	}
	return cmp.Or(d.Domain, chain.ID)
}

// contract checks an address, and puts it in its normal form.
func (m *problems) contract(key string, text *string) {
	address, err := units.Address(*text)
	m.unless(err == nil, key, "%v", err)
	m.unless(err != nil || address != (common.Address{}), key, "is the zero address")
	*text = address.Hex()
}
