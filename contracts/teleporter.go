package contracts

import (
	"strings"
	"sync"

	"github.com/ethereum/go-ethereum/accounts/abi"
)

const teleporterMessage = `{"name": "message", "type": "tuple", "components": [
	{"name": "messageNonce", "type": "uint256"},
	{"name": "originSenderAddress", "type": "address"},
	{"name": "destinationBlockchainID", "type": "bytes32"},
	{"name": "destinationAddress", "type": "address"},
	{"name": "requiredGasLimit", "type": "uint256"},
	{"name": "allowedRelayerAddresses", "type": "address[]"},
	{"name": "receipts", "type": "tuple[]", "components": [
		{"name": "receivedMessageNonce", "type": "uint256"}, {"name": "relayerRewardAddress", "type": "address"}]},
	{"name": "message", "type": "bytes"}]}`

const (
	teleporterID     = `{"name": "messageID", "type": "bytes32", "indexed": true}`
	teleporterSource = teleporterID + `, {"name": "sourceBlockchainID", "type": "bytes32", "indexed": true}`
)

const teleporterABI = `[
	{"type": "event", "name": "SendCrossChainMessage", "inputs": [` + teleporterID + `,
		{"name": "destinationBlockchainID", "type": "bytes32", "indexed": true}, ` + teleporterMessage + `,
		{"name": "feeInfo", "type": "tuple", "components": [
			{"name": "feeTokenAddress", "type": "address"}, {"name": "amount", "type": "uint256"}]}]},
	{"type": "event", "name": "ReceiveCrossChainMessage", "inputs": [` + teleporterSource + `,
		{"name": "deliverer", "type": "address", "indexed": true}, {"name": "rewardRedeemer", "type": "address"},
		` + teleporterMessage + `]},
	{"type": "event", "name": "MessageExecuted", "inputs": [` + teleporterSource + `]},
	{"type": "event", "name": "MessageExecutionFailed", "inputs": [` + teleporterSource + `, ` + teleporterMessage + `]},
	{"type": "function", "name": "messageNonce"},
	{"type": "function", "name": "messageReceived", "inputs": [{"type": "bytes32"}]},
	{"type": "function", "name": "receivedFailedMessageHashes", "inputs": [{"type": "bytes32"}]},
	{"type": "function", "name": "receiveCrossChainMessage", "inputs": [{"type": "uint32"}, {"type": "address"}]}
]`

// Teleporter is what the relayer uses of the ABI of Avalanche's messenger, which is not a contract of this project.
var Teleporter = sync.OnceValue(func() abi.ABI {
	parsed, err := abi.JSON(strings.NewReader(teleporterABI))
	if err != nil {
		panic(err)
	}
	return parsed
})
