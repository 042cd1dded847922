package orchestrator

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/alert"
	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/store"
)

// settling is how long a file that cannot be read is taken to be still on its way.
const settling = 3 * time.Second

// inboxDue reports whether it is time, or a hold or a cutoff waits for a look at the inbox.
func (b *banker) inboxDue(now time.Time) bool {
	cutoff := b.calendar.Cutoff(now)
	return now.Sub(b.readAt) >= b.settings.PollInterval || slices.ContainsFunc(b.View.Legs(), func(leg *store.Leg) bool {
		return (leg.Task == lifecycle.ToClear && b.readAt.Before(leg.Since) && !now.Before(leg.Since)) || (b.due(leg, cutoff) && b.readAt.Before(cutoff))
	})
}

// readInbox applies the bank's files, and leaves them where they are. One that cannot be opened may have a return, so
// it lets no hold end, but the others are applied.
func (b *banker) readInbox(ctx context.Context) error {
	started := b.Now()
	if !b.inboxDue(started) {
		return nil
	}
	if err := b.connect(ctx); err != nil {
		return err
	}
	dir, trouble := b.link.Inbox()
	if dir == "" {
		return trouble
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("bank.inbox: %w", err)
	}
	read, whole := map[string]bool{}, true
	for _, entry := range entries {
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		if bank.Ignored(entry.Name()) || errors.Is(err, fs.ErrNotExist) || (err == nil && !info.Mode().IsRegular()) {
			continue
		} else if err != nil {
			trouble = cmp.Or(trouble, err)
			continue
		}
		version := fmt.Sprint(entry.Name(), " ", info.Size(), " ", info.ModTime().UnixNano())
		if read[version] = b.read[version]; !read[version] {
			done, err := b.readFile(ctx, dir, info)
			if _, ofFile := errors.AsType[*fs.PathError](err); ofFile {
				trouble = cmp.Or(trouble, err)
			} else if err != nil {
				return fmt.Errorf("%q: %w", entry.Name(), err)
			}
			read[version] = done
		}
		whole = whole && read[version]
	}
	if b.read = read; whole && trouble == nil {
		b.readAt = started
	}
	return trouble
}

// readFile reports false for a file that is to be looked at again.
func (b *banker) readFile(ctx context.Context, dir string, info fs.FileInfo) (bool, error) {
	file, err := os.Open(filepath.Join(dir, info.Name()))
	if err != nil {
		return false, err
	}
	text, err := io.ReadAll(io.LimitReader(file, bank.MaxFileBytes))
	if err := errors.Join(err, file.Close()); err != nil {
		return false, err
	}
	seen, err := store.Inbounds.Fetch(ctx, b.Store, fmt.Sprintf("%x", sha256.Sum256(text)))
	if err != nil || (seen.Revision != 0 && (!seen.Value.Troubled || seen.Value.Adoptions == b.adoptions)) {
		return true, err
	}
	notices, broken := bank.Read(text)
	if broken != nil && b.Now().Sub(info.ModTime()).Abs() < settling {
		return false, nil
	}
	var problems []string
	if info.Size() > bank.MaxFileBytes {
		problems = append(problems, "only its first 64 MiB are read")
	} else if broken != nil {
		problems = append(problems, broken.Error())
	}
	for _, notice := range notices {
		problem, err := b.apply(ctx, notice)
		if err != nil {
			return false, err
		} else if problem != "" {
			problems = append(problems, fmt.Sprintf("the entry with the trace number %s %s", notice.Trace, problem))
		}
	}
	trouble := alert.Trouble{Kind: alert.BankInbox, Subject: strconv.QuoteToASCII(info.Name()), Cause: strings.Join(problems[:min(len(problems), 5)], "; ")}
	if len(problems) > 5 {
		trouble.Cause += fmt.Sprintf("; and %d more", len(problems)-5)
	}
	// A good file under the same name makes nothing good of the last one, and one that is read again is not news.
	if trouble.Cause != "" && !seen.Value.Troubled {
		err = alert.Raise(ctx, b.Flow, "", trouble)
	} else if trouble.Cause == "" && seen.Value.Troubled {
		err = alert.Set(ctx, b.Flow, "", trouble)
	}
	if err != nil {
		return false, err
	}
	seen.Value.Troubled, seen.Value.Adoptions = len(problems) > 0, b.adoptions
	return true, b.PutAll(ctx, seen)
}

// apply returns what is wrong with a notice. The entry itself remembers what was applied, whatever file that came in.
func (b *banker) apply(ctx context.Context, notice bank.Notice) (problem string, err error) {
	if notice.Code == "" {
		return "is neither a return nor a notification of change", nil
	}
	finder, err := store.Traces.Fetch(ctx, b.Store, notice.Trace[8:])
	var records []store.Held
	if err == nil && finder.Revision != 0 {
		records, err = b.Read(ctx, []string{finder.Value.Id}, true)
	}
	if err != nil || len(records) == 0 || lifecycle.EntryWith(records[0].Record, notice.Trace) == nil {
		return "matches none of ours", err
	}
	held := records[0]
	entry := lifecycle.EntryWith(held.Record, notice.Trace)
	numbers, err := b.sealer.Open(ctx, entry.Account.Sealed)
	switch {
	case err != nil:
		return "", err
	case !notice.About(entry == held.Leg.Main && lifecycle.Debits(held.Record), held.Leg.Cents, numbers[0], entry.Account.Shown.LastFour):
		return "differs from that of transaction " + held.ID() + " in its amount, account or direction", nil
	case !notice.Changes():
		_, err = b.Apply(ctx, records, func(r *lifecycle.Record) bool {
			return lifecycle.Return(r, notice.Trace, notice.Code, notice.Reason, b.Now())
		})
		return "", err
	case entry.Corrected:
		return "", nil
	}
	account, err := store.Accounts.Fetch(ctx, b.Store, store.AccountName(held.Client, entry.Account.Shown.Id))
	if err == nil {
		err = bank.Correct(ctx, b.sealer, account.Value, notice, b.Now())
	}
	if errors.Is(err, bank.ErrUnusable) {
		return "is a " + notice.Code + ", and " + err.Error(), nil
	} else if err != nil {
		return "", err
	}
	batch := b.Batch()
	batch.Decide(held, func(r *lifecycle.Record) bool { return lifecycle.Correct(r, notice.Trace) })
	return "", b.commitEntries(ctx, batch, nil, account)
}
