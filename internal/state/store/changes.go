package store

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/txmesh/txmesh/internal/state/bus"
)

// written is a record with its bytes, which spare the decoding of what this process wrote itself.
type written struct {
	data []byte
	// Its revision is 0 while the write is under way.
	Versioned
}

// expect notes records that are about to be written, and returns what to call with their revisions, or with none.
func (v *View) expect(records []Versioned, messages []Message) func(revisions []uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	// Nothing would take them out of a view that follows no log.
	if v.position == 0 {
		records = nil
	}
	all := make([]written, len(records))
	for i, record := range records {
		all[i] = written{messages[i].Data, Versioned{Record: record.Record}}
		v.writing[messages[i].Key] = &all[i]
	}
	return func(revisions []uint64) {
		v.mu.Lock()
		defer v.mu.Unlock()
		for i := range all {
			if revisions != nil && revisions[i] > v.position {
				all[i].Revision = revisions[i]
			} else if v.writing[messages[i].Key] == &all[i] {
				delete(v.writing, messages[i].Key)
			}
		}
	}
}

// recordIn returns a message's record, or none if the view has that revision already and nobody reads along.
func (v *View) recordIn(message Message) (Versioned, error) {
	v.mu.Lock()
	own := v.writing[message.Key]
	same := own != nil && bytes.Equal(own.data, message.Data)
	superseded := own != nil && own.Revision != 0 && own.Revision <= message.Revision
	if same || superseded {
		delete(v.writing, message.Key)
	}
	known := v.tap == nil && v.revisionOf(strings.TrimPrefix(message.Key, recordPrefix)) >= message.Revision
	v.mu.Unlock()
	if same {
		return Versioned{Record: own.Record, Revision: message.Revision}, nil
	}
	if known {
		return Versioned{}, nil
	}
	return decodeRecord(message)
}

type change struct {
	Message
	record Versioned
}

// tapBuffer is how far a reader may fall behind the view before it has to read the log itself.
const tapBuffer = 4096

// pass gives the reader a message, or sends it to the log for one that it cannot be given.
func (v *View) pass(message Message, record Versioned, err error) {
	if v.tap == nil {
		return
	}
	holdsRecord := strings.HasPrefix(message.Key, recordPrefix) && !message.Departed()
	undecoded := err == nil && record.Record == nil && holdsRecord
	if len(v.tap) == tapBuffer || errors.Is(err, ErrNewerFormat) || undecoded {
		close(v.tap)
		v.tap = nil
		return
	}
	if record.Record != nil {
		message.Data = nil
	}
	v.tap <- change{message, record}
}

// setTap ends the last reader's turn, and returns the position after which the next gets every message.
func (v *View) setTap(tap chan change) uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.tap != nil {
		close(v.tap)
	}
	v.tap = tap
	return v.position
}

// Changes hands over each revision after a position, with its record if it is one, until take fails. A revision
// that is superseded before it is read is left out. Whenever whole is set, its successor has been handed over.
// It reads along with the view, which has room for one such reader.
func (l *JetStream) Changes(
	ctx context.Context, view *View, after uint64, take func(message Message, record Versioned, whole bool) error,
) (err error) {
	defer view.setTap(nil)
	var end uint64
	var gap bool
	next := func(message Message, record Versioned) (err error) {
		if message.Revision <= after {
			return nil
		}
		// A successor lies between its gap and the stream's end, so a stretch to the end with no gap has them all.
		gap = gap || message.Revision != after+1
		after = message.Revision
		if gap && after >= end {
			if end, err = l.Length(ctx); err != nil {
				return err
			}
			gap = false
		}
		return take(message, record, !gap && after >= end)
	}
	for err == nil {
		tap := make(chan change, tapBuffer)
		if from := view.setTap(tap); after < from {
			err = l.tail(ctx, bus.RecordStream, bus.RecordStored, after+1, func(message Message) (bool, error) {
				record, err := RecordOf(message)
				if errors.Is(err, ErrNewerFormat) {
					return false, err
				}
				return message.Revision < from, next(message, record)
			})
		}
		for open := true; open && err == nil; {
			var c change
			select {
			case c, open = <-tap:
				err = next(c.Message, c.record)
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	return err
}
