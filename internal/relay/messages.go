package relay

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/relay/messages"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// pageSize is for messages that are not delivered, which are listed without their deliveries.
const pageSize = 500

// hash returns the normal form of 32 bytes. Nothing else may become part of a subject.
func hash(field, text string) (string, error) {
	data, err := units.Hex(text)
	if err != nil || len(data) != common.HashLength {
		return "", fault.New(fault.Invalid, field, "%s is not 0x and 64 hex digits", units.Quote(text))
	}
	return common.Hash(data).Hex(), nil
}

func (o *Operator) withID(ctx context.Context, given string) ([]messages.Versioned, error) {
	id, err := hash("id", given)
	if err != nil {
		return nil, err
	}
	found, err := messages.WithID(ctx, o.Records, o.Flow.Store, id)
	if err == nil && len(found) == 0 {
		err = fault.New(fault.NotFound, "",
			"no stored message has it: its block may not be final or may be skipped, or its sender is not served; "+
				"it can be relayed by hand")
	}
	return found, err
}

// withDeliveries returns what operators see of messages.
func (o *Operator) withDeliveries(ctx context.Context, found []messages.Versioned) ([]*txmeshv1.Message, error) {
	shown := make([]*txmeshv1.Message, len(found))
	ids := make([]string, len(found))
	for i, stored := range found {
		shown[i] = stored.Message
		shown[i].DestinationChain = o.destinationOf(stored.Message)
		ids[i] = cmp.Or(stored.DeliveryId, lifecycle.DeliveryID(stored.Message))
	}
	deliveries, err := o.Flow.Read(ctx, ids, true)
	snapshot := o.Situation.Snapshot()
	for i, delivery := range deliveries {
		shown[i].Delivery = snapshot.Transaction(ctx, delivery.Record)
	}
	return shown, err
}

// destinationOf names a message's destination by its source's routes, or else by its chain id. It may be empty.
func (o *Operator) destinationOf(m *txmeshv1.Message) string {
	for _, source := range o.Sources {
		if source.Chain != m.Chain || source.Messenger != m.Messenger {
			continue
		}
		for name, route := range source.Destinations {
			byNumber := m.DestinationBlockchainId == "" && route.Number(o.Chains[name].Chain) == m.Destination
			if byNumber || (route.BlockchainID != "" && route.Blockchain.String() == m.DestinationBlockchainId) {
				return name
			}
		}
		return ""
	}
	for _, name := range o.Chains.Names() {
		if o.Chains[name].ID == m.Destination {
			return name
		}
	}
	return ""
}

// GetMessage finds a message by its id.
func (o *Operator) GetMessage(ctx context.Context, request *txmeshv1.GetMessageRequest) (*txmeshv1.Message, error) {
	found, err := o.withID(ctx, request.Id)
	if err != nil {
		return nil, err
	}
	shown, err := o.withDeliveries(ctx, found[:1])
	return shown[0], err
}

// RetryMessage answers with the message as it stands afterwards, which for one that needs no retry is as it was.
func (o *Operator) RetryMessage(ctx context.Context, request *txmeshv1.RetryMessageRequest) (*txmeshv1.Message, error) {
	for range 20 {
		found, err := o.withID(ctx, request.Id)
		if err != nil {
			return nil, err
		}
		changed := slices.DeleteFunc(slices.Clone(found), func(stored messages.Versioned) bool {
			return !lifecycle.RetryMessage(stored.MessageRecord)
		})
		if err := messages.Put(ctx, o.Flow.Store, o.Flow.Now(), changed); err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(changed, func(stored messages.Versioned) bool { return stored.Revision == 0 }) {
			found[0].Message.Retried = len(changed) > 0
			found[0].Message.DestinationChain = o.destinationOf(found[0].Message)
			return found[0].Message, nil
		}
	}
	return nil, flow.ErrContended
}

// ListMessages lists a source transaction's messages, or else those that are not delivered, oldest change first.
func (o *Operator) ListMessages(
	ctx context.Context, request *txmeshv1.ListMessagesRequest,
) (*txmeshv1.ListMessagesResponse, error) {
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(request.State)), "MESSAGE_STATE_")
	number, known := txmeshv1.MessageState_value["MESSAGE_STATE_"+cmp.Or(name, "UNSPECIFIED")]
	wanted := func(state txmeshv1.MessageState) bool { return number == 0 || int32(state) == number }
	after, badToken := strconv.ParseUint(cmp.Or(request.PageToken, "0"), 10, 64)
	response := new(txmeshv1.ListMessagesResponse)
	switch {
	case !known:
		return nil, fault.New(fault.Invalid, "state", "%s is not one of waiting, delivering, delivered, parked",
			units.Quote(request.State))
	case badToken != nil:
		return nil, fault.In("page_token", store.ErrPageToken)
	case request.SourceTransaction != "":
		found, err := o.ofTransaction(ctx, request.SourceTransaction)
		response.Messages = slices.DeleteFunc(found, func(m *txmeshv1.Message) bool { return !wanted(m.State) })
		return response, err
	case txmeshv1.MessageState(number) == lifecycle.MessageDelivered:
		return nil, fault.New(fault.Invalid, "state",
			"delivered messages are found by their id or their source_transaction")
	}
	if err := o.Records.Sync(ctx, o.Flow.View); err != nil {
		return nil, err
	}
	open := messages.Open.Select(o.Flow.View, func(m *messages.Summary) bool {
		return m.Revision > after && wanted(m.State)
	})
	if len(open) > pageSize {
		open, response.NextPageToken = open[:pageSize], strconv.FormatUint(open[pageSize-1].Revision, 10)
	}
	keys := make([]string, len(open))
	for i, m := range open {
		keys[i] = m.Key
	}
	found, err := messages.Read(ctx, o.Flow.Store, keys, false)
	if err != nil {
		return nil, err
	}
	response.Messages, err = o.withDeliveries(ctx, slices.DeleteFunc(found, func(stored messages.Versioned) bool {
		return !wanted(stored.Message.State) || stored.Message.State == lifecycle.MessageDelivered
	}))
	for _, m := range response.Messages {
		// Whole deliveries could make a page too large.
		m.Cause = cmp.Or(m.Cause, m.Delivery.GetHeldBy())
		m.Delivery = nil
	}
	return response, err
}

func (o *Operator) ofTransaction(ctx context.Context, given string) ([]*txmeshv1.Message, error) {
	transaction, err := hash("source_transaction", given)
	if err != nil {
		return nil, err
	}
	found, err := messages.Of(ctx, o.Records, o.Flow.Store, transaction)
	if err != nil {
		return nil, err
	}
	return o.withDeliveries(ctx, found)
}
