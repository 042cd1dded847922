package config

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Events is the stream that clients follow.
type Events struct {
	Keep time.Duration `key:"keep" default:"168h"`
}

// Webhook is one receiver of events. Its URL may hold a secret.
type Webhook struct {
	// Name is its key under webhooks.
	Name       string
	URL        string          `key:"url"`
	Secret     string          `key:"secret"`
	Clients    []string        `key:"clients"`
	Types      []string        `key:"types"`
	RetryAfter []time.Duration `key:"retry-after" default:"5s,30s,2m,10m,30m,1h"`
	RetryFor   time.Duration   `key:"retry-for" default:"72h"`
}

func (c *Config) checkEvents(m *problems) {
	m.unless(c.Events.Keep >= time.Hour, "events.keep", "must be at least 1h")
	types := []string{"transaction", "bank", "approval", "approval.requested", "approval.given", "approval.rejected"}
	types = append(types, "deposit", "deposit.received")
	for _, name := range txmeshv1.State_name {
		types = append(types, "transaction."+strings.ToLower(strings.TrimPrefix(name, "STATE_")))
	}
	for _, name := range txmeshv1.BankStatus_name {
		types = append(types, "bank."+strings.ToLower(strings.TrimPrefix(name, "BANK_STATUS_")))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Webhooks)) {
		hook, key := c.Webhooks[name], "webhooks."+name
		m.unless(chainName.MatchString(name), key, "a webhook's name is up to 32 lower-case letters, digits, - and _")
		m.unless(hasScheme(hook.URL, "http", "https"), key+".url", "must be an http or https URL")
		m.unless(len(hook.Clients) > 0, key+".clients", "name the clients whose events it gets, or * for all")
		m.unless(len(hook.RetryAfter) > 0 && slices.Min(hook.RetryAfter) > 0, key+".retry-after",
			"needs at least one pause, each above zero")
		// The stream of retries drops an event after 30 days, with no dead letter.
		longest := slices.Max(append([]time.Duration{hook.RetryFor}, hook.RetryAfter...))
		m.unless(longest <= 14*24*time.Hour, key, "retry-for and each of retry-after must be at most 336h")
		for i, client := range hook.Clients {
			hook.Clients[i] = strings.ToLower(client)
		}
		for i, given := range hook.Types {
			hook.Types[i] = strings.TrimSuffix(strings.ToLower(given), ".*")
			m.unless(slices.Contains(types, hook.Types[i]), key+".types",
				"%s is not transaction, bank, approval, deposit, or a type such as transaction.succeeded", units.Quote(given))
		}
	}
}
