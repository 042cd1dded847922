package signer

import (
	"context"
	"math/big"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Fences signs the transactions with which a recovery spends a chain's nonces. It can sign nothing else, and needs
// no running service.
type Fences struct {
	ring     *keyring
	chain    *config.Chain
	settings config.Signer
}

// NewFences opens no key yet.
func NewFences(s *store.Store, custody Custody, chain *config.Chain, settings config.Signer) *Fences {
	return &Fences{ring: newKeyring(s, nil, custody), chain: chain, settings: settings}
}

// Ceiling returns the most fee per gas that a key's policy allows, or nil.
func (f *Fences) Ceiling(address string) *big.Int {
	return f.settings.RulesOf(address, f.chain.Name).MaxFee()
}

// Sign returns the bytes of a fence for each nonce from first up to, and without, end.
func (f *Fences) Sign(ctx context.Context, address string, first, end uint64, order *recordpb.Order) ([][]byte, error) {
	opened, err := f.ring.get(ctx, address, f.chain.Name)
	if err != nil {
		return nil, err
	}
	key := newSigningKey(address, opened, f.chain, f.settings)
	key.rules = key.rules.ForFences()
	try := &recordpb.Try{Signer: address, To: address, Data: []byte(policy.FenceMark), Order: order}
	var attempts []*attempt
	for nonce := first; nonce < end; nonce++ {
		attempts = append(attempts, &attempt{try: try, nonce: nonce})
	}
	if err := key.sign(ctx, attempts); err != nil {
		return nil, err
	}
	if err := firstError(attempts); err != nil {
		return nil, err
	}
	signed := make([][]byte, len(attempts))
	for i, a := range attempts {
		signed[i] = a.signed
	}
	return signed, nil
}
