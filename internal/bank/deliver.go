package bank

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/bank/link"
	"github.com/txmesh/txmesh/internal/bank/nacha"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/seal"
	"github.com/txmesh/txmesh/internal/state/disk"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// deliver takes each file that is cut to the outbox and the archive. One that fails holds up no other.
func (b *worker) deliver(ctx context.Context) error {
	files, err := fetchFiles(ctx, b.Store, documentOf(b.Store).Value.Undelivered)
	for _, file := range inOrder(files) {
		if failure := b.deliverFile(ctx, file); failure != nil {
			name := cmp.Or(file.Value.Shown.GetName(), fmt.Sprint("file ", file.Number))
			err = cmp.Or(err, fmt.Errorf("%s: %w", name, failure))
		}
	}
	return err
}

func (b *worker) deliverFile(ctx context.Context, file File) (err error) {
	for err == nil {
		revision := file.Revision
		// With no chain named, only the bank's own stops count.
		maySend := b.May(lifecycle.Collect, "")
		switch state := file.state(); {
		case file.Value.Shown == nil:
			return store.ErrGarbage
		case state == Cut && maySend:
			err = b.stage(ctx, file)
		case state == Staged && maySend:
			err = b.handOver(ctx, file)
		case (state == Unacknowledged || state == Delivered) && !file.Value.Archived:
			return b.archive(ctx, file)
		default:
			return nil
		}
		if err == nil {
			file, err = FetchFile(ctx, b.Store, file.Number)
		}
		if file.Revision == revision {
			break
		}
	}
	return err
}

// line is one entry of a file, with its record.
type line struct {
	store.Versioned
	// entry is nil if the record is lost.
	entry *recordpb.Entry
	// account is as it is now.
	account *recordpb.Account
	item    nacha.Item
}

// uncollected reports whether it is a refund whose debit has come back since it was filed.
func (l line) uncollected() bool {
	return l.entry != nil && l.entry == l.Leg.Refund && !lifecycle.Collected(l.Record)
}

func (l line) writable() bool { return l.item.Number != "" && l.item.Account.GetHolder() != "" }

func (b *worker) stopped(l line) bool {
	return l.entry != nil && !b.May(moving(l.item.Debit), l.Transaction.Chain)
}

// stage writes a copy under a new token. Only the copy whose token gets stored is ever delivered. A file with an
// entry that may no longer go is given up, so that the others go in the next.
func (b *worker) stage(ctx context.Context, file File) error {
	if err := b.connect(ctx); err != nil {
		return err
	}
	lines, err := b.lines(ctx, file)
	if err != nil {
		return err
	}
	barred := func(l line) bool { return !l.writable() || l.uncollected() || isClosed(l.account) || b.stopped(l) }
	if slices.ContainsFunc(lines, barred) {
		file.Value.Shown.State = Withdrawn
		return saveFile(ctx, b.Store, file)
	}
	keys, err := link.LoadKeyring(b.settings.PGP)
	if err != nil {
		return err
	}
	text, err := b.write(file, lines)
	if err == nil {
		text, err = keys.Encrypt(text)
	}
	if err == nil {
		file.Value.Token, err = b.link.Stage(text)
	}
	if err != nil {
		return err
	}
	shown := file.Value.Shown
	shown.State, shown.Name = Staged, nacha.FileName(b.settings, file.Number, shown.CutAt.AsTime())
	err = b.PutAll(ctx, file)
	if errors.Is(err, store.ErrRival) {
		b.link.Discard(file.Value.Token)
	}
	return err
}

// handOver renames the staged copy. That may have been done before a crash, so the file can no longer be given up.
func (b *worker) handOver(ctx context.Context, file File) error {
	if err := b.connect(ctx); err != nil {
		return err
	}
	lines, err := b.lines(ctx, file)
	if err != nil || slices.ContainsFunc(lines, b.stopped) {
		return err
	}
	if slices.ContainsFunc(lines, line.uncollected) {
		// Without its copy the file is in the outbox already, or else waits for an operator.
		b.link.Discard(file.Value.Token)
	}
	shown := file.Value.Shown
	switch err := b.link.Deliver(file.Value.Token, shown.Name); {
	case errors.Is(err, link.ErrUnknown):
		shown.State = Unknown
	case err != nil:
		return err
	default:
		file.Value.Outbox = outboxOf(b.settings)
		shown.State = Unacknowledged
		shown.SentAt = timestamppb.New(b.Now())
		b.Log.Info("a file is in the outbox", "name", shown.Name, "entries", shown.Entries)
	}
	return b.PutAll(ctx, file)
}

// archive keeps a plain copy of a file that has gone out, and removes what is left of its staging.
func (b *worker) archive(ctx context.Context, file File) error {
	if file.Value.Token != "" && b.connect(ctx) == nil {
		b.link.Discard(file.Value.Token)
	}
	// One that went out after a backup may have entries that its record here lacks.
	if b.settings.Archive != "" && len(file.Value.Ids) == int(file.Value.Shown.Entries) {
		if err := b.keepCopy(ctx, file); err != nil {
			return err
		}
	}
	file.Value.Archived = true
	return saveFile(ctx, b.Store, file)
}

func (b *worker) keepCopy(ctx context.Context, file File) error {
	lines, err := b.lines(ctx, file)
	if err != nil {
		return err
	}
	if len(lines) == 0 || slices.ContainsFunc(lines, func(l line) bool { return !l.writable() }) {
		b.Log.Warn("a file is not archived, since a record or an account of it is gone", "name", file.Value.Shown.Name)
		return nil
	}
	text, err := b.write(file, lines)
	if err != nil {
		return err
	}
	return disk.Write(b.archived(file), text)
}

func (b *worker) archived(file File) string {
	return filepath.Join(b.settings.Archive, "sent", strings.TrimSuffix(file.Value.Shown.Name, nacha.EncryptedEnding))
}

func (b *worker) write(file File, lines []line) ([]byte, error) {
	items := make([]nacha.Item, len(lines))
	for i, l := range lines {
		items[i] = l.item
	}
	slices.SortFunc(items, func(a, b nacha.Item) int { return cmp.Compare(a.Trace, b.Trace) })
	cut := file.Value.Shown.CutAt.AsTime()
	return nacha.Write(b.settings, file.Number, cut, b.calendar.Effective(cut), items)
}

func (b *worker) lines(ctx context.Context, file File) ([]line, error) {
	records, err := b.Read(ctx, file.Value.Ids, true)
	if err != nil {
		return nil, err
	}
	accounts, err := b.accountsOf(ctx, records)
	if err != nil {
		return nil, err
	}
	lines := make([]line, len(records))
	filed := make([]*recordpb.Account, len(records))
	ciphertexts := make([]string, len(records))
	for i, record := range records {
		l := line{Versioned: record, entry: lifecycle.EntryIn(record.Record, file.Number), account: accounts[i].Value}
		if l.entry != nil && b.isSealed(l) {
			filed[i] = accountAsFiled(l.entry, l.account)
			ciphertexts[i] = filed[i].GetSealed()
		}
		lines[i] = l
	}
	numbers, noNumbers := decrypt(ctx, b.ciphers.Numbers, ciphertexts...)
	shown, noHolders := b.ciphers.show(ctx, filed...)
	if err := cmp.Or(noNumbers, noHolders); err != nil {
		return nil, err
	}
	for i, l := range lines {
		if l.entry != nil {
			lines[i].item = itemOf(l.Versioned, l.entry, shown[i])
			lines[i].item.Number = numbers[i]
		}
	}
	return lines, nil
}

// isSealed reports whether a line's amount and its account are those that a client has asked for.
func (b *worker) isSealed(l line) bool {
	id := lifecycle.BankAccount(l.Transaction.Request)
	return b.Seals.Vouch(l.Record, seal.Context{}) == nil &&
		b.Seals.TrustsAccount(l.Client, id, accountAsFiled(l.entry, l.account))
}

// accountAsFiled returns an entry's own copy of its account, or the account itself once that copy is dropped.
func accountAsFiled(entry *recordpb.Entry, now *recordpb.Account) *recordpb.Account {
	if entry.Account.GetSealed() != "" {
		return entry.Account
	}
	return now
}

// itemOf returns an entry's item, but for the account's number.
func itemOf(record store.Versioned, entry *recordpb.Entry, account *txmeshv1.BankAccount) nacha.Item {
	debit := lifecycle.IsDebit(record.Record, entry)
	return nacha.Item{
		ID:      record.ID(),
		Trace:   entry.Trace,
		Debit:   debit,
		Cents:   record.Leg.Cents,
		Account: account,
		Retry:   debit && record.Leg.Retry != nil,
	}
}
