package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/bus"
)

const (
	// maxOlderIDs is how many of the oldest live records a checkpoint names, so that a few which wait for
	// days do not make every start read those days.
	maxOlderIDs = 2048
	// checkpointEvery is how many revisions a start may have to read for want of a newer checkpoint.
	checkpointEvery = 2000
)

// Prime fills an empty view up to the last checkpoint. Follow goes on from there.
func (l *JetStream) Prime(ctx context.Context, s *Store) error {
	// Whatever changes after the checkpoint is read comes again when the log is followed.
	checkpoint, err := checkpoints.Fetch(ctx, s, Only)
	if err != nil {
		return err
	}
	for next := uint64(1); ; {
		document, err := l.askLeader(ctx, query{Sequence: next, NextFor: bus.RecordStored + documentPrefix + ">"})
		if err != nil {
			return err
		}
		if document.Revision == 0 {
			break
		}
		s.View.learn(nil, []Message{document})
		next = document.Revision + 1
	}
	if _, err := s.readLog(ctx, checkpoint.Value.OlderIds, true); err != nil {
		return err
	}
	messages, err := l.Read(ctx, checkpoint.Value.OlderMessages, true)
	if err != nil {
		return err
	}
	s.View.mu.Lock()
	defer s.View.mu.Unlock()
	for _, message := range messages {
		if message.Revision == 0 {
			continue
		}
		if err := s.View.applyValue(message); errors.Is(err, ErrNewerFormat) {
			return err
		}
	}
	s.View.position = max(checkpoint.Value.FromSequence, 1) - 1
	return nil
}

// Checkpoint stores where the live records are, if the log has grown enough since the last time.
func (s *Store) Checkpoint(ctx context.Context) error {
	checkpoint := checkpoints.Get(s, Only)
	position := s.View.Position()
	// Making one sorts the live records, so many of those make it rarer.
	if position < checkpoint.Revision+checkpointEvery+uint64(s.View.size()) || s.View.missedNewerFormat.Load() {
		return nil
	}
	// The live ones are listed first, so a record that ends meanwhile is among the tracked, or past the position.
	live := Refs(s.View.Select(func(*Entry) bool { return true }))
	records, values := s.View.trackedRefs()
	olderIDs, from := oldest(append(live, records...), position+1)
	olderKeys, from := oldest(values, from)
	checkpoint.Value = &recordpb.LiveCheckpoint{FromSequence: from, OlderIds: olderIDs, OlderMessages: olderKeys}
	checkpoint.Value.Archived = s.Marked()
	// The next start must meet what has no alert yet.
	for _, damage := range s.View.Unreported() {
		if strings.HasPrefix(damage.Key, recordPrefix) || s.View.trackerOf(damage.Key) != nil {
			checkpoint.Value.FromSequence = min(checkpoint.Value.FromSequence, damage.Revision)
		}
	}
	_, err := checkpoints.Put(ctx, s, checkpoint)
	return err
}

// oldest names the values that were stored before a revision. If they are too many, it lowers that revision.
func oldest(open []Ref, before uint64) (names []string, from uint64) {
	slices.SortFunc(open, func(a, b Ref) int { return cmp.Compare(a.Revision, b.Revision) })
	for _, ref := range slices.Compact(open) {
		if ref.Revision >= before {
			break
		}
		if len(names) == maxOlderIDs {
			return names, ref.Revision
		}
		names = append(names, ref.ID)
	}
	return names, before
}
