package archive

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/txmesh/txmesh/internal/state/store"
)

// Dump is the log's Dump, followed by the rows of the records that are in the archive alone. A record that leaves the
// log meanwhile comes in one of the two, or as a later revision of the first.
func (b *Books) Dump(ctx context.Context, emit func(store.Message) error, emitRow func(Row) error) error {
	type emitted struct {
		revision  uint64
		createdNs int64
	}
	inLog := map[string]emitted{}
	var end uint64
	var marked bool
	err := b.Records.Dump(ctx, func(message store.Message) error {
		if b.DB != nil {
			if record, _ := store.RecordOf(message); record.Record != nil {
				inLog[record.ID()] = emitted{message.Revision, record.Position().At}
			}
		}
		_, _, isMark := store.Archives.Of(message)
		end, marked = message.Revision, marked || isMark
		return emit(message)
	})
	switch {
	case err != nil || !marked:
		return err
	case b.DB == nil:
		return store.ErrNoArchive
	}
	if _, err := store.Archives.Fetch(ctx, b.Store, store.Only); err != nil {
		return err
	}
	owner := b.Owner()
	for ids := range slices.Chunk(slices.Collect(maps.Keys(inLog)), chunkRows) {
		found, err := b.DB.Find(ctx, owner, ids)
		for id, message := range found {
			if message.Revision > inLog[id].revision && message.Revision <= end {
				message.Key = store.RecordKey(id)
				err = errors.Join(err, emit(message))
			}
		}
		if err != nil {
			return err
		}
	}
	return b.DB.Each(ctx, owner, func(row Row) error {
		// What the log had may be a repeat, which only this row shows up.
		if first, both := inLog[row.ID]; both {
			if record, err := row.Record(); err == nil && record.Position().At == first.createdNs {
				return nil
			}
		}
		return emitRow(row)
	})
}
