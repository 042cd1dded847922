package policy

import (
	"bytes"
	"errors"
	"math/big"

	"github.com/ethereum/go-ethereum/core/types"

	"github.com/txmesh/txmesh/internal/core/accesslist"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
)

func samePayload(a, b *recordpb.Try) bool {
	return a.To == b.To && units.Stored(a.Value).Cmp(units.Stored(b.Value)) == 0 && bytes.Equal(a.Data, b.Data) &&
		bytes.Equal(a.AccessList, b.AccessList)
}

// Derives fails unless a record's try sends just what its request says, with a key that may sign that.
func Derives(record *lifecycle.Record, key *recordpb.Key) error {
	switch {
	case lifecycle.IsRaw(record) || !samePayload(record.Try, token.Payload(record)):
		return errors.New("its calldata is not that of its request")
	case record.Pin != "" && record.Pin != key.Address, record.Pin == "" && (key.Treasury || key.Relayer):
		return errors.New("its request is not for this key")
	}
	return nil
}

// Continues fails unless a try's order replaces or cancels bytes that its key has signed, on this chain and at the
// same nonce. At most one of them can be mined, so such an order needs no seal and no count.
func Continues(try *recordpb.Try, chainID *big.Int) error {
	forged := errors.New("it does not follow from what its key has signed")
	earlier := new(types.Transaction)
	if earlier.UnmarshalBinary(try.Signed) != nil || earlier.Nonce() != try.GetNonce() || !earlier.Protected() {
		return forged
	}
	if sender, err := types.Sender(types.NewLondonSigner(chainID), earlier); err != nil || sender.Hex() != try.Signer {
		return forged
	}
	sent := &recordpb.Try{
		Value:      earlier.Value().String(),
		Data:       earlier.Data(),
		AccessList: accesslist.Encode(earlier.AccessList()),
	}
	if earlier.To() != nil {
		sent.To = earlier.To().Hex()
	}
	if try.Order.Kind != lifecycle.Cancellation && !samePayload(try, sent) && !reduces(try, sent) {
		return forged
	}
	return nil
}

// reduces reports whether a try is a pack that was sent, less some of its moves.
func reduces(try, sent *recordpb.Try) bool {
	moves, isPack := token.PackedMoves(try.Data)
	earlier, wasPack := token.PackedMoves(sent.Data)
	for _, move := range earlier {
		if len(moves) > 0 && bytes.Equal(moves[0], move) {
			moves = moves[1:]
		}
	}
	return isPack && wasPack && len(moves) == 0 && samePayload(try, &recordpb.Try{To: sent.To, Data: try.Data})
}
