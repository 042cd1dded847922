package events

import (
	"context"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/deposits"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// received returns an event for each client of a deposit, if a message is one.
func (s Stream) received(message store.Message) (events []*recordpb.Event) {
	_, record, ok := deposits.Stored.Of(message)
	if !ok || !s.Deposits.Sound(record) {
		return nil
	}
	for _, client := range s.Deposits.ClientsOf(record.Deposit) {
		events = append(events, &recordpb.Event{
			Deposit:       true,
			Client:        client,
			TransactionId: record.Deposit.Id,
			Chain:         record.Deposit.Chain,
			At:            record.Deposit.MinedAt,
			Revision:      message.Revision,
		})
	}
	return events
}

// addDeposit gives an event the deposit that it names, if that is sound and its client may see it.
func (s Stream) addDeposit(ctx context.Context, event *txmeshv1.TransactionEvent, client string) error {
	record, err := s.Deposits.Find(ctx, client, event.TransactionId)
	event.TransactionId = ""
	if record == nil {
		return err
	}
	shown, err := s.Deposits.Show(ctx, record)
	if err == nil {
		event.Deposit = shown[0]
	}
	return err
}
