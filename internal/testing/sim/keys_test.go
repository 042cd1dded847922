package sim

import (
	"context"
	"crypto/ecdsa"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/custody/keys"
)

type account struct {
	private *ecdsa.PrivateKey
	address common.Address
	hex     string
}

var (
	meshKeys = []*account{newAccount("key 1"), newAccount("key 2"), newAccount("key 3")}
	holders  = []*account{newAccount("alice"), newAccount("bob")}
	// wallet signs its own transactions, and submits them raw.
	wallet = newAccount("wallet")
	// thief is whom strangers pay, and no request does.
	thief = newAccount("thief")
)

func newAccount(name string) *account {
	private := crypto.ToECDSAUnsafe(crypto.Keccak256([]byte(name)))
	address := crypto.PubkeyToAddress(private.PublicKey)
	return &account{private, address, address.Hex()}
}

// pay signs a plain payment that outlasts most fee spikes.
func (a *account) pay(to *account, nonce uint64, wei, tip int64) []byte {
	signed, err := types.MustSignNewTx(a.private, signing, &types.DynamicFeeTx{
		ChainID: signing.ChainID(), Nonce: nonce, To: &to.address, Value: bigOf(wei),
		Gas: 100_000, GasFeeCap: bigOf(10*calmBaseFee + tip), GasTipCap: bigOf(tip),
	}).MarshalBinary()
	must(err)
	return signed
}

// vault is a process's custody. Its keys are wrapped, so each is opened once.
type vault struct{ process *process }

func (v vault) Open(_ context.Context, stored *recordpb.Key) (keys.Key, error) {
	if err := v.process.call(vaultDown, reading, func() {}); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(meshKeys, func(key *account) bool { return key.hex == stored.Address })
	return keys.Local(meshKeys[i].private), nil
}
