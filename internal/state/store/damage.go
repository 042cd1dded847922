package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/shape"
)

// maxUnreported bounds what a view remembers of damaged values. The dead letters have them all.
const maxUnreported = 1024

// Damage is a stored value that is set aside.
type Damage struct {
	Key      string
	Revision uint64
	Cause    string
}

// SetAside reports whether a record is stored, and too damaged to be used. No write can replace it.
func (h Versioned) SetAside() bool { return h.Record == nil && h.Revision != 0 }

// SetAsideError tells a client of such a record.
func SetAsideError(field, id string) error {
	const format = "the record of transaction %s is damaged, and is set aside; it may have been paid, " +
		"so ask the mesh's operator before you submit it under another idempotency key"
	return fault.New(fault.Precondition, field, format, id)
}

// misshapen turns what a check of a value's shape has found into garbage.
func misshapen(message Message, flaw error) error {
	if flaw == nil {
		return nil
	}
	return fmt.Errorf("%s: %w: %w", message.Key, ErrGarbage, flaw)
}

// checkValue checks a value that has no decoder of its own.
func checkValue(message Message, value proto.Message) error {
	switch v := value.(type) {
	case *recordpb.Events:
		return shape.Events(v)
	case *recordpb.Event:
		return shape.Event(v)
	}
	return shape.Document(message.Key[strings.LastIndexByte(message.Key, '.')+1:], value)
}

// documentKinds are those whose shape a view checks before it takes them in.
var documentKinds = []interface {
	check(kind string, message Message) (matches bool, err error)
}{
	Meshes, Lanes, Spendings, Keys, APIKeys, Chains, Treasuries, Pauses, Recoveries, Banks, Announcements, Alerts,
	Floors, Bindings, Archives,
	checkpoints,
}

func (k Kind[T]) check(kind string, message Message) (bool, error) {
	if kind != string(k) {
		return false, nil
	}
	var none T
	return true, Decode(message, none.ProtoReflect().New().Interface())
}

func checkDocument(kind string, message Message) error {
	for _, k := range documentKinds {
		if matches, err := k.check(kind, message); matches {
			return err
		}
	}
	return skim(message, new(emptypb.Empty))
}

// noteDamage remembers a value if the error says that it is garbage.
func (v *View) noteDamage(message Message, err error) {
	if !errors.Is(err, ErrGarbage) || len(v.damaged) == maxUnreported {
		return
	}
	if v.damaged[message.Key].Revision < message.Revision {
		v.damaged[message.Key] = Damage{Key: message.Key, Revision: message.Revision, Cause: err.Error()}
	}
}

// NoteDamage has garbage reported that was found outside the view.
func (v *View) NoteDamage(message Message, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.noteDamage(message, err)
}

// Unreported returns the damaged values that have no alert yet, as far as this process knows.
func (v *View) Unreported() []Damage {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.SortedFunc(maps.Values(v.damaged), func(a, b Damage) int { return strings.Compare(a.Key, b.Key) })
}

// Reported notes that a damaged value has its alert.
func (v *View) Reported(damage Damage) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.damaged[damage.Key] == damage {
		delete(v.damaged, damage.Key)
	}
}
