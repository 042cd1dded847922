package orchestrator

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/alert"
	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/disk"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/recordpb"
	"github.com/txmesh/txmesh/internal/store"
)

// deliver takes each file that is cut to the bank. One that fails holds up no other.
func (b *banker) deliver(ctx context.Context) (trouble error) {
	var unknown []alert.Trouble
	for _, number := range store.Banks.Get(b.Store, store.Only).Value.Undelivered {
		var failure error
		for state := bank.Cut; failure == nil && (state == bank.Cut || state == bank.Staged); {
			file, err := bank.FetchFile(ctx, b.Store, number)
			if err != nil {
				return err
			}
			switch state = file.Value.Shown.GetState(); state {
			case bank.Cut:
				failure = b.stage(ctx, number, file)
			case bank.Staged:
				failure = b.handOver(ctx, file)
			case bank.Unknown:
				unknown = append(unknown, alert.Trouble{Kind: alert.BankFileUnknown, Subject: file.Value.Shown.Name, Cause: "its upload was cut short, and " + bank.ErrUnknown.Error()})
			default:
				failure = b.retire(ctx, number, file)
			}
			if failure != nil && trouble == nil {
				trouble = fmt.Errorf("%s: %w", file.Value.Shown.GetName(), failure)
			}
		}
	}
	return errors.Join(trouble, alert.Reconcile(ctx, b.Flow, "", unknown, alert.BankFileUnknown))
}

// stage writes a copy under a new token. Only the copy whose token gets stored is ever delivered.
func (b *banker) stage(ctx context.Context, number uint64, file bank.File) error {
	text, err := b.write(ctx, number, file.Value)
	if err == nil {
		err = b.connect(ctx)
	}
	if err != nil {
		return err
	}
	file.Value.Token, file.Value.Shown.State = rand.Text(), bank.Staged
	if err := b.link.Stage(file.Value.Token, text); err != nil {
		b.link.Discard(file.Value.Token)
		return err
	}
	if err = b.PutAll(ctx, file); errors.Is(err, store.ErrRival) {
		b.link.Discard(file.Value.Token)
	}
	return err
}

func (b *banker) handOver(ctx context.Context, file bank.File) error {
	if err := b.connect(ctx); err != nil {
		return err
	}
	switch shown, err := file.Value.Shown, b.link.Deliver(file.Value.Token, file.Value.Shown.Name); {
	case errors.Is(err, bank.ErrUnknown):
		shown.State = bank.Unknown
	case err != nil:
		return err
	default:
		shown.State, shown.DeliveredAt = bank.Delivered, timestamppb.New(b.Now())
		b.Log.Info("a file has gone to the bank", "name", shown.Name, "entries", shown.Entries)
	}
	return b.PutAll(ctx, file)
}

// retire archives a delivered file, and takes it off the list.
func (b *banker) retire(ctx context.Context, number uint64, file bank.File) error {
	// One that went out after a backup may have entries that its record here lacks.
	if b.settings.Archive != "" && len(file.Value.Ids) == int(file.Value.Shown.GetEntries()) {
		text, err := b.write(ctx, number, file.Value)
		if err == nil {
			err = disk.Write(filepath.Join(b.settings.Archive, "sent", file.Value.Shown.Name), text)
		}
		if err != nil {
			return err
		}
	}
	if file.Value.Token != "" && b.connect(ctx) == nil {
		b.link.Discard(file.Value.Token)
	}
	_, err := store.Banks.Update(ctx, b.Store, store.Only, func(book *recordpb.Bank) bool {
		book.Undelivered = slices.DeleteFunc(book.Undelivered, func(other uint64) bool { return other == number })
		return true
	})
	return err
}

// write makes a file's text, which is the same each time.
func (b *banker) write(ctx context.Context, number uint64, file *recordpb.File) ([]byte, error) {
	var items []bank.Item
	var sealed []string
	for ids := range slices.Chunk(file.Ids, atOnce) {
		records, err := b.Read(ctx, ids, true)
		if err != nil {
			return nil, err
		}
		for i, held := range records {
			entry, debit := held.GetLeg().GetMain(), lifecycle.Debits(held.Record)
			if entry.GetFile() != number {
				entry, debit = held.GetLeg().GetRefund(), false
			}
			if entry.GetFile() != number {
				return nil, fmt.Errorf("the record of transaction %s has lost its entry", ids[i])
			}
			items, sealed = append(items, bank.Item{ID: held.ID(), Trace: entry.Trace, Debit: debit, Cents: held.Leg.Cents, Account: entry.Account.Shown}), append(sealed, entry.Account.Sealed)
		}
	}
	numbers, err := b.sealer.Open(ctx, sealed...)
	if err != nil {
		return nil, err
	}
	for i := range items {
		items[i].Number = numbers[i]
	}
	return bank.Write(b.settings, number, file.Shown.CutAt.AsTime(), items)
}
