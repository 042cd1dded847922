package shape

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// maxNonce is the largest number that Redis' Lua holds exactly.
const maxNonce = 1 << 53

// Message checks a cross-chain message's record. Its log is the source's, and the deliverer parks a bad one.
func Message(r *lifecycle.MessageRecord) error {
	var f flaw
	m := r.Message
	if !f.need(isHash(m.GetId()), "it has no message with an id") {
		return f.err
	}
	f.need(isName(m.Chain) && isAddress(m.Messenger), "it has no source")
	f.need(emptyOr(isAddress, m.Sender) && emptyOr(isAddress, r.Exit), "its sender or its exit is no address")
	f.need(m.State != 0 && txmeshv1.MessageState_name[int32(m.State)] != "", "it has no state")
	f.need(emptyOr(isID, r.DeliveryId), "it names its delivery by no id")
	f.need(m.State != lifecycle.MessageDelivering || r.DeliveryId != "", "it is being delivered, by no transaction")
	f.need(inRange(m.CreatedAt, m.UpdatedAt, r.NotBefore), "a time is out of range")
	return f.err
}

// Document checks a value that is stored under a name. A kind that is not listed is sound with any field unset.
func Document(name string, value proto.Message) error {
	var f flaw
	switch d := value.(type) {
	case *recordpb.Key:
		f.need(isAddress(d.Address) && d.Address == name, "it is not the key that it is stored as")
		f.need(emptyOr(isAddress, d.SweepTo), "it is to be swept to no address")
		f.need(inRange(d.CreatedAt), "its time is out of range")
	case *recordpb.Lane:
		f.need(d.Next < maxNonce, "its next nonce is out of range")
		f.need(all(func(hole uint64) bool { return hole < d.Next }, d.Holes), "it has a hole past its next nonce")
		f.need(d.Pledge == nil || (isID(d.Pledge.Id) && d.Pledge.Nonce < d.Next), "its pledge is for no claimed nonce")
	case *recordpb.ApiKey:
		f.need(isName(d.Client) && !lifecycle.Internal(d.Client), "it has no client")
		f.need(inRange(d.CreatedAt, d.RevokedAt), "a time is out of range")
	case *recordpb.Spending:
		f.need(emptyOr(isDate, d.Day), "it has no day")
		f.need(emptyOr(isCount, d.Value) && all(isCount, slices.Collect(maps.Values(d.Amounts))), "a sum is no number")
		f.need(all(isAmount, slices.Collect(maps.Values(d.Totals))), "a total is no amount")
	case *recordpb.Treasury:
		f.need(emptyOr(isDate, d.Day), "it has no day")
		f.need(emptyOr(isCount, d.Spent), "its sum is no number")
	case *recordpb.Floor:
		f.need(emptyOr(isCount, d.Tip), "its tip is no number")
		f.need(inRange(d.LearnedAt), "its time is out of range")
	case *recordpb.Chain:
		f.need(isHash(d.FinalHash) || (d.FinalHash == "" && d.FinalNumber == 0), "its final block has no hash")
	case *recordpb.Recovery:
		f.need(recordpb.RecoveryStage_name[int32(d.Stage)] != "", "it has no stage")
		f.need(all(isAddress, slices.Collect(maps.Keys(d.Fences))), "a fence is of no key")
	case *recordpb.DepositRecord:
		deposit := d.Deposit
		f.need(deposit.GetId() == name && isID(name), "it is not the deposit that it is stored as")
		f.need(isAddress(deposit.GetTo()) && isAddress(deposit.GetContract()), "it has no address, or no token")
		f.need(isCount(deposit.GetBaseUnits()) && d.Decimals <= math.MaxUint8, "it has no amount")
		f.need(inRange(deposit.GetMinedAt()), "its time is out of range")
	case *recordpb.Claims:
		sound := func(claim *recordpb.Claim) bool { return isID(claim.TransactionId) && isCount(claim.BaseUnits) }
		f.need(all(sound, d.Claims), "a claim has no transaction, or no amount")
	case *recordpb.LiveCheckpoint:
		f.need(all(isID, d.OlderIds) && all(isMessageKey, d.OlderMessages), "it names a record by no id")
	case *txmeshv1.Alert:
		f.need(d.Id == name && d.Kind != "", "it is not the alert that it is stored as")
		f.need(d.RaisedAt != nil && inRange(d.RaisedAt, d.ClearedAt), "it has no time")
	}
	return f.err
}

func isDate(text string) bool {
	_, err := time.Parse(time.DateOnly, text)
	return err == nil
}

func isMessageKey(key string) bool {
	return all(isName, strings.Split(strings.ToLower(strings.ReplaceAll(key, "0x", "")), "."))
}

// Events checks one message of the stream of events.
func Events(batch *recordpb.Events) error {
	var f flaw
	for _, event := range batch.Events {
		if err := Event(event); err != nil {
			return err
		}
		f.need(event.Revision <= batch.Position, "an event is past its position")
	}
	return f.err
}

// Event checks one event.
func Event(event *recordpb.Event) error {
	var f flaw
	f.need(isID(event.TransactionId), "an event is of no transaction")
	f.need(inRange(event.At), "an event's time is out of range")
	return f.err
}

func isAmount(text string) bool {
	whole, fraction, _ := strings.Cut(text, ".")
	return isCount(whole) && emptyOr(isCount, fraction)
}
