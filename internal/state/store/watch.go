package store

import (
	"context"
	"errors"
	"sync"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
)

// ErrBehind ends a watch whose reader has left too many changes waiting.
var ErrBehind = errors.New("the watch fell too far behind")

// Topic is what a watch is of: one record by its ID alone, or a client's records.
type Topic struct {
	ID, Client string
	// EndedOnly leaves out a client's records that have not ended.
	EndedOnly bool
}

// Watcher receives the revisions that the view learns of. A revision that is superseded before the view
// sees it is skipped, so the last one always comes.
type Watcher struct {
	view  *View
	topic Topic
	limit int
	wake  chan struct{}

	mu sync.Mutex
	// waiting is no channel, which would take the memory of the limit from the start.
	waiting []Versioned
	behind  bool
}

// watchers are kept by topic, so that a change costs nothing for those that it does not concern.
type watchers map[Topic]map[*Watcher]struct{}

// Watch starts a Watcher, which the caller must stop. Up to limit changes wait for its reader.
func (v *View) Watch(topic Topic, limit int) *Watcher {
	watcher := &Watcher{view: v, topic: topic, limit: limit, wake: make(chan struct{}, 1)}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.watchers[topic] == nil {
		v.watchers[topic] = map[*Watcher]struct{}{}
	}
	v.watchers[topic][watcher] = struct{}{}
	return watcher
}

// Stop ends the watch.
func (w *Watcher) Stop() {
	w.view.mu.Lock()
	defer w.view.mu.Unlock()
	w.view.watchers.remove(w)
}

// Next waits for a change. After those that had room, it fails with ErrBehind if one had none.
func (w *Watcher) Next(ctx context.Context) (Versioned, error) {
	for ctx.Err() == nil {
		if record, err := w.take(); record.Record != nil || err != nil {
			return record, err
		}
		select {
		case <-w.wake:
		case <-ctx.Done():
		}
	}
	return Versioned{}, ctx.Err()
}

func (w *Watcher) take() (record Versioned, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case len(w.waiting) > 0:
		record, w.waiting[0] = w.waiting[0], Versioned{}
		w.waiting = w.waiting[1:]
	case w.behind:
		err = ErrBehind
	}
	return record, err
}

// add reports false if the reader is too far behind.
func (w *Watcher) add(record Versioned) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.behind = len(w.waiting) >= w.limit
	if !w.behind {
		w.waiting = append(w.waiting, record)
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
	return !w.behind
}

func (all watchers) remove(w *Watcher) {
	delete(all[w.topic], w)
	if len(all[w.topic]) == 0 {
		delete(all, w.topic)
	}
}

func (all watchers) offer(record Versioned) {
	all.offerTo(Topic{ID: record.ID()}, record)
	all.offerTo(Topic{Client: record.Client}, record)
	if lifecycle.Terminal(record.Transaction.State) {
		all.offerTo(Topic{Client: record.Client, EndedOnly: true}, record)
	}
}

func (all watchers) offerTo(topic Topic, record Versioned) {
	for watcher := range all[topic] {
		if !watcher.add(record) {
			all.remove(watcher)
		}
	}
}
