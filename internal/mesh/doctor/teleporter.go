package doctor

import (
	"context"
	"maps"
	"slices"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/warp"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/relay/protocol"
)

// teleporter checks what a source needs beyond its messengers. The mesh, and a chain that was not reached, are nil.
func (r *Report) teleporter(ctx context.Context, source *config.Source, reached chain.Set, m *mesh.Mesh) {
	key := "relayer.sources." + source.Name
	protocol.ProbeSignatureServices(ctx, source, func(name string, err error) {
		if err != nil {
			r.fail(key+"."+name, err.Error(), "start it, and check its URL; a node needs warp-api-enabled")
		} else {
			r.ok(key+"."+name, "it answers")
		}
	})
	for _, name := range slices.Sorted(maps.Keys(source.Destinations)) {
		route := protocol.Route{Destination: source.Destinations[name], Chain: reached[name]}
		if reached[source.Chain] == nil || route.Chain == nil {
			continue
		}
		subject := key + ".destinations." + name
		if quorum, err := protocol.DescribeQuorum(ctx, source, reached[source.Chain], route); err != nil {
			r.fail(subject, err.Error(), "check its blockchain-id, and the source's p-chain-api")
		} else {
			r.ok(subject, quorum)
		}
		if m != nil {
			r.warpPolicies(m, name)
		}
	}
}

// warpPolicies finds the relayer keys that may not sign a delivery's access list.
func (r *Report) warpPolicies(m *mesh.Mesh, chain string) {
	for _, key := range m.Addresses(chain, lifecycle.Relays) {
		policy := m.Config.Signer.PolicyOf(key.Hex())
		if policy == nil {
			continue
		}
		if rules := policy.Chains[chain]; rules == nil || !slices.Contains(rules.AccessList, warp.Precompile.Hex()) {
			r.fail("key "+key.Hex()+" on "+chain, "its policy refuses Teleporter's deliveries",
				"add "+warp.Precompile.Hex()+" to signer.policies."+policy.Name+".chains."+chain+".access-list")
		}
	}
}
