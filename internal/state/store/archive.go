package store

import (
	"context"
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
)

// Archive has the records that have ended. It is the only place of those that have left the log.
type Archive interface {
	// Find returns those of some records that it has, by their ids.
	Find(ctx context.Context, owner Owner, ids []string) (map[string]Message, error)
	// Keep makes sure that it has some records, and returns a new round that stands for having them.
	Keep(ctx context.Context, owner Owner, records []Ended) (round int64, err error)
}

// Owner is what a store expects of its archive, which fails with ErrWrongArchive unless it is that.
type Owner struct {
	Mesh string
	// RestoredNs tells the log from those that its mesh had before a restore. It is 0 for the first.
	RestoredNs int64
	// Round is the least that the archive must have.
	Round int64
}

// Ended is a record with its stored bytes.
type Ended struct {
	Versioned
	Data []byte
}

var (
	// ErrWrongArchive means that an archive answers, and cannot be believed.
	ErrWrongArchive = errors.New("it is not the archive that belongs with the records in NATS")
	// ErrNoArchive means that records may have left the log, and that this process has nowhere to look for them.
	ErrNoArchive = errors.New("archive.url: is missing, and this mesh keeps its settled transactions in an archive; " +
		"without it, a repeated request would be paid again")
)

// Marked reports whether the view shows that records may be in the archive alone.
func (s *Store) Marked() bool {
	s.View.mu.RLock()
	defer s.View.mu.RUnlock()
	return s.View.documents[string(Archives)][Only].Revision != 0
}

// Owner is as the view has it.
func (s *Store) Owner() Owner {
	mesh := Meshes.Get(s, Only).Value
	return Owner{
		Mesh:       mesh.Id,
		RestoredNs: mesh.RestoredAt.AsTime().UnixNano(),
		Round:      Archives.Get(s, Only).Value.Round,
	}
}

// find asks the archive. One that is down does not matter while nothing has ever left the log.
func (s *Store) find(ctx context.Context, ids []string) (map[string]Message, error) {
	switch {
	case len(ids) == 0:
		return nil, nil
	case s.Archive == nil && s.Marked():
		return nil, ErrNoArchive
	case s.Archive == nil:
		return nil, nil
	}
	found, err := s.Archive.Find(ctx, s.Owner(), ids)
	if err == nil || errors.Is(err, ErrWrongArchive) || s.Marked() {
		return found, err
	}
	mark, unread := Archives.Fetch(ctx, s, Only)
	if unread != nil || mark.Revision != 0 {
		return nil, err
	}
	return nil, nil
}

// fillFromArchive puts the archive's records in the places that are empty.
func (s *Store) fillFromArchive(ctx context.Context, ids []string, records []Versioned) error {
	var absent []string
	for i, record := range records {
		if record.Revision == 0 {
			absent = append(absent, ids[i])
		}
	}
	found, err := s.find(ctx, absent)
	for i, id := range ids {
		message, archived := found[id]
		if !archived || records[i].Revision != 0 {
			continue
		}
		records[i], err = FromArchive(id, message)
		if errors.Is(err, ErrGarbage) {
			s.View.NoteDamage(Message{Key: recordPrefix + id, Revision: message.Revision}, err)
			records[i], err = Versioned{Revision: message.Revision}, nil
		} else if err != nil {
			return err
		}
	}
	return err
}

// FromArchive decodes a record that the archive has.
func FromArchive(id string, message Message) (Versioned, error) {
	message.Key = recordPrefix + id
	record, err := decodeRecord(message)
	record.Archived = true
	return record, err
}

// repeats reports whether the archive has an earlier record with the same id.
func repeats(record Versioned, found map[string]Message) bool {
	message, archived := found[record.ID()]
	if !archived {
		return false
	}
	original, err := FromArchive(record.ID(), message)
	return err != nil || !proto.Equal(original.Transaction.CreatedAt, record.Transaction.CreatedAt)
}

// never is a revision that no key has, so a write that expects it loses.
const never = math.MaxInt64

// expectations returns the revision that the write of each record must replace.
func (s *Store) expectations(ctx context.Context, records []Versioned) ([]uint64, error) {
	expected := make([]uint64, len(records))
	var ids []string
	for i, record := range records {
		expected[i] = record.Revision
		if record.Archived {
			var err error
			if expected[i], err = s.anchor(ctx, record.ID()); err != nil {
				return nil, err
			}
		}
		if record.Archived || (record.Revision != 0 && lifecycle.MayBeRepeat(record.Record)) {
			ids = append(ids, record.ID())
		}
	}
	found, err := s.find(ctx, ids)
	if err != nil {
		return nil, err
	}
	var withdrawn []Message
	for i, record := range records {
		switch {
		case record.Archived && found[record.ID()].Revision != record.Revision:
			expected[i] = never
		case !record.Archived && repeats(record, found):
			withdrawn = append(withdrawn, anchorFor(record.ID(), record.Revision))
			expected[i] = never
		}
	}
	return expected, s.withdraw(ctx, withdrawn)
}

// anchor gives a record that has left the log a revision there, which a write can replace. What the archive has of it
// cannot change while that revision is the newest. It returns never if the record is back already.
func (s *Store) anchor(ctx context.Context, id string) (uint64, error) {
	newest, err := s.Log.Read(ctx, []string{recordPrefix + id}, true)
	if err != nil {
		return 0, err
	}
	if newest[0].Revision != 0 && !newest[0].Departed() {
		return never, nil
	}
	revisions, err := s.Log.Write(ctx, []Message{anchorFor(id, newest[0].Revision)}, false)
	if err != nil || revisions[0] == 0 {
		return never, err
	}
	return revisions[0], nil
}

// withdrawRepeats takes back the new records that the archive has already. They count as lost.
func (s *Store) withdrawRepeats(ctx context.Context, records, stored []Versioned) error {
	var ids []string
	for i, record := range records {
		if record.Revision == 0 && stored[i].Revision != 0 && !record.Filler {
			ids = append(ids, record.ID())
		}
	}
	found, err := s.find(ctx, ids)
	if err != nil {
		return err
	}
	var withdrawn []Message
	for i, record := range stored {
		if repeats(record, found) {
			withdrawn = append(withdrawn, anchorFor(record.ID(), record.Revision))
			stored[i].Revision = 0
		}
	}
	return s.withdraw(ctx, withdrawn)
}

func (s *Store) withdraw(ctx context.Context, anchors []Message) error {
	if len(anchors) == 0 {
		return nil
	}
	if _, err := s.Log.Write(ctx, anchors, false); err != nil {
		return fmt.Errorf("writing to NATS: %w", err)
	}
	return nil
}
