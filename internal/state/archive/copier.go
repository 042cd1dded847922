package archive

import (
	"context"
	"errors"
	"fmt"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	copyBatch = 2048
	// noteEvery is how many revisions may pass without a record's end before that is worth a write.
	noteEvery = 5000
)

// Books is a mesh's transactions, wherever they are. It is safe for concurrent use.
type Books struct {
	*store.Store
	Records *store.JetStream
	// DB is nil if this process has no archive.
	DB *DB

	// turn is held while a batch is copied, and guards the rest.
	turn chan struct{}
	// No record has ended between the archive's position, while that is noted, and read.
	noted, read uint64
	restoredNs  int64
}

// New gives the store its archive, which may be nil.
func New(s *store.Store, records *store.JetStream, db *DB) *Books {
	if db != nil {
		s.Archive = db
	}
	return &Books{Store: s, Records: records, DB: db, turn: make(chan struct{}, 1)}
}

// Check returns by how many revisions the archive is behind the log. It fails if the archive cannot serve this store.
func (b *Books) Check(ctx context.Context) (behind uint64, err error) {
	if b.DB == nil && b.Marked() {
		return 0, store.ErrNoArchive
	} else if b.DB == nil {
		return 0, nil
	}
	copied, end, err := b.positions(ctx, b.Owner())
	return end - copied, err
}

// ErrAhead means that NATS has gone back in time, and may hold as unpaid what has been paid.
var ErrAhead = fmt.Errorf("%w: it is newer than NATS, or has gone on with a restored mesh; if the files of NATS were "+
	"copied back, run: txmesh restore --copied", store.ErrWrongArchive)

// Prepare does what takes an operator's rights.
func (b *Books) Prepare(ctx context.Context) error {
	if _, err := b.Check(ctx); err != nil {
		return err
	}
	if err := b.Records.AllowTombstones(ctx); err != nil || !b.Marked() {
		return err
	}
	return b.Records.DropLists(ctx)
}

// positions returns how far the archive has copied, and where the log ends.
func (b *Books) positions(ctx context.Context, owner store.Owner) (copied, end uint64, err error) {
	status, err := b.DB.Status(ctx)
	if err == nil {
		err = b.DB.explain(status.Serves(owner))
	}
	if err == nil {
		end, err = b.Records.Length(ctx)
	}
	if err != nil {
		return 0, 0, err
	}
	if status.CopiedOf(owner) > end {
		return 0, 0, b.DB.explain(ErrAhead)
	}
	return status.CopiedOf(owner), end, nil
}

var errRestoring = errors.New("a backup is being copied in")

// CatchUp copies every record that had ended before the call. Any number of processes may do so at once.
func (b *Books) CatchUp(ctx context.Context) error {
	for goal := uint64(0); ; {
		select {
		case b.turn <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		read, end, err := b.copyNext(ctx, goal)
		<-b.turn
		if goal == 0 {
			goal = end
		}
		if err != nil || read >= goal {
			return err
		}
	}
}

// copyNext copies one batch, unless the goal is reached. It returns how far the archive is complete.
func (b *Books) copyNext(ctx context.Context, goal uint64) (read, end uint64, err error) {
	if b.Restoring() {
		return 0, 0, errRestoring
	}
	owner := b.Owner()
	copied, end, err := b.positions(ctx, owner)
	if err != nil {
		return 0, 0, err
	}
	if copied < b.noted || owner.RestoredNs != b.restoredNs {
		b.read = 0
	}
	b.noted, b.read, b.restoredNs = copied, max(b.read, copied), owner.RestoredNs
	if b.read >= end || (goal != 0 && b.read >= goal) {
		return b.read, end, nil
	}
	messages, last, err := b.next(ctx)
	if err != nil || last == b.read {
		return b.read, end, err
	}
	ended, err := endedAmong(messages)
	if err != nil {
		return 0, 0, err
	}
	// An archive that has no record stays free for a restore.
	if len(ended) > 0 || (copied > 0 && last-copied >= noteEvery) {
		if err := b.DB.Copy(ctx, owner, ended, copied, last); err != nil {
			return 0, 0, err
		}
		b.noted = last
	}
	b.read = last
	return last, end, nil
}

// next returns at least the records that ended between what has been read and a later revision.
func (b *Books) next(ctx context.Context) (messages []store.Message, last uint64, err error) {
	if messages, last = b.View.EndedAfter(b.read); last > b.read {
		return messages, last, nil
	}
	if messages, _, err = b.Records.After(ctx, b.read, copyBatch); len(messages) > 0 {
		last = messages[len(messages)-1].Revision
	}
	return messages, last, err
}

// endedAmong passes over garbage, which stays in the log, where it keeps its id from being used again.
func endedAmong(messages []store.Message) (ended []store.Ended, err error) {
	for _, message := range messages {
		record, err := store.RecordOf(message)
		if errors.Is(err, store.ErrNewerFormat) {
			return nil, err
		}
		if record.Record != nil && lifecycle.Next(record.Record) == lifecycle.Done && !message.IsProbe() {
			ended = append(ended, store.Ended{Versioned: record, Data: message.Data})
		}
	}
	return ended, nil
}
