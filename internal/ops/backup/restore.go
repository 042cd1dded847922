package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/relay/messages"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/disk"
	"github.com/txmesh/txmesh/internal/state/store"
)

// One write of a restore stays well inside the server's limits on a batch.
const (
	batchMessages = 500
	batchBytes    = 4 << 20
)

// Restore copies a backup into a mesh that is unused, or whose last restore was cut short. It leaves every chain
// stopped until it is recovered, and returns when the backup was taken.
func Restore(ctx context.Context, m Mesh, file io.ReadSeeker, now func() time.Time) (time.Time, error) {
	earlier := map[string]*recordpb.Recovery{}
	var meshID string
	var marked bool
	header, err := read(file, func(entry *recordpb.BackupEntry) error {
		message := store.Message{Key: entry.Key, Data: entry.Data}
		if chain, recovery, ok := store.Recoveries.Of(message); ok {
			earlier[chain] = recovery
		} else if _, mesh, ok := store.Meshes.Of(message); ok {
			meshID = mesh.Id
		} else if _, _, ok := store.Archives.Of(message); ok {
			marked = true
		}
		return ctx.Err()
	})
	if err != nil {
		return time.Time{}, fmt.Errorf("the backup: %w", err)
	}
	taken := header.TakenAt.AsTime()
	chains := slices.Concat(m.Chains, header.Chains)
	if err := m.checkArchive(ctx, meshID, marked); err != nil {
		return taken, err
	}
	if err := m.makeRoom(ctx, header); err != nil {
		return taken, err
	}
	for _, chain := range chains {
		begin := func(r *recordpb.Recovery) bool {
			r.Stage, r.TakenAt = store.Copying, header.TakenAt
			return true
		}
		if _, err := store.Recoveries.Update(ctx, m.Store, chain, begin); err != nil {
			return taken, err
		}
	}
	if err := m.copyIn(ctx, file, meshID); err != nil {
		return taken, fmt.Errorf("the restore is not complete; run it again: %w", err)
	}
	if err := errors.Join(m.Records.Sync(ctx, m.View), m.Checkpoint(ctx)); err != nil {
		return taken, err
	}
	if marked {
		if err := m.Books.DB.Adopt(ctx, m.Owner()); err != nil {
			return taken, err
		}
	}
	if err := m.Reseal(ctx, header.SealKeys); err != nil {
		return taken, err
	}
	return taken, m.stop(ctx, chains, taken, now(), func(chain string) *recordpb.Recovery { return earlier[chain] })
}

// checkArchive fails unless the archive is empty, or is the one that the backup's mesh had.
func (m Mesh) checkArchive(ctx context.Context, meshID string, needed bool) error {
	if m.Books.DB == nil && needed {
		return errors.New("archive.url: is missing, and the backup has transactions that belong in an archive")
	} else if m.Books.DB == nil {
		return nil
	}
	status, err := m.Books.DB.Status(ctx)
	if err == nil && status.Mesh != "" && status.Mesh != meshID {
		err = fmt.Errorf("the archive, %s, has another mesh's transactions; restore into an empty NATS and an empty "+
			"archive, or an empty data-dir", m.Books.DB.Name)
	}
	return err
}

func (m Mesh) makeRoom(ctx context.Context, header *recordpb.BackupHeader) error {
	for _, r := range store.Recoveries.All(m.Store) {
		if r.Stage == store.Copying && proto.Equal(r.TakenAt, header.TakenAt) {
			return m.Records.PurgeIndex(ctx)
		}
	}
	unused, err := m.Records.Unused(ctx, messages.Prefix)
	if err == nil && !unused {
		err = errors.New("this mesh has keys or transactions; restore into an empty NATS, or an empty data-dir")
	}
	return err
}

func (m Mesh) copyIn(ctx context.Context, file io.ReadSeeker, meshID string) error {
	var batch []store.Message
	var rows []archive.Row
	var part recordpb.BackupPart
	var size int
	flush := func() (err error) {
		switch {
		case len(rows) > 0:
			err = m.Books.DB.Load(ctx, meshID, rows)
		case len(batch) > 0 && part == recordpb.BackupPart_BACKUP_PART_RECORDS:
			err = m.Records.Overwrite(ctx, batch)
		default:
			err = m.Records.AppendInOrder(ctx, batch)
		}
		batch, rows, size = nil, nil, 0
		return err
	}
	_, err := read(file, func(entry *recordpb.BackupEntry) error {
		if entry.Part != part || len(batch) == batchMessages || size >= batchBytes {
			if err := flush(); err != nil {
				return err
			}
		}
		message := store.Message{Key: entry.Key, Data: entry.Data}
		part = entry.Part
		switch part {
		case recordpb.BackupPart_BACKUP_PART_CHECKPOINTS:
			return m.Checkpoints.Overwrite(ctx, entry.Key, entry.Data)
		case recordpb.BackupPart_BACKUP_PART_ARCHIVE:
			row := archive.Row{ID: entry.Key, RestoredNs: entry.RestoredNs, Revision: entry.Revision, Data: entry.Data}
			rows = append(rows, row)
			size += len(entry.Data)
			return nil
		case recordpb.BackupPart_BACKUP_PART_KEY_FILES:
			return disk.Write(filepath.Join(m.KeyFiles, filepath.Base(entry.Key)), entry.Data)
		case recordpb.BackupPart_BACKUP_PART_RECORDS, recordpb.BackupPart_BACKUP_PART_INDEX:
			// The backup's own word on a recovery would let a chain go while it is half copied.
			if _, _, ok := store.Recoveries.Of(message); !ok {
				batch = append(batch, message)
				size += len(message.Data)
			}
			return nil
		default:
			return store.ErrNewerFormat
		}
	})
	if err != nil {
		return err
	}
	return flush()
}

// Mark does for a mesh whose files were copied back by other means what Restore does after copying.
func Mark(ctx context.Context, m Mesh, now time.Time) (time.Time, error) {
	if unused, err := m.Records.Unused(ctx, messages.Prefix); err != nil {
		return time.Time{}, err
	} else if unused || m.Restoring() {
		return time.Time{}, errors.New("this mesh is empty or half restored, so it is no copy of another")
	}
	taken, err := m.Records.LastWrite(ctx)
	if err != nil {
		return taken, err
	}
	return taken, m.stop(ctx, m.Chains, taken, now, func(chain string) *recordpb.Recovery {
		return store.Recoveries.Get(m.Store, chain).Value
	})
}

// stop keeps chains and the bank from moving until they are recovered and resumed. A recovery that the backup itself
// was in goes on.
func (m Mesh) stop(
	ctx context.Context, chains []string, taken, now time.Time, earlier func(chain string) *recordpb.Recovery,
) error {
	_, noMesh := store.Meshes.Update(ctx, m.Store, store.Only, func(mesh *recordpb.Mesh) bool {
		mesh.RestoredAt = timestamppb.New(now)
		return true
	})
	_, noBank := store.Banks.Update(ctx, m.Store, store.Only, func(bank *recordpb.Bank) bool {
		bank.Restored = m.Bank || bank.LastFile > 0
		return bank.Restored
	})
	if err := errors.Join(noMesh, noBank); err != nil {
		return err
	}
	dropped, unjoined := m.Books.Rejoin(ctx)
	for _, id := range dropped {
		m.Log.Warn("the archive had a transaction from after the backup whose dollars were still moving; its client "+
			"must repeat it", "id", id)
	}
	if err := m.Events.Reset(ctx, m.Records); err != nil {
		return err
	}
	if unjoined != nil && m.Restoring() {
		return unjoined
	}
	for _, chain := range chains {
		before := earlier(chain)
		_, err := store.Pauses.Update(ctx, m.Store, chain, func(pause *recordpb.Pause) bool {
			pause.Paused = true
			return true
		})
		if err != nil {
			return err
		}
		_, err = store.Recoveries.Update(ctx, m.Store, chain, func(r *recordpb.Recovery) bool {
			r.Stage = store.Restored
			r.Round = before.GetRound()
			r.TakenAt = timestamppb.New(taken)
			r.Fences = nil
			r.PassedAccounts = before.GetPassedAccounts()
			switch before.GetStage() {
			case store.Restored:
				r.TakenAt = before.TakenAt
			case store.Recovering:
			default:
				r.Round++
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	if unjoined != nil {
		return fmt.Errorf("the chains are stopped, and this must be run again before txmesh recover: %w", unjoined)
	}
	return nil
}
