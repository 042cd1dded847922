package protocol

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/warp"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

const (
	defaultQuorumPercent = 67
	// quorumFor lets the messages of one batch share a reading.
	quorumFor = time.Second
	// termsFor is how long a chain's id, subnet and Warp settings go unread.
	termsFor = time.Minute

	pChainTimeout = 5 * time.Second
	// maxPChainReply holds tens of thousands of validators.
	maxPChainReply = 8 << 20
)

// warpQuorum is whose signatures a destination wants, now, for a source's messages.
type warpQuorum struct {
	subnet  warp.ID
	percent uint64
	// height is the P-Chain's at which the validators count, or 0 for the one that it proposes.
	height     uint64
	validators *warp.Validators
}

// quorums reads them from the P-Chain and the destinations.
type quorums struct {
	pChain []*remote
	// readings has a *quorumReading for each pair of a source's and a destination's id.
	readings sync.Map
}

type quorumReading struct {
	mu            sync.Mutex
	quorum        *warpQuorum
	err           error
	at, termsAt   time.Time
	epochServices []*remote
}

func newQuorums(source *config.Source) *quorums {
	all := new(quorums)
	for i, address := range source.PChainAPIs {
		all.pChain = append(all.pChain, &remote{
			url:      withPath(address, "/ext/", "/ext/bc/P"),
			name:     fmt.Sprintf("p-chain-api[%d]", i),
			timeout:  pChainTimeout,
			maxBytes: maxPChainReply,
		})
	}
	return all
}

func (all *quorums) get(ctx context.Context, source warp.ID, route Route) (*warpQuorum, error) {
	stored, _ := all.readings.LoadOrStore([2]warp.ID{source, route.Blockchain}, new(quorumReading))
	r := stored.(*quorumReading)
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) >= quorumFor {
		r.err = all.read(ctx, r, source, route)
		r.at = time.Now()
	}
	return r.quorum, r.err
}

func (all *quorums) read(ctx context.Context, r *quorumReading, source warp.ID, route Route) (err error) {
	var q warpQuorum
	if time.Since(r.termsAt) < termsFor {
		q = *r.quorum
	} else {
		if q, err = all.terms(ctx, source, route); err != nil {
			return err
		}
		r.quorum, r.termsAt = new(q), time.Now()
		r.epochServices = epochServices(route.Chain.Endpoints)
	}
	height := epochHeight(ctx, r.epochServices)
	if q.validators == nil || height == 0 || height != q.height {
		q.validators, q.height, err = all.validators(ctx, q.subnet, height)
	}
	if err == nil {
		r.quorum = &q
	}
	return err
}

// terms returns the subnet that must sign, and its quorum.
func (all *quorums) terms(ctx context.Context, source warp.ID, route Route) (q warpQuorum, err error) {
	actual, err := blockchainOf(ctx, route.Chain)
	if err != nil {
		return q, err
	}
	if actual != route.Blockchain {
		return q, NotReady(fmt.Sprintf("%s is the blockchain %s, and its blockchain-id says %s", route.Chain.Name, actual,
			route.Blockchain))
	}
	var settings chainConfig
	asked := &chain.Call{Method: "eth_getChainConfig", Result: &settings, Optional: true}
	route.Chain.Do(ctx, asked)
	if chain.IsOutage(asked.Err) && route.QuorumPercent == 0 {
		return q, Outage(fmt.Sprintf("%s does not tell its quorum, and quorum-percentage is not set: %v",
			route.Chain.Name, asked.Err))
	}
	rules := settings.inForce(time.Now())
	q.percent = quorumPercent(route.QuorumPercent, rules, asked.Err == nil)
	q.subnet, err = all.subnetOf(ctx, source)
	// Every validator follows the primary network, so a destination's own may sign for that.
	if err == nil && q.subnet == (warp.ID{}) && !rules.RequirePrimaryNetworkSigners {
		q.subnet, err = all.subnetOf(ctx, route.Blockchain)
	}
	return q, err
}

// quorumPercent is never below the quorum of a chain that tells its rules, since each delivery would revert there.
func quorumPercent(setting uint64, rules warpRules, told bool) uint64 {
	if !told {
		return cmp.Or(setting, defaultQuorumPercent)
	}
	return min(max(setting, cmp.Or(rules.QuorumNumerator, defaultQuorumPercent)), 100)
}

// chainConfig is what is read of eth_getChainConfig.
type chainConfig struct {
	WarpConfig warpRules
	Upgrades   struct {
		PrecompileUpgrades []struct{ WarpConfig *warpRules }
	}
}

type warpRules struct {
	BlockTimestamp               int64
	QuorumNumerator              uint64
	RequirePrimaryNetworkSigners bool
}

func (c chainConfig) inForce(now time.Time) warpRules {
	rules := c.WarpConfig
	for _, upgrade := range c.Upgrades.PrecompileUpgrades {
		if upgrade.WarpConfig != nil && upgrade.WarpConfig.BlockTimestamp <= now.Unix() {
			rules = *upgrade.WarpConfig
		}
	}
	return rules
}

// epochServices returns the APIs that a node has beside a chain's own, at /ext/bc/CHAIN/proposervm.
func epochServices(endpoints []config.Endpoint) (services []*remote) {
	for _, endpoint := range endpoints {
		parsed, err := url.Parse(endpoint.URL)
		if err != nil || !strings.Contains(parsed.Path, "/ext/bc/") {
			continue
		}
		parsed.Scheme = strings.Replace(parsed.Scheme, "ws", "http", 1)
		services = append(services, &remote{
			url:      parsed.JoinPath("..", "proposervm").String(),
			timeout:  pChainTimeout,
			maxBytes: maxPChainReply,
		})
	}
	return services
}

// epochHeight returns the P-Chain height by which a chain's next block checks signatures, or 0 if no node tells.
func epochHeight(ctx context.Context, services []*remote) uint64 {
	type epoch struct {
		PChainHeight uint64 `json:",string"`
	}
	for _, service := range services {
		if service.wasSilent() {
			continue
		}
		if current, err := call[epoch](ctx, service, "proposervm.getCurrentEpoch", struct{}{}); err == nil {
			return current.PChainHeight
		}
	}
	return 0
}

func (all *quorums) subnetOf(ctx context.Context, blockchain warp.ID) (warp.ID, error) {
	type subnet struct{ SubnetID warp.ID }
	found, err := askPChain[subnet](ctx, all.pChain, "platform.validatedBy", map[string]any{"blockchainID": blockchain})
	return found.SubnetID, err
}

// validators returns a subnet's at a height, or else at the proposed one, which is all that some providers serve.
func (all *quorums) validators(ctx context.Context, subnet warp.ID, height uint64) (*warp.Validators, uint64, error) {
	type stakes map[string]struct {
		PublicKey *hexutil.Bytes
		Weight    uint64 `json:",string"`
	}
	params := map[string]any{"subnetID": subnet, "height": height}
	if height == 0 {
		params["height"] = "proposed"
	}
	nodes, err := askPChain[stakes](ctx, all.pChain, "platform.getValidatorsAt", params)
	if err != nil && height != 0 {
		return all.validators(ctx, subnet, 0)
	} else if err != nil {
		return nil, 0, err
	}
	var listed []warp.Stake
	for _, node := range nodes {
		listed = append(listed, warp.Stake{PublicKey: *cmp.Or(node.PublicKey, new(hexutil.Bytes)), Weight: node.Weight})
	}
	validators, err := warp.NewValidators(listed)
	if err != nil {
		return nil, 0, Outage(fmt.Sprintf("for the subnet %s, the P-Chain %v", subnet, err))
	}
	return validators, height, nil
}

func askPChain[T any](ctx context.Context, nodes []*remote, method string, params any) (result T, err error) {
	failures := map[*remote]error{}
	for _, node := range inOrder(nodes) {
		if result, failures[node] = call[T](ctx, node, method, params); failures[node] == nil {
			return result, nil
		}
	}
	cause := "the P-Chain does not answer " + method
	for _, node := range nodes {
		cause += fmt.Sprintf("; %s %v", node.name, failures[node])
	}
	return result, Outage(cause)
}
