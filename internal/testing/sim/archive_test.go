package sim

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	// Every archiveEvery-th seed has an archive.
	archiveEvery  = 4
	tombstoneLife = 200 * time.Millisecond

	archiveDown fault = "archive outage"

	leftTheLog   = "record that leaves the log"
	cameBack     = "record that comes back from the archive"
	repeatStored = "repeat that is stored as its record leaves"
)

// modelArchive is the SQL database, without faults.
type modelArchive struct {
	rows  map[string]store.Ended
	round int64
}

func (a *modelArchive) Find(_ context.Context, _ store.Owner, ids []string) (map[string]store.Message, error) {
	found := map[string]store.Message{}
	for _, id := range ids {
		if row, ok := a.rows[id]; ok {
			found[id] = store.Message{Revision: row.Revision, Data: row.Data}
		}
	}
	return found, nil
}

func (a *modelArchive) Keep(_ context.Context, _ store.Owner, records []store.Ended) (int64, error) {
	for _, record := range records {
		old, known := a.rows[record.ID()]
		if !known || (old.Revision < record.Revision && sameBirth(old.Record, record.Record)) {
			a.rows[record.ID()] = record
		}
	}
	a.round++
	return a.round, nil
}

func (w *world) openArchive() {
	w.archive = &modelArchive{rows: map[string]store.Ended{}}
	w.operator.Archive = w.archive
	if w.chance(0.5) {
		at := w.between(0, w.healAt)
		spell := min(w.between(time.Second, w.healAt/3), w.healAt-at)
		w.after(at, func() {
			w.count(string(archiveDown))
			w.spells[archiveDown] = w.now + spell
		})
	}
}

// remoteArchive is the store.Archive of a process.
type remoteArchive struct{ *process }

func (r remoteArchive) Find(ctx context.Context, owner store.Owner, ids []string) (map[string]store.Message, error) {
	var found map[string]store.Message
	// Favouring this call with faults stalls a request between its look and its write, which is the race.
	if err := r.call(archiveDown, writing, func() { found, _ = r.archive.Find(ctx, owner, ids) }); err != nil {
		return nil, err
	}
	return found, nil
}

func (r remoteArchive) Keep(ctx context.Context, owner store.Owner, records []store.Ended) (round int64, err error) {
	err = r.call(archiveDown, writing, func() { round, _ = r.archive.Keep(ctx, owner, records) })
	return round, err
}

func sameBirth(a, b *recordpb.Record) bool {
	return proto.Equal(a.Transaction.CreatedAt, b.Transaction.CreatedAt)
}

// useArchive has every orchestrator move records out as soon as they are settled.
func (p *process) useArchive(services []string) {
	p.flow.Archive = remoteArchive{p}
	p.spawn("archiver", func(t *task) {
		ctx, marked := context.Background(), false
		for {
			t.sleep(p.between(200*time.Millisecond, time.Second))
			_ = p.flow.ForgetDeparted(ctx)
			if !slices.Contains(services, "orchestrator") {
				continue
			}
			if due := p.log.mayLeave(); len(due) > 0 && marked {
				_ = p.flow.Depart(ctx, due)
			} else if len(due) > 0 {
				marked = p.flow.Mark(ctx) == nil
			}
		}
	})
}

// mayLeave returns the settled records and the anchors. Signed bytes stay, since their repeats do no harm, and the
// witness would take one for a second payment.
func (l *recordLog) mayLeave() (due []store.Message) {
	for _, id := range slices.Sorted(maps.Keys(l.w.witness.records)) {
		r, revision := l.w.witness.records[id], l.newest[store.RecordKey(id)]
		if revision == 0 || l.w.witness.repeats[id] || lifecycle.IsRaw(r) || !lifecycle.Settled(r) {
			continue
		}
		if m := l.entries[revision-1].Message; !m.Expires() {
			due = append(due, m)
		}
	}
	return due
}

// expire removes a tombstone, after which its key is as if it had never been written.
func (l *recordLog) expire(m store.Message) {
	l.w.after(tombstoneLife, func() {
		if l.newest[m.Key] == m.Revision {
			l.entries[m.Revision-1].supersededBy = m.Revision
			delete(l.newest, m.Key)
		}
	})
}

// sawArchiving judges a write that has to do with the archive, and reports whether that is all there is to it.
func (wt *witness) sawArchiving(id string, m store.Message) bool {
	old := wt.records[id]
	if m.Departed() {
		must(wt.store.View.Follow(m))
		row, kept := wt.w.archive.rows[id]
		if !kept || !proto.Equal(row.Transaction, old.Transaction) {
			wt.w.fail("guarantee 1: %s leaves the log, and the archive does not have it as it is", id)
		}
		wt.w.count(leftTheLog)
		wt.left[id] = true
		delete(wt.repeats, id)
		return true
	}
	record, err := store.RecordOf(m)
	must(err)
	switch {
	case !wt.left[id]:
		return false
	case wt.repeats[id]:
		wt.w.fail("guarantees 1 and 7: %s has ended and left the log, and its repeat goes on as %s", id,
			record.Transaction.State)
	case sameBirth(old, record.Record) && ended(record.Record):
		wt.w.count(cameBack)
		delete(wt.left, id)
		return false
	default:
		wt.w.count(repeatStored)
		wt.repeats[id] = true
	}
	return true
}
