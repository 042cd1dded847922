package store

import "github.com/txmesh/txmesh/internal/core/lifecycle"

// announce lets this process's planner start on a lone new record while it is being written. It returns what to call
// when the write is over.
func (v *View) announce(records []Versioned) (over func()) {
	if len(records) != 1 || records[0].Revision != 0 || lifecycle.Next(records[0].Record) != lifecycle.ToPlan {
		return func() {}
	}
	record := records[0].Record
	v.mu.Lock()
	defer v.mu.Unlock()
	chain := v.chain(record.Transaction.Chain)
	chain.arriving = record
	chain.changed.fire()
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if chain.arriving == record {
			chain.arriving = nil
		}
	}
}

// TakeArriving returns a record that is being created and may never be stored, with the entry that it would have. It
// returns each only once, and nil if there is none.
func (v *View) TakeArriving(name string) (*lifecycle.Record, *Entry) {
	v.mu.Lock()
	defer v.mu.Unlock()
	chain := v.chain(name)
	record := chain.arriving
	if record == nil {
		return nil, nil
	}
	chain.arriving = nil
	entry := entryOf(Versioned{Record: record})
	entry.Class = new(classOf(record))
	return record, entry
}
