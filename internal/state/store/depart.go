package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/core/recordpb"
)

// The record stream lets nobody delete a message. A record leaves it by being replaced with a tombstone, which NATS
// removes after tombstoneLife. An anchor says the same, and stays until it is replaced.
const (
	tombstone     = magic + string(rune(archiving))
	anchorValue   = tombstone + "\x00"
	tombstoneLife = 2 * time.Second
)

// Departed reports whether a message stands for a record that is in the archive alone.
func (m Message) Departed() bool {
	return m.Expires() || (string(m.Data) == anchorValue && strings.HasPrefix(m.Key, recordPrefix))
}

// Expires reports whether the log is to remove the message soon after it is written.
func (m Message) Expires() bool {
	return string(m.Data) == tombstone && strings.HasPrefix(m.Key, recordPrefix)
}

func anchorFor(id string, replaced uint64) Message {
	return Message{Key: recordPrefix + id, Revision: replaced, Data: []byte(anchorValue)}
}

// Mark lets records leave the log. From then on, the releases that know no archive cannot open the store, and a
// process without one serves nothing.
func (s *Store) Mark(ctx context.Context) error {
	checkpoint, err := checkpoints.Fetch(ctx, s, Only)
	if err != nil {
		return err
	}
	mark, err := Archives.Fetch(ctx, s, Only)
	if err != nil || (checkpoint.Value.Archived && mark.Revision != 0) {
		return err
	}
	checkpoint.Value.Archived = true
	return s.PutAll(ctx, checkpoint, mark)
}

// Depart moves settled records out of a marked store, and has anchors expire. It fails with ErrRival, and moves none,
// if one has changed. It takes fewer than one batch of Write holds.
func (s *Store) Depart(ctx context.Context, messages []Message) error {
	mark, err := Archives.Fetch(ctx, s, Only)
	if err != nil {
		return err
	}
	var records []Ended
	tombstones := make([]Message, len(messages))
	for i, message := range messages {
		record, err := RecordOf(message)
		if err != nil {
			return err
		}
		if record.Record != nil {
			records = append(records, Ended{record, message.Data})
		}
		tombstones[i] = Message{Key: message.Key, Revision: message.Revision, Data: []byte(tombstone)}
		mark.Value.Through = max(mark.Value.Through, message.Revision)
	}
	if mark.Value.Round, err = s.Archive.Keep(ctx, s.Owner(), records); err != nil {
		return err
	}
	mark.Value.Tombstones += uint64(len(tombstones))
	// The mark goes last, since a reader waits for the log's last message, which therefore must not expire.
	last, err := mark.message()
	if err != nil {
		return err
	}
	revisions, err := s.Log.Write(ctx, append(tombstones, last), true)
	if err == nil && revisions[0] == 0 {
		return ErrRival
	}
	return err
}

// departures tells whether a view has been shown every tombstone. One that lags can miss both a record's end and its
// tombstone, and would hold the record as live for ever.
type departures struct {
	shown uint64
	// missedThrough is the last revision that may have left unseen, or 0.
	missedThrough uint64
}

func (d *departures) follow(message Message) {
	if message.Expires() {
		d.shown++
	}
	if message.Key != Archives.key(Only) {
		return
	}
	mark := new(recordpb.Archive)
	if Decode(message, mark) == nil && mark.Tombstones != d.shown {
		d.shown = mark.Tombstones
		d.missedThrough = max(d.missedThrough, mark.Through)
	}
}

// departed forgets a record that the log was found not to have, at some moment after a revision was written.
func (v *View) departed(id string, revision uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.forget(id, revision)
}

// ForgetDeparted drops from the view the records that have left the log unseen. Call it every so often.
func (s *Store) ForgetDeparted(ctx context.Context) error {
	s.View.mu.RLock()
	before := s.View.departures
	s.View.mu.RUnlock()
	if before.missedThrough == 0 {
		return nil
	}
	suspects, _ := s.View.trackedRefs()
	suspects = append(suspects, Refs(s.View.Select(func(*Entry) bool { return true }))...)
	var ids []string
	for _, ref := range suspects {
		if ref.Revision <= before.missedThrough {
			ids = append(ids, ref.ID)
		}
	}
	slices.Sort(ids)
	for chunk := range slices.Chunk(slices.Compact(ids), batchMessages) {
		if _, err := s.readLog(ctx, chunk, true); err != nil {
			return err
		}
	}
	s.View.mu.Lock()
	defer s.View.mu.Unlock()
	if s.View.departures == before {
		s.View.departures.missedThrough = 0
	}
	return nil
}
