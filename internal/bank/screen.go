package bank

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/txmesh/txmesh/internal/bank/nacha"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/seal"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/store"
)

// screened is a record whose account takes its entry.
type screened struct {
	store.Versioned
	account *recordpb.Account
	// twins are the ids of the accounts with its number that have past returns, and pastReturns names those.
	twins       []string
	pastReturns string
}

func (f screened) isDebit() bool { return lifecycle.Debits(f.Record) && !lifecycle.Refunds(f.Record) }

// screen withholds the entries of closed accounts, and returns the others. Its error is about one that is left out.
func (b *worker) screen(ctx context.Context, records []store.Versioned) (entries []screened, trouble error) {
	records, err := b.vouchFor(ctx, records)
	if err != nil {
		return nil, err
	}
	accounts, err := b.accountsOf(ctx, records)
	if err != nil {
		return nil, err
	}
	sealed := make([]string, len(records))
	names := make([]string, len(records))
	for i, account := range accounts {
		sealed[i] = account.Value.Sealed
		names[i] = pastReturnsName(records[i].Client, account.Value.Shown)
	}
	numbers, err := decrypt(ctx, b.ciphers.Numbers, sealed...)
	if err != nil {
		return nil, err
	}
	shown, err := b.ciphers.show(ctx, valuesOf(accounts)...)
	if err != nil {
		return nil, err
	}
	pasts, err := PastReturns.Read(ctx, b.Store, names...)
	if err != nil {
		return nil, err
	}
	for i, record := range records {
		next := screened{Versioned: record, account: accounts[i].Value, pastReturns: names[i]}
		var err error
		if !isClosed(next.account) && numbers[i] != "" {
			next.twins, err = b.learnFromTwins(ctx, record.Client, accounts[i], numbers[i], pasts[i].Value)
		}
		switch {
		case err != nil:
		case isClosed(next.account):
			err = b.withhold(ctx, record, next.account)
		case numbers[i] == "" || shown[i].GetHolder() == "":
			b.unreadable[LegOf(record).Account] = true
			err = fmt.Errorf("the account of transaction %s lacks its seal, or cannot be read or decrypted", record.ID())
		default:
			entries = append(entries, next)
		}
		trouble = cmp.Or(trouble, err)
	}
	return entries, trouble
}

func valuesOf(accounts []Account) []*recordpb.Account {
	values := make([]*recordpb.Account, len(accounts))
	for i, account := range accounts {
		values[i] = account.Value
	}
	return values
}

// vouchFor returns the records that are sealed. It holds the others, and alerts.
func (b *worker) vouchFor(ctx context.Context, records []store.Versioned) (sealed []store.Versioned, _ error) {
	for _, record := range records {
		err := b.Seals.Vouch(record.Record, seal.Context{})
		if err == nil {
			sealed = append(sealed, record)
			continue
		}
		b.forged[record.ID()] = true
		cause := fmt.Sprintf("the dollars of transaction %s are held: %v", record.ID(), err)
		if err := alert.RaiseSeldom(ctx, b.Flow, "", alert.Trouble{Kind: alert.Unsealed, Cause: cause}); err != nil {
			return nil, err
		}
	}
	return sealed, nil
}

// learnFromTwins returns the ids of the accounts with a number that have past returns. If one of them is closed by
// a return, it closes this one too, or registering the number again would get around that. Only an orchestrator can
// compare numbers, so a gateway could not refuse the request.
func (b *worker) learnFromTwins(
	ctx context.Context, client string, own Account, number string, past *recordpb.PastReturns,
) (ids []string, err error) {
	for _, id := range returnedAccounts(past) {
		other, err := FetchAccount(ctx, b.Flow, client, id)
		if err != nil {
			return nil, err
		}
		numbers, err := decrypt(ctx, b.ciphers.Numbers, other.Value.Sealed)
		if err != nil {
			return nil, err
		}
		// Of one that is erased, only the routing number and the last digits are known to be the same.
		if numbers[0] != "" && nacha.PlainNumber(numbers[0]) != nacha.PlainNumber(number) {
			continue
		}
		if closesTwin(other.Value, own.Value) {
			closeAccount(own.Value, other.Value.Shown.ReturnCode, b.Now())
			return nil, b.PutAll(ctx, resealed(b.Flow, client, own))
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func (b *worker) withhold(ctx context.Context, record store.Versioned, account *recordpb.Account) error {
	now, batch := b.circumstances(nil), b.Batch()
	if leg := LegOf(record); !b.mayBeNew(leg) || now.whyHeld(leg) != "" {
		return nil
	}
	batch.Decide(record, func(r *lifecycle.Record) bool {
		return lifecycle.Withhold(r, account.Shown.GetReturnCode(), "its bank account "+WhyClosed(account), b.Now())
	})
	return commit(ctx, batch, now.document)
}

// bouncedDebits returns, by name, the past returns that some debits may be repeats of.
func (b *worker) bouncedDebits(
	ctx context.Context, entries []screened,
) (map[string]store.Document[*recordpb.PastReturns], error) {
	var names []string
	for _, next := range entries {
		if next.isDebit() && len(next.twins) > 0 && !slices.Contains(names, next.pastReturns) {
			names = append(names, next.pastReturns)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	documents, err := PastReturns.Read(ctx, b.Store, names...)
	byName := map[string]store.Document[*recordpb.PastReturns]{}
	for i, document := range documents {
		byName[names[i]] = document
	}
	return byName, err
}

// accountsOf returns each record's account as it is now. One that is not stored is empty, and records with one
// account share its value.
func (b *worker) accountsOf(ctx context.Context, records []store.Versioned) ([]Account, error) {
	names := make([]string, len(records))
	for i, record := range records {
		id := lifecycle.BankAccount(record.GetTransaction().GetRequest())
		names[i] = AccountName(cmp.Or(record.GetClient(), "_"), cmp.Or(id, "_"))
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(names)))
	documents, err := StoredAccounts.Read(ctx, b.Store, distinct...)
	if err != nil {
		return nil, err
	}
	for _, account := range documents {
		dropForged(b.Flow, account)
	}
	accounts := make([]Account, len(records))
	for i, name := range names {
		place, _ := slices.BinarySearch(distinct, name)
		accounts[i] = documents[place]
	}
	return accounts, nil
}
