package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/mesh"
)

// lagBlocks is far more than asking the endpoints one after another explains.
const lagBlocks = 64

// endpoints asks each by itself, and returns a client of the best, or nil.
func (r *Report) endpoints(ctx context.Context, settings *config.Chain) (best *chain.Client) {
	heads := make([]*chain.Block, len(settings.Endpoints))
	var highest uint64
	for i, endpoint := range settings.Endpoints {
		alone := *settings
		alone.Endpoints = []config.Endpoint{endpoint}
		client := &chain.Client{Chain: &alone, Transport: chain.NewPool(&alone)}
		head, err := client.Block(ctx, chain.Latest)
		if err != nil {
			r.fail("endpoint "+endpoint.Name, err.Error(),
				"check its URL, its provider, and chains."+settings.Name+".id")
			continue
		}
		if _, _, err := client.Final(ctx, head.Height()); err != nil {
			r.fail("endpoint "+endpoint.Name, err.Error(),
				"use a node that serves this tag, or set chains."+settings.Name+".finality to a count of blocks")
			continue
		}
		if url := endpoint.Subscriptions(); url != "" {
			if err := chain.CheckSubscription(ctx, url, settings.RPCTimeout); err != nil {
				r.warn("WebSocket of "+endpoint.Name, "it "+err.Error(), "check its URL; until then, blocks are polled for")
			}
		}
		heads[i] = head
		if best == nil || head.Height() > highest {
			best, highest = client, head.Height()
		}
	}
	for i, head := range heads {
		switch subject := "endpoint " + settings.Endpoints[i].Name; {
		case head == nil:
		case head.Height()+lagBlocks < highest:
			r.fail(subject, fmt.Sprintf("its head is %d, and another's is %d", head.Height(), highest),
				"let it catch up, or replace it")
		case head.BaseFee != nil && head.BaseFee.ToInt().Cmp(settings.MaxFee) > 0:
			r.fail(subject, fmt.Sprintf("its base fee is %s, and max-fee is %s", units.Gwei(head.BaseFee.ToInt()),
				units.Gwei(settings.MaxFee)), "raise chains."+settings.Name+".max-fee; a bare number is wei")
		default:
			r.ok(subject, fmt.Sprintf("it serves chain %d, at block %d", settings.ID, head.Height()))
		}
	}
	return best
}

func (r *Report) funds(ctx context.Context, m *mesh.Mesh, client *chain.Client) {
	keys := slices.DeleteFunc(m.KeysOf(client.Name), func(key *recordpb.Key) bool { return key.SweepTo != "" })
	if len(keys) == 0 {
		r.fail(client.Name, "it has no signing key", "run: txmesh keys create")
	}
	_, market, _ := client.HeadAndMarket(ctx)
	for _, key := range keys {
		subject := "key " + key.Address + " on " + client.Name
		fix := "send it native coins"
		switch balance, err := client.Balances(ctx, []string{key.Address}, chain.Latest); {
		case err != nil:
			r.fail(subject, err.Error(), "check the endpoints")
		case market.Free:
			r.ok(subject, "it has "+units.Ether(balance[0])+", and gas is free")
		case balance[0].Sign() == 0 && !r.NewKeys:
			r.fail(subject, "it has no funds", fix)
		case balance[0].Cmp(client.LowBalance) < 0:
			r.warn(subject, fmt.Sprintf("it has %s, and low-balance is %s", units.Ether(balance[0]),
				units.Ether(client.LowBalance)), fix)
		default:
			r.ok(subject, "it has "+units.Ether(balance[0]))
		}
	}
}

// messengers checks the contracts that the relayer reads or calls on a chain.
func (r *Report) messengers(ctx context.Context, m *mesh.Mesh, client *chain.Client) {
	protocols := map[string]string{}
	delivers := map[string]bool{}
	for _, source := range m.Config.Relayer.Sources {
		if source.Chain == client.Name {
			protocols[source.Messenger] = source.Protocol
		}
		if route := source.Destinations[client.Name]; route != nil {
			protocols[route.Messenger] = source.Protocol
			delivers[route.Messenger] = true
		}
	}
	keys := m.Addresses(client.Name, lifecycle.Relays)
	if len(keys) == 0 {
		keys = m.Addresses(client.Name, lifecycle.Serves)
	}
	for _, address := range slices.Sorted(maps.Keys(protocols)) {
		subject := "messenger " + address + " on " + client.Name
		distrusted := slices.IndexFunc(keys, func(key common.Address) bool {
			trusted, _ := client.HasRole(ctx, address, contracts.RelayerRole, key)
			return !trusted
		})
		switch code, err := chain.Ask[hexutil.Bytes](ctx, client, "eth_getCode", address, chain.Latest); {
		case err != nil:
			r.fail(subject, err.Error(), "check the endpoints")
		case len(code) == 0:
			r.fail(subject, "no contract is there", "check the messengers under relayer.sources")
		case delivers[address] && len(keys) == 0:
			r.fail(subject, "no key delivers to it", "run: txmesh keys create --relayer")
		case delivers[address] && protocols[address] == config.ERC7786 && distrusted >= 0:
			r.fail(subject, "it does not trust "+keys[distrusted].Hex(),
				fmt.Sprintf("have its admin call grantRole(%s, KEY)", contracts.RelayerRole))
		default:
			r.ok(subject, "it is deployed")
		}
	}
}

func (r *Report) calledByKeys(ctx context.Context, client *chain.Client, name, contract string, keys []common.Address) {
	for _, key := range keys {
		if allowed, _ := client.HasRole(ctx, contract, contracts.CallerRole, key); !allowed {
			r.fail(name+" on "+client.Name, key.Hex()+" may not call it",
				fmt.Sprintf("check its address, and have its admin call grantRole(%s, KEY)", contracts.CallerRole))
			return
		}
	}
	r.ok(name+" on "+client.Name, "every key may call it")
}
