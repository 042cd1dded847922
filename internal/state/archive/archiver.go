package archive

import (
	"context"
	"errors"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	archiveEvery = 500 * time.Millisecond
	// departBatch leaves room for the mark in one atomic write.
	departBatch = 250
	// departFor is how long records leave before the next are copied.
	departFor = time.Second
	// markAhead gives every process time to see the mark before the first record leaves.
	markAhead = time.Second
	// alertAfter keeps a database's restart from raising an alert.
	alertAfter = 3 * time.Second
)

// Archiver copies records as they end, and has the settled ones leave NATS. Two at once are safe.
type Archiver struct {
	*Books
	Flow *flow.Flow
	// After is how long a settled record stays in NATS.
	After time.Duration
	// Announced returns a test of whether all of a record's events are published.
	Announced func(context.Context) (func(store.Versioned) bool, error)
	// Administers says that this process may change NATS' streams.
	Administers bool

	// passed is the revision up to which the log has no record that may leave.
	passed   uint64
	prepared bool
}

// Run returns when ctx ends.
func (a *Archiver) Run(ctx context.Context) {
	for workedAt, pause := time.Now(), time.Duration(0); bus.Sleep(ctx, pause); {
		more, err := a.Step(ctx)
		pause = archiveEvery
		if more {
			pause = time.Millisecond
		}
		var cause string
		switch {
		case err == nil, errors.Is(err, errRestoring), errors.Is(err, store.ErrRival):
			workedAt = time.Now()
		case ctx.Err() != nil, time.Since(workedAt) < alertAfter && !errors.Is(err, store.ErrWrongArchive):
			continue
		default:
			cause = err.Error()
		}
		trouble := alert.Trouble{Kind: alert.ArchiveDown, Cause: cause}
		if errors.Is(err, store.ErrWrongArchive) {
			trouble.Kind = alert.ArchiveWrong
		}
		var troubles []alert.Trouble
		if cause != "" {
			troubles = append(troubles, trouble)
		}
		if err := alert.Reconcile(ctx, a.Flow, "", troubles, alert.ArchiveDown, alert.ArchiveWrong); err != nil {
			a.Flow.Log.Debug("the archive's alert is not stored", "error", err)
		}
	}
}

// Step copies all that has ended, and moves some of what is due. It reports whether more is.
func (a *Archiver) Step(ctx context.Context) (more bool, err error) {
	if err := a.CatchUp(ctx); err != nil {
		return false, err
	}
	// A restored mesh stands still until it is recovered.
	for _, recovery := range store.Recoveries.All(a.Store) {
		if recovery.Stage == store.Restored {
			return false, nil
		}
	}
	old, err := a.Records.StoredBefore(ctx, a.Flow.Now().Add(-a.After))
	for started := time.Now(); err == nil && a.passed < old; {
		if more, err = a.departNext(ctx, old); !more || time.Since(started) > departFor {
			break
		}
	}
	return more, err
}

// departNext moves the next records up to a revision. A record that it passes over has work ahead, and comes again at
// a later revision.
func (a *Archiver) departNext(ctx context.Context, old uint64) (more bool, err error) {
	messages, more, err := a.Records.After(ctx, a.passed, departBatch)
	if err != nil || len(messages) == 0 || messages[0].Revision > old {
		return false, err
	}
	announced, err := a.Announced(ctx)
	if err != nil {
		return false, err
	}
	passed := a.passed
	var due []store.Message
	for _, message := range messages {
		record, _ := store.RecordOf(message)
		settled := record.Record != nil && lifecycle.Settled(record.Record) && !message.IsProbe()
		if message.Revision > old || (settled && !announced(record)) {
			more = false
			break
		}
		if settled || (message.Departed() && !message.Expires()) {
			due = append(due, message)
		}
		passed = message.Revision
	}
	if len(due) > 0 {
		if err := a.prepare(ctx); err != nil {
			return false, err
		}
		if err := a.Depart(ctx, due); err != nil {
			return false, err
		}
	}
	a.passed = passed
	return more, nil
}

var errNoTombstones = errors.New("no record can leave NATS until its stream allows that; as the operator, run: " +
	"txmesh archive prepare")

// prepare marks the store before its first record leaves.
func (a *Archiver) prepare(ctx context.Context) error {
	if a.prepared {
		return nil
	}
	if a.Administers {
		if err := a.Records.AllowTombstones(ctx); err != nil {
			return errors.Join(errNoTombstones, err)
		}
	} else if allowed, err := a.Records.TakesTombstones(ctx); err != nil {
		return err
	} else if !allowed {
		return errNoTombstones
	}
	first := !a.Marked()
	if err := a.Mark(ctx); err != nil {
		return err
	}
	if first {
		a.Flow.Log.Info("settled records now leave NATS, so this mesh needs its archive", "archive", a.DB.Name)
		bus.Sleep(ctx, markAhead)
	}
	if a.Administers {
		if err := a.Records.DropLists(ctx); err != nil {
			a.Flow.Log.Warn("the old lists stay in NATS", "error", err)
		}
	}
	a.prepared = true
	return nil
}
