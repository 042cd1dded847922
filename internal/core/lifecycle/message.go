package lifecycle

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/warp"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// MessageRecord is the truth about one cross-chain message.
type MessageRecord = recordpb.MessageRecord

// The states of a message.
const (
	MessageWaiting    = txmeshv1.MessageState_MESSAGE_STATE_WAITING
	MessageDelivering = txmeshv1.MessageState_MESSAGE_STATE_DELIVERING
	MessageDelivered  = txmeshv1.MessageState_MESSAGE_STATE_DELIVERED
	MessageParked     = txmeshv1.MessageState_MESSAGE_STATE_PARKED
)

// RelayerClient owns the deliveries. No API key can have this name.
const RelayerClient = "_relayer"

// DeliveryKey is the idempotency key of a message's current generation, so whoever submits that gets the same
// transaction. It is part of the stored format.
func DeliveryKey(m *txmeshv1.Message) string {
	return fmt.Sprintf("%s %s %s %d", m.Id, m.Chain, m.Messenger, m.Generation)
}

// DeliveryID is the id of that transaction.
func DeliveryID(m *txmeshv1.Message) string { return KeyID(RelayerClient, DeliveryKey(m)) }

// Destination returns the number by which a message is matched to a route.
func Destination(m *txmeshv1.Message) uint64 {
	if id, err := warp.ParseID(m.DestinationBlockchainId); err == nil {
		return id.Number()
	}
	return m.Destination
}

// DestinationName is the destination as the message's protocol writes it.
func DestinationName(m *txmeshv1.Message) string {
	return cmp.Or(m.DestinationBlockchainId, strconv.FormatUint(m.Destination, 10))
}

func moveMessage(r *MessageRecord, state txmeshv1.MessageState, cause string) bool {
	m := r.Message
	if m.State == MessageDelivered || (m.State == state && m.Cause == cause) {
		return false
	}
	m.State, m.Cause, r.NotBefore = state, cause, nil
	return true
}

// Await notes what a message waits for.
func Await(r *MessageRecord, cause string) bool { return moveMessage(r, MessageWaiting, cause) }

// Park sets a message aside until an operator retries it.
func Park(r *MessageRecord, cause string) bool { return moveMessage(r, MessageParked, cause) }

// Dispatch notes that the transaction of the current generation exists.
func Dispatch(r *MessageRecord) bool {
	r.DeliveryId = DeliveryID(r.Message)
	return moveMessage(r, MessageDelivering, "")
}

// Deliver ends a message that its protocol calls delivered at a final block. The transaction is that of the
// current generation, or nil.
func Deliver(r *MessageRecord, delivery *txmeshv1.Transaction) bool {
	cause := "another relayer delivered it"
	if delivery != nil {
		r.DeliveryId = delivery.Id
	}
	// An earlier generation that had status 1 may have been judged by a node that had not yet seen its block.
	if delivery.GetState() == Succeeded || r.Starved {
		cause = ""
	}
	r.Topics, r.Data = nil, nil
	return moveMessage(r, MessageDelivered, cause)
}

// DeliverUnexecuted is Deliver for a message whose recipient failed. No relayer can deliver it again.
func DeliverUnexecuted(r *MessageRecord, delivery *txmeshv1.Transaction) bool {
	if !Deliver(r, delivery) {
		return false
	}
	r.Message.ExecutionFailed = true
	r.Message.Cause = "it was received, and its execution failed; anyone can call the messenger's retryMessageExecution"
	return true
}

// FailDelivery notes that a delivery reverted in simulation, or, if it is given, that a transaction has ended
// without delivering. Only the latter opens a new generation. The message is spent once it has had every pause.
func FailDelivery(
	r *MessageRecord, ended *txmeshv1.Transaction, cause string, pauses []time.Duration, now time.Time,
) bool {
	if ended != nil {
		if !Terminal(ended.State) || ended.Id != DeliveryID(r.Message) {
			return false
		}
		r.DeliveryId = ended.Id
		r.Exit = ended.Request.GetCall().GetTo()
		r.Starved = r.Starved || ended.State == Succeeded
		r.Message.Generation++
	}
	Await(r, cause)
	if int(r.Failures) < len(pauses) {
		r.NotBefore = timestamppb.New(now.Add(pauses[r.Failures]))
	}
	r.Failures++
	return true
}

// AbandonDelivery opens a new generation in place of one whose transaction is set aside. If that is mined all the
// same, the messenger refuses the second.
func AbandonDelivery(r *MessageRecord) {
	r.Message.Generation++
	Await(r, "")
}

// Spent reports whether a message has failed too often.
func Spent(r *MessageRecord, pauses []time.Duration) bool { return int(r.Failures) > len(pauses) }

// RetryMessage gives a parked message new tries, and has one that pauses between tries go on at once.
func RetryMessage(r *MessageRecord) bool {
	if r.Message.State != MessageParked && r.NotBefore == nil {
		return false
	}
	if r.Message.State == MessageParked {
		r.Exit = ""
	}
	r.Message.State = MessageWaiting
	r.Message.Cause = ""
	r.Failures = 0
	r.NotBefore = nil
	return true
}
