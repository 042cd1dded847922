package mesh

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"path/filepath"
	"slices"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/seal"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/custody/marks"
	"github.com/txmesh/txmesh/internal/ops/adoption"
	"github.com/txmesh/txmesh/internal/state/disk"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

// loadSeals takes the keys of the settings or the data folder. With none, seals are off.
func (m *Mesh) loadSeals() error {
	sealKeys, err := m.Config.SealKeys()
	if err != nil || len(sealKeys.Public) == 0 {
		return err
	}
	return m.useSeals(sealKeys)
}

func (m *Mesh) useSeals(sealKeys seal.Keys) (err error) {
	if m.Seals, err = seal.NewRing(sealKeys, m.id, m.ChainIDs()); err != nil {
		return err
	}
	m.Marks = marks.In(marks.Folder(filepath.Join(m.Config.DataDir, "marks")))
	if mount := m.Config.Seals.VaultMount; mount != "" {
		m.Marks = marks.In(keys.KV{Vault: m.custody.vault, Mount: mount})
	}
	return nil
}

// CheckSeals fails if the mesh has seals on and this process does not. It would sign what is forged, or store
// what no other process believes.
func (m *Mesh) CheckSeals() error {
	if m.Seals == nil && store.Meshes.Get(m.Store, store.Only).Value.Sealed {
		return errors.New("seals: are on in this mesh, and neither these settings nor the data folder have their keys; " +
			"add what txmesh seals export prints, or if the keys are lost, run: txmesh seals on")
	}
	return nil
}

// maySeal fails unless a command can seal what it stores.
func (m *Mesh) maySeal() error { return cmp.Or(m.CheckSeals(), m.Seals.CanSeal()) }

// flowOf returns a service's own way to the mesh, which seals with its key.
func (m *Mesh) flowOf(service string) *flow.Flow {
	own := *m.Flow
	// A command that runs services has only the operator's key.
	if m.role != Command {
		own.Seals = m.Seals.As(seal.Role(service))
	}
	return &own
}

// checkSealers fails if one of some services must seal, and lacks its key.
func (m *Mesh) checkSealers(services []string) error {
	errs := []error{m.CheckSeals()}
	for _, service := range services {
		if slices.Contains(seal.Roles, seal.Role(service)) {
			errs = append(errs, m.flowOf(service).Seals.CanSeal())
		}
	}
	return errors.Join(errs...)
}

// Adoption finds and seals what lacks its seal.
func (m *Mesh) Adoption() adoption.Mesh {
	return adoption.Mesh{Flow: m.Flow, Records: m.Records, Books: m.Books, Marks: m.Marks, Chains: m.Intake.Names()}
}

// TurnOnSeals makes keys in the data folder if there are none, and then seals all that the mesh holds. It reports
// false if there were keys: what lacks its seal then may be forged.
func (m *Mesh) TurnOnSeals(ctx context.Context) (turned bool, err error) {
	if m.Seals != nil {
		return false, m.noteSealed(ctx)
	}
	made := seal.Derive([]byte(rand.Text()))
	if err := m.useSeals(made); err != nil {
		return false, err
	}
	if err := m.SealAll(ctx); err != nil {
		return false, err
	}
	// The keys are kept last, so a run that is cut short is made again from the start.
	return true, disk.Write(m.Config.SealFile(), config.SealSettings(made))
}

// SealAll takes the operator's word for all that the mesh holds.
func (m *Mesh) SealAll(ctx context.Context) error {
	if err := cmp.Or(m.Seals.CanSeal(), m.noteSealed(ctx)); err != nil {
		return err
	}
	_, err := m.Adoption().Adopt(ctx, func(adoption.Value) bool { return true })
	return err
}

// noteSealed stops the processes that lack the keys.
func (m *Mesh) noteSealed(ctx context.Context) error {
	_, err := store.Meshes.Update(ctx, m.Store, store.Only, func(mesh *recordpb.Mesh) bool {
		was := mesh.Sealed
		mesh.Sealed = true
		return !was
	})
	return err
}

// sealAfterRestore lets a restored mesh believe the seals that the backup's did. If that had none and this one has,
// it seals what the backup held.
func (m *Mesh) sealAfterRestore(ctx context.Context, public []string) error {
	m.id = store.Meshes.Get(m.Store, store.Only).Value.Id
	own, err := m.Config.SealKeys()
	switch {
	case err != nil || len(own.Public)+len(public) == 0:
		return err
	case len(public) == 0:
		return cmp.Or(m.useSeals(own), m.SealAll(ctx))
	case len(m.Config.Seals.Public) > 0:
		if !slices.ContainsFunc(public, func(key string) bool { return slices.Contains(own.Public, key) }) {
			m.Log.Warn("the backup was sealed with other keys; add these to seals.public", "keys", public)
		}
		return nil
	case len(own.Public) == 0:
		own = seal.Derive([]byte(rand.Text()))
	}
	own.Public = slices.Compact(slices.Sorted(slices.Values(append(own.Public, public...))))
	return disk.Write(m.Config.SealFile(), config.SealSettings(own))
}
