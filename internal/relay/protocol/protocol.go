// Package protocol knows the cross-chain protocols: their logs, and how their messages are delivered.
package protocol

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/warp"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

// Protocol is one kind of messenger. Its methods may be called from several goroutines.
type Protocol interface {
	// Logs says how its messages are found.
	Logs() Logs
	// Serial returns the number of an event's message, counted from 1, if that is from low to high.
	Serial(log chain.Log, low, high uint64) (uint64, bool)
	// Decode reads an event. With an error, it still returns all that it could read.
	Decode(topics [][]byte, data []byte) (Envelope, error)
	// Prepare makes the delivery of a message that decodes. Its own errors are of the kinds below.
	Prepare(ctx context.Context, record *recordpb.MessageRecord, route Route) (Delivery, error)
	// Delivered returns a call to the destination's messenger that returns whether a message is delivered.
	Delivered(id common.Hash) []byte
	// Failed returns such a call that is not zero if a delivered message awaits its execution, or nil if none can.
	Failed(id common.Hash) []byte
}

// Logs is how a messenger tells of its messages.
type Logs struct {
	// Topic is that of the event which each message has.
	Topic common.Hash
	// Count is a call that returns how many messages there have been.
	Count []byte
	// Repeats says that a message's event may come again later, uncounted.
	Repeats bool
}

// New returns the protocol of a source whose settings are checked.
func New(source *config.Source, origin *chain.Client) Protocol {
	switch source.Protocol {
	case config.Hyperlane:
		return &hyperlane{origin: origin, validators: newValidators(source.Validators)}
	case config.Teleporter:
		return newTeleporter(source, origin)
	}
	return erc7786{chainID: origin.ID}
}

// Envelope is what every protocol says of a message. What is unknown is zero.
type Envelope struct {
	ID                common.Hash
	Sender, Recipient common.Address
	Destination       uint64
	// Blockchain stands in for Destination where chains are named by Avalanche's ids.
	Blockchain *warp.ID
	// Gas is the least that the sender wants the recipient to get.
	Gas uint64
}

// Route is where a message is to go.
type Route struct {
	*config.Destination
	Chain *chain.Client
	// Keys are those that could sign its delivery.
	Keys []string
	// Patient allows asking others than the chains' nodes. Without it, a message that needs that is NotReady.
	Patient bool
}

// Delivery is a call to the route's messenger.
type Delivery struct {
	Data       []byte
	AccessList types.AccessList
	// Headroom is gas that it must have beyond its estimate.
	Headroom uint64
	// Keys are those of the route that the messenger takes it from.
	Keys []string
}

// NotReady says what a message waits for.
type NotReady string

func (e NotReady) Error() string { return string(e) }

// Outage is NotReady for a service besides the chains' nodes that does not answer, which an operator must hear of.
type Outage string

func (e Outage) Error() string { return string(e) }

// Undeliverable says why waiting would not help a message.
type Undeliverable string

func (e Undeliverable) Error() string { return string(e) }

// ErrUntrusted means that the destination takes the delivery from none of the route's keys.
var ErrUntrusted = errors.New("the destination trusts no key of this mesh")

// origin is where a message was sent.
type origin struct{ id, transaction, block common.Hash }

func locate(record *recordpb.MessageRecord) origin {
	m := record.Message
	return origin{
		id:          common.HexToHash(m.Id),
		transaction: common.HexToHash(m.SourceTransaction),
		block:       common.HexToHash(m.BlockHash),
	}
}

// logs returns all that the message's transaction emitted.
func (o origin) logs(ctx context.Context, source *chain.Client) ([]chain.Log, error) {
	blockOf := map[common.Hash]common.Hash{o.transaction: o.block}
	receipt := source.ReceiptsIn(ctx, blockOf, []common.Hash{o.transaction})[o.transaction]
	if receipt == nil {
		return nil, NotReady("no node of " + source.Name + " gives the receipt of its source transaction")
	}
	return receipt.Logs, nil
}

// contract is an ABI that is known to be right.
type contract struct{ abi.ABI }

func parseABI(text string) contract {
	parsed, err := abi.JSON(strings.NewReader(text))
	if err != nil {
		panic(err)
	}
	return contract{parsed}
}

func (c contract) pack(method string, args ...any) []byte {
	data, err := c.Pack(method, args...)
	if err != nil {
		panic(err)
	}
	return data
}

// read calls a method. A contract that reverts, or answers with something else, is Undeliverable.
func (c contract) read(ctx context.Context, client *chain.Client, address, method string, args ...any) ([]any, error) {
	data, err := client.Simulate(ctx, chain.Message{To: address, Data: c.pack(method, args...)}, chain.Latest)
	if err != nil && chain.ClassOf(err) != chain.Reverted {
		return nil, fmt.Errorf("asking %s: %w", client.Name, err)
	}
	values, err := calldata.Unpack(c.Methods[method].Outputs, data)
	if err != nil {
		return nil, Undeliverable(fmt.Sprintf("%s on %s does not answer %s", address, client.Name,
			c.Methods[method].Sig))
	}
	return values, nil
}
