package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/shape"
)

const recordPrefix = "tx."

// Versioned is a record as of one revision. Other goroutines hold the same record, so change only a clone.
type Versioned struct {
	*lifecycle.Record
	// Revision is 0 for a record that is not stored.
	Revision uint64
	// Archived says that it has left the log. Its revision is then one that it once had.
	Archived bool
	// Presumed says that its try is not stored yet. The next write stores that too.
	Presumed bool
}

// ID is the transaction's id.
func (h Versioned) ID() string { return h.GetTransaction().GetId() }

// Ref names this revision of the record.
func (h Versioned) Ref() Ref { return Ref{ID: h.ID(), Revision: h.Revision} }

// Ref names a record and the least revision that is wanted of it.
type Ref struct {
	ID       string
	Revision uint64
}

// Store reads and writes through its view, so a process sees its own writes at once.
type Store struct {
	Log  Log
	View *View
	// Archive is nil if this process has none.
	Archive Archive
}

// New returns a store with an empty view. Something must feed the view, such as JetStream.Follow.
func New(log Log, trackers ...AnyTracker) *Store { return &Store{Log: log, View: newView(trackers)} }

// Load returns the records that refs name, in their order, each at least as new as asked for if such a
// revision exists. A record that does not exist is nil, and that answer is never stale.
func (s *Store) Load(ctx context.Context, refs []Ref) ([]Versioned, error) {
	records := make([]Versioned, len(refs))
	for i, ref := range refs {
		records[i] = s.View.record(ref.ID)
	}
	for _, fresh := range []bool{false, true} {
		var places []int
		var ids []string
		for i, ref := range refs {
			if records[i].Record == nil || records[i].Revision < ref.Revision {
				places, ids = append(places, i), append(ids, ref.ID)
			}
		}
		read, err := s.Read(ctx, ids, fresh)
		if err != nil {
			return nil, err
		}
		for i, place := range places {
			records[place] = read[i]
		}
	}
	return records, nil
}

// Read asks the log for records, and the archive for those that it lacks. Unless fresh, one may be stale or seem not to
// exist.
func (s *Store) Read(ctx context.Context, ids []string, fresh bool) ([]Versioned, error) {
	records, err := s.readLog(ctx, ids, fresh)
	if err != nil {
		return nil, err
	}
	if err := s.fillFromArchive(ctx, ids, records); err != nil {
		return nil, err
	}
	return records, nil
}

// Glance is Read for records that are about to be created unless they exist. It may miss one that has just ended, and
// the create then loses.
func (s *Store) Glance(ctx context.Context, ids []string) ([]Versioned, error) {
	if s.Archive == nil || slices.ContainsFunc(ids, s.View.Live) {
		return s.Read(ctx, ids, false)
	}
	records := make([]Versioned, len(ids))
	return records, s.fillFromArchive(ctx, ids, records)
}

// readLog returns an empty value for a record that has left, or never was.
func (s *Store) readLog(ctx context.Context, ids []string, fresh bool) ([]Versioned, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = recordPrefix + id
	}
	shown := s.View.Position()
	messages, err := s.Log.Read(ctx, keys, fresh)
	if err != nil {
		return nil, err
	}
	records := make([]Versioned, len(ids))
	for i, message := range messages {
		if message.Revision == 0 || message.Departed() {
			if fresh {
				s.View.departed(ids[i], max(shown, message.Revision))
			}
			continue
		}
		records[i], err = decodeRecord(message)
		if errors.Is(err, ErrGarbage) {
			// Garbage reads as no record, so that it stops nothing. No write can replace it, as it has a revision.
			records[i].Revision = message.Revision
			s.View.NoteDamage(message, err)
		} else if err != nil {
			return nil, err
		}
	}
	s.View.learn(records, nil)
	return records, nil
}

// RecordOf returns no record for a message that is something else.
func RecordOf(message Message) (Versioned, error) {
	if !strings.HasPrefix(message.Key, recordPrefix) || message.Departed() {
		return Versioned{}, nil
	}
	return decodeRecord(message)
}

func decodeRecord(message Message) (Versioned, error) {
	record := Versioned{Record: new(lifecycle.Record), Revision: message.Revision}
	if err := Decode(message, record.Record); err != nil {
		return Versioned{}, err
	}
	if recordPrefix+record.ID() != message.Key {
		return Versioned{}, fmt.Errorf("%s: %w", message.Key, ErrGarbage)
	}
	if err := misshapen(message, shape.Record(record.Record)); err != nil {
		return Versioned{}, err
	}
	if record.Transaction.TotalFeePaid == "" || len(record.Transaction.Attempts) > 0 {
		lifecycle.SumFees(record.Record)
	}
	return record, nil
}

// Commit stores each record that still has the revision that it was read at, and returns them in order with
// their new revisions, or 0 for those that lost. With documents or a signed pack, everything is stored or nothing is.
func (s *Store) Commit(
	ctx context.Context, now time.Time, records []Versioned, documents ...Pending,
) ([]Versioned, error) {
	expected, err := s.expectations(ctx, records)
	if err != nil {
		return nil, err
	}
	if len(documents) == 1 {
		if ahead, ok := documents[0].(Ahead); ok {
			if won, err := s.put(ctx, false, ahead); !won {
				return unstored(records), err
			}
			documents = nil
		}
	}
	stored, err := s.commit(ctx, now, records, expected, documents)
	if err != nil {
		return stored, err
	}
	return stored, s.withdrawRepeats(ctx, records, stored)
}

func unstored(records []Versioned) []Versioned {
	lost := make([]Versioned, len(records))
	for i, record := range records {
		lost[i].Record = record.Record
	}
	return lost
}

func (s *Store) commit(
	ctx context.Context, now time.Time, records []Versioned, expected []uint64, documents []Pending,
) ([]Versioned, error) {
	messages := make([]Message, 0, len(records)+len(documents))
	stamp := timestamppb.New(now)
	var listed []Versioned
	for i, record := range records {
		// A record that ended earlier keeps its time, and its place in the lists, while its dollars move on.
		tx := record.Transaction
		if record.Leg == nil || !lifecycle.Terminal(tx.State) || len(record.StepRevisions) < len(tx.History) {
			tx.UpdatedAt, listed = stamp, append(listed, record)
		}
		if record.Revision == 0 {
			tx.CreatedAt = stamp
		}
		record.StepRevisions = date(record.StepRevisions, len(tx.History), record.Revision)
		record.BankStepRevisions = date(record.BankStepRevisions, len(tx.Bank.GetHistory()), record.Revision)
		data, err := Encode(record.Record)
		if err != nil {
			return nil, err
		}
		messages = append(messages, Message{Key: recordPrefix + record.ID(), Revision: expected[i], Data: data})
	}
	// Documents go last, so a view that shows one has been shown its records.
	last, err := messagesOf(documents)
	if err != nil {
		return nil, err
	}
	messages = append(messages, last...)
	if s.Archive == nil {
		if err := s.index(ctx, stamp, listed); err != nil {
			return nil, fmt.Errorf("indexing in NATS: %w", err)
		}
	}
	written := s.View.expect(records, messages)
	hasPack := slices.ContainsFunc(records, func(r Versioned) bool { return lifecycle.IsSignedPack(r.Record) })
	over := s.View.announce(records)
	revisions, err := s.Log.Write(ctx, messages, len(documents) > 0 || hasPack)
	over()
	if err != nil {
		written(nil)
		return nil, fmt.Errorf("writing to NATS: %w", err)
	}
	written(revisions)
	stored := make([]Versioned, len(records))
	for i, revision := range revisions {
		messages[i].Revision = revision
		if i < len(records) {
			stored[i] = Versioned{Record: records[i].Record, Revision: revision}
		}
	}
	s.View.learn(stored, messages[len(records):])
	if s.Archive != nil {
		// The index only stands in for the archive, so no record waits for it, or fails with it.
		_ = s.index(ctx, stamp, listed)
	}
	if len(documents) > 0 && revisions[0] == 0 {
		return stored, s.refresh(ctx, messages[len(records):])
	}
	return stored, nil
}

// date notes which steps the revision that is being replaced was the first to hold, and adds the new ones. A
// restored record may name revisions of another log.
func date(revisions []uint64, steps int, replaced uint64) []uint64 {
	for i, revision := range revisions {
		revisions[i] = min(cmp.Or(revision, replaced), replaced)
	}
	return append(revisions, make([]uint64, max(steps-len(revisions), 0))...)
}

// refresh brings the view up to date on documents that lost.
func (s *Store) refresh(ctx context.Context, documents []Message) error {
	keys := make([]string, len(documents))
	for i, document := range documents {
		keys[i] = document.Key
	}
	messages, err := s.Log.Read(ctx, keys, true)
	if err == nil {
		s.View.learn(nil, messages)
	}
	return err
}
