package relayer

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/checkpoint"
	"github.com/txmesh/txmesh/internal/relay/messages"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// room returns a check of whether an application relayer may store more messages.
func (s *scanner) room() func(relayer string) error {
	waiting := map[string]int{}
	for _, o := range s.open(func(o *messages.Summary) bool { return o.State != lifecycle.MessageParked }) {
		waiting[o.Sender]++
		waiting[config.Wildcard]++
	}
	return func(relayer string) error {
		if waiting[relayer] >= s.Intake.MaxBacklog {
			return fmt.Errorf("api.max-backlog messages of %s wait to be delivered", relayer)
		}
		return nil
	}
}

// takes is true also for a message whose sender cannot be read. That is parked, in view.
func takes(relayer string, m *txmeshv1.Message) bool {
	return m.Sender == "" || checkpoint.Covers(relayer, m.Sender)
}

// keep stores the messages that are wanted.
func (s *scanner) keep(ctx context.Context, events []chain.Event, wanted func(*txmeshv1.Message) bool) error {
	var records []*recordpb.MessageRecord
	seen := map[string]bool{}
	for _, event := range events {
		if record := s.record(event); wanted(record.Message) && !seen[record.Message.Id] {
			s.Flow.Seals.SealMessage(record)
			records = append(records, record)
			seen[record.Message.Id] = true
		}
	}
	return messages.Add(ctx, s.Flow.Store, s.Flow.Now(), records)
}

func (s *scanner) record(event chain.Event) *recordpb.MessageRecord {
	record := &recordpb.MessageRecord{Data: event.Data}
	for _, topic := range event.Topics {
		record.Topics = append(record.Topics, topic.Bytes())
	}
	// The deliverer decodes it again, and parks it if it must.
	envelope, _ := s.protocol.Decode(record.Topics, record.Data)
	if envelope.ID == (common.Hash{}) {
		envelope.ID = crypto.Keccak256Hash(event.Transaction[:],
			binary.BigEndian.AppendUint64(nil, uint64(event.Index)))
	}
	if len(record.Data) > calldata.MaxBytes {
		record.Data = nil
	}
	record.Message = &txmeshv1.Message{
		Id:                envelope.ID.Hex(),
		State:             lifecycle.MessageWaiting,
		Chain:             s.Chain,
		Messenger:         s.Messenger,
		Sender:            known(envelope.Sender),
		SourceTransaction: event.Transaction.Hex(),
		BlockNumber:       uint64(event.BlockNumber),
		BlockHash:         event.BlockHash.Hex(),
		Destination:       envelope.Destination,
		Recipient:         known(envelope.Recipient),
	}
	if envelope.Blockchain != nil {
		record.Message.DestinationBlockchainId = envelope.Blockchain.String()
	}
	return record
}

func known(address common.Address) string {
	if address == (common.Address{}) {
		return ""
	}
	return address.Hex()
}
