package store

import "github.com/txmesh/txmesh/internal/core/lifecycle"

// chainView indexes one chain's live records, so that no recurring question has to go through all that wait.
type chainView struct {
	classes map[Class]*ring
	// live counts them all, and backlog those that wait to be planned.
	live, backlog int
	changes       uint64
	flying        map[string]*Entry
	// lanes is flying in order, or nil after a change.
	lanes []Lane
	// expiring holds those that can expire. None does before firstExpiry.
	expiring    map[string]*Entry
	firstExpiry int64
	// unblocked holds those that await a transaction which was not live when it was last looked for.
	unblocked map[string]*Entry
	// arriving is a lone record that this process is creating, while its write is under way.
	arriving *lifecycle.Record
	changed  signal
}

// shortBacklog is how many records of a backlog are kept whole, which spares the planner a read while it keeps up.
const shortBacklog = 64

func (v *View) chain(name string) *chainView {
	if v.chains[name] == nil {
		v.chains[name] = &chainView{
			classes:   map[Class]*ring{},
			flying:    map[string]*Entry{},
			expiring:  map[string]*Entry{},
			unblocked: map[string]*Entry{},
		}
	}
	return v.chains[name]
}

// add indexes a live record that has no entry.
func (v *View) add(record Versioned) {
	entry, class := entryOf(record), classOf(record.Record)
	c := v.chain(class.Chain)
	if c.classes[class] == nil {
		c.classes[class] = newRing(class)
	}
	c.classes[class].append(entry)
	c.live++
	c.changes++
	entry.change = c.changes
	v.entries[entry.ID] = entry
	if entry.Expires != 0 {
		c.expiring[entry.ID] = entry
		c.firstExpiry = min(c.firstExpiry, entry.Expires)
	}
	switch class.Stage {
	case lifecycle.ToWait:
		v.await(entry)
	case lifecycle.ToPlan:
		if c.backlog < shortBacklog {
			entry.record = record.Record
		}
		c.backlog++
	case lifecycle.InPack:
		// Far more can wait for finality than for a block.
		if class.State < lifecycle.Mined {
			entry.record = record.Record
		}
	default:
		entry.record, entry.nonce = record.Record, place(record)
		c.flying[entry.ID] = entry
		c.lanes = nil
	}
}

// drop undoes add.
func (v *View) drop(entry *Entry) {
	c := v.chain(entry.Chain)
	class := c.classes[*entry.Class]
	class.remove(entry)
	if class.length == 0 {
		delete(c.classes, class.class)
	}
	c.live--
	v.keptBytes -= len(entry.data)
	entry.data = nil
	delete(v.entries, entry.ID)
	delete(c.expiring, entry.ID)
	switch entry.Stage {
	case lifecycle.ToWait:
		v.stopAwaiting(entry)
	case lifecycle.ToPlan:
		c.backlog--
	case lifecycle.InPack:
	default:
		delete(c.flying, entry.ID)
		c.lanes = nil
	}
}
