package intake

import (
	"context"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/core/accesslist"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	rawField = "raw.data"
	// maxRawBytes is what go-ethereum's pool takes.
	maxRawBytes = 128 << 10
	// maxNonceLead lets a whole batch of one account's transactions be submitted at once.
	maxNonceLead = 1024
	// Nobody can end a raw transaction that is never mined, so a client's unmined ones have limits of their own.
	maxUnminedRaw      = 10_000
	maxUnminedRawBytes = 32 << 20
)

func normalizeRaw(request *Request) error {
	for _, option := range []struct {
		field string
		given bool
	}{
		{"max_retries", request.GetMaxRetries() > 0}, {"expires_at", request.ExpiresAt != nil},
		{"speed", request.Speed != ""}, {"signer", request.Signer != ""}, {"gas_limit", request.GasLimit != 0},
		{"after", len(request.After) > 0},
	} {
		if option.given {
			return invalid(option.field, "does not apply to raw, which is sent as it was signed")
		}
	}
	signed, err := units.Hex(request.GetRaw().Data)
	if err != nil {
		return fault.In(rawField, err)
	}
	if len(signed) > maxRawBytes {
		return invalid(rawField, "has %d bytes, and the limit is %d (128 KiB)", len(signed), maxRawBytes)
	}
	request.GetRaw().Data = hexutil.Encode(signed)
	request.MaxRetries = nil
	return nil
}

func rawID(request *Request) string {
	return lifecycle.RawID(crypto.Keccak256Hash(hexutil.MustDecode(request.GetRaw().Data)).Hex())
}

// admitRaw gives the record of client-signed bytes its one try and its one attempt.
func (a *admission) admitRaw(ctx context.Context, client *chain.Client, r *lifecycle.Record, now time.Time) error {
	signed := hexutil.MustDecode(r.Transaction.Request.GetRaw().Data)
	tx := new(types.Transaction)
	switch err := tx.UnmarshalBinary(signed); {
	case err != nil:
		return invalid(rawField, "is not a signed transaction: %v", err)
	case tx.Type() == types.BlobTxType:
		return invalid(rawField, "is a blob transaction, which is not supported")
	case !tx.Protected():
		return invalid(rawField, "is signed without a chain id, so anyone could replay it on another chain")
	case !tx.ChainId().IsUint64() || tx.ChainId().Uint64() != client.ID:
		return invalid(rawField, "is signed for chain id %.24s, and %s is %d", tx.ChainId().String(), client.Name,
			client.ID)
	case tx.GasFeeCap().BitLen() > 256, tx.Value().BitLen() > 256, tx.GasTipCap().Cmp(tx.GasFeeCap()) > 0,
		tx.Gas() == 0:
		return invalid(rawField, "has a value, gas limit or fees that no node takes")
	}
	if err := dataSize(rawField, tx.Data()); err != nil {
		return err
	}
	sender, err := types.Sender(types.LatestSignerForChainID(new(big.Int).SetUint64(client.ID)), tx)
	if err != nil {
		return invalid(rawField, "has an invalid signature")
	}
	signer := sender.Hex()
	if store.Keys.Get(a.Flow.Store, signer).Revision != 0 {
		return invalid(rawField, "is signed by %s, a key of this mesh, whose nonces only the mesh may hand out", signer)
	}

	// The block comes first. If the nonce is unspent after that, these bytes are in no earlier block.
	fromBlock, err := once(a, client.Name, func() (uint64, error) {
		head, err := client.Height(ctx)
		if err != nil {
			return 0, err
		}
		return client.FromBlock(ctx, head)
	})
	if err != nil {
		return unreachable(rawField, client, err)
	}
	mined, err := once(a, client.Name+signer, func() (uint64, error) {
		answer := client.Nonces(ctx, []string{signer}, chain.Latest)[0]
		return uint64(answer.Value), answer.Err
	})
	switch {
	case err != nil:
		return unreachable(rawField, client, err)
	case tx.Nonce() < mined:
		return invalid(rawField, "has nonce %d, which %s has used; its next is %d", tx.Nonce(), signer, mined)
	case tx.Nonce()-mined > maxNonceLead:
		return invalid(rawField, "has nonce %d, more than %d ahead of the next of %s, which is %d", tx.Nonce(),
			maxNonceLead, signer, mined)
	}

	if err := a.roomForRaw(client.Name, signer, tx.Nonce() == mined, len(signed)); err != nil {
		return err
	}

	try := &recordpb.Try{
		Signer:     signer,
		Value:      tx.Value().String(),
		Data:       tx.Data(),
		AccessList: accesslist.Encode(tx.AccessList()),
		MinedNonce: mined,
		FromBlock:  fromBlock,
		Order: lifecycle.NewOrder(lifecycle.Original, tx.Gas(), fees.Fees{
			Cap: tx.GasFeeCap(),
			Tip: tx.GasTipCap(),
		}, false),
	}
	if tx.To() != nil {
		try.To = tx.To().Hex()
	}
	lifecycle.Plan(r, try)
	lifecycle.Sign(r, tx.Nonce(), tx.Hash().Hex(), signed, now)
	return nil
}

// roomForRaw counts a raw transaction against its client's limits. An account's next nonce gets in beyond
// them, if that account has some waiting, since nothing else could move those.
func (a *admission) roomForRaw(chain, signer string, next bool, size int) error {
	type load struct{ count, bytes int }
	unmined, _ := once(a, "raw "+chain, func() (*load, error) {
		sum := new(load)
		for _, lane := range a.Flow.View.Lanes(chain) {
			for _, record := range lane.Records {
				if record.Client == a.client && lifecycle.IsRaw(record.Record) && lifecycle.Unmined(record.Record) {
					sum.count, sum.bytes = sum.count+1, sum.bytes+len(record.Try.Signed)
				}
			}
		}
		return sum, nil
	})
	most := min(maxUnminedRaw, (a.MaxBacklog+1)/2)
	mostBytes := maxUnminedRawBytes
	if next && len(a.Flow.View.Lane(chain, signer).Records) > 0 {
		most, mostBytes = most+(most+1)/2, 2*mostBytes
	}
	if unmined.count >= most || unmined.bytes >= mostBytes {
		return fault.New(fault.Overloaded, rawField,
			"you have %d raw transactions unmined on %s, with %d bytes, the most allowed", unmined.count, chain,
			unmined.bytes)
	}
	unmined.count++
	unmined.bytes += size
	return nil
}
