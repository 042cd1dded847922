package store

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Tracker has a view keep a summary of each value that has work ahead for one area, such as a record whose dollars
// still move. Checkpoints name those values, so every process must give New the same trackers.
type Tracker[T any] struct {
	// OfRecord summarises a transaction's record. It returns nil if there is no work ahead.
	OfRecord func(Versioned) *T
	// OfValue does the same for the values whose keys begin with Prefix. A tracker has this or OfRecord.
	OfValue func(Message) (*T, error)
	Prefix  string
}

// AnyTracker is a Tracker, whatever its summaries are.
type AnyTracker interface{ track() *tracked }

// tracked is one view's summaries for a tracker, by the records' ids or the values' keys.
type tracked struct {
	prefix    string
	ofRecord  func(Versioned) (summary any, open bool)
	ofValue   func(Message) (summary any, open bool, err error)
	summaries map[string]summary
	// ordered is what All returned, or nil after a change.
	ordered any
}

type summary struct {
	revision uint64
	value    any
}

func (t *Tracker[T]) track() *tracked {
	return &tracked{
		prefix:    t.Prefix,
		summaries: map[string]summary{},
		ofRecord: func(record Versioned) (any, bool) {
			value := t.OfRecord(record)
			return value, value != nil
		},
		ofValue: func(message Message) (any, bool, error) {
			value, err := t.OfValue(message)
			return value, value != nil, err
		},
	}
}

// Select returns the summaries that match, in the order of their revisions.
func (t *Tracker[T]) Select(v *View, match func(*T) bool) []*T {
	return slices.DeleteFunc(slices.Clone(t.All(v)), func(value *T) bool { return !match(value) })
}

// All returns every summary, in the order of their revisions. The slice is shared, and must not be changed.
func (t *Tracker[T]) All(v *View) []*T {
	v.mu.Lock()
	defer v.mu.Unlock()
	own := v.tracked[t]
	if own.ordered == nil {
		inOrder := func(a, b summary) int { return cmp.Compare(a.revision, b.revision) }
		values := make([]*T, 0, len(own.summaries))
		for _, s := range slices.SortedFunc(maps.Values(own.summaries), inOrder) {
			values = append(values, s.value.(*T))
		}
		own.ordered = values
	}
	return own.ordered.([]*T)
}

func (t *tracked) put(name string, s summary, open bool) {
	switch {
	case t.summaries[name].revision > s.revision:
	case open:
		t.summaries[name] = s
		t.ordered = nil
	case t.summaries[name].value != nil:
		delete(t.summaries, name)
		t.ordered = nil
	}
}

// trackerOf returns nil for a key under no tracker's prefix.
func (v *View) trackerOf(key string) *tracked {
	for _, t := range v.tracked {
		if t.prefix != "" && strings.HasPrefix(key, t.prefix) {
			return t
		}
	}
	return nil
}

func (v *View) trackValue(t *tracked, message Message) error {
	value, open, err := t.ofValue(message)
	v.noteDamage(message, err)
	t.put(message.Key, summary{message.Revision, value}, open)
	return err
}

// trackRecord takes in a record's revision. One without a record is garbage, and has no work ahead.
func (v *View) trackRecord(id string, record Versioned) {
	for _, t := range v.tracked {
		if t.prefix != "" {
			continue
		}
		s, open := summary{revision: record.Revision}, false
		if record.Record != nil {
			s.value, open = t.ofRecord(record)
		}
		t.put(id, s, open)
	}
}

// trackedRefs names the records, and the other values, that have work ahead.
func (v *View) trackedRefs() (records, values []Ref) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, t := range v.tracked {
		for name, s := range t.summaries {
			if t.prefix == "" {
				records = append(records, Ref{name, s.revision})
			} else {
				values = append(values, Ref{name, s.revision})
			}
		}
	}
	return records, values
}
