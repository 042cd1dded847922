package config

import (
	"maps"
	"slices"
	"time"

	"github.com/txmesh/txmesh/internal/core/token"
)

// Token is an ERC-20 contract, or a currency of a Universal Ledger.
type Token struct {
	// Name is the token's key under tokens.
	Name      string
	Address   string        `key:"address"`
	Dollars   bool          `key:"dollars"`
	WaitFor   time.Duration `key:"wait-for"`
	Functions Functions     `key:"functions"`

	// These are a currency's.
	Decimals *uint64   `key:"decimals"`
	Manager  Account   `key:"manager"`
	Accounts []Account `key:"accounts"`
}

// TokenAt returns the token at an address. If the settings have none there any more, it is named by the address.
func (c *Chain) TokenAt(address string) *Token {
	found := &Token{Name: address, Address: address}
	for _, name := range slices.Sorted(maps.Keys(c.Tokens)) {
		t := c.Tokens[name]
		if t.Address == address && (found.Name == address || t.WaitFor > found.WaitFor) {
			found = t
		}
	}
	return found
}

// DeadEnds says what the addresses are that the settings know to be no one's wallet.
func (c *Chain) DeadEnds() map[string]string {
	deadEnds := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Tokens)) {
		deadEnds[c.Tokens[name].Address] = "the contract of " + name + " itself"
	}
	if c.Executor != "" {
		deadEnds[c.Executor] = token.TheExecutor
	}
	if c.Packer != "" {
		deadEnds[c.Packer] = "the mesh's packer contract"
	}
	return deadEnds
}

// Functions are a token's signatures. A bare name in the file gets the usual arguments.
type Functions struct {
	Mint         string `key:"mint" default:"mint"`
	BurnFrom     string `key:"burn-from" default:"burnFrom"`
	Transfer     string `key:"transfer" default:"transfer"`
	TransferFrom string `key:"transfer-from" default:"transferFrom"`
}
