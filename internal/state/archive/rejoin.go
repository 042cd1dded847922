package archive

import (
	"context"
	"slices"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Rejoin brings a log that was just restored together with an archive that may be newer. What has ended since the
// backup stays ended, and its repeats find it. It returns the ids of the records that it had to drop.
func (b *Books) Rejoin(ctx context.Context) (dropped []string, err error) {
	if b.DB == nil {
		_, err := b.Check(ctx)
		return nil, err
	}
	status, err := b.DB.Status(ctx)
	if err == nil {
		err = b.DB.explain(status.Serves(b.Owner()))
	}
	if err != nil || (status.Mesh == "" && !b.Marked()) {
		return nil, err
	}
	// The archive may now be the only place of some records.
	if err := b.Mark(ctx); err != nil {
		return nil, err
	}
	if err := b.Depart(ctx, nil); err != nil {
		return nil, err
	}
	if err := b.takeEnds(ctx); err != nil {
		return nil, err
	}
	return b.dropUnsettled(ctx)
}

// takeEnds ends the live records that the archive knows to have ended. One with a nonce is left to the chain's
// evidence, and one with dollars to the bank's.
func (b *Books) takeEnds(ctx context.Context) error {
	unsigned := b.View.Select(func(e *store.Entry) bool { return e.State <= lifecycle.Queued })
	for entries := range slices.Chunk(unsigned, chunkRows) {
		var ids []string
		for _, entry := range entries {
			ids = append(ids, entry.ID)
		}
		found, err := b.DB.Find(ctx, b.Owner(), ids)
		if err != nil {
			return err
		}
		for id, message := range found {
			record, err := store.FromArchive(id, message)
			if err != nil || record.Leg != nil || record.Filler {
				continue
			}
			if err := b.Records.Overwrite(ctx, []store.Message{{Key: store.RecordKey(id), Data: message.Data}}); err != nil {
				return err
			}
		}
	}
	return b.Records.Sync(ctx, b.View)
}

// dropUnsettled removes the records that the log lacks, and whose dollars were still moving. Their entries name files
// that the log lacks too, so they can go on only as any request from after the backup does: by being repeated.
func (b *Books) dropUnsettled(ctx context.Context) (dropped []string, err error) {
	err = b.DB.EachUnsettled(ctx, func(row Row) error {
		inLog, err := b.Log.Read(ctx, []string{store.RecordKey(row.ID)}, true)
		if err != nil || (inLog[0].Revision != 0 && !inLog[0].Departed()) {
			return err
		}
		record, err := row.Record()
		if err != nil {
			return err
		}
		dropped = append(dropped, row.ID)
		return b.DB.change(ctx, 1, func(w *writer, _ *Status) error { return w.remove(record) })
	})
	return dropped, err
}
