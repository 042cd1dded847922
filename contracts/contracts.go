// Package contracts holds the compiled Solidity sources of this folder.
package contracts

import (
	_ "embed"
	"encoding/json"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

//go:embed artifacts/Token.json
var tokenJSON []byte

// Artifact is a compiled contract.
type Artifact struct {
	ABI      abi.ABI       `json:"abi"`
	Bytecode hexutil.Bytes `json:"bytecode"`
}

// Token is the reference ERC-20. Its constructor takes a name, a symbol, the decimals, an admin and the operators.
var Token = sync.OnceValue(func() Artifact {
	var artifact Artifact
	if err := json.Unmarshal(tokenJSON, &artifact); err != nil {
		panic(err)
	}
	return artifact
})

// Deploy returns the calldata that deploys the contract with these arguments.
func (a Artifact) Deploy(args ...any) ([]byte, error) {
	packed, err := a.ABI.Pack("", args...)
	return slices.Concat(a.Bytecode, packed), err
}
