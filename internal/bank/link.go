package bank

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/disk"
)

// Link is the way to the bank. A file is written where the bank does not look, and then renamed. One staged copy
// can be renamed only once, whoever tries and however often, and that is what delivers a file once.
type Link interface {
	Stage(token string, text []byte) error
	// Deliver renames the staged copy, unless that has been done. It fails with ErrUnknown if nothing tells.
	Deliver(token, name string) error
	// Discard removes what is left of a staged copy.
	Discard(token string)
	// Inbox returns a local folder that has all of the bank's files, or with an error those that could be had.
	Inbox() (string, error)
	// Check fails unless the folders exist.
	Check() error
	Close() error
}

// ErrUnknown means that the staged copy is gone, and the file is not in the outbox.
var ErrUnknown = errors.New("nothing shows whether the bank has it")

// Connect returns the link that the settings describe.
func Connect(ctx context.Context, settings *config.Bank) (Link, error) {
	if settings.SFTP.Address != "" {
		return dial(ctx, settings)
	}
	// It is never made here: with a mount missing, files would pile up where no bank looks.
	if _, err := os.ReadDir(settings.Outbox); err != nil {
		return nil, fmt.Errorf("bank.outbox: %w", err)
	}
	return folders{settings}, nil
}

// folders stages each copy in a folder of its own. That folder, left empty, proves the rename.
type folders struct{ *config.Bank }

func (f folders) staged(token string) string {
	return filepath.Join(cmp.Or(f.Staging, f.Outbox), ".txmesh-"+token, "part")
}

func (f folders) Stage(token string, text []byte) error {
	return errors.Join(disk.Write(f.staged(token), text), os.Chmod(f.staged(token), 0o640), disk.Sync(cmp.Or(f.Staging, f.Outbox)))
}

func (f folders) Deliver(token, name string) error {
	exists := func(path string) bool { _, err := os.Stat(path); return err == nil }
	staged, final := f.staged(token), filepath.Join(f.Outbox, name)
	switch _, err := os.Stat(staged); {
	case err == nil:
		if err := os.Rename(staged, final); err != nil {
			return err
		}
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case !exists(filepath.Dir(staged)) && !exists(final):
		return ErrUnknown
	}
	return disk.Sync(f.Outbox)
}

func (f folders) Discard(token string) { _ = os.RemoveAll(filepath.Dir(f.staged(token))) }

func (f folders) Inbox() (string, error) { return f.Bank.Inbox, nil }

func (f folders) Check() error { return checkFolders(f.Bank, os.Stat) }

func (folders) Close() error { return nil }

// Ignored reports whether a name in an inbox is hidden, or that of a file which is still being written.
func Ignored(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains([]string{".part", ".tmp", ".filepart"}, strings.ToLower(filepath.Ext(name)))
}

func checkFolders(settings *config.Bank, stat func(string) (fs.FileInfo, error)) error {
	for key, dir := range map[string]string{"outbox": settings.Outbox, "inbox": settings.Inbox, "staging": cmp.Or(settings.Staging, settings.Outbox)} {
		if info, err := stat(dir); err != nil || !info.IsDir() {
			return fmt.Errorf("bank.%s: is not a folder that can be reached", key)
		}
	}
	return nil
}
