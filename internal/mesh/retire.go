package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/store"
)

// RetireKey stops a key from taking requests. Once its lanes have drained, the orchestrator sweeps its funds.
func (m *Mesh) RetireKey(ctx context.Context, address, sweepTo common.Address) error {
	toRetired := store.Keys.Get(m.Store, sweepTo.Hex()).Value.SweepTo != ""
	if sweepTo == address || sweepTo == (common.Address{}) || toRetired {
		return errors.New("--sweep-to: cannot be the zero address, the key itself or another retired key")
	}
	return m.setSweep(ctx, address, sweepTo.Hex())
}

// RestoreKey undoes RetireKey.
func (m *Mesh) RestoreKey(ctx context.Context, address common.Address) error {
	return m.setSweep(ctx, address, "")
}

func (m *Mesh) setSweep(ctx context.Context, address common.Address, to string) error {
	refusal := m.maySeal()
	_, err := store.Keys.Update(ctx, m.Store, address.Hex(), func(key *recordpb.Key) bool {
		switch {
		case to == "" && key.SweepTo == "":
			refusal = fmt.Errorf("%s is not a retired key of this mesh", address)
		case key.Address == "":
			refusal = fmt.Errorf("%s is not a key of this mesh", address)
		case !m.Seals.TrustsKey(key):
			refusal = fmt.Errorf("%s has no valid seal; see txmesh seals list", address)
		}
		key.SweepTo = to
		m.Seals.SealKey(key)
		return refusal == nil
	})
	return cmp.Or(err, refusal)
}

// Dispensable fails if a configured token could not do without a key: it is the admin, or our last operator.
// It can tell that only of tokens with the reference token's roles.
func (m *Mesh) Dispensable(ctx context.Context, address common.Address) error {
	var errs []error
	for name, client := range m.Chains {
		for _, token := range client.Tokens {
			has := func(role common.Hash, key common.Address) bool {
				granted, err := client.HasRole(ctx, token.Address, role, key)
				if err != nil && chain.ClassOf(err) != chain.Reverted {
					errs = append(errs, fmt.Errorf("%s cannot be asked for its roles: %w", name, err))
				}
				return granted
			}
			successor := func(other common.Address) bool {
				return other != address && has(contracts.OperatorRole, other)
			}
			if has(common.Hash{}, address) {
				errs = append(errs,
					fmt.Errorf("it is an admin of %s on %s; grant that role to another account, and renounce it",
						token.Name, name))
			} else if has(contracts.OperatorRole, address) &&
				!slices.ContainsFunc(m.Addresses(name, lifecycle.Serves), successor) {
				errs = append(errs,
					fmt.Errorf("it is the last key with OPERATOR_ROLE of %s on %s; grant that to another", token.Name,
						name))
			}
		}
	}
	return errors.Join(errs...)
}
