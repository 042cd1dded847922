package chain

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// run is what the packer has logged of one move, with the logs before that.
type run struct {
	moved  bool
	gas    uint64
	reason []byte
	logs   []Log
}

func runsIn(receipt *Receipt, packer common.Address) map[token.Tag]run {
	events := contracts.Packer().ABI.Events
	moved, reverted := events["Moved"], events["Reverted"]
	runs := map[token.Tag]run{}
	start := 0
	for i, log := range receipt.Logs {
		if log.Address != packer || len(log.Topics) != 1 || len(log.Data) < 64 {
			continue
		}
		r := run{moved: log.Topics[0] == moved.ID, logs: receipt.Logs[start:i]}
		r.gas = new(big.Int).SetBytes(log.Data[32:64]).Uint64()
		if !r.moved {
			values, err := reverted.Inputs.Unpack(log.Data)
			if log.Topics[0] != reverted.ID || err != nil {
				continue
			}
			r.reason = values[2].([]byte)
		}
		runs[token.Tag(log.Data)], start = r, i+1
	}
	return runs
}

// Moved reports whether a packer has logged in a receipt that it made the move with a tag.
func (r *Receipt) Moved(packer string, tag token.Tag) bool {
	return runsIn(r, common.HexToAddress(packer))[tag].moved
}

// memberInclusions tells each member's outcome, and divides the gas and the fee by the gas that each took. If the
// packer came to none, they share alike.
func memberInclusions(
	decoder *calldata.Decoder, pack *lifecycle.Record, receipt *Receipt, paid *big.Int,
) []*recordpb.Inclusion {
	runs := runsIn(receipt, common.HexToAddress(pack.Try.To))
	members := pack.Pack.Members
	inclusions := make([]*recordpb.Inclusion, len(members))
	weights := make([]uint64, len(members))
	for i, member := range members {
		move := token.DecodeMove(member.Move)
		own, ran := runs[move.Tag]
		inclusion := &recordpb.Inclusion{Certificate: new(txmeshv1.Certificate), Ran: ran}
		inclusions[i], weights[i] = inclusion, own.gas
		if own.moved {
			inclusion.Certificate.Status = 1
		} else if revert := decoder.Revert(own.reason); revert.GetDetail() != "" {
			inclusion.RevertReason, revert.Detail = revert.Detail, ""
			inclusion.Revert = revert
		}
		for _, log := range own.logs {
			inclusion.EffectSeen = inclusion.EffectSeen || (own.moved && move.Confirms(log.Address, log.Topics, log.Data))
		}
		addEvents(inclusion.Certificate, decoder, own.logs, maxEventBytes/len(members))
	}
	gas, wei := fees.Divide(new(big.Int).SetUint64(uint64(receipt.GasUsed)), weights), fees.Divide(paid, weights)
	for i, inclusion := range inclusions {
		inclusion.Certificate.GasUsed = gas[i].Uint64()
		inclusion.Certificate.FeePaid = wei[i].String()
	}
	return inclusions
}

// addEvents decodes logs into a certificate, as far as they fit in so many bytes.
func addEvents(certificate *txmeshv1.Certificate, decoder *calldata.Decoder, logs []Log, room int) {
	for _, log := range logs {
		event := decoder.Event(log.Address, log.Topics, log.Data)
		event.LogIndex = uint32(log.Index)
		if size := proto.Size(event); size <= room {
			room -= size
			certificate.Events = append(certificate.Events, event)
		} else {
			certificate.EventsOmitted++
		}
	}
}
