// Package contracts holds the compiled Solidity sources of this folder.
package contracts

import (
	"embed"
	"encoding/json"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
)

//go:embed artifacts
var artifacts embed.FS

// Artifact is a compiled contract.
type Artifact struct {
	ABI      abi.ABI       `json:"abi"`
	Bytecode hexutil.Bytes `json:"bytecode"`
}

var (
	// Token is the reference ERC-20. Its constructor takes a name, a symbol, the decimals, an admin and the operators.
	Token = compiled("Token")
	// Gateway is the ERC-7786 gateway. Its constructor takes an admin and the relayers.
	Gateway = compiled("Gateway")
	// Executor runs sequences. Its constructor takes an admin and the callers.
	Executor = compiled("Executor")
	// Packer runs packs. Its constructor takes an admin and the callers.
	Packer = compiled("Packer")
	// Rehearsal simulates many calls at once. Its bytecode is that of the running contract.
	Rehearsal = compiled("Rehearsal")
	// Inbox is the demo's recipient of messages. Its constructor takes a gateway.
	Inbox = compiled("Inbox")
)

// The roles of Token, Gateway, Executor and Packer.
var (
	OperatorRole = crypto.Keccak256Hash([]byte("OPERATOR_ROLE"))
	RelayerRole  = crypto.Keccak256Hash([]byte("RELAYER_ROLE"))
	CallerRole   = crypto.Keccak256Hash([]byte("CALLER_ROLE"))
)

func compiled(name string) func() Artifact {
	return sync.OnceValue(func() (artifact Artifact) {
		text, _ := artifacts.ReadFile("artifacts/" + name + ".json")
		if err := json.Unmarshal(text, &artifact); err != nil {
			panic(err)
		}
		return artifact
	})
}

// Deploy returns the calldata that deploys the contract with these arguments.
func (a Artifact) Deploy(args ...any) ([]byte, error) {
	packed, err := a.ABI.Pack("", args...)
	return slices.Concat(a.Bytecode, packed), err
}
