// Package relay is what operators see and do of the relayer, for the API and the command line alike. It works on
// what is stored, so it needs neither a running relayer nor that one's settings.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/api/situation"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/checkpoint"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	// liveFor is how long after its last renewal an instance is shown as an owner.
	liveFor = 15 * time.Second
	// askFor keeps a dead chain from holding up a list.
	askFor = 2 * time.Second
	// aheadBlocks is more than a healthy endpoint lags another by.
	aheadBlocks = 64
)

// Operator is the RelayerService.
type Operator struct {
	txmeshv1.UnimplementedRelayerServiceServer
	Flow        *flow.Flow
	Records     *store.JetStream
	Checkpoints *checkpoint.Buckets
	Chains      chain.Set
	Situation   *situation.Reader
	// Sources name the destinations. They may be missing.
	Sources map[string]*config.Source
}

// source is a source's checkpoints.
type source struct {
	checkpoint.Source
	shared  checkpoint.Checkpoint
	senders []checkpoint.Checkpoint
}

func (o *Operator) sources(ctx context.Context) ([]*source, error) {
	all, err := o.Checkpoints.All(ctx)
	var sources []*source
	for _, c := range all {
		if len(sources) == 0 || sources[len(sources)-1].Source != c.Source {
			sources = append(sources, &source{Source: c.Source})
		}
		if s := sources[len(sources)-1]; c.Sender == "" {
			s.shared = c
		} else {
			s.senders = append(s.senders, c)
		}
	}
	return sources, err
}

// find returns the sources of a chain, or the one with a messenger.
func (o *Operator) find(ctx context.Context, chainName, messenger string) ([]*source, error) {
	client, err := intake.Chain(o.Chains, chainName)
	if err == nil {
		messenger, err = address("messenger", messenger)
	}
	if err != nil {
		return nil, err
	}
	sources, err := o.sources(ctx)
	sources = slices.DeleteFunc(sources, func(s *source) bool {
		return s.Chain != client.Name || (messenger != "" && s.Messenger != messenger)
	})
	if err == nil && len(sources) == 0 {
		err = fault.New(fault.NotFound, "chain", "no relayer has read %s", strings.TrimSpace(client.Name+" "+messenger))
	}
	return sources, err
}

func (o *Operator) findOne(ctx context.Context, chainName, messenger string) (*source, error) {
	sources, err := o.find(ctx, chainName, messenger)
	if err != nil {
		return nil, err
	}
	if len(sources) > 1 {
		var known []string
		for _, s := range sources {
			known = append(known, s.Messenger)
		}
		return nil, fault.New(fault.Invalid, "messenger", "is missing, and %s has %s", sources[0].Chain,
			strings.Join(known, ", "))
	}
	return sources[0], nil
}

// address returns the normal form of an address that may be left out.
func address(field, text string) (string, error) {
	if text == "" {
		return "", nil
	}
	parsed, err := units.Address(text)
	return parsed.Hex(), fault.In(field, err)
}

// roster leaves out the members that no other has been there to take off.
func (o *Operator) roster(ctx context.Context, s *source) (checkpoint.Roster, error) {
	roster, err := o.Checkpoints.Roster(ctx, s.Source)
	roster.Members = slices.DeleteFunc(roster.Members, func(m checkpoint.Member) bool {
		return o.Flow.Now().Sub(m.RenewedAt) > liveFor
	})
	return roster, err
}

// final returns the height of a chain's newest final block.
func (o *Operator) final(ctx context.Context, name string) (uint64, error) {
	client, err := intake.Chain(o.Chains, name)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, askFor)
	defer cancel()
	height, err := client.Height(ctx)
	if err == nil {
		height, _, err = client.Final(ctx, height)
	}
	if err != nil {
		return 0, fault.New(fault.Unavailable, "chain", "%s does not answer: %v", name, err)
	}
	return height, nil
}

func (o *Operator) describe(ctx context.Context, s *source) ([]*txmeshv1.Relayer, error) {
	roster, err := o.roster(ctx, s)
	final, unknown := o.final(ctx, s.Chain)
	var relayers []*txmeshv1.Relayer
	for _, c := range s.senders {
		owner := roster.Owner(c.Sender)
		relayer := &txmeshv1.Relayer{
			Chain:            s.Chain,
			Messenger:        s.Messenger,
			Sender:           c.Sender,
			Checkpoint:       c.Block,
			SourceCheckpoint: s.shared.Block,
			Owner:            owner.Name,
			HeldBy:           owner.Trouble,
		}
		switch {
		case c.Unreadable != nil:
			relayer.HeldBy = "its checkpoint cannot be read: " + c.Unreadable.Error()
		case unknown != nil:
			relayer.HeldBy = cmp.Or(relayer.HeldBy, strings.TrimPrefix(unknown.Error(), "chain: "))
		default:
			relayer.Lag = new(final - min(final, c.Block))
			if c.Block > final+aheadBlocks {
				relayer.HeldBy = fmt.Sprintf(
					"its checkpoint is ahead of the last final block, %d; if that is a mistake, rewind it", final)
			}
		}
		for _, r := range c.Skipped {
			relayer.Skipped = append(relayer.Skipped, &txmeshv1.BlockRange{FromBlock: r.From, ToBlock: r.To})
		}
		relayers = append(relayers, relayer)
	}
	return relayers, err
}

// ListRelayers lists every application relayer that has a checkpoint.
func (o *Operator) ListRelayers(
	ctx context.Context, _ *txmeshv1.ListRelayersRequest,
) (*txmeshv1.ListRelayersResponse, error) {
	sources, err := o.sources(ctx)
	response := new(txmeshv1.ListRelayersResponse)
	for _, s := range sources {
		relayers, failure := o.describe(ctx, s)
		response.Relayers = append(response.Relayers, relayers...)
		err = cmp.Or(err, failure)
		response.Backfills = append(response.Backfills, shown(s.Source, s.shared.Backfills)...)
	}
	return response, err
}

// RewindRelayer moves a checkpoint back, or sets one that cannot be read.
func (o *Operator) RewindRelayer(
	ctx context.Context, request *txmeshv1.RewindRelayerRequest,
) (*txmeshv1.Relayer, error) {
	s, err := o.findOne(ctx, request.Chain, request.Messenger)
	sender, badSender := address("sender", request.Sender)
	if err := cmp.Or(badSender, err); err != nil {
		return nil, err
	}
	s.senders = slices.DeleteFunc(s.senders, func(c checkpoint.Checkpoint) bool {
		return sender != "" && c.Sender != sender
	})
	switch {
	case request.Block == nil:
		return nil, fault.New(fault.Invalid, "block", "is missing")
	case len(s.senders) == 0:
		return nil, fault.New(fault.NotFound, "sender", "has no checkpoint; backfill its blocks instead")
	case len(s.senders) > 1:
		return nil, fault.New(fault.Invalid, "sender", "is missing, and the messenger has %d", len(s.senders))
	}
	var forward error
	err = o.Checkpoints.Update(ctx, s.Source, s.senders[0].Sender, func(c *checkpoint.Checkpoint) bool {
		if c.Exists() && *request.Block > c.Block {
			forward = fault.New(fault.Precondition, "block", "is %d, and the checkpoint is %d; a rewind skips nothing",
				*request.Block, c.Block)
			return false
		}
		c.Block, c.Hash = *request.Block, ""
		s.senders[0].Block, s.senders[0].Unreadable = c.Block, nil
		return true
	})
	if err := errors.Join(forward, err); err != nil {
		return nil, err
	}
	relayers, err := o.describe(ctx, s)
	return relayers[0], err
}
