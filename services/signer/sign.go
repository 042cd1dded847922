package signer

import (
	"context"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/custody/keys"
)

// signingKey is a key on one chain, with its policy there.
type signingKey struct {
	address string
	key     keys.Key
	chainID *big.Int
	rules   policy.Rules
}

func newSigningKey(address string, key keys.Key, chain *config.Chain, settings config.Signer) signingKey {
	rules := settings.RulesOf(address, chain.Name).WithExecutor(chain.Executor).WithPacker(chain.Packer)
	return signingKey{address: address, key: key, chainID: new(big.Int).SetUint64(chain.ID), rules: rules}
}

// attempt is a try's order at one nonce. Signing gives it either bytes or an error.
type attempt struct {
	try   *recordpb.Try
	nonce uint64
	// pack means that it is one, whose members have passed the policy.
	pack   bool
	signed []byte
	err    error
}

// sign is the one place where a key is asked for signatures, so it asks the policy itself.
func (k signingKey) sign(ctx context.Context, attempts []*attempt) error {
	if len(attempts) == 0 {
		return nil
	}
	scheme := types.NewLondonSigner(k.chainID)
	unsigned := make([]*types.Transaction, len(attempts))
	digests := make([]common.Hash, len(attempts))
	for i, a := range attempts {
		unsigned[i] = policy.Unsigned(a.try, k.chainID, a.nonce)
		rules := k.rules
		if a.pack {
			rules = rules.ForPack()
		}
		if err := rules.Check(unsigned[i]); err != nil {
			return err
		}
		digests[i] = scheme.Hash(unsigned[i])
	}
	signatures := k.key.SignDigests(ctx, digests)
	if len(signatures) != len(digests) {
		return fmt.Errorf("the key of %s answers %d of %d digests", k.address, len(signatures), len(digests))
	}
	for i, signature := range signatures {
		attempts[i].signed, attempts[i].err = encode(unsigned[i], scheme, signature)
	}
	return nil
}

func encode(unsigned *types.Transaction, scheme types.Signer, signature keys.Signature) ([]byte, error) {
	if signature.Err != nil {
		return nil, signature.Err
	}
	tx, err := unsigned.WithSignature(scheme, signature.Bytes)
	if err != nil {
		return nil, err
	}
	return tx.MarshalBinary()
}
