package signer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/state/alert"
)

// accountFault is why one account's key cannot be used.
type accountFault struct {
	account string
	cause   error
}

func (f accountFault) Error() string {
	return strings.ToValidUTF8(fmt.Sprintf("the key of %s cannot be used: %v", f.account, f.cause), "?")
}

func (f accountFault) trouble() alert.Trouble {
	return alert.Trouble{Kind: alert.KeyUnavailable, Subject: f.account, Cause: f.Error()}
}

// accountKeys opens the key of each account of a ledger at its first use. All its errors are accountFaults.
type accountKeys struct {
	custody    keys.P256Custody
	references map[string]string

	mu     sync.Mutex
	opened map[string]*keys.P256Key
	faults map[string]error
	// onLedger has the public key that the ledger was last said to have for each account.
	onLedger map[string][]byte
}

func newAccountKeys(settings *config.Chain, custody keys.P256Custody) *accountKeys {
	k := &accountKeys{
		custody:    custody,
		references: map[string]string{},
		opened:     map[string]*keys.P256Key{},
		faults:     map[string]error{},
		onLedger:   map[string][]byte{},
	}
	for _, account := range settings.Accounts() {
		k.references[account.ID] = account.Key
	}
	return k
}

// get does not try again a key that has failed. That can take seconds, for which every other account would wait. It
// refuses one that the ledger would, since a number that such a key took could not even be cancelled.
func (k *accountKeys) get(ctx context.Context, account string, onLedger []byte) (*keys.P256Key, error) {
	k.mu.Lock()
	untried := k.opened[account] == nil && k.faults[account] == nil
	k.mu.Unlock()
	if untried {
		_ = k.reopen(ctx, account) // The outcome is kept.
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if onLedger != nil {
		k.onLedger[account] = onLedger
	}
	return k.opened[account], k.fault(account)
}

func (k *accountKeys) fault(account string) error {
	if k.faults[account] != nil {
		return accountFault{account, k.faults[account]}
	}
	if key := k.opened[account]; key != nil && key.Contradicts(k.onLedger[account]) {
		return accountFault{account, errors.New("the ledger has another public key for the account")}
	}
	return nil
}

// reopen asks the custodian, whatever is known of the key.
func (k *accountKeys) reopen(ctx context.Context, account string) error {
	var key *keys.P256Key
	err := errors.New("the signer's settings do not list the account")
	if reference := k.references[account]; reference != "" {
		key, err = k.custody.Open(ctx, reference)
	}
	return k.note(account, key, err)
}

func (k *accountKeys) note(account string, key *keys.P256Key, err error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.opened[account], k.faults[account] = key, err
	return k.fault(account)
}

func (k *accountKeys) failing(account string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.fault(account) != nil
}

// signer puts a key out of use when it fails, until it opens again.
func (k *accountKeys) signer(ctx context.Context) ledger.SignFunc {
	return func(account string, digest [32]byte) ([]byte, error) {
		key, err := k.get(ctx, account, nil)
		if err != nil {
			return nil, err
		}
		signature, err := key.SignDigest(ctx, digest)
		if err != nil {
			return nil, k.note(account, nil, err)
		}
		return signature, nil
	}
}

// LedgerFences signs, for a recovery, the empty transactions that spend the sequence numbers of a ledger's accounts.
func LedgerFences(
	settings *config.Chain, custody keys.P256Custody,
) func(ctx context.Context, account string, number uint64) ([]byte, error) {
	held := newAccountKeys(settings, custody)
	return func(ctx context.Context, account string, number uint64) ([]byte, error) {
		return ledger.SignChain(account, nil, number, held.signer(ctx))
	}
}
