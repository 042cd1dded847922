// Package checkpoint keeps how far the relayer has read each source, and which instance reads it, in KV buckets.
package checkpoint

import (
	"cmp"
	"slices"

	"github.com/txmesh/txmesh/internal/config"
)

// Source is a messenger contract on a chain.
type Source struct{ Chain, Messenger string }

// Deposits stands for a source whose senders are the names of a chain's watches.
func Deposits(chain string) Source { return Source{Chain: chain, Messenger: "deposits"} }

// Key names the checkpoint of a sender, or with no sender the source's own.
func (s Source) Key(sender string) string {
	if sender == "" {
		return s.Chain + "." + s.Messenger
	}
	return s.Chain + "." + s.Messenger + "." + sender
}

// Covers reports whether an application relayer takes a message from a sender.
func Covers(relayer, sender string) bool { return relayer == sender || relayer == config.Wildcard }

// Checkpoint is the JSON at one key, as of one revision.
type Checkpoint struct {
	Format int `json:"format"`
	// Block is the last that is fully processed.
	Block uint64 `json:"block"`
	// Hash is that block's, if a scan ended there.
	Hash string `json:"hash,omitempty"`
	// Skipped is stored with the move that passes it over, so that no block is passed in silence.
	Skipped []Range `json:"skipped,omitempty"`
	// Backfills are kept at the source's own key.
	Backfills []Backfill `json:"backfills,omitempty"`

	Source Source `json:"-"`
	// Sender is empty for the source's own key.
	Sender string `json:"-"`
	// Revision is 0 for a key that has never been written.
	Revision uint64 `json:"-"`
	// Unreadable says why the value cannot be used, and is nil if it can or there is none.
	Unreadable error `json:"-"`
}

// Exists reports whether the key has a value that can be used.
func (c Checkpoint) Exists() bool { return c.Format != 0 && c.Unreadable == nil }

// Range is blocks, with both ends included.
type Range struct {
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

// Backfill is a range that an operator wants scanned for some senders.
type Backfill struct {
	Range
	Senders []string `json:"senders"`
	// Transaction and ID narrow it down, if set.
	Transaction string `json:"transaction,omitempty"`
	ID          string `json:"id,omitempty"`
}

// Same reports whether two backfills want the same.
func (b Backfill) Same(other Backfill) bool {
	return b.Range == other.Range && slices.Equal(b.Senders, other.Senders) && b.Transaction == other.Transaction &&
		b.ID == other.ID
}

// maxSkipped bounds a value. Past it the two oldest ranges become one, which claims too much and hides nothing.
const maxSkipped = 500

// Skip moves a checkpoint forward over blocks that are not processed.
func (c *Checkpoint) Skip(passed Range) {
	c.Cover(passed)
	c.Block, c.Hash, c.Skipped = passed.To, "", append(c.Skipped, passed)
	slices.SortFunc(c.Skipped, func(a, b Range) int { return cmp.Compare(a.From, b.From) })
	if len(c.Skipped) > maxSkipped {
		c.Skipped[1].From = c.Skipped[0].From
		c.Skipped = c.Skipped[1:]
	}
}

// Cover takes blocks that are processed out of the skipped ranges, and reports whether any were in them.
func (c *Checkpoint) Cover(done Range) bool {
	var left []Range
	for _, r := range c.Skipped {
		if r.From < done.From {
			left = append(left, Range{r.From, min(r.To, done.From-1)})
		}
		if r.To > done.To {
			left = append(left, Range{max(r.From, done.To+1), r.To})
		}
	}
	changed := !slices.Equal(left, c.Skipped)
	c.Skipped = left
	return changed
}

// Start is how an instance starts.
type Start struct {
	// ToTip and ToLastSeen are the modes that do not resume. Neither applies to a takeover.
	ToTip, ToLastSeen bool
	// FromHeight is the first block for a sender that has no checkpoint, if set.
	FromHeight *uint64
}

// Place puts a sender's checkpoint where an instance starts, and returns what that passes over, if anything. It
// asks for the tip only if it needs that.
func (s Start) Place(own *Checkpoint, source Checkpoint, tip func() (uint64, error)) (passed *Range, err error) {
	target := own.Block
	switch {
	case own.Exists():
	case s.FromHeight != nil:
		own.Block = max(*s.FromHeight, 1) - 1
		return nil, nil
	case source.Exists():
		own.Block, target = source.Block, source.Block
	default:
		own.Block, err = tip()
		return nil, err
	}
	if s.ToTip {
		target, err = tip()
	} else if s.ToLastSeen && source.Exists() {
		target = source.Block
	}
	if err != nil || target <= own.Block {
		return nil, err
	}
	passed = &Range{own.Block + 1, target}
	own.Skip(*passed)
	return passed, nil
}
