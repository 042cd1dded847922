package bank

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/bank/nacha"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	savings  = nacha.Savings
	checking = "checking"
	business = nacha.Business
	written  = nacha.Written

	maxHolderBytes = 256
	maxKeyBytes    = 512
)

// Register stores an account. With an idempotency key, the same request gives the same account.
func (a Accounts) Register(
	ctx context.Context, request *txmeshv1.CreateBankAccountRequest,
) (*txmeshv1.BankAccount, error) {
	key := strings.TrimSpace(request.IdempotencyKey)
	if len(key) > maxKeyBytes || !utf8.ValidString(key) {
		return nil, fault.New(fault.Invalid, "idempotency_key", "must be UTF-8, of at most %d bytes", maxKeyBytes)
	}
	shown, number, err := normalAccount(request)
	if err != nil {
		return nil, err
	}
	shown.Id = lifecycle.AccountID(a.Client, cmp.Or(key, rand.Text()))
	shown.CreatedAt = timestamppb.New(a.Now())
	for {
		account, err := FetchAccount(ctx, a.Flow, a.Client, shown.Id)
		if err != nil {
			return nil, err
		}
		var fingerprint string
		if key != "" {
			fingerprint, err = a.Ciphers.Numbers.Fingerprint(ctx, meaning(shown, number), account.Value.Fingerprint)
			if err != nil {
				return nil, a.unencrypted(err)
			}
		}
		switch {
		case account.Value.Erased:
			return nil, fault.New(fault.Conflict, "idempotency_key", "was used for an account that is erased")
		case account.Revision != 0 && account.Value.Fingerprint != fingerprint:
			return nil, fault.New(fault.Conflict, "idempotency_key", "was used for a different account")
		case account.Revision != 0:
			return a.show(ctx, account.Value)
		}
		account.Value.Shown = proto.CloneOf(shown)
		account.Value.Fingerprint = fingerprint
		err = a.Ciphers.setNumber(ctx, account.Value, number)
		if err == nil {
			err = a.Ciphers.setHolder(ctx, account.Value, shown.Holder)
		}
		if err != nil {
			return nil, a.unencrypted(err)
		}
		if err := a.Journal(ctx, a.Now(), a.Who, "bank-accounts create", shown.Id); err != nil {
			return nil, err
		}
		shown.LastFour = account.Value.Shown.LastFour
		if err := a.PutAll(ctx, resealed(a.Flow, a.Client, account)); !errors.Is(err, store.ErrRival) {
			return shown, err
		}
	}
}

func (a Accounts) unencrypted(err error) error {
	a.Log.Warn("an account cannot be encrypted", "error", err)
	return fault.New(fault.Unavailable, "", "the account cannot be encrypted now; nothing is stored, so try again")
}

// meaning is what a repeated request must have the same. It is part of the stored format.
func meaning(shown *txmeshv1.BankAccount, number string) string {
	return fmt.Sprintf("%q", []string{
		shown.Id, shown.RoutingNumber, number, shown.Holder, shown.Type, shown.HolderType, shown.Authorization,
	})
}

// normalAccount checks a request, and returns it in its one spelling.
func normalAccount(request *txmeshv1.CreateBankAccountRequest) (*txmeshv1.BankAccount, string, error) {
	routing, badRouting := units.RoutingNumber(request.RoutingNumber)
	number, badNumber := units.AccountNumber(request.AccountNumber)
	shown := &txmeshv1.BankAccount{RoutingNumber: routing, Holder: strings.Join(strings.Fields(request.Holder), " ")}
	err := cmp.Or(fault.In("routing_number", badRouting), fault.In("account_number", badNumber),
		choose("type", &shown.Type, request.Type, checking, savings),
		choose("holder_type", &shown.HolderType, request.HolderType, "consumer", business),
		choose("authorization", &shown.Authorization, request.Authorization, "online", written))
	named := strings.ContainsFunc(units.Latin(shown.Holder), func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r)
	})
	if err == nil && (!named || len(shown.Holder) > maxHolderBytes) {
		err = fault.New(fault.Invalid, "holder",
			"must be the name that the bank has, in Latin letters, and at most %d bytes", maxHolderBytes)
	}
	return shown, number, err
}

// choose takes one of some words, the first by default.
func choose(field string, into *string, given string, words ...string) error {
	*into = cmp.Or(strings.ToLower(strings.TrimSpace(given)), words[0])
	if !slices.Contains(words, *into) {
		return fault.New(fault.Invalid, field, "must be %s", strings.Join(words, " or "))
	}
	return nil
}

// ErrUnusable means that a notification of change has nothing that can be applied.
var ErrUnusable = errors.New("its correction cannot be used")

// Correct applies a notification of change to an account.
func Correct(
	ctx context.Context, ciphers Ciphers, account *recordpb.Account, notice nacha.Notice, now time.Time,
) (err error) {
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
		shown.Type = map[int]string{2: checking, 3: savings}[fix.TransactionCode/10]
		if shown.Type == "" {
			return ErrUnusable
		}
	}
	if holder := units.Latin(fix.Name); holder != "" {
		if err := ciphers.setHolder(ctx, account, holder); err != nil {
			return err
		}
	}
	shown.ChangeCode = notice.Code
	shown.ChangedAt = timestamppb.New(now)
	if fix.AccountNumber == "" {
		return nil
	}
	// The bank's own spelling stands, dashes and all.
	if _, err := units.AccountNumber(fix.AccountNumber); err != nil || len(fix.AccountNumber) > 17 {
		return ErrUnusable
	}
	return ciphers.setNumber(ctx, account, units.Latin(fix.AccountNumber))
}
