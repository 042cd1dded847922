// Package marks keeps the daily counts and the revocations where NATS users cannot reach them. A seal shows that a
// value was once true; a mark shows that it has not been put back after a newer one.
//
// A nil *Marks is a mesh with seals off, and keeps nothing.
package marks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/state/disk"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Place stores a few named values. One that is not stored is nil.
type Place interface {
	Read(ctx context.Context, name string) ([]byte, error)
	// Update replaces a value with what change makes of it, unless that is nil. It may call change again.
	Update(ctx context.Context, name string, change func([]byte) ([]byte, error)) error
}

// Marks is safe for any number of goroutines and processes.
type Marks struct {
	place Place
	// writing spares the place races within one process.
	writing sync.Mutex
}

// In returns the marks that a place keeps.
func In(place Place) *Marks { return &Marks{place: place} }

func decode(name string, data []byte, value proto.Message) error {
	if data == nil {
		proto.Reset(value)
		return nil
	}
	return store.Decode(store.Message{Key: name, Data: data}, value)
}

func (m *Marks) read(ctx context.Context, name string, value proto.Message) error {
	data, err := m.place.Read(ctx, name)
	if err == nil {
		err = decode(name, data, value)
	}
	return explain(err)
}

// update reads a mark into value, and stores it if change reports true.
func (m *Marks) update(ctx context.Context, name string, value proto.Message, change func() bool) error {
	m.writing.Lock()
	defer m.writing.Unlock()
	return explain(m.place.Update(ctx, name, func(data []byte) ([]byte, error) {
		if err := decode(name, data, value); err != nil || !change() {
			return nil, err
		}
		return store.Encode(value)
	}))
}

func explain(err error) error {
	if err != nil {
		return fmt.Errorf("the high-water marks: %w", err)
	}
	return nil
}

// Folder is a Place with a file for each value.
type Folder string

// Read needs no lock, since a file is replaced whole.
func (f Folder) Read(_ context.Context, name string) ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(string(f), name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Update returns once the value is on the disk.
func (f Folder) Update(ctx context.Context, name string, change func([]byte) ([]byte, error)) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(string(f), name+".lock"))
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	data, err := f.Read(ctx, name)
	if err == nil {
		data, err = change(data)
	}
	if err != nil || data == nil {
		return err
	}
	return disk.Write(filepath.Join(string(f), name), data)
}
