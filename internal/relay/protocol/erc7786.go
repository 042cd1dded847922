package protocol

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

var (
	minGasLimit = crypto.Keccak256([]byte("minGasLimit(uint256)"))[:4]
	// evmAddress starts an ERC-7930 address of version 1 on an EVM chain.
	evmAddress = []byte{0, 1, 0, 0}
)

// erc7786 is the protocol of contracts/Gateway.sol.
type erc7786 struct{ chainID uint64 }

// maxSerialSearch bounds the bytes that are hashed to find one message's number.
const maxSerialSearch = 256 << 20

func gateway() contract { return contract{contracts.Gateway().ABI} }

func (erc7786) Logs() Logs {
	return Logs{Topic: gateway().Events["MessageSent"].ID, Count: gateway().pack("nonce")}
}

// idInputs are what the gateway hashes for an id: its chain and address, the nonce, sender, recipient and payload.
var idInputs = parseABI(`[{"type": "function", "name": "id", "inputs": [{"type": "uint64"}, {"type": "address"},
	{"type": "uint64"}, {"type": "address"}, {"type": "bytes"}, {"type": "bytes"}]}]`).Methods["id"].Inputs

// Serial tries each number from the highest down, since the event has the nonce only within its id.
func (p erc7786) Serial(log chain.Log, low, high uint64) (uint64, bool) {
	values, err := calldata.Unpack(gateway().Events["MessageSent"].Inputs, log.Data)
	if err != nil || len(log.Topics) != 2 {
		return 0, false
	}
	sender := common.BytesToAddress(values[0].([]byte))
	hashed, err := idInputs.Pack(p.chainID, log.Address, uint64(0), sender, values[1], values[2])
	if err != nil {
		return 0, false
	}
	const nonceEnd = 3 * common.HashLength
	tries := uint64(maxSerialSearch / len(hashed))
	for serial := high; serial >= max(low, 1) && high-serial < tries; serial-- {
		binary.BigEndian.PutUint64(hashed[nonceEnd-8:], serial-1)
		if crypto.Keccak256Hash(hashed) == log.Topics[1] {
			return serial, true
		}
	}
	return 0, false
}

func (erc7786) Failed(common.Hash) []byte { return nil }

func (erc7786) Delivered(id common.Hash) []byte { return gateway().pack("delivered", id) }

// Interoperable writes an account of an EVM chain as ERC-7930 has it.
func Interoperable(chainID uint64, account common.Address) []byte {
	reference := new(big.Int).SetUint64(chainID).Bytes()
	return bytes.Join([][]byte{evmAddress, {byte(len(reference))}, reference, {common.AddressLength}, account[:]}, nil)
}

func parseInteroperable(data []byte) (chainID uint64, account common.Address, ok bool) {
	rest, ok := bytes.CutPrefix(data, evmAddress)
	if !ok || len(rest) == 0 {
		return 0, account, false
	}
	referenceEnd := 1 + int(rest[0])
	if len(rest) != referenceEnd+1+common.AddressLength || rest[referenceEnd] != common.AddressLength {
		return 0, account, false
	}
	reference := new(big.Int).SetBytes(rest[1:referenceEnd])
	if !reference.IsUint64() || reference.Sign() == 0 {
		return 0, account, false
	}
	return reference.Uint64(), common.BytesToAddress(rest), true
}

func (p erc7786) Decode(topics [][]byte, data []byte) (Envelope, error) {
	envelope, _, _, err := p.decode(topics, data)
	return envelope, err
}

func (erc7786) decode(topics [][]byte, data []byte) (e Envelope, sender, payload []byte, err error) {
	if len(topics) == 2 {
		e.ID = common.BytesToHash(topics[1])
	}
	values, err := calldata.Unpack(gateway().Events["MessageSent"].Inputs, data)
	if err != nil || e.ID == (common.Hash{}) {
		return e, nil, nil, errors.New("its log is not the gateway's MessageSent with an id")
	}
	sender, payload = values[0].([]byte), values[2].([]byte)
	var ok bool
	_, e.Sender, ok = parseInteroperable(sender)
	if !ok {
		return e, nil, nil, errors.New("its sender is not an ERC-7930 address of an EVM chain")
	}
	e.Destination, e.Recipient, ok = parseInteroperable(values[1].([]byte))
	if !ok {
		return e, nil, nil, errors.New("its recipient is not an ERC-7930 address of an EVM chain")
	}
	if values[3].(*big.Int).Sign() != 0 {
		return e, nil, nil, errors.New("it has a value, which the gateway does not carry")
	}
	for _, attribute := range values[4].([][]byte) {
		word, known := bytes.CutPrefix(attribute, minGasLimit)
		if !known || len(word) != 32 {
			return e, nil, nil, errors.New("it has an attribute other than minGasLimit(uint256)")
		}
		if gas := new(big.Int).SetBytes(word); gas.IsUint64() {
			e.Gas = max(e.Gas, gas.Uint64())
		} else {
			e.Gas = math.MaxUint64
		}
	}
	return e, sender, payload, nil
}

func (p erc7786) Prepare(ctx context.Context, record *recordpb.MessageRecord, route Route) (Delivery, error) {
	e, sender, payload, err := p.decode(record.Topics, record.Data)
	if err != nil {
		return Delivery{}, err
	}
	delivery := Delivery{
		Data: gateway().pack("deliver", e.ID, sender, e.Recipient, payload, new(big.Int).SetUint64(e.Gas)),
	}
	for _, key := range route.Keys {
		trusted, err := gateway().read(ctx, route.Chain, route.Messenger, "hasRole", contracts.RelayerRole,
			common.HexToAddress(key))
		if err != nil {
			return Delivery{}, err
		}
		if trusted[0].(bool) {
			delivery.Keys = append(delivery.Keys, key)
		}
	}
	if len(delivery.Keys) == 0 {
		return Delivery{}, fmt.Errorf("%w: grant one RELAYER_ROLE of the gateway on %s", ErrUntrusted, route.Chain.Name)
	}
	return delivery, nil
}
