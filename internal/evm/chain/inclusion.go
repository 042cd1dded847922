package chain

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// maxEventBytes keeps a certificate, with the longest calldata, inside one NATS message.
const maxEventBytes = 200 << 10

// Inclusion describes an attempt of the record's try. The caller knows the receipt's block to be canonical and the
// child of parent, and fills in its number and whether it is final.
func Inclusion(
	ctx context.Context, client *Client, decoder *calldata.Decoder, r *lifecycle.Record, attempt *txmeshv1.Attempt,
	receipt *Receipt, parent common.Hash,
) *recordpb.Inclusion {
	price, paid := receipt.Fee(lifecycle.FeesOf(attempt).Cap)
	certificate := &txmeshv1.Certificate{
		Hash:              attempt.Hash,
		BlockHash:         receipt.BlockHash.Hex(),
		Status:            uint32(min(*receipt.Status, 1)),
		GasUsed:           uint64(receipt.GasUsed),
		EffectiveGasPrice: price.String(),
		FeePaid:           paid.String(),
	}
	if receipt.ContractAddress != nil && certificate.Status == 1 && r.Try.To == "" {
		certificate.ContractAddress = receipt.ContractAddress.Hex()
	}
	inclusion := &recordpb.Inclusion{Certificate: certificate}
	if r.Pack != nil {
		inclusion.Members = memberInclusions(decoder, r, receipt, paid)
	} else {
		addEvents(certificate, decoder, receipt.Logs, maxEventBytes)
		inclusion.EffectSeen = lifecycle.MovesTokens(r) && certificate.Status == 1 && confirms(r, receipt.Logs)
	}
	if certificate.Status == 1 || attempt.Kind == lifecycle.Cancellation {
		return inclusion
	}
	// Receipts hold no reason, so the call is made again. The state after the block comes first: the usual cause
	// of a revert that simulation missed is an earlier transaction in the same block.
	for _, hash := range []common.Hash{receipt.BlockHash, parent} {
		_, err := client.Simulate(ctx, MessageOf(r.Try, attempt.GasLimit), AtHash(hash))
		if revert := decoder.Revert(Returned(err)); revert.GetDetail() != "" {
			inclusion.RevertReason, revert.Detail = revert.Detail, ""
			inclusion.Revert = revert
			break
		}
	}
	return inclusion
}

// confirms reports whether each token step has an event of its own, in their order.
func confirms(r *lifecycle.Record, logs []Log) bool {
	unseen := slices.DeleteFunc(token.Split(r), func(part *lifecycle.Record) bool { return part.Token == nil })
	for _, log := range logs {
		if len(unseen) > 0 && token.Confirms(unseen[0], log.Address, log.Topics, log.Data) {
			unseen = unseen[1:]
		}
	}
	return len(unseen) == 0
}
