package bank

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Cipher keeps texts encrypted.
type Cipher interface {
	Encrypt(ctx context.Context, text string) (string, error)
	// Decrypt returns an empty text for one that cannot be decrypted.
	Decrypt(ctx context.Context, ciphertexts ...string) ([]string, error)
	// Fingerprint returns a keyed hash of a text. Given an earlier one, it uses the same key, so that they compare.
	Fingerprint(ctx context.Context, text, earlier string) (string, error)
}

// Ciphers are two, since a gateway shows an account's holder, and must not be able to read its number. Both are nil
// if there is no bank.
type Ciphers struct{ Numbers, Holders Cipher }

// decrypt asks once for each distinct ciphertext. One that is empty or cannot be decrypted gives an empty text.
func decrypt(ctx context.Context, cipher Cipher, ciphertexts ...string) ([]string, error) {
	distinct := slices.Compact(slices.Sorted(slices.Values(ciphertexts)))
	distinct = slices.DeleteFunc(distinct, func(text string) bool { return text == "" })
	texts := make([]string, len(ciphertexts))
	if len(distinct) == 0 || cipher == nil {
		return texts, nil
	}
	decrypted, err := cipher.Decrypt(ctx, distinct...)
	if err != nil {
		return nil, err
	}
	for i, text := range ciphertexts {
		if place, found := slices.BinarySearch(distinct, text); found {
			texts[i] = decrypted[place]
		}
	}
	return texts, nil
}

// show returns accounts with their holders.
func (c Ciphers) show(ctx context.Context, accounts ...*recordpb.Account) ([]*txmeshv1.BankAccount, error) {
	ciphertexts := make([]string, len(accounts))
	for i, account := range accounts {
		ciphertexts[i] = account.GetEncryptedHolder()
	}
	holders, err := decrypt(ctx, c.Holders, ciphertexts...)
	shown := make([]*txmeshv1.BankAccount, len(accounts))
	for i, holder := range holders {
		if shown[i] = proto.CloneOf(accounts[i].GetShown()); shown[i] != nil {
			shown[i].Holder = cmp.Or(holder, shown[i].Holder)
		}
	}
	return shown, err
}

func (c Ciphers) setNumber(ctx context.Context, account *recordpb.Account, number string) (err error) {
	// Four digits of a very short number would be all of it.
	account.Shown.LastFour = number[max(len(number)-4, 2):]
	account.Sealed, err = c.Numbers.Encrypt(ctx, number)
	return err
}

func (c Ciphers) setHolder(ctx context.Context, account *recordpb.Account, holder string) (err error) {
	account.Shown.Holder = ""
	account.EncryptedHolder, err = c.Holders.Encrypt(ctx, holder)
	return err
}

// CheckHolders fails unless a name can be encrypted, and read again.
func (c Ciphers) CheckHolders(ctx context.Context) error {
	ciphertext, err := c.Holders.Encrypt(ctx, "a name")
	if err == nil {
		_, err = c.Holders.Decrypt(ctx, ciphertext)
	}
	return err
}

// EncryptHolders encrypts the names that accounts have in the clear. Once it has been through all, it does nothing.
func EncryptHolders(ctx context.Context, f *flow.Flow, records *store.JetStream, ciphers Ciphers) error {
	if documentOf(f.Store).Value.HoldersEncrypted {
		return nil
	}
	err := EachAccount(ctx, records, func(client string, account Account) error {
		if account.Value.Shown.GetHolder() == "" || !f.Seals.TrustsAccount(client, account.Value.Shown.Id, account.Value) {
			return nil
		}
		if err := ciphers.setHolder(ctx, account.Value, account.Value.Shown.Holder); err != nil {
			return err
		}
		return f.PutAll(ctx, resealed(f, client, account))
	})
	if err != nil {
		return err
	}
	_, err = store.Banks.Update(ctx, f.Store, store.Only, func(b *recordpb.Bank) bool {
		b.HoldersEncrypted = true
		return true
	})
	return err
}
