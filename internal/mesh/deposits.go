package mesh

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/relay/checkpoint"
	"github.com/txmesh/txmesh/internal/state/deposits"
	"github.com/txmesh/txmesh/internal/state/flow"
)

func (m *Mesh) depositsThrough(f *flow.Flow) deposits.Deposits {
	return deposits.Deposits{Flow: f, Books: m.Books, Watches: m.Config.Deposits}
}

// RescanDeposits has a watch read again from a block. It never passes over one.
func (m *Mesh) RescanDeposits(ctx context.Context, name string, from uint64) (err error) {
	watch := m.Config.Deposits[strings.ToLower(name)]
	if watch == nil {
		return fmt.Errorf("%s is not under deposits, which has: %s", units.Quote(name),
			strings.Join(slices.Sorted(maps.Keys(m.Config.Deposits)), ", "))
	}
	last := max(from, 1) - 1
	var unread error
	err = m.Relay.Checkpoints.Update(ctx, checkpoint.Deposits(watch.Chain), watch.Name,
		func(c *checkpoint.Checkpoint) bool {
			if c.Exists() && c.Block < last {
				unread = fmt.Errorf("--from-block: %s has only read up to block %d", watch.Name, c.Block)
				return false
			}
			c.Block, c.Hash = last, ""
			return true
		})
	return cmp.Or(err, unread)
}
