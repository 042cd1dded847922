package protocol

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

// hyperlaneABI has what is used of the mailbox, the merkle tree hook and the security modules.
var hyperlaneABI = parseABI(`[
	{"type": "event", "name": "Dispatch", "inputs": [
		{"type": "address", "indexed": true}, {"type": "uint32", "indexed": true},
		{"type": "bytes32", "indexed": true}, {"type": "bytes"}]},
	{"type": "event", "name": "InsertedIntoTree", "inputs": [{"type": "bytes32"}, {"type": "uint32"}]},
	{"type": "function", "name": "nonce"},
	{"type": "function", "name": "delivered", "inputs": [{"type": "bytes32"}]},
	{"type": "function", "name": "process", "inputs": [{"type": "bytes"}, {"type": "bytes"}]},
	{"type": "function", "name": "recipientIsm", "inputs": [{"type": "address"}], "outputs": [{"type": "address"}]},
	{"type": "function", "name": "moduleType", "outputs": [{"type": "uint8"}]},
	{"type": "function", "name": "verify", "inputs": [{"type": "bytes"}, {"type": "bytes"}],
		"outputs": [{"type": "bool"}]},
	{"type": "function", "name": "route", "inputs": [{"type": "bytes"}], "outputs": [{"type": "address"}]},
	{"type": "function", "name": "modulesAndThreshold", "inputs": [{"type": "bytes"}],
		"outputs": [{"type": "address[]"}, {"type": "uint8"}]},
	{"type": "function", "name": "trustedRelayer", "outputs": [{"type": "address"}]},
	{"type": "function", "name": "validatorsAndThreshold", "inputs": [{"type": "bytes"}],
		"outputs": [{"type": "address[]"}, {"type": "uint8"}]}
]`)

// The fields of a message, by where each starts.
const (
	nonceAt       = 1
	originAt      = 5
	senderAt      = 9
	destinationAt = 41
	recipientAt   = 45
	bodyAt        = 77

	hyperlaneVersion = 3
)

// maxLeaves bounds the events that are tried for a message's place in the tree. Any contract can emit one.
const maxLeaves = 4

type hyperlane struct {
	origin     *chain.Client
	validators validators
}

func (*hyperlane) Logs() Logs {
	return Logs{Topic: hyperlaneABI.Events["Dispatch"].ID, Count: hyperlaneABI.pack("nonce")}
}

func (*hyperlane) Serial(log chain.Log, low, high uint64) (uint64, bool) {
	message, err := dispatched(log.Data)
	if err != nil {
		return 0, false
	}
	serial := 1 + uint64(binary.BigEndian.Uint32(message[nonceAt:]))
	return serial, low <= serial && serial <= high
}

func (*hyperlane) Failed(common.Hash) []byte { return nil }

func (*hyperlane) Delivered(id common.Hash) []byte { return hyperlaneABI.pack("delivered", id) }

func (h *hyperlane) Decode(_ [][]byte, data []byte) (Envelope, error) {
	envelope, _, err := h.decode(data)
	return envelope, err
}

// dispatched returns the message in an event's data.
func dispatched(data []byte) ([]byte, error) {
	values, err := calldata.Unpack(hyperlaneABI.Events["Dispatch"].Inputs, data)
	if err != nil || len(values[0].([]byte)) < bodyAt {
		return nil, errors.New("its log is not a mailbox's Dispatch")
	}
	return values[0].([]byte), nil
}

func (*hyperlane) decode(data []byte) (e Envelope, message []byte, err error) {
	if message, err = dispatched(data); err != nil {
		return e, nil, err
	}
	e.ID = crypto.Keccak256Hash(message)
	e.Sender = common.BytesToAddress(message[senderAt:destinationAt])
	e.Destination = uint64(binary.BigEndian.Uint32(message[destinationAt:]))
	recipient := common.Hash(message[recipientAt:bodyAt])
	switch {
	case message[0] != hyperlaneVersion:
		return e, nil, fmt.Errorf("it has version %d, and only %d is known", message[0], hyperlaneVersion)
	case recipient.Big().BitLen() > 8*common.AddressLength:
		return e, nil, errors.New("its recipient is not an EVM address")
	}
	e.Recipient = common.BytesToAddress(recipient[:])
	return e, message, nil
}

func (h *hyperlane) Prepare(ctx context.Context, record *recordpb.MessageRecord, route Route) (Delivery, error) {
	e, message, err := h.decode(record.Data)
	if err != nil {
		return Delivery{}, err
	}
	found, err := hyperlaneABI.read(ctx, route.Chain, route.Messenger, "recipientIsm", e.Recipient)
	if err != nil {
		return Delivery{}, err
	}
	prover := &prover{
		route:      route,
		message:    message,
		validators: h.validators,
		leaves:     sync.OnceValues(func() ([]leaf, error) { return h.leaves(ctx, locate(record)) }),
	}
	proof, err := prover.prove(ctx, found[0].(common.Address), 1)
	return Delivery{Data: hyperlaneABI.pack("process", proof.metadata, message), Keys: proof.keys}, err
}

// leaves finds a message's place in the origin's tree, which is not its nonce.
func (h *hyperlane) leaves(ctx context.Context, sent origin) ([]leaf, error) {
	logs, err := sent.logs(ctx, h.origin)
	if err != nil {
		return nil, err
	}
	var leaves []leaf
	for _, log := range logs {
		inserted := len(log.Topics) == 1 && log.Topics[0] == hyperlaneABI.Events["InsertedIntoTree"].ID &&
			len(log.Data) == 64
		if inserted && common.Hash(log.Data[:32]) == sent.id && len(leaves) < maxLeaves {
			leaves = append(leaves, leaf{
				hook:  common.BytesToHash(log.Address[:]),
				id:    sent.id,
				index: [4]byte(log.Data[60:]),
			})
		}
	}
	return leaves, nil
}
