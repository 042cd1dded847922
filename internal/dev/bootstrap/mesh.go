package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"go.yaml.in/yaml/v3"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/dev"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/relay/messages"
	"github.com/txmesh/txmesh/internal/state/disk"
)

// Mesh makes the streams, a first API key, the signing keys and the contracts, and writes the settings that name
// the contracts.
func Mesh(ctx context.Context, v Volumes, cfg *config.Config, log *slog.Logger) (err error) {
	m, err := mesh.Open(ctx, cfg, mesh.Service, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	path := v.path("cli", "stack.json")
	before, err := dev.ReadInfo(path)
	if err != nil {
		return err
	}
	// New keys in place of lost ones would let clients' repeats be paid again, and shut a restore out.
	if unused, err := m.Records.Unused(ctx, messages.Prefix); err != nil {
		return err
	} else if unused && before.APIKey != "" {
		return errors.New("NATS is empty, though it was set up before; restore a backup, or remove every volume " +
			"to start anew")
	}
	if m.Books.DB != nil {
		if err := m.Books.Prepare(ctx); err != nil {
			return err
		}
	}
	if err := v.sealOnce(ctx, m); err != nil {
		return err
	}
	info, err := dev.Furnish(ctx, m, "first", before)
	if errors.Is(err, dev.ErrOtherChain) {
		return fmt.Errorf("%w that the stack was set up with; remove every volume to start anew", err)
	} else if err != nil {
		return err
	}
	// No service's login may do this.
	if err := m.BindNew(ctx, nil); err != nil {
		return err
	}
	type object = map[string]any
	chains := object{}
	sources := object{}
	destinations := object{}
	for name, made := range info.Chains {
		chains[name] = object{
			"executor": made.Executor,
			"packer":   made.Packer,
			"tokens":   object{dev.TokenName: object{"address": made.Token, "dollars": cfg.Bank.Enabled()}},
		}
		destinations[name] = object{"messenger": made.Messenger}
		sources[name] = object{"messenger": made.Messenger, "destinations": destinations}
	}
	text, err := yaml.Marshal(object{"chains": chains, "relayer": object{"sources": sources}})
	return errors.Join(err, info.Write(path), v.share("contracts", "contracts.yaml", text))
}

// sealOnce seals what a stack held before it had seals. From then on, what lacks one may be forged.
func (v Volumes) sealOnce(ctx context.Context, m *mesh.Mesh) error {
	done := v.path("bootstrap", "sealed")
	if _, err := os.Stat(done); err == nil {
		return nil
	}
	if err := m.SealAll(ctx); err != nil {
		return err
	}
	return disk.Write(done, nil)
}
