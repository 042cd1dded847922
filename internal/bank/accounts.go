// Package bank is the dollar side: accounts, the calendar, NACHA files, and the ways to and from the bank.
package bank

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/fault"
	"github.com/txmesh/txmesh/internal/flow"
	"github.com/txmesh/txmesh/internal/recordpb"
	"github.com/txmesh/txmesh/internal/store"
	"github.com/txmesh/txmesh/internal/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Sealer keeps account numbers encrypted.
type Sealer interface {
	Seal(ctx context.Context, number string) (string, error)
	// Open returns an empty number for one that cannot be decrypted.
	Open(ctx context.Context, sealed ...string) ([]string, error)
}

const (
	savings  = "savings"
	checking = "checking"
	business = "business"
	written  = "written"

	maxHolderBytes = 256
)

// Register stores a client's account.
func Register(ctx context.Context, f *flow.Flow, sealer Sealer, client string, request *txmeshv1.CreateBankAccountRequest) (*txmeshv1.BankAccount, error) {
	id := make([]byte, 16)
	_, _ = rand.Read(id)
	shown := &txmeshv1.BankAccount{Id: hex.EncodeToString(id), Holder: strings.Join(strings.Fields(request.Holder), " "), CreatedAt: timestamppb.New(f.Now())}
	routing, badRouting := units.RoutingNumber(request.RoutingNumber)
	number, badNumber := units.AccountNumber(request.AccountNumber)
	err := cmp.Or(fault.In("routing_number", badRouting), fault.In("account_number", badNumber),
		choose("type", &shown.Type, request.Type, checking, savings),
		choose("holder_type", &shown.HolderType, request.HolderType, "consumer", business),
		choose("authorization", &shown.Authorization, request.Authorization, "online", written))
	if err == nil && (len(shown.Holder) > maxHolderBytes || !strings.ContainsFunc(units.Latin(shown.Holder), func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })) {
		err = fault.New(fault.Invalid, "holder", "must be the name that the bank has, in Latin letters, and at most %d bytes", maxHolderBytes)
	}
	if err != nil {
		return nil, err
	}
	account, err := store.Accounts.Fetch(ctx, f.Store, store.AccountName(client, shown.Id))
	if err != nil {
		return nil, err
	}
	shown.RoutingNumber, account.Value.Shown = routing, shown
	if err := setNumber(ctx, sealer, account.Value, number); err != nil {
		f.Log.Warn("an account's number cannot be encrypted", "error", err)
		return nil, fault.New(fault.Unavailable, "", "the number cannot be encrypted now; nothing is stored, so try again")
	}
	return shown, f.PutAll(ctx, account)
}

// choose takes one of some words, the first by default.
func choose(field string, into *string, given string, words ...string) error {
	if *into = cmp.Or(strings.ToLower(strings.TrimSpace(given)), words[0]); !slices.Contains(words, *into) {
		return fault.New(fault.Invalid, field, "must be %s", strings.Join(words, " or "))
	}
	return nil
}

func setNumber(ctx context.Context, sealer Sealer, account *recordpb.Account, number string) (err error) {
	// Four digits of a very short number would be all of it.
	account.Shown.LastFour = number[max(len(number)-4, 2):]
	account.Sealed, err = sealer.Seal(ctx, number)
	return err
}

// ErrUnusable means that a notification of change has nothing that can be applied.
var ErrUnusable = errors.New("its correction cannot be used")

// Correct applies a notification of change to an account.
func Correct(ctx context.Context, sealer Sealer, account *recordpb.Account, notice Notice, now time.Time) (err error) {
	fix, shown := notice.Correction, account.Shown
	if fix == nil {
		return ErrUnusable
	}
	if fix.RoutingNumber != "" {
		if shown.RoutingNumber, err = units.RoutingNumber(fix.RoutingNumber); err != nil {
			return ErrUnusable
		}
	}
	if fix.TransactionCode != 0 {
		if shown.Type = map[int]string{2: checking, 3: savings}[fix.TransactionCode/10]; shown.Type == "" {
			return ErrUnusable
		}
	}
	shown.Holder, shown.ChangeCode, shown.ChangedAt = cmp.Or(units.Latin(fix.Name), shown.Holder), notice.Code, timestamppb.New(now)
	if fix.AccountNumber == "" {
		return nil
	}
	// The bank's own spelling stands, dashes and all.
	if _, err := units.AccountNumber(fix.AccountNumber); err != nil || len(fix.AccountNumber) > 17 {
		return ErrUnusable
	}
	return setNumber(ctx, sealer, account, units.Latin(fix.AccountNumber))
}
