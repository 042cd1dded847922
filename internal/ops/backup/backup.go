// Package backup copies all that a mesh stores to one file, and back.
package backup

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/api/events"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/relay/checkpoint"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	magic = "txmesh backup"
	// format 1 differs only in that none of its values is packed.
	format = 2
	// archivedFormat is that of a mesh whose records have begun to leave NATS.
	archivedFormat = 3
)

// Mesh is where things are stored.
type Mesh struct {
	*store.Store
	Records     *store.JetStream
	Books       *archive.Books
	Checkpoints *checkpoint.Buckets
	Events      events.Stream
	// Bank says that there is one.
	Bank bool
	// KeyFiles is the keystore's folder.
	KeyFiles string
	Chains   []string
	// SealKeys are the public ones. Reseal is given those of a backup that has been copied in.
	SealKeys []string
	Reseal   func(ctx context.Context, public []string) error
	Log      *slog.Logger
}

// Write takes a backup, also of a mesh under load.
func Write(ctx context.Context, m Mesh, out io.Writer, now time.Time) error {
	if m.Restoring() {
		return errors.New("a restore into this mesh is not complete")
	}
	packed := gzip.NewWriter(out)
	header := &recordpb.BackupHeader{
		Magic:    magic,
		Format:   format,
		TakenAt:  timestamppb.New(now),
		Chains:   m.Chains,
		SealKeys: m.SealKeys,
	}
	if m.Marked() {
		header.Format = archivedFormat
	}
	if _, err := protodelim.MarshalTo(packed, header); err != nil {
		return err
	}
	into := func(part recordpb.BackupPart) func(store.Message) error {
		return func(message store.Message) error {
			_, err := protodelim.MarshalTo(packed, &recordpb.BackupEntry{
				Part: part,
				Key:  message.Key,
				Data: message.Data,
			})
			return err
		}
	}
	// A checkpoint must not be newer than the messages that it vouches for, and no record may lack its index
	// entry or its key's file. Hence the order.
	checkpoints, err := m.Checkpoints.Entries(ctx)
	for _, entry := range checkpoints {
		err = errors.Join(err, into(recordpb.BackupPart_BACKUP_PART_CHECKPOINTS)(store.Message{
			Key:  entry.Key(),
			Data: entry.Value(),
		}))
	}
	if err != nil {
		return err
	}
	files := map[string]bool{}
	// The keys of a ledger's accounts are named by the settings, and by no document.
	entries, _ := os.ReadDir(m.KeyFiles)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), keys.P256FilePrefix) {
			files[entry.Name()] = true
		}
	}
	err = m.Books.Dump(ctx, func(message store.Message) error {
		if _, key, ok := store.Keys.Of(message); ok && key.Backend == keys.InKeystore {
			files[filepath.Base(key.Wrapped)] = true
		}
		return into(recordpb.BackupPart_BACKUP_PART_RECORDS)(message)
	}, func(row archive.Row) error {
		_, err := protodelim.MarshalTo(packed, &recordpb.BackupEntry{
			Part:       recordpb.BackupPart_BACKUP_PART_ARCHIVE,
			Key:        row.ID,
			Data:       row.Data,
			RestoredNs: row.RestoredNs,
			Revision:   row.Revision,
		})
		return err
	})
	if err == nil {
		err = m.Records.DumpIndex(ctx, into(recordpb.BackupPart_BACKUP_PART_INDEX))
	}
	if err != nil {
		return err
	}
	var unread []error
	for name := range files {
		data, err := os.ReadFile(filepath.Join(m.KeyFiles, name))
		if err != nil {
			unread = append(unread, err)
			continue
		}
		if err := into(recordpb.BackupPart_BACKUP_PART_KEY_FILES)(store.Message{Key: name, Data: data}); err != nil {
			return err
		}
	}
	// One lost file must not cost the mesh its backups. With none at all, the folder is probably the wrong one.
	if len(unread) > 0 && len(unread) == len(files) {
		return unread[0]
	}
	for _, err := range unread {
		m.Log.Warn("the backup lacks a key's file", "error", err)
	}
	return packed.Close()
}

// read goes through a backup from its start. Only at its end is the file known to be whole.
func read(file io.ReadSeeker, take func(*recordpb.BackupEntry) error) (*recordpb.BackupHeader, error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	header := new(recordpb.BackupHeader)
	foreign := errors.New("it is not a file that txmesh backup wrote")
	packed, err := gzip.NewReader(file)
	if err != nil {
		return nil, foreign
	}
	in := bufio.NewReader(packed)
	if protodelim.UnmarshalFrom(in, header) != nil || header.Magic != magic {
		return nil, foreign
	} else if header.Format > archivedFormat {
		return nil, store.ErrNewerFormat
	}
	for {
		entry := new(recordpb.BackupEntry)
		if err := protodelim.UnmarshalFrom(in, entry); errors.Is(err, io.EOF) {
			return header, nil
		} else if err != nil {
			return nil, fmt.Errorf("it is damaged or cut short: %w", err)
		}
		if err := take(entry); err != nil {
			return nil, err
		}
	}
}
