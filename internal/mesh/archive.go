package mesh

import (
	"context"
	"errors"

	"github.com/txmesh/txmesh/internal/api/events"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/store"
)

// openArchive reaches no database yet.
func (m *Mesh) openArchive() error {
	db, err := archive.Open(m.Config)
	if db != nil {
		m.closers = append(m.closers, db.Close)
	}
	m.Books = archive.New(m.Store, m.Records, db)
	return err
}

// checkArchive keeps services from starting without their mesh's archive. One that is only down stops no start, since
// what is in flight goes on without it.
func (m *Mesh) checkArchive(ctx context.Context) error {
	_, err := m.Books.Check(ctx)
	switch {
	case errors.Is(err, store.ErrWrongArchive) && !m.Restoring():
		return errors.Join(err, errors.New("correct archive.url, or bring back the newest copy of the archive; if its "+
			"records are lost for good, see: txmesh archive accept --help"))
	case errors.Is(err, store.ErrNoArchive), errors.Is(err, store.ErrNewerFormat):
		return err
	case err != nil:
		m.Log.Warn("the archive does not answer", "error", err)
	}
	return nil
}

// archiveAnswers fails while no new request can be told from a repeat.
func (m *Mesh) archiveAnswers(ctx context.Context) error {
	if _, err := m.Books.Check(ctx); m.Marked() || errors.Is(err, store.ErrWrongArchive) {
		return err
	}
	return nil
}

// watchDepartures keeps the view free of records that have left. It fails once they do and this process has no archive.
func (m *Mesh) watchDepartures(ctx context.Context) error {
	for bus.Sleep(ctx, retryPause) {
		if m.Books.DB == nil && m.Marked() {
			return store.ErrNoArchive
		}
		if err := m.ForgetDeparted(ctx); err != nil {
			m.Log.Debug("looking for records that have left", "error", err)
		}
	}
	return nil
}

// archiver returns the orchestrator's work on the archive, or nil if there is none.
func (m *Mesh) archiver(publisher events.Publisher) *archive.Archiver {
	if m.Books.DB == nil {
		return nil
	}
	return &archive.Archiver{
		Books:       m.Books,
		Flow:        m.Flow,
		After:       m.Config.Archive.After,
		Announced:   publisher.Announced,
		Administers: m.Config.NATS.User == "",
	}
}
