package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/checkpoint"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/store"
)

// bindingsEvery is the pause between a running process's looks at the bindings, which costs no request.
const bindingsEvery = 250 * time.Millisecond

// ChainIDs returns the id that the settings give each chain.
func (m *Mesh) ChainIDs() map[string]uint64 {
	ids := map[string]uint64{}
	for name, settings := range m.Config.AllChains() {
		ids[name] = settings.ID
	}
	return ids
}

func (m *Mesh) boundID(name string) uint64 { return store.Bindings.Get(m.Store, name).Value.ChainId }

// CheckNames fails if the settings would have the mesh act on another chain than the one that a name was used with.
// It returns what is stored under the names.
func (m *Mesh) CheckNames(ctx context.Context) (ChainNames, error) {
	names := m.ChainNames()
	err := names.Conflicts(m.ChainIDs())
	if err != nil {
		return names, err
	}
	for name, client := range m.Chains {
		stored := names[name]
		if stored.ID != 0 {
			continue
		}
		failure := m.checkFinalBlock(ctx, client, stored)
		if errors.Is(failure, errUnconfirmed) {
			stored.Unconfirmed = true
			names[name] = stored
		} else {
			err = errors.Join(err, failure)
		}
	}
	return names, err
}

// errUnconfirmed is for an outage of a chain that has nothing to pay. It starts, and is bound at a later start.
var errUnconfirmed = errors.New("no endpoint shows which chain it is")

// checkFinalBlock recognizes the chain of a name that was used before ids were stored.
func (m *Mesh) checkFinalBlock(ctx context.Context, client *chain.Client, stored ChainName) error {
	final := store.Chains.Get(m.Store, client.Name).Value
	if final.FinalHash == "" {
		return nil
	}
	remedy := fmt.Sprintf("if %s has always been chain %d, run: txmesh chains bind %[1]s", client.Name, client.ID)
	block, err := client.BlockAt(ctx, final.FinalNumber)
	switch {
	case err == nil && block.Hash.Hex() == final.FinalHash:
		return nil
	case err == nil, errors.Is(err, chain.ErrMissing):
		return fmt.Errorf("chains.%s: its endpoints lack block %d as the mesh has seen it, and %w; "+
			"correct the settings, or %s", client.Name, final.FinalNumber, ErrRebound, remedy)
	case stored.Unfinished() != "":
		return fmt.Errorf("chains.%s: has unfinished work, and no endpoint shows which chain that is for: %w; "+
			"try again, or %s", client.Name, err, remedy)
	}
	return errUnconfirmed
}

// admit decides whether services may start with these settings, and binds the names that are new.
func (m *Mesh) admit(ctx context.Context, services []string) error {
	// A signer reaches no node, so it cannot tell that an id is right.
	if slices.Equal(services, []string{"signer"}) {
		return m.ChainNames().Conflicts(m.ChainIDs())
	}
	names, err := m.CheckNames(ctx)
	if err != nil {
		return err
	}
	// The orchestrator moves the dollars of every chain. Another process may leave a chain to its peers.
	stranded := names.Stranded(m.ChainIDs())
	if stranded != nil && m.role != Command && slices.Contains(services, "orchestrator") {
		return stranded
	} else if stranded != nil {
		m.Log.Warn("these settings lack a chain", "cause", stranded)
	}
	return m.BindNew(ctx, names)
}

// BindNew stores the id of each name that has none. The names are those that CheckNames has passed.
func (m *Mesh) BindNew(ctx context.Context, names ChainNames) error {
	for _, name := range m.Intake.Names() {
		if m.boundID(name) != 0 || names[name].Unconfirmed {
			continue
		}
		var forbidden bool
		err := m.await(ctx, "NATS", func() error {
			err := m.storeID(ctx, name, 0)
			forbidden = err != nil && errors.Is(m.js.Conn().LastError(), nats.ErrPermissionViolation)
			if forbidden {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
		if forbidden {
			m.Log.Warn("this NATS login may not store a chain's id; as the operator, run: txmesh chains bind " + name)
			break
		}
	}
	return m.checkBindings()
}

// storeID binds a name to the settings' id, if it is still bound as it was.
func (m *Mesh) storeID(ctx context.Context, name string, was uint64) error {
	_, err := store.Bindings.Update(ctx, m.Store, name, func(binding *recordpb.Binding) bool {
		unchanged := binding.ChainId == was
		binding.ChainId = m.ChainIDs()[name]
		return unchanged
	})
	return err
}

// checkBindings notices that another process has bound one of the settings' names to another chain.
func (m *Mesh) checkBindings() error {
	for name, client := range m.Chains {
		id := m.boundID(name)
		if id != 0 && id != client.ID {
			return fmt.Errorf("chains.%s.id: is %d, but the name has just been bound to chain %d; "+
				"give every process the same id", name, client.ID, id)
		}
	}
	return nil
}

// watchBindings fails as soon as checkBindings or CheckSeals does.
func (m *Mesh) watchBindings(ctx context.Context) (err error) {
	for err == nil && bus.Sleep(ctx, bindingsEvery) {
		err = cmp.Or(m.checkBindings(), m.CheckSeals())
	}
	return err
}

// Bind takes an operator's word that a name stands for the chain in the settings. It moves a name from another chain
// only if nothing under it could act on the new one: a nonce, a late return or a checkpoint would.
func (m *Mesh) Bind(ctx context.Context, client *chain.Client) error {
	err := client.Transport.(*chain.Pool).Check(ctx)
	if err != nil {
		return err
	}
	stored, was := m.ChainNames()[client.Name], m.boundID(client.Name)
	if stored.ID != 0 && stored.ID != client.ID {
		err = m.release(ctx, client, stored)
	}
	if err != nil {
		return err
	}
	return m.storeID(ctx, client.Name, was)
}

// release forgets the final block of a name that has nothing else of its old chain.
func (m *Mesh) release(ctx context.Context, client *chain.Client, stored ChainName) error {
	if stored.Signed || stored.Unfinished() != "" {
		return rebound(client.Name, client.ID, stored)
	}
	checkpoints, err := m.Relay.Checkpoints.All(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(checkpoints, func(c checkpoint.Checkpoint) bool { return c.Source.Chain == client.Name }) {
		return fmt.Errorf("the relayer has read chain %d as %s, and %w; give chain %d a new name",
			stored.ID, client.Name, ErrRebound, client.ID)
	}
	_, err = store.Chains.Update(ctx, m.Store, client.Name, func(final *recordpb.Chain) bool {
		final.Reset()
		return true
	})
	return err
}
