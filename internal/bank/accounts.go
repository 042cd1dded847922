// Package bank is the dollar side: accounts, the calendar, and the work that files entries and applies returns.
package bank

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/bank/nacha"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Account is a client's as of one revision. One that does not exist, is damaged or lacks its seal has nothing to show.
type Account = store.Document[*recordpb.Account]

// FetchAccount returns an account's newest revision.
func FetchAccount(ctx context.Context, f *flow.Flow, client, id string) (Account, error) {
	account, err := StoredAccounts.Fetch(ctx, f.Store, AccountName(client, id))
	if err == nil {
		dropForged(f, account)
	}
	return account, err
}

// ownerOf returns the client and the id that an account is stored under.
func ownerOf(account Account) (client, id string) {
	client, id, _ = strings.Cut(StoredAccounts.NameOf(account), ".")
	return client, id
}

// dropForged empties an account that lacks its seal, so that nothing is paid to it, and no change seals it.
func dropForged(f *flow.Flow, account Account) {
	if client, id := ownerOf(account); !f.Seals.TrustsAccount(client, id, account.Value) {
		account.Value.Reset()
	}
}

// resealed returns an account that was changed, ready to be stored.
func resealed(f *flow.Flow, client string, account Account) Account {
	f.Seals.SealAccount(client, account.Value)
	return account
}

// EachAccount hands over every client's accounts, whatever their seals.
func EachAccount(ctx context.Context, records *store.JetStream, take func(client string, account Account) error) error {
	for after, more := uint64(0), true; more; {
		var accounts []Account
		var err error
		if accounts, more, err = StoredAccounts.After(ctx, records, "*", after, atOnce); err != nil {
			return err
		}
		for _, account := range accounts {
			after = account.Revision
			if client, _ := ownerOf(account); account.Value.Shown != nil {
				err = cmp.Or(err, take(client, account))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyOf returns what an entry keeps of its account.
func copyOf(account *recordpb.Account) *recordpb.Account {
	return &recordpb.Account{
		Shown:           account.GetShown(),
		Sealed:          account.GetSealed(),
		EncryptedHolder: account.GetEncryptedHolder(),
		Seal:            account.GetSeal(),
	}
}

func isClosed(account *recordpb.Account) bool { return account.GetShown().GetClosedAt() != nil }

// WhyClosed words why an account refuses new entries, after "the account". It is empty for one that takes them.
func WhyClosed(account *recordpb.Account) string {
	switch shown := account.Shown; {
	case account.Erased:
		return "is erased"
	case shown.GetReturnCode() != "":
		return fmt.Sprintf("is closed after the return %s, %s", shown.ReturnCode, shown.ReturnReason)
	case isClosed(account):
		return "is closed by its client"
	}
	return ""
}

// closeAccount takes the code of the return that closes it.
func closeAccount(account *recordpb.Account, code string, now time.Time) {
	shown := account.Shown
	shown.ClosedAt = timestamppb.New(now)
	shown.ReturnCode = code
	shown.ReturnReason = nacha.ReasonOf(code)
}

// Accounts is what one client can do with its own.
type Accounts struct {
	*flow.Flow
	Ciphers Ciphers
	Client  string
	// Who names the caller in the audit log.
	Who string
}

func (a Accounts) show(ctx context.Context, account *recordpb.Account) (*txmeshv1.BankAccount, error) {
	shown, err := a.Ciphers.show(ctx, account)
	return shown[0], err
}

// Get fails for an account that is erased.
func (a Accounts) Get(ctx context.Context, id string) (*txmeshv1.BankAccount, error) {
	return a.change(ctx, id, "", func(*recordpb.Account) (bool, error) { return false, nil })
}

// Close has an account refuse new entries. One that a return has closed keeps its code.
func (a Accounts) Close(ctx context.Context, id string) (*txmeshv1.BankAccount, error) {
	return a.change(ctx, id, "close", func(account *recordpb.Account) (bool, error) {
		open := !isClosed(account)
		account.Shown.ClosedAt = cmp.Or(account.Shown.ClosedAt, timestamppb.New(a.Now()))
		return open, nil
	})
}

// Reopen has an account take entries again.
func (a Accounts) Reopen(ctx context.Context, id string) (*txmeshv1.BankAccount, error) {
	return a.change(ctx, id, "reopen", func(account *recordpb.Account) (bool, error) {
		shown := account.Shown
		shown.ClosedAt = nil
		shown.ReturnCode = ""
		shown.ReturnReason = ""
		account.ReopenedAt = timestamppb.New(a.Now())
		return true, nil
	})
}

// Erase drops an account's number and holder. The view must show all that was stored before the call.
func (a Accounts) Erase(ctx context.Context, id string) error {
	_, err := a.change(ctx, id, "erase", func(account *recordpb.Account) (bool, error) {
		was := account.Shown
		for _, leg := range Legs.All(a.View) {
			if leg.Account == AccountName(a.Client, was.Id) {
				return false, fault.New(fault.Precondition, "id",
					"has dollars under way for transaction %s; close it now, and erase it once they have settled",
					leg.ID)
			}
		}
		account.Shown = &txmeshv1.BankAccount{
			Id:           was.Id,
			ClosedAt:     cmp.Or(was.ClosedAt, timestamppb.New(a.Now())),
			ReturnCode:   was.ReturnCode,
			ReturnReason: was.ReturnReason,
		}
		account.Sealed = ""
		account.EncryptedHolder = ""
		account.Fingerprint = ""
		account.Erased = true
		return true, nil
	})
	return err
}

// change stores what edit makes of an account, and logs that as an action, unless edit reports false.
func (a Accounts) change(
	ctx context.Context, id, action string, edit func(*recordpb.Account) (bool, error),
) (*txmeshv1.BankAccount, error) {
	notFound := fault.New(fault.NotFound, "id", "none of your bank accounts has it")
	id = strings.ToLower(strings.TrimSpace(id))
	if !queue.ValidID.MatchString(id) {
		return nil, notFound
	}
	for {
		account, err := FetchAccount(ctx, a.Flow, a.Client, id)
		if err != nil {
			return nil, err
		}
		if account.Value.Shown == nil || account.Value.Erased {
			return nil, notFound
		}
		changed, err := edit(account.Value)
		if changed {
			err = a.Journal(ctx, a.Now(), a.Who, "bank-accounts "+action, id)
		}
		if changed && err == nil {
			err = a.PutAll(ctx, resealed(a.Flow, a.Client, account))
		}
		if err == nil {
			return a.show(ctx, account.Value)
		}
		if !errors.Is(err, store.ErrRival) {
			return nil, err
		}
	}
}

// List returns a page of the accounts, in the order of their last change.
func (a Accounts) List(
	ctx context.Context, records *store.JetStream, size int, token string,
) (*txmeshv1.ListBankAccountsResponse, error) {
	after, err := strconv.ParseUint(cmp.Or(token, "0"), 10, 63)
	if err != nil {
		return nil, fault.In("page_token", store.ErrPageToken)
	}
	accounts, more, err := StoredAccounts.After(ctx, records, a.Client, after, size)
	if err != nil {
		return nil, err
	}
	var listed []*recordpb.Account
	for _, account := range accounts {
		dropForged(a.Flow, account)
		if account.Value.Shown != nil && !account.Value.Erased {
			listed = append(listed, account.Value)
		}
	}
	page := new(txmeshv1.ListBankAccountsResponse)
	page.Accounts, err = a.Ciphers.show(ctx, listed...)
	if more {
		page.NextPageToken = strconv.FormatUint(accounts[len(accounts)-1].Revision, 10)
	}
	return page, err
}
