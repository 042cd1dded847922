package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/controls"
	"github.com/txmesh/txmesh/internal/core/units"
)

// Watch is a set of addresses at which tokens arrive.
type Watch struct {
	// Name is its key under deposits, and by default its chain.
	Name  string
	Chain string `key:"chain"`
	// Tokens are by default all of the chain's.
	Tokens        []string `key:"tokens"`
	Addresses     []string `key:"addresses"`
	AddressesFile string   `key:"addresses-file"`
	// Keys adds the mesh's keys to the addresses. With no addresses, they are what is watched.
	Keys      bool     `key:"keys"`
	Clients   []string `key:"clients"`
	FromBlock *uint64  `key:"from-block"`
}

func (c *Config) checkDeposits(m *problems) {
	for _, name := range slices.Sorted(maps.Keys(c.Deposits)) {
		w, key := c.Deposits[name], "deposits."+name
		m.unless(chainName.MatchString(name), key, "a name is up to 32 lower-case letters, digits, - and _")
		w.Chain = strings.ToLower(cmp.Or(w.Chain, name))
		m.unless(c.Chains[w.Chain] != nil, key+".chain", "%s is not an EVM chain under chains", units.Quote(w.Chain))
		w.Keys = w.Keys || (len(w.Addresses) == 0 && w.AddressesFile == "")
		for _, given := range w.Addresses {
			_, err := units.Address(given)
			m.unless(err == nil, key+".addresses", "%v", err)
		}
		for i, client := range w.Clients {
			w.Clients[i] = strings.ToLower(strings.TrimSpace(client))
			m.unless(client != "*", key+".clients", "must name each client; a key with the scope read-all sees them all")
		}
		slices.Sort(w.Clients)
		w.Clients = slices.Compact(w.Clients)
	}
}

// TokensOf returns the tokens that are watched, each contract once. It fails if the watch cannot serve, which Check
// leaves open, since dev and the stack's bootstrap fill in the rest.
func (w *Watch) TokensOf(chain *Chain) (tokens []*Token, err error) {
	key, known := "deposits."+w.Name, slices.Sorted(maps.Keys(chain.Tokens))
	names := w.Tokens
	if len(names) == 0 {
		names = known
	}
	for _, name := range names {
		i := slices.IndexFunc(known, func(own string) bool { return strings.EqualFold(own, strings.TrimSpace(name)) })
		if i < 0 {
			return nil, fmt.Errorf("%s.tokens: %s is not under chains.%s.tokens", key, units.Quote(name), chain.Name)
		}
		token := chain.Tokens[known[i]]
		if !slices.ContainsFunc(tokens, func(other *Token) bool { return other.Address == token.Address }) {
			tokens = append(tokens, token)
		}
	}
	switch {
	case len(tokens) == 0:
		return nil, fmt.Errorf("%s: %s has no tokens, and plain coins are not watched", key, chain.Name)
	case len(w.Clients) == 0:
		return nil, fmt.Errorf("%s.clients: name the clients that may see and redeem these deposits", key)
	}
	return tokens, nil
}

// ReadAddresses returns those of the settings, and those that the file has now.
func (w *Watch) ReadAddresses() (controls.List, error) {
	list := controls.List{}
	for _, address := range w.Addresses {
		if err := list.Add(address); err != nil {
			return nil, fmt.Errorf("deposits.%s.addresses: %w", w.Name, err)
		}
	}
	if w.AddressesFile == "" {
		return list, nil
	}
	if err := readList(w.AddressesFile, list.ReadColumn); err != nil {
		return nil, fmt.Errorf("deposits.%s.addresses-file: %s: %w", w.Name, w.AddressesFile, err)
	}
	return list, nil
}
