package signer

import (
	"context"
	"crypto/ecdsa"
	"fmt"
	"math/big"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/keys"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/recordpb"
	"github.com/txmesh/txmesh/internal/store"
	"github.com/txmesh/txmesh/internal/units"
)

// keyring unwraps each key at its first use, and keeps it in memory only.
type keyring struct {
	store   *store.Store
	wrapper keys.Wrapper
	// unwrapped holds a signingKey for each address.
	unwrapped sync.Map
}

type signingKey struct {
	address string
	private *ecdsa.PrivateKey
}

func (k *keyring) get(ctx context.Context, address, chain string) (signingKey, error) {
	document := store.Keys.Get(k.store, address)
	if document.Revision == 0 || !store.SignsOn(document.Value, chain) {
		return signingKey{}, fmt.Errorf("%s is not a key of this mesh on %s", address, chain)
	}
	if key, ok := k.unwrapped.Load(address); ok {
		return key.(signingKey), nil
	}
	if backend := document.Value.Backend; backend != k.wrapper.Backend() {
		return signingKey{}, fmt.Errorf("key %s is kept in the %s, and this signer is set to use the %s", address, backend, k.wrapper.Backend())
	}
	private, err := k.wrapper.Unwrap(ctx, document.Value.Wrapped)
	if err != nil {
		return signingKey{}, fmt.Errorf("unwrapping key %s: %w", address, err)
	}
	if crypto.PubkeyToAddress(private.PublicKey).Hex() != address {
		return signingKey{}, fmt.Errorf("what is stored for %s unwraps to another key", address)
	}
	key := signingKey{address: address, private: private}
	k.unwrapped.Store(address, key)
	return key, nil
}

// unsigned makes the transaction that a try's order asks for. The policy is held against this, and not the request.
func (k signingKey) unsigned(chainID uint64, try *recordpb.Try, nonce uint64) *types.Transaction {
	order := try.Order
	target, value, data := try.To, units.Stored(try.Value), try.Data
	if order.Kind == lifecycle.Cancellation {
		target, value, data = k.address, new(big.Int), nil
	}
	var to *common.Address
	if target != "" {
		to = new(common.HexToAddress(target))
	}
	if order.Legacy {
		return types.NewTx(&types.LegacyTx{Nonce: nonce, To: to, Value: value, Data: data, Gas: order.GasLimit, GasPrice: units.Stored(order.FeeCap)})
	}
	return types.NewTx(&types.DynamicFeeTx{
		ChainID: new(big.Int).SetUint64(chainID), Nonce: nonce, To: to, Value: value, Data: data,
		Gas: order.GasLimit, GasFeeCap: units.Stored(order.FeeCap), GasTipCap: units.Stored(order.Tip),
	})
}

// sign carries out a try's order.
func (k signingKey) sign(chainID uint64, try *recordpb.Try, nonce uint64) (hash string, signed []byte, err error) {
	tx, err := types.SignTx(k.unsigned(chainID, try, nonce), types.NewLondonSigner(new(big.Int).SetUint64(chainID)), k.private)
	if err != nil {
		return "", nil, err
	}
	signed, err = tx.MarshalBinary()
	return crypto.Keccak256Hash(signed).Hex(), signed, err
}
