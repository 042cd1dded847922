package config

import (
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/core/units"
)

// Signer is what only the signer heeds.
type Signer struct {
	Policies map[string]*Policy `key:"policies"`
}

// Policy is all that some keys may sign. With no keys, it is for every key that no other policy names.
type Policy struct {
	// Name is the policy's key under policies.
	Name   string
	Keys   []string                `key:"keys"`
	Chains map[string]*ChainPolicy `key:"chains"`
}

// ChainPolicy is a policy's rules on one chain. A limit that is nil is none.
type ChainPolicy struct {
	// Name is the chain's.
	Name           string
	MaxFee         *big.Int                   `key:"max-fee"`
	MaxValue       *big.Int                   `key:"max-value" default:"0"`
	MaxValuePerDay *big.Int                   `key:"max-value-per-day"`
	Deploy         bool                       `key:"deploy"`
	AccessList     []string                   `key:"access-list"`
	Contracts      map[string]*ContractPolicy `key:"contracts"`
}

// ContractPolicy is the calls that one contract may get. The amounts are whole tokens.
type ContractPolicy struct {
	// Name is the contract's key under contracts.
	Name            string
	Address         string   `key:"address"`
	Functions       []string `key:"functions"`
	Decimals        *uint64  `key:"decimals"`
	MaxAmount       string   `key:"max-amount"`
	MaxAmountPerDay string   `key:"max-amount-per-day"`

	// Check fills in these: where each function has its amount, and the limits in base units.
	AmountAt           map[[4]byte]int `json:"-"`
	Limit, LimitPerDay *big.Int
}

// PolicyOf returns a key's policy, or nil if it has none.
func (s Signer) PolicyOf(address string) (found *Policy) {
	for _, policy := range s.Policies {
		if slices.Contains(policy.Keys, address) {
			return policy
		} else if len(policy.Keys) == 0 {
			found = policy
		}
	}
	return found
}

// RulesOf returns a key's rules on a chain.
func (s Signer) RulesOf(signer, chain string) policy.Rules {
	found := s.PolicyOf(signer)
	if found == nil {
		return policy.Rules{}
	}
	return policy.For(signer, "signer.policies."+found.Name+".chains."+chain, found.Chains[chain].limits())
}

func (c *ChainPolicy) limits() *policy.Chain {
	if c == nil {
		return nil
	}
	limits := &policy.Chain{
		MaxFee:         c.MaxFee,
		MaxValue:       c.MaxValue,
		MaxValuePerDay: c.MaxValuePerDay,
		Deploy:         c.Deploy,
		AccessList:     c.AccessList,
	}
	for _, contract := range c.Contracts {
		allowed := policy.Contract{
			Name:        contract.Name,
			Address:     contract.Address,
			Limit:       contract.Limit,
			LimitPerDay: contract.LimitPerDay,
			AmountAt:    contract.AmountAt,
		}
		if contract.Decimals != nil {
			allowed.Decimals = uint8(*contract.Decimals)
		}
		limits.Contracts = append(limits.Contracts, allowed)
	}
	return limits
}

func (s Signer) check(m *problems, chains map[string]*Chain) {
	owners := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(s.Policies)) {
		policy, key := s.Policies[name], "signer.policies."+name
		for i := range policy.Keys {
			m.contract(key+".keys", &policy.Keys[i])
		}
		named := policy.Keys
		if len(named) == 0 {
			named = []string{"every other key"}
		}
		for _, address := range named {
			m.unless(owners[address] == "" || owners[address] == name,
				key+".keys", "%s has the policy %s already", address, owners[address])
			owners[address] = name
		}
		for _, chain := range slices.Sorted(maps.Keys(policy.Chains)) {
			m.unless(chains[chain] != nil, key+".chains."+chain, "is not under chains, or is no EVM chain")
			policy.Chains[chain].check(m, key+".chains."+chain)
		}
	}
}

func (c *ChainPolicy) check(m *problems, key string) {
	m.unless(c.MaxFee == nil || c.MaxFee.Sign() > 0, key+".max-fee", "must be above zero")
	for i := range c.AccessList {
		m.contract(key+".access-list", &c.AccessList[i])
	}
	seen := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Contracts)) {
		contract, own := c.Contracts[name], key+".contracts."+name
		contract.check(m, own)
		m.unless(seen[contract.Address] == "", own+".address", "is also that of %s", seen[contract.Address])
		seen[contract.Address] = name
	}
}

func (c *ContractPolicy) check(m *problems, key string) {
	m.contract(key+".address", &c.Address)
	capped := c.MaxAmount+c.MaxAmountPerDay != ""
	// The signer reaches no node, so it cannot ask the token.
	m.unless(!capped || (c.Decimals != nil && *c.Decimals <= 77), key+".decimals",
		"must be the token's, since an amount is limited")
	limit := func(field, text string) *big.Int {
		if text == "" || c.Decimals == nil {
			return nil
		}
		whole, err := units.Decimal(text)
		var base *big.Int
		if err == nil {
			base, err = units.BaseUnits(whole, uint8(*c.Decimals), c.Name)
		}
		m.unless(err == nil, key+"."+field, "%v", err)
		return base
	}
	c.Limit, c.LimitPerDay = limit("max-amount", c.MaxAmount), limit("max-amount-per-day", c.MaxAmountPerDay)

	m.unless(len(c.Functions) > 0, key+".functions", "name at least one")
	c.AmountAt = map[[4]byte]int{}
	for _, signature := range signatures(c.Functions) {
		selector, at, err := calldata.Selector(signature)
		m.unless(err == nil, key+".functions", "%v", err)
		m.unless(err != nil || !capped || at > 0,
			key+".functions",
			"%s does not end in a uint256 after plain parameters, so its amount cannot be limited",
			units.Quote(signature))
		c.AmountAt[selector] = at
	}
}

// signatures joins what a list has split at the commas inside a signature.
func signatures(items []string) (whole []string) {
	for _, item := range items {
		if n := len(whole) - 1; n >= 0 && strings.Count(whole[n], "(") > strings.Count(whole[n], ")") {
			whole[n] += "," + item
		} else {
			whole = append(whole, item)
		}
	}
	return whole
}
