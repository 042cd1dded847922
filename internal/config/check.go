package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/units"
)

var (
	// ClientName is part of NATS subjects.
	ClientName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)
	// A chain's name is part of NATS subjects and Redis keys.
	chainName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,31}$`)
	tokenName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,31}$`)
	// A NATS user's name is part of its inbox's subject.
	userName     = regexp.MustCompile(`^[\w-]+$`)
	functionName = regexp.MustCompile(`^[A-Za-z_$][A-Za-z0-9_$]*$`)
)

// problems collects everything that is wrong, so that one start shows it all.
type problems []error

func (m *problems) unless(ok bool, key, format string, args ...any) {
	if !ok {
		*m = append(*m, fmt.Errorf("%s: %s", key, fmt.Sprintf(format, args...)))
	}
}

func (m *problems) hostPort(key, address string) {
	_, port, _ := net.SplitHostPort(address)
	_, err := parseCount(port, 16)
	m.unless(err == nil, key, "%s is not HOST:PORT", units.Quote(address))
}

// Check names every key that is wrong, and puts names, addresses and signatures in their normal form.
func (c *Config) Check() error {
	var m problems
	m.hostPort("api.listen", c.API.Listen)
	m.hostPort("telemetry.listen", c.Telemetry.Listen)
	m.unless(c.Telemetry.TracesURL == "" || hasScheme(c.Telemetry.TracesURL, "http", "https"),
		"telemetry.traces-url", "must be an http or https URL")
	m.unless(c.Telemetry.TracePercent <= 100, "telemetry.trace-percent", "must be from 0 to 100")
	m.unless(c.API.MaxBacklog > 0, "api.max-backlog", "must be at least 1")
	m.unless(c.DataDir != "", "data-dir", "is empty")
	m.unless(slices.Contains([]int{1, 3, 5}, c.NATS.Replicas), "nats.replicas", "must be 1, 3 or 5")
	m.unless(c.NATS.URL != "" || c.NATS.Replicas == 1, "nats.replicas", "the embedded server is one node; set nats.url")
	m.unless(c.NATS.QueueAge.Minutes() >= 1, "nats.queue-age", "must be at least 1m")
	for server := range strings.SplitSeq(c.NATS.URL, ",") {
		m.unless(c.NATS.URL == "" || hasScheme(strings.TrimSpace(server), "nats", "tls"), "nats.url",
			"must be nats://HOST:PORT, or several with commas")
	}
	m.unless((c.NATS.User == "") == (c.NATS.Password == ""), "nats.password", "goes together with nats.user")
	m.unless(c.NATS.User == "" || userName.MatchString(c.NATS.User),
		"nats.user", "may have only letters, digits, - and _")
	m.unless(c.NATS.User == "" || !strings.Contains(c.NATS.URL, "@"), "nats.user", "is also in nats.url; keep one")
	m.unless(c.NATS.User == "" || c.NATS.URL != "", "nats.url", "is missing, though nats.user is set")
	for _, monitor := range c.NATS.Monitors {
		m.unless(hasScheme(monitor, "http", "https"), "nats.monitors", "must each be an http or https URL")
	}
	m.unless(c.Redis.Password == "" || c.Redis.URL != "", "redis.url", "is missing, though redis.password is set")
	m.unless(c.Redis.URL == "" || hasScheme(c.Redis.URL, "redis", "rediss"),
		"redis.url", "must be redis://HOST:PORT or rediss://HOST:PORT")
	m.unless(c.Vault.Address == "" || hasScheme(c.Vault.Address, "http", "https"),
		"vault.address", "must be an http or https URL")
	m.unless(c.Vault.Address != "" || c.Vault.Token+c.Vault.RoleID == "",
		"vault.address", "is missing, though a Vault login is set")
	m.unless((c.Vault.RoleID == "") == (c.Vault.SecretID == ""), "vault.secret-id", "goes together with vault.role-id")
	c.Log.Format = strings.ToLower(c.Log.Format)
	m.unless(new(slog.Level).UnmarshalText([]byte(c.Log.Level)) == nil, "log.level",
		"must be debug, info, warn or error")
	m.unless(c.Log.Format == "text" || c.Log.Format == "json", "log.format", "must be text or json")
	m.unless(c.Dev.Signers >= 1 && c.Dev.Signers <= 64, "dev.signers", "must be from 1 to 64")
	c.checkLedgers(&m)
	m.unless(len(c.Chains)+len(c.Ledgers) > 0, "chains", "name at least one chain")

	byID := map[uint64]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Chains)) {
		chain := c.Chains[name]
		chain.check(&m, "chains."+name)
		// Two names for one chain would hand out each nonce twice.
		m.unless(chain.ID == 0 || byID[chain.ID] == "",
			"chains."+name+".id", "%d is also the id of chains.%s", chain.ID, byID[chain.ID])
		byID[chain.ID] = name
	}
	c.Custody.check(&m)
	c.checkTLS(&m)
	c.checkBank(&m)
	c.checkEvents(&m)
	c.checkArchive(&m)
	c.checkDeposits(&m)
	c.Signer.check(&m, c.Chains)
	c.checkSeals(&m)
	controlsReader{problems: &m, chains: c.AllChains()}.read(&c.Controls)
	c.Relayer.check(&m, c.Chains)
	return hideURLs(errors.Join(m...))
}

func (c *Chain) check(m *problems, key string) {
	m.unless(chainName.MatchString(c.Name), key, "a chain's name is up to 32 lower-case letters, digits, - and _")
	m.unless(c.ID != 0, key+".id", "is missing")
	m.unless(len(c.Endpoints) > 0, key+".endpoints", "name at least one")
	m.unless(c.ReplaceAfterBlocks > 0, key+".replace-after-blocks", "must be at least 1")
	m.unless(len(c.Recheck) > 0 && slices.Min(c.Recheck) > 0, key+".recheck",
		"needs at least one pause, each above zero")
	m.unless(c.FailoverAfter > 0, key+".failover-after", "must be above zero")
	m.unless(c.FillGapAfter > 0, key+".fill-gap-after", "must be above zero")
	m.unless(c.PollInterval > 0, key+".poll-interval", "must be above zero")
	m.unless(c.RPCTimeout > 0, key+".rpc-timeout", "must be above zero")
	m.unless(c.MaxFee.Sign() > 0, key+".max-fee", "must be above zero")
	m.unless(c.MaxMarketMultiple >= 2, key+".max-market-multiple", "must be at least 2")
	m.unless(c.MaxInFlight >= 1 && c.MaxInFlight <= 50_000, key+".max-in-flight", "must be from 1 to 50000")
	m.unless(c.GasMarginPercent <= 1000, key+".gas-margin-percent", "must be at most 1000")
	m.unless(c.TopUp.DailyCap.Cmp(c.TopUp.Amount) >= 0, key+".top-up.daily-cap", "must be at least top-up.amount")
	// Every client is told this URL, so it may hold no login and no query.
	m.unless(c.Explorer == "" || (hasScheme(c.Explorer, "http", "https") && !strings.ContainsAny(c.Explorer, "@?#")),
		key+".explorer", "must be an http or https URL with no login, query or fragment, such as https://basescan.org")

	if c.Executor != "" {
		m.contract(key+".executor", &c.Executor)
	}
	m.unless(c.Pack >= 0, key+".pack", "must not be negative")
	m.unless(c.Pack < 2 || c.Packer != "", key+".packer", "is missing, though pack is set; run: txmesh packer deploy")
	m.unless(c.Packer == "" || !strings.EqualFold(c.Packer, c.Executor), key+".packer", "must not be the executor")
	if c.Packer != "" {
		m.contract(key+".packer", &c.Packer)
	}
	names := map[string]bool{}
	for i := range c.Endpoints {
		endpoint := &c.Endpoints[i]
		own := fmt.Sprintf("%s.endpoints[%d]", key, i)
		m.unless(hasScheme(endpoint.URL, "http", "https", "ws", "wss"), own+".url",
			"must be an http, https, ws or wss URL")
		m.unless(endpoint.WSURL == "" || hasScheme(endpoint.WSURL, "ws", "wss"), own+".ws-url", "must be a ws or wss URL")
		endpoint.Name = cmp.Or(endpoint.Name, own)
		endpoint.Region = cmp.Or(endpoint.Region, endpoint.Name)
		m.unless(!names[endpoint.Name], own+".name", "%s is used twice", units.Quote(endpoint.Name))
		names[endpoint.Name] = true
	}
	symbols := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Tokens)) {
		c.Tokens[name].check(m, key+".tokens."+name)
		m.unless(!symbols[strings.ToUpper(name)], key+".tokens."+name, "differs from another token only in letter case")
		symbols[strings.ToUpper(name)] = true
	}
}

func (t *Token) check(m *problems, key string) {
	m.unless(tokenName.MatchString(t.Name), key, "a token's name is up to 32 letters, digits, dots, - and _")
	m.contract(key+".address", &t.Address)
	m.unless(t.Decimals == nil && t.Manager == Account{} && len(t.Accounts) == 0, key,
		"decimals, manager and accounts are for a chain with ledger: %s", UniversalLedger)

	signature := func(field string, text *string, shapes ...string) {
		name, rest, given := strings.Cut(strings.ReplaceAll(*text, " ", ""), "(")
		shape := shapes[0]
		if given {
			shape = "(" + strings.Replace(rest, "uint)", "uint256)", 1)
		}
		m.unless(functionName.MatchString(name) && slices.Contains(shapes, shape), key+".functions."+field,
			"%s must be a function's name, alone or with %s", units.Quote(*text), strings.Join(shapes, " or "))
		*text = name + shape
	}
	signature("mint", &t.Functions.Mint, "(address,uint256)")
	signature("burn-from", &t.Functions.BurnFrom, "(address,uint256)", "(uint256)")
	signature("transfer", &t.Functions.Transfer, "(address,uint256)")
	signature("transfer-from", &t.Functions.TransferFrom, "(address,address,uint256)")
}

var afterScheme = regexp.MustCompile(`://[^\s"]*[^\s":]`)

// hideURLs keeps a URL that was put in the wrong place, even as a key, out of an error: it may hold a secret.
func hideURLs(err error) error {
	if err == nil {
		return nil
	}
	hidden := afterScheme.ReplaceAllStringFunc(err.Error(), func(rest string) string {
		if strings.TrimSuffix(rest, ",") == "://HOST:PORT" {
			return rest
		}
		return "://[hidden]"
	})
	if hidden == err.Error() {
		return err
	}
	return errors.New(hidden)
}

func hasScheme(text string, schemes ...string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Host != "" && slices.Contains(schemes, parsed.Scheme)
}
