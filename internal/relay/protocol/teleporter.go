package protocol

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/warp"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

// warpABI has what is used of the precompile.
var warpABI = parseABI(`[
	{"type": "event", "name": "SendWarpMessage", "inputs": [
		{"type": "address", "indexed": true}, {"type": "bytes32", "indexed": true}, {"type": "bytes"}]},
	{"type": "function", "name": "getBlockchainID", "outputs": [{"type": "bytes32"}]}
]`)

func messenger() contract { return contract{contracts.Teleporter()} }

// What the messenger needs around its call of the recipient: to encode that, and afterwards to store a failure.
const (
	executionGas        = 60_000
	executionGasPerByte = 12
)

// teleporterMessage has the fields of the ABI's tuple, in their order.
type teleporterMessage struct {
	MessageNonce            *big.Int
	OriginSenderAddress     common.Address
	DestinationBlockchainID [32]byte
	DestinationAddress      common.Address
	RequiredGasLimit        *big.Int
	AllowedRelayerAddresses []common.Address
	Receipts                []struct {
		ReceivedMessageNonce *big.Int
		RelayerRewardAddress common.Address
	}
	Message []byte
}

// teleporter is Avalanche's protocol. A delivery carries the whole message, signed, in its access list.
type teleporter struct {
	source   *config.Source
	origin   *chain.Client
	services *signatureServices
	quorums  *quorums
	fetches  *fetches
}

func newTeleporter(source *config.Source, origin *chain.Client) *teleporter {
	return &teleporter{
		source:   source,
		origin:   origin,
		services: newSignatureServices(source),
		quorums:  newQuorums(source),
		fetches:  newFetches(),
	}
}

func (*teleporter) Logs() Logs {
	// A sender can have its message sent again, which emits the same event.
	return Logs{
		Topic:   messenger().Events["SendCrossChainMessage"].ID,
		Count:   messenger().pack("messageNonce"),
		Repeats: true,
	}
}

func (*teleporter) Delivered(id common.Hash) []byte { return messenger().pack("messageReceived", id) }

func (*teleporter) Failed(id common.Hash) []byte {
	return messenger().pack("receivedFailedMessageHashes", id)
}

func (t *teleporter) Serial(log chain.Log, low, high uint64) (uint64, bool) {
	m, err := decodeTeleporter(log.Data)
	if err != nil || !m.MessageNonce.IsUint64() {
		return 0, false
	}
	serial := m.MessageNonce.Uint64()
	return serial, low <= serial && serial <= high
}

func (t *teleporter) Decode(topics [][]byte, data []byte) (e Envelope, err error) {
	if len(topics) == 3 {
		e.ID = common.BytesToHash(topics[1])
		e.Blockchain = new(warp.ID(common.BytesToHash(topics[2])))
	}
	m, err := decodeTeleporter(data)
	if err != nil || e.ID == (common.Hash{}) || m.DestinationBlockchainID != *e.Blockchain {
		return e, errors.New("its log is not Teleporter's SendCrossChainMessage")
	}
	e.Sender = m.OriginSenderAddress
	e.Recipient = m.DestinationAddress
	e.Gas = math.MaxUint64
	if m.RequiredGasLimit.IsUint64() {
		e.Gas = m.RequiredGasLimit.Uint64()
	}
	return e, nil
}

func decodeTeleporter(data []byte) (*teleporterMessage, error) {
	values, err := calldata.Unpack(messenger().Events["SendCrossChainMessage"].Inputs, data)
	if err != nil {
		return nil, err
	}
	return abi.ConvertType(values[0], new(teleporterMessage)).(*teleporterMessage), nil
}

func (t *teleporter) Prepare(ctx context.Context, record *recordpb.MessageRecord, route Route) (Delivery, error) {
	m, err := decodeTeleporter(record.Data)
	if err != nil {
		return Delivery{}, err
	}
	if destination := warp.ID(m.DestinationBlockchainID); destination != route.Blockchain {
		return Delivery{}, Undeliverable(fmt.Sprintf("its destination %s is not %s", destination, route.Chain.Name))
	}
	keys := slices.DeleteFunc(slices.Clone(route.Keys), func(key string) bool {
		allowed := m.AllowedRelayerAddresses
		return len(allowed) > 0 && !slices.Contains(allowed, common.HexToAddress(key))
	})
	if len(keys) == 0 {
		return Delivery{}, fmt.Errorf("%w: its allowedRelayerAddresses name only others, such as %s", ErrUntrusted,
			m.AllowedRelayerAddresses[0])
	}
	// The fetch may outlast this call, and the record is the caller's to change.
	sent := locate(record)
	signed, err := t.fetches.get(sent.id, func() ([]byte, error) { return t.sign(ctx, sent, m, route) })
	if err != nil {
		return Delivery{}, err
	}
	// The messenger is content with requiredGasLimit, of which a call passes on only 63 parts in 64. So the least
	// gas with which a delivery succeeds may starve the recipient, for good.
	headroom := m.RequiredGasLimit.Uint64()/63 + executionGas + executionGasPerByte*uint64(len(m.Message))
	return Delivery{
		Data:       messenger().pack("receiveCrossChainMessage", uint32(0), common.HexToAddress(t.source.RewardAddress)),
		AccessList: warp.AccessList(signed),
		Headroom:   headroom,
		Keys:       keys,
	}, nil
}

// sign returns a message's Warp message, with a signature that the route's chain takes now.
func (t *teleporter) sign(ctx context.Context, sent origin, m *teleporterMessage, route Route) ([]byte, error) {
	logs, err := sent.logs(ctx, t.origin)
	if err != nil {
		return nil, err
	}
	message, err := findWarpMessage(logs, common.HexToAddress(t.source.Messenger), m)
	if err != nil {
		return nil, err
	}
	if teleporterID(message, m) != sent.id {
		return nil, Undeliverable("its id is not that of its Warp message")
	}
	q, err := t.quorums.get(ctx, message.Source, route)
	if err != nil {
		return nil, err
	}
	return t.services.sign(ctx, message, q)
}

func teleporterID(message warp.Message, m *teleporterMessage) common.Hash {
	sender, nonce := common.BytesToHash(message.Sender[:]), common.BigToHash(m.MessageNonce)
	return crypto.Keccak256Hash(sender[:], message.Source[:], m.DestinationBlockchainID[:], nonce[:])
}

// findWarpMessage picks, from a transaction's logs, the one in which a messenger sent a message.
func findWarpMessage(logs []chain.Log, sender common.Address, m *teleporterMessage) (warp.Message, error) {
	payload, err := messenger().Events["SendCrossChainMessage"].Inputs.NonIndexed()[:1].Pack(m)
	if err != nil {
		return warp.Message{}, err
	}
	event := warpABI.Events["SendWarpMessage"]
	for _, log := range logs {
		if log.Address != warp.Precompile || len(log.Topics) == 0 || log.Topics[0] != event.ID {
			continue
		}
		values, err := calldata.Unpack(event.Inputs, log.Data)
		if err != nil {
			continue
		}
		message, err := warp.Parse(values[0].([]byte))
		if err == nil && message.Sender == sender && bytes.Equal(message.Payload, payload) {
			return message, nil
		}
	}
	return warp.Message{}, Undeliverable("its source transaction has no Warp message for it, so no validator signs it")
}

// blockchainOf asks a chain's precompile for its id.
func blockchainOf(ctx context.Context, client *chain.Client) (warp.ID, error) {
	values, err := warpABI.read(ctx, client, warp.Precompile.Hex(), "getBlockchainID")
	if _, absent := errors.AsType[Undeliverable](err); absent {
		return warp.ID{}, NotReady(client.Name + " has no Warp precompile")
	} else if err != nil {
		return warp.ID{}, err
	}
	return values[0].([32]byte), nil
}
