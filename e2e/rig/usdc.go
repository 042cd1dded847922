package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

// libraryMark stands in bytecode where a library's address belongs.
var libraryMark = regexp.MustCompile(`__\$[0-9a-f]{34}\$__`)

func (n *Node) usdcArtifact(name string, library common.Address) (artifact contracts.Artifact) {
	n.t.Helper()
	text, err := os.ReadFile(filepath.Join(testtool.Root(), ".tools", "usdc", name+".json"))
	if err != nil {
		Must(n.t, fmt.Errorf("USDC's contract %w", testtool.ErrMissing))
	}
	Must(n.t, json.Unmarshal(libraryMark.ReplaceAll(text, []byte(library.Hex()[2:])), &artifact))
	return artifact
}

// USDC deploys FiatTokenV2_2 behind its proxy. The node's first account has every role but that of a minter.
func (n *Node) USDC() *Contract {
	n.t.Helper()
	library := n.Deploy(n.usdcArtifact("SignatureChecker", common.Address{})).Address
	implementation := n.Deploy(n.usdcArtifact("FiatTokenV2_2", library))
	proxy := n.Deploy(n.usdcArtifact("FiatTokenProxy", library), implementation.Address)
	// The proxy passes on no call of its admin's.
	proxy.Write("changeAdmin", Fresh())
	usdc, owner := n.At(implementation.Artifact, proxy.Address), Ask[[]common.Address](n, "eth_accounts")[0]
	usdc.Write("initialize", "USD Coin", "USDC", "USD", uint8(6), owner, owner, owner, owner)
	usdc.Write("initializeV2", "USD Coin")
	usdc.Write("initializeV2_1", owner)
	usdc.Write("initializeV2_2", []common.Address{}, "USDC")
	return usdc
}
