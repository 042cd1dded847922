package store

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
)

// View is one process's picture of every live record, document and tracked value. It follows the log, so it may lag;
// what is decided from it is stored by compare-and-set, which fails if it did.
type View struct {
	mu sync.RWMutex
	// position is the last revision that following the log has shown.
	position uint64
	// missedNewerFormat is set once a value in a newer format is passed over. Such a view cannot say what is live.
	missedNewerFormat atomic.Bool
	entries           map[string]*Entry
	// followers has the waiting entries, by the id of each transaction that they await.
	followers map[string]map[*Entry]struct{}
	// ended keeps records that were seen to end ahead of position from coming back as older revisions.
	ended     map[string]uint64
	chains    map[string]*chainView
	documents map[string]map[string]Message
	tracked   map[AnyTracker]*tracked
	// damaged has the values that are set aside, by their keys, until they are reported.
	damaged    map[string]Damage
	departures departures
	endings    endings
	// keptBytes is the size of the entries' data.
	keptBytes int
	// writing has what this process is storing, by its key, until following the log shows it.
	writing map[string]*written
	// tap is nil unless Changes is reading along.
	tap      chan change
	moved    signal
	watchers watchers
}

// signal is a channel that is closed at the next change, made only if someone waits.
type signal struct{ next chan struct{} }

func (s *signal) wait() <-chan struct{} {
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) fire() {
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

func newView(trackers []AnyTracker) *View {
	v := &View{
		entries:   map[string]*Entry{},
		followers: map[string]map[*Entry]struct{}{},
		ended:     map[string]uint64{},
		chains:    map[string]*chainView{},
		documents: map[string]map[string]Message{},
		tracked:   map[AnyTracker]*tracked{},
		damaged:   map[string]Damage{},
		writing:   map[string]*written{},
		watchers:  watchers{},
	}
	for _, tracker := range trackers {
		v.tracked[tracker] = tracker.track()
	}
	return v
}

// Follow shows the view the log's next message. An error means that the message was passed over.
func (v *View) Follow(message Message) (err error) {
	var record Versioned
	isRecord := strings.HasPrefix(message.Key, recordPrefix)
	if isRecord && !message.Departed() {
		record, err = v.recordIn(message)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case record.Record != nil:
		v.applyRecord(record)
	case !isRecord:
		err = v.applyValue(message)
		v.departures.follow(message)
	case message.Departed():
		v.forget(strings.TrimPrefix(message.Key, recordPrefix), message.Revision)
		v.departures.follow(message)
	case errors.Is(err, ErrGarbage):
		// No write can follow garbage, so a record that it has replaced must not keep its place in a lane.
		v.forget(strings.TrimPrefix(message.Key, recordPrefix), message.Revision)
	}
	if isRecord && !message.Departed() {
		v.keep(message)
	}
	v.noteDamage(message, err)
	if errors.Is(err, ErrNewerFormat) {
		v.missedNewerFormat.Store(true)
	}
	v.position = max(v.position, message.Revision)
	if id := strings.TrimPrefix(message.Key, recordPrefix); v.ended[id] <= v.position {
		delete(v.ended, id)
	}
	v.pass(message, record, err)
	v.moved.fire()
	return err
}

// maxKeptBytes bounds the stored bytes that a view keeps of the records that it does not hold whole.
const maxKeptBytes = 16 << 20

// keep holds on to a record's message where that is likely to spare a read.
func (v *View) keep(message Message) {
	entry := v.entries[strings.TrimPrefix(message.Key, recordPrefix)]
	switch {
	case entry == nil || entry.Revision < message.Revision:
		v.endings.add(message)
	case entry.Revision > message.Revision, entry.record != nil, entry.data != nil:
	case entry.Stage != lifecycle.ToWait && v.keptBytes+len(message.Data) <= maxKeptBytes:
		entry.data = message.Data
		v.keptBytes += len(message.Data)
	}
}

func (v *View) revisionOf(id string) uint64 {
	if entry := v.entries[id]; entry != nil {
		return entry.Revision
	}
	return v.ended[id]
}

// learn takes in what was read or written ahead of the log. What is not ahead has been shown or superseded.
func (v *View) learn(records []Versioned, documents []Message) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, record := range records {
		if record.Record != nil && record.Revision > v.position {
			v.applyRecord(record)
		}
	}
	for _, document := range documents {
		// Other values are written together with documents, and no view holds those.
		if document.Revision != 0 && strings.HasPrefix(document.Key, documentPrefix) {
			v.noteDamage(document, v.applyDocument(document))
		}
	}
}

// Presume has this view alone show records with tries that are not stored, until their next revisions. It returns those
// that were still at the revisions which their tries were planned on.
func (v *View) Presume(records []Versioned) (presumed []Versioned) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, record := range records {
		if entry := v.entries[record.ID()]; entry != nil && entry.Revision == record.Revision {
			v.drop(entry)
			v.add(record)
			presumed = append(presumed, record)
		}
	}
	return presumed
}

// applyValue takes in anything but a record. What no view holds is only checked.
func (v *View) applyValue(message Message) error {
	if strings.HasPrefix(message.Key, documentPrefix) {
		return v.applyDocument(message)
	}
	if tracker := v.trackerOf(message.Key); tracker != nil {
		return v.trackValue(tracker, message)
	}
	return skim(message, new(emptypb.Empty))
}

func (v *View) applyDocument(message Message) error {
	kind, name, _ := strings.Cut(strings.TrimPrefix(message.Key, documentPrefix), ".")
	known := v.documents[kind][name]
	err := checkDocument(kind, message)
	if errors.Is(err, ErrGarbage) {
		// The last good value takes the garbage's revision, so that the next write wins.
		message.Data = known.Data
	} else if err != nil {
		return err
	}
	if v.documents[kind] == nil {
		v.documents[kind] = map[string]Message{}
	}
	if message.Revision > known.Revision {
		v.documents[kind][name] = message
		for _, chain := range v.chains {
			chain.changed.fire()
		}
	}
	return err
}

func (v *View) forget(id string, before uint64) {
	v.trackRecord(id, Versioned{Revision: before})
	entry := v.entries[id]
	if entry == nil || entry.Revision > before {
		return
	}
	v.drop(entry)
	v.unblock(id)
	v.chain(entry.Chain).changed.fire()
}

func (v *View) applyRecord(record Versioned) {
	id, tx := record.ID(), record.Transaction
	if record.Revision <= v.revisionOf(id) || record.AliasOf != "" {
		return
	}
	v.watchers.offer(record)
	v.trackRecord(id, record)
	v.chain(tx.Chain).changed.fire()
	if old := v.entries[id]; old != nil {
		v.drop(old)
	}
	if lifecycle.Next(record.Record) == lifecycle.Done {
		v.ended[id] = record.Revision
		v.unblock(id)
	} else {
		v.add(record)
	}
}
