package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/units"
)

const (
	// UniversalLedger is the one value of a chain's ledger.
	UniversalLedger = "universal-ledger"
	// LedgerID stands for the chain id of a ledger, which has none. No setting can give it to an EVM chain.
	LedgerID uint64 = 1 << 63
)

// LedgerCustodies are where a ledger's key can be, as its reference begins.
var LedgerCustodies = []string{"file", "vault", "aws", "gcp"}

// Account is one on a ledger whose key the mesh holds.
type Account struct {
	ID string `key:"id"`
	// Key is CUSTODY:NAME, which is no secret.
	Key string `key:"key"`
}

// DevLedger is how the ledger of dev behaves.
type DevLedger struct {
	FailureSpends bool `key:"failure-spends"`
	AcceptsAhead  bool `key:"accepts-ahead"`
	FaultPercent  int  `key:"fault-percent"`
}

var (
	endpointName = regexp.MustCompile(`^/projects/[^/]+/locations/([^/]+)/endpoints/[^/]+$`)
	// minorUnits has those of ISO 4217 that a currency need not state.
	minorUnits = map[string]uint64{
		"AUD": 2, "CAD": 2, "CHF": 2, "EUR": 2, "GBP": 2, "HKD": 2, "JPY": 0, "SGD": 2, "USD": 2,
	}
	ledgerKeys   = strings.Fields("ledger id endpoints tokens recheck failover-after rpc-timeout")
	currencyKeys = strings.Fields("dollars wait-for decimals manager accounts")
)

// AllChains returns the EVM chains and the ledgers together.
func (c *Config) AllChains() map[string]*Chain {
	all := map[string]*Chain{}
	maps.Copy(all, c.Chains)
	maps.Copy(all, c.Ledgers)
	return all
}

// Currencies returns a ledger's tokens.
func (c *Chain) Currencies() ledger.Currencies {
	currencies := ledger.Currencies{}
	for name, token := range c.Tokens {
		currency := ledger.Currency{Decimals: uint8(*token.Decimals), Manager: token.Manager.ID}
		for _, account := range token.Accounts {
			currency.Users = append(currency.Users, account.ID)
		}
		currencies[name] = currency
	}
	return currencies
}

// Accounts returns those that the mesh holds on a ledger: by currency, and each one's manager first.
func (c *Chain) Accounts() (accounts []Account) {
	for _, name := range slices.Sorted(maps.Keys(c.Tokens)) {
		if manager := c.Tokens[name].Manager; manager.ID != "" {
			accounts = append(accounts, manager)
		}
		accounts = append(accounts, c.Tokens[name].Accounts...)
	}
	return accounts
}

func (c *Config) checkLedgers(m *problems) {
	m.unless(c.Dev.Ledger.FaultPercent <= 50, "dev.ledger.fault-percent", "must be from 0 to 50")
	for name, chain := range c.Chains {
		if chain.Ledger == "" {
			continue
		}
		if c.Ledgers == nil {
			c.Ledgers = map[string]*Chain{}
		}
		c.Ledgers[name] = chain
		delete(c.Chains, name)
	}
	// An account that is listed twice would have each of its sequence numbers given out twice.
	listed := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Ledgers)) {
		c.Ledgers[name].checkLedger(m, "chains."+name)
		for _, account := range c.Ledgers[name].Accounts() {
			m.unless(account.ID == "" || !listed[account.ID], "chains."+name, "%s is listed twice", account.ID)
			listed[account.ID] = true
		}
	}
}

func (c *Chain) checkLedger(m *problems, key string) {
	c.Ledger = strings.ToLower(c.Ledger)
	m.unless(c.Ledger == UniversalLedger, key+".ledger", "must be %s, or be left out for an EVM chain", UniversalLedger)
	m.unless(chainName.MatchString(c.Name), key, "a chain's name is up to 32 lower-case letters, digits, - and _")
	m.unless(c.ID == 0 || c.ID == LedgerID, key+".id", "has no meaning on a Universal Ledger")
	c.ID = LedgerID
	m.only(key, c, ledgerKeys)
	m.unless(len(c.Endpoints) > 0, key+".endpoints", "name at least one")
	m.unless(len(c.Recheck) > 0 && slices.Min(c.Recheck) > 0, key+".recheck", "needs at least one pause, each above zero")
	m.unless(c.FailoverAfter > 0, key+".failover-after", "must be above zero")
	m.unless(c.RPCTimeout > 0, key+".rpc-timeout", "must be above zero")
	names := map[string]bool{}
	for i := range c.Endpoints {
		endpoint, own := &c.Endpoints[i], fmt.Sprintf("%s.endpoints[%d]", key, i)
		endpoint.checkLedger(m, own)
		m.unless(!names[endpoint.Name], own+".name", "%s is used twice", units.Quote(endpoint.Name))
		names[endpoint.Name] = true
	}
	symbols := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Tokens)) {
		c.Tokens[name].checkCurrency(m, key+".tokens."+name)
		m.unless(!symbols[strings.ToUpper(name)], key+".tokens."+name, "differs from another token only in letter case")
		symbols[strings.ToUpper(name)] = true
	}
}

// only refuses each setting of a struct that is not among some keys, and is not at its default.
func (m *problems) only(key string, settings any, allowed []string) {
	given := reflect.ValueOf(settings).Elem()
	usual := reflect.New(given.Type()).Elem()
	applyDefaults(usual)
	keys, values := members(given)
	_, defaults := members(usual)
	for i, name := range keys {
		m.unless(slices.Contains(allowed, name) || reflect.DeepEqual(values[i].Interface(), defaults[i].Interface()),
			key+"."+name, "has no meaning on a Universal Ledger")
	}
}

func (e *Endpoint) checkLedger(m *problems, key string) {
	e.URL = strings.TrimRight(e.URL, "/")
	e.Name = cmp.Or(e.Name, key)
	var parts []string
	if parsed, _ := url.Parse(e.URL); hasScheme(e.URL, "http", "https") && !strings.ContainsAny(e.URL, "@?#") {
		parts = endpointName.FindStringSubmatch(parsed.Path)
	}
	m.unless(parts != nil, key+".url", "must be an https URL whose path is /projects/P/locations/REGION/endpoints/NAME")
	m.unless(e.WSURL == "", key+".ws-url", "has no meaning on a Universal Ledger")
	if parts != nil {
		e.Region = cmp.Or(e.Region, parts[1])
	}
}

func (t *Token) checkCurrency(m *problems, key string) {
	m.unless(tokenName.MatchString(t.Name), key, "a token's name is up to 32 letters, digits, dots, - and _")
	m.only(key, t, currencyKeys)
	usual, known := minorUnits[strings.ToUpper(t.Name)]
	m.unless(known || t.Decimals != nil, key+".decimals", "is missing; give the currency's minor units by ISO 4217")
	t.Decimals = cmp.Or(t.Decimals, &usual)
	m.unless(!known || *t.Decimals == usual, key+".decimals", "is %d for %s, by ISO 4217", usual, t.Name)
	m.unless(*t.Decimals <= 18, key+".decimals", "must be at most 18")
	if t.Manager != (Account{}) {
		t.Manager.check(m, key+".manager")
	}
	for i := range t.Accounts {
		t.Accounts[i].check(m, fmt.Sprintf("%s.accounts[%d]", key, i))
	}
}

func (a *Account) check(m *problems, key string) {
	_, err := units.Account(a.ID)
	m.unless(err == nil, key+".id", "%v", err)
	custody, name, _ := strings.Cut(a.Key, ":")
	m.unless(slices.Contains(LedgerCustodies, custody) && name != "", key+".key",
		"must be CUSTODY:NAME, as txmesh keys create prints it, with one of: %s", strings.Join(LedgerCustodies, ", "))
}
