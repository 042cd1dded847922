package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/state/store"
)

// farBehind is more revisions than a busy mesh writes between two copies.
const farBehind = 50_000

func (r *Report) archive(ctx context.Context, m *mesh.Mesh) {
	const subject = "archive"
	behind, err := m.Books.Check(ctx)
	switch {
	case errors.Is(err, store.ErrNoArchive):
		r.fail(subject, err.Error(), "give every process the same archive.url")
		return
	case errors.Is(err, store.ErrWrongArchive):
		r.fail(subject, err.Error(), "correct archive.url, or bring back the newest copy of the archive; if its records "+
			"are lost for good, see: txmesh archive accept --help")
		return
	case err != nil:
		r.fail(subject, err.Error(), "start "+m.Books.DB.Name+", check archive.url and archive.password, and allow the "+
			"login to create tables")
		return
	case m.Books.DB == nil:
		r.ok(subject, "none is set, so every record stays in NATS, and searches read through them")
		return
	case behind > farBehind:
		r.warn(subject, fmt.Sprintf("%s is %d revisions behind NATS", m.Books.DB.Name, behind),
			"run an orchestrator; it copies a store of an earlier release while the mesh serves")
	case m.Marked():
		r.ok(subject, fmt.Sprintf("%s; settled records leave NATS after %s", m.Books.DB.Name, m.Config.Archive.After))
	default:
		r.ok(subject, m.Books.DB.Name+"; no record has left NATS yet")
	}
	if allowed, err := m.Records.TakesTombstones(ctx); err == nil && !allowed && m.Config.NATS.User != "" {
		r.warn(subject, "the stream of records lets none leave", "run: txmesh archive prepare")
	}
}
