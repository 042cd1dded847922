package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/txmesh/txmesh/internal/core/controls"
	"github.com/txmesh/txmesh/internal/core/units"
)

const (
	maxListBytes = 64 << 20
	maxApprovers = 32
)

// Controls say what may be paid, to whom, by whom, and with whose approval.
type Controls struct {
	Deny      []string                   `key:"deny"`
	DenyFile  string                     `key:"deny-file"`
	Oracles   map[string]*Oracle         `key:"oracles"`
	Clients   map[string]*ClientControls `key:"clients"`
	Approvals map[string]*ApprovalRule   `key:"approvals"`
}

// Oracle is a contract with isSanctioned(address).
type Oracle struct {
	// Name is its chain's.
	Name    string
	Address string `key:"address"`
}

// ClientControls are one client's. A list that is left out does not limit it.
type ClientControls struct {
	Name      string
	Allow     []string               `key:"allow"`
	AllowFile string                 `key:"allow-file"`
	From      []string               `key:"from"`
	Tokens    map[string]*TokenLimit `key:"tokens"`
}

// TokenLimit lets a client move a token, or the coin.
type TokenLimit struct {
	Name            string
	MaxAmount       string `key:"max-amount"`
	MaxAmountPerDay string `key:"max-amount-per-day"`
}

// ApprovalRule has requests above an amount wait for approvers.
type ApprovalRule struct {
	Name        string
	Token       string        `key:"token"`
	Chains      []string      `key:"chains"`
	Above       string        `key:"above"`
	Approvers   int           `key:"approvers" default:"1"`
	ExpireAfter time.Duration `key:"expire-after"`
}

// files returns the names of the lists' files, which may be empty.
func (c *Controls) files() []*string {
	files := []*string{&c.DenyFile}
	for _, name := range slices.Sorted(maps.Keys(c.Clients)) {
		files = append(files, &c.Clients[name].AllowFile)
	}
	return files
}

// controlsReader turns the settings into rules, and notes all that is wrong.
type controlsReader struct {
	*problems
	chains map[string]*Chain
	// withFiles is false where only the settings themselves are checked.
	withFiles bool
}

func (r controlsReader) read(c *Controls) *controls.Rules {
	rules := &controls.Rules{
		Chains:  map[string]controls.Chain{},
		Clients: map[string]controls.Client{},
		Deny:    r.list("controls.deny", c.Deny, c.DenyFile),
	}
	for _, name := range slices.Sorted(maps.Keys(c.Oracles)) {
		r.unless(r.chains[name] != nil && r.chains[name].Ledger == "", "controls.oracles."+name,
			"is not under chains, or is no EVM chain")
		r.contract("controls.oracles."+name+".address", &c.Oracles[name].Address)
	}
	for name, chain := range r.chains {
		rules.Chains[name] = chainControls(chain, c.Oracles[name])
	}
	for _, name := range slices.Sorted(maps.Keys(c.Clients)) {
		rules.Clients[name] = r.client("controls.clients."+name, c.Clients[name])
	}
	for _, name := range slices.Sorted(maps.Keys(c.Approvals)) {
		rules.Approvals = append(rules.Approvals, r.approval("controls.approvals."+name, c.Approvals[name]))
	}
	return rules
}

func chainControls(chain *Chain, oracle *Oracle) controls.Chain {
	known := controls.Chain{Executor: chain.Executor}
	if oracle != nil {
		known.Oracle = oracle.Address
	}
	for _, name := range slices.Sorted(maps.Keys(chain.Tokens)) {
		t := chain.Tokens[name]
		known.Tokens = append(known.Tokens, controls.Token{
			Name:         name,
			Address:      t.Address,
			Mint:         t.Functions.Mint,
			BurnFrom:     t.Functions.BurnFrom,
			Transfer:     t.Functions.Transfer,
			TransferFrom: t.Functions.TransferFrom,
		})
	}
	return known
}

// list returns nil if the settings have neither addresses nor a file.
func (r controlsReader) list(key string, addresses []string, file string) controls.List {
	if addresses == nil && file == "" {
		return nil
	}
	list := controls.List{}
	for i, address := range addresses {
		err := list.Add(address)
		r.unless(err == nil, fmt.Sprintf("%s[%d]", key, i), "%v", err)
	}
	if file != "" && r.withFiles {
		err := readList(file, list.Read)
		r.unless(err == nil, key+"-file", "%s: %v", file, err)
	}
	return list
}

func readList(path string, read func(text string) error) error {
	file, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	text, err := io.ReadAll(io.LimitReader(decoded, maxListBytes+1))
	if err != nil {
		return err
	}
	if len(text) > maxListBytes {
		return errors.New("is larger than 64 MiB")
	}
	return read(string(text))
}

func (r controlsReader) client(key string, c *ClientControls) controls.Client {
	// A limit under a name that no key can have would limit nobody.
	r.unless(ClientName.MatchString(c.Name), key, "a client's name is up to 64 lower-case letters, digits, - and _")
	client := controls.Client{Allow: r.list(key+".allow", c.Allow, c.AllowFile), From: r.list(key+".from", c.From, "")}
	if c.Tokens != nil {
		client.Tokens = map[string]controls.Limit{}
	}
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Tokens)) {
		own, limit := key+".tokens."+name, c.Tokens[name]
		r.token(own, name)
		r.unless(!seen[strings.ToUpper(name)], own, "differs from another token only in letter case")
		seen[strings.ToUpper(name)] = true
		client.Tokens[name] = controls.Limit{
			Each:   r.amount(own+".max-amount", name, limit.MaxAmount),
			PerDay: r.amount(own+".max-amount-per-day", name, limit.MaxAmountPerDay),
		}
	}
	return client
}

func (r controlsReader) approval(key string, a *ApprovalRule) controls.ApprovalRule {
	r.unless(tokenName.MatchString(a.Name), key, "a rule's name is up to 32 letters, digits, dots, - and _")
	r.token(key+".token", a.Token)
	r.unless(a.Above != "", key+".above", "is missing; with 0, every amount waits")
	r.unless(a.Approvers >= 1 && a.Approvers <= maxApprovers, key+".approvers", "must be from 1 to %d", maxApprovers)
	rule := controls.ApprovalRule{Name: a.Name, Token: a.Token, Approvers: uint32(a.Approvers), ExpireAfter: a.ExpireAfter}
	for _, chain := range a.Chains {
		rule.Chains = append(rule.Chains, strings.ToLower(chain))
		r.unless(r.chains[strings.ToLower(chain)] != nil, key+".chains", "%s is not under chains", units.Quote(chain))
	}
	if above := r.amount(key+".above", a.Token, a.Above); above != nil {
		rule.Above = *above
	}
	return rule
}

// token refuses a name that no chain has, since its rule would never apply.
func (r controlsReader) token(key, name string) {
	var configured bool
	for _, chain := range r.chains {
		for symbol := range chain.Tokens {
			configured = configured || strings.EqualFold(symbol, name)
		}
	}
	isCoin := strings.EqualFold(name, controls.Coin)
	r.unless(configured || isCoin, key, "%s is no chain's token; for a chain's own coin, write coin", units.Quote(name))
	r.unless(!configured || !isCoin, key, "is ambiguous, since a token is named so too; give that another name")
}

// amount returns whole tokens or coins, or nil for no text.
func (r controlsReader) amount(key, token, text string) *decimal.Decimal {
	if text == "" {
		return nil
	}
	whole, err := units.Decimal(text)
	if strings.EqualFold(token, controls.Coin) {
		r.unless(err != nil || whole.IsZero(), key, "needs a unit, such as 1 ether")
		wei, notWei := units.Wei(text)
		if err = notWei; err == nil {
			whole = decimal.NewFromBigInt(wei, -18)
		}
	}
	r.unless(err == nil, key, "%v", err)
	return &whole
}
