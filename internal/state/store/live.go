package store

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
)

// Lane is the records that have a try with one signer: in nonce order, and then those with no nonce yet.
// It is shared, and must not be changed.
type Lane struct {
	Signer  string
	Records []Versioned
}

// Unmined returns the lane's records that are signed and undecided, in nonce order.
func (l Lane) Unmined() []Versioned {
	var unmined []Versioned
	for _, record := range l.Records {
		if lifecycle.Unmined(record.Record) {
			unmined = append(unmined, record)
		}
	}
	return unmined
}

// Holds reports whether one of the lane's records has this nonce.
func (l Lane) Holds(nonce uint64) bool {
	_, found := slices.BinarySearchFunc(l.Records, nonce, func(record Versioned, nonce uint64) int {
		return cmp.Compare(place(record), nonce)
	})
	return found
}

func place(record Versioned) uint64 {
	if record.Try.Nonce == nil {
		return math.MaxUint64
	}
	return *record.Try.Nonce
}

// Lanes returns what is in flight on a chain, by signer.
func (v *View) Lanes(name string) []Lane {
	v.mu.Lock()
	defer v.mu.Unlock()
	chain := v.chain(name)
	if chain.lanes != nil {
		return chain.lanes
	}
	// A comparison that followed the records' pointers would mostly wait for memory.
	bySigner := map[string][]*Entry{}
	for _, entry := range chain.flying {
		signer := entry.record.Try.Signer
		bySigner[signer] = append(bySigner[signer], entry)
	}
	for _, signer := range slices.Sorted(maps.Keys(bySigner)) {
		entries := bySigner[signer]
		slices.SortFunc(entries, func(a, b *Entry) int {
			return cmp.Or(cmp.Compare(a.nonce, b.nonce), cmp.Compare(a.Revision, b.Revision))
		})
		records := make([]Versioned, len(entries))
		for i, entry := range entries {
			records[i] = entry.versioned()
		}
		chain.lanes = append(chain.lanes, Lane{Signer: signer, Records: records})
	}
	return chain.lanes
}

// Flying counts the records of a chain's lanes, without putting them in order.
func (v *View) Flying(name string) int {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if chain := v.chains[name]; chain != nil {
		return len(chain.flying)
	}
	return 0
}

// Lane returns what one signer has in flight on a chain.
func (v *View) Lane(chain, signer string) Lane { return FindLane(v.Lanes(chain), signer) }

// FindLane returns a signer's lane, which is empty if lanes has none.
func FindLane(lanes []Lane, signer string) Lane {
	bySigner := func(l Lane, signer string) int { return cmp.Compare(l.Signer, signer) }
	if i, found := slices.BinarySearchFunc(lanes, signer, bySigner); found {
		return lanes[i]
	}
	return Lane{Signer: signer}
}

// Backlog returns those of a chain's records that wait to be planned and have changed since an earlier call, in the
// order of their changes. The cursor is what that call returned, or 0.
func (v *View) Backlog(name string, cursor uint64) (changed []*Entry, next uint64) {
	v.mu.Lock()
	chain := v.chain(name)
	for class, r := range chain.classes {
		if class.Stage != lifecycle.ToPlan {
			continue
		}
		// The ring's end has no change, and so stops the walk.
		for entry := r.end.before; entry.change > cursor; entry = entry.before {
			changed = append(changed, entry)
		}
	}
	next = chain.changes
	v.mu.Unlock()
	slices.SortFunc(changed, func(a, b *Entry) int { return cmp.Compare(a.change, b.change) })
	return changed, next
}

// Unplanned reports whether the view shows a record that waits to be planned.
func (v *View) Unplanned(id string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	entry := v.entries[id]
	return entry != nil && entry.Stage == lifecycle.ToPlan
}

func byRevision(a, b *Entry) int { return cmp.Compare(a.Revision, b.Revision) }

// Select returns the live records that match, in the order of their revisions. It looks at every one.
func (v *View) Select(match func(*Entry) bool) (entries []*Entry) {
	v.mu.RLock()
	for _, entry := range v.entries {
		if match(entry) {
			entries = append(entries, entry)
		}
	}
	v.mu.RUnlock()
	slices.SortFunc(entries, byRevision)
	return entries
}

// Among returns a chain's records of the classes that match, so many of each at most, in the order of their revisions.
// It costs nothing for the others. The view is locked while it asks match.
func (v *View) Among(name string, most int, match func(Class) bool) (entries []*Entry) {
	v.mu.Lock()
	for class, r := range v.chain(name).classes {
		if !match(class) {
			continue
		}
		entry := &r.end
		for range min(most, r.length) {
			entry = entry.behind
			entries = append(entries, entry)
		}
	}
	v.mu.Unlock()
	slices.SortFunc(entries, byRevision)
	return entries
}

// Expired returns a chain's records whose time has passed, in the order of their revisions.
func (v *View) Expired(name string, now time.Time) (entries []*Entry) {
	v.mu.Lock()
	defer v.mu.Unlock()
	chain := v.chain(name)
	if now.UnixNano() < chain.firstExpiry {
		return nil
	}
	chain.firstExpiry = math.MaxInt64
	for _, entry := range chain.expiring {
		chain.firstExpiry = min(chain.firstExpiry, entry.Expires)
		if Due(entry.Expires, now) {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, byRevision)
	return entries
}

func (v *View) size() int {
	v.mu.RLock()
	defer v.mu.RUnlock()
	size := len(v.entries)
	for _, t := range v.tracked {
		size += len(t.summaries)
	}
	return size
}

// Refs names entries, to load them.
func Refs(entries []*Entry) []Ref {
	refs := make([]Ref, len(entries))
	for i, entry := range entries {
		refs[i] = entry.Ref
	}
	return refs
}

// Count returns how many records of a chain are live.
func (v *View) Count(name string) int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.chain(name).live
}

// CountOf is Count for the classes that match. The view is locked while it asks match.
func (v *View) CountOf(name string, match func(Class) bool) (count int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for class, r := range v.chain(name).classes {
		if match(class) {
			count += r.length
		}
	}
	return count
}

// Busy reports whether a chain has records that are planned, or wait only for that.
func (v *View) Busy(name string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	chain := v.chains[name]
	return chain != nil && chain.backlog+len(chain.flying) > 0
}

// Tally is the live records in one state, and when the first of them entered it.
type Tally struct {
	Count int
	Since time.Time
}

// Census counts a chain's live transactions. A pack is none.
func (v *View) Census(name string) (census [lifecycle.Succeeded]Tally) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, entry := range v.entries {
		if entry.Chain != name || entry.Client == lifecycle.PackClient || uint(entry.State) >= uint(len(census)) {
			continue
		}
		tally := &census[entry.State]
		tally.Count++
		if tally.Count == 1 || entry.Entered < tally.Since.UnixNano() {
			tally.Since = time.Unix(0, entry.Entered)
		}
	}
	return census
}

// ClientOf returns the client of a live record, and nothing for any other.
func (v *View) ClientOf(id string) string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if entry := v.entries[id]; entry != nil {
		return entry.Client
	}
	return ""
}

// Has reports whether the view shows a record at this revision or a later one.
func (v *View) Has(ref Ref) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.revisionOf(ref.ID) >= max(ref.Revision, 1)
}

// Live reports whether the view shows a record that has not ended.
func (v *View) Live(id string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.entries[id] != nil
}

// Changed returns a channel that is closed when a document, or a record of the chain, next changes.
func (v *View) Changed(name string) <-chan struct{} {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.chain(name).changed.wait()
}

// Position returns the last revision that following the log has shown.
func (v *View) Position() uint64 {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.position
}

// record returns none unless the view has it whole, or its bytes.
func (v *View) record(id string) (record Versioned) {
	var data []byte
	v.mu.RLock()
	if entry := v.entries[id]; entry != nil {
		record, data = entry.versioned(), entry.data
	}
	v.mu.RUnlock()
	if record.Record != nil {
		return record
	}
	if data == nil {
		return Versioned{}
	}
	// The view has taken these bytes, so they decode.
	record, _ = decodeRecord(Message{Key: recordPrefix + id, Revision: record.Revision, Data: data})
	return record
}
