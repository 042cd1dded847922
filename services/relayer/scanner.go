package relayer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/checkpoint"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	// joinPause is the wait for the roster to say what is this instance's.
	joinPause = 20 * time.Millisecond
	// writers bounds the checkpoints that are written at once.
	writers = 32
)

// scanner stores a source's messages, and then moves the checkpoints past them. One cursor serves both catching
// up and following, and senders that stand at the same block share each call.
type scanner struct {
	*source
	reader *reader
	// started holds the senders that the start's mode has been applied to.
	started map[string]bool
	placed  bool
	trouble failures
	pace    blockInterval
	finals  finalReader
	// final is the newest final block, as read in this step.
	final  *chain.Block
	hashes map[uint64]func() (string, error)
	// deployed says that the messenger is known to have code.
	deployed bool
}

func newScanner(s *source) *scanner {
	r := newReader(s)
	finals := finalReader{chain: r.chain, lineage: r.lineage}
	return &scanner{source: s, reader: r, finals: finals, started: map[string]bool{}}
}

func (s *scanner) step(ctx context.Context) (time.Duration, error) {
	roster, first := s.member.standing()
	if first == nil {
		return joinPause, nil
	}
	s.final = nil
	s.hashes = map[uint64]func() (string, error){}
	behind, err := s.work(ctx, roster, first)
	err = s.trouble.note(err)
	s.member.report(s, s.trouble.lasting(s.patience()))
	if behind {
		return 0, err
	}
	return max(s.Settings.PollInterval, s.pace.pause(s.final)), err
}

// work reports whether there is more to do at once.
func (s *scanner) work(ctx context.Context, roster checkpoint.Roster, first map[string]bool) (bool, error) {
	read, err := s.Checkpoints.Read(ctx, s.Source, append([]string{""}, s.settings.Senders...)...)
	if err != nil {
		return false, err
	}
	shared, placed := read[0], true
	var own []*checkpoint.Checkpoint
	var errs []error
	for i := range read[1:] {
		c := &read[1+i]
		if c.Unreadable != nil {
			errs = append(errs, fmt.Errorf("checkpoint %s: %w", s.Key(c.Sender), c.Unreadable))
			continue
		}
		if roster.Owner(c.Sender).ID != s.member.id {
			placed = placed && c.Exists()
			continue
		}
		ok, err := s.place(ctx, c, shared, first[c.Sender])
		if err != nil {
			return false, err
		}
		placed = placed && ok
		if ok {
			own = append(own, c)
		}
	}
	if err := s.share(ctx, shared, own); err != nil {
		return false, err
	}
	if placed && !s.placed {
		s.placed = true
		s.log.Debug("the source has its checkpoints")
		s.Placed()
	}
	backfilling := roster.Senior() == s.member.id && len(shared.Backfills) > 0
	if len(own) == 0 && !backfilling {
		return false, errors.Join(errs...)
	}
	if err := s.look(ctx); err != nil {
		return false, err
	}
	behind, err := s.scan(ctx, own)
	errs = append(errs, err, s.share(ctx, shared, own))
	if backfilling {
		more, err := s.backfill(ctx, shared.Backfills)
		behind = behind || more
		errs = append(errs, err)
	}
	return behind, errors.Join(errs...)
}

// tip reads the final block once in a step.
func (s *scanner) tip(ctx context.Context) (_ uint64, err error) {
	if s.final == nil {
		if s.final, err = s.finals.read(ctx); err != nil {
			return 0, err
		}
	}
	return s.final.Height(), nil
}

// look finds out whether the source can be scanned now, and how far.
func (s *scanner) look(ctx context.Context) error {
	if !s.Flow.May(lifecycle.RelayFrom, s.Chain) {
		return fmt.Errorf("%s is halted", s.Chain)
	}
	if !s.deployed {
		word, err := s.reader.chain.Simulate(ctx, s.reader.counter, chain.Latest)
		if err != nil && chain.ClassOf(err) != chain.Reverted {
			return err
		}
		s.deployed = len(word) == common.HashLength
		if !s.deployed {
			return fmt.Errorf("no %s messenger answers at %s", s.settings.Protocol, s.Messenger)
		}
	}
	_, err := s.tip(ctx)
	return err
}

// scan takes each checkpoint one reading further, so that a sender which is far behind holds up no other.
func (s *scanner) scan(ctx context.Context, own []*checkpoint.Checkpoint) (behind bool, err error) {
	var errs []error
	room := s.room()
	own = slices.DeleteFunc(slices.Clone(own), func(c *checkpoint.Checkpoint) bool {
		err := cmp.Or(room(c.Sender), s.stillCanonical(ctx, c))
		// Senders mostly share their cause, and one is enough to show.
		if err != nil && len(errs) == 0 {
			errs = append(errs, err)
		}
		return err != nil
	})
	slices.SortFunc(own, byBlock)
	for len(own) > 0 && own[0].Block < s.final.Height() {
		from := own[0].Block + 1
		events, to, err := s.reader.read(ctx, s.final, from, s.final.Height())
		count := 1
		for count < len(own) && own[count].Block < max(to, from) {
			count++
		}
		if err == nil {
			err = s.advance(ctx, own[:count], events, to)
		}
		own = own[count:]
		behind = behind || (err == nil && to < s.final.Height())
		errs = append(errs, err)
	}
	return behind, errors.Join(errs...)
}

// stillCanonical stops a sender whose checkpoint a reorg past finality has put on a dead fork.
func (s *scanner) stillCanonical(ctx context.Context, c *checkpoint.Checkpoint) error {
	if c.Hash == "" || c.Block >= s.final.Height() {
		return nil
	}
	hash, err := s.hashAt(ctx, c.Block)
	if err == nil && hash != c.Hash {
		err = fmt.Errorf("block %d was final, and the chain now has another in its place; rewind %s to before the fork",
			c.Block, c.Sender)
	}
	return err
}

// hashAt asks for a height once in a step.
func (s *scanner) hashAt(ctx context.Context, height uint64) (string, error) {
	if s.hashes[height] == nil {
		s.hashes[height] = sync.OnceValues(func() (string, error) {
			block, err := s.reader.lineage.At(ctx, s.final, height)
			if err != nil {
				return "", err
			}
			return block.Hash.Hex(), nil
		})
	}
	return s.hashes[height]()
}

func (s *scanner) advance(ctx context.Context, cohort []*checkpoint.Checkpoint, events []chain.Event, to uint64) error {
	err := s.keep(ctx, events, func(m *txmeshv1.Message) bool {
		return slices.ContainsFunc(cohort, func(c *checkpoint.Checkpoint) bool {
			return c.Block < m.BlockNumber && takes(c.Sender, m)
		})
	})
	hash, unknown := s.hashAt(ctx, to)
	if err := cmp.Or(err, unknown); err != nil {
		return err
	}
	var writes errgroup.Group
	writes.SetLimit(writers)
	for _, c := range cohort {
		// The write holds only for the revision at which the scan began, so it undoes no rewind.
		writes.Go(func() error {
			next := *c
			next.Cover(checkpoint.Range{From: c.Block + 1, To: to})
			next.Block, next.Hash = to, hash
			won, err := s.Checkpoints.Put(ctx, &next)
			if won {
				*c = next
			}
			return err
		})
	}
	return writes.Wait()
}
