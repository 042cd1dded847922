package config

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/txmesh/txmesh/internal/core/controls"
)

// Rules are the settings that change without a restart. Nothing in them is changed once they are made.
type Rules struct {
	Signer   Signer
	Controls *controls.Rules
	// Files are those that they were read from.
	Files []string
	// Summary differs whenever the rules do. It is empty if there are none.
	Summary string
}

// Rulebook holds the rules that are in force. A nil or empty one has none.
type Rulebook struct{ current atomic.Pointer[Rules] }

var noRules = &Rules{Controls: new(controls.Rules)}

// Get returns the same pointer until the rules change.
func (b *Rulebook) Get() *Rules {
	if b == nil || b.current.Load() == nil {
		return noRules
	}
	return b.current.Load()
}

// Set puts rules in force.
func (b *Rulebook) Set(rules *Rules) { b.current.Store(rules) }

// ReadRules reads the rules as their files have them now. They must fit the chains and tokens that c was started with.
func (c *Config) ReadRules() (*Rules, error) {
	fresh := c
	if c.reload != nil {
		var err error
		if fresh, err = c.reload(); err != nil {
			return nil, err
		}
	}
	var m problems
	rules := &Rules{Signer: fresh.Signer, Files: slices.Clone(fresh.files)}
	rules.Controls = controlsReader{problems: &m, chains: c.AllChains(), withFiles: true}.read(&fresh.Controls)
	for _, file := range fresh.Controls.files() {
		if *file != "" {
			rules.Files = append(rules.Files, *file)
		}
	}
	rules.Summary = summarise(rules)
	return rules, hideURLs(errors.Join(m...))
}

// summarise names each rule. One that is too long for a line has a hash, which shows when it has changed.
func summarise(rules *Rules) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(rules.Signer.Policies)) {
		parts = append(parts, fmt.Sprintf("policy %s (%s)", name, fingerprint(rules.Signer.Policies[name])))
	}
	c := rules.Controls
	if len(c.Deny) > 0 {
		parts = append(parts, fmt.Sprintf("deny %d addresses (%s)", len(c.Deny), fingerprint(entries(c.Deny))))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Chains)) {
		if oracle := c.Chains[name].Oracle; oracle != "" {
			parts = append(parts, fmt.Sprintf("oracle %s on %s", oracle, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Clients)) {
		client := c.Clients[name]
		limits := []any{entries(client.Allow), entries(client.From), client.Tokens}
		parts = append(parts, fmt.Sprintf("client %s (%s)", name, fingerprint(limits)))
	}
	for _, rule := range c.Approvals {
		const format = "approval %s: %d for over %s %s (%s)"
		parts = append(parts, fmt.Sprintf(format, rule.Name, rule.Approvers, rule.Above, rule.Token, fingerprint(rule)))
	}
	return strings.Join(parts, "; ")
}

// entries tells an empty list from none.
func entries(list controls.List) [][]byte {
	if list == nil {
		return nil
	}
	sorted := [][]byte{}
	for _, entry := range slices.Sorted(maps.Keys(list)) {
		sorted = append(sorted, []byte(entry))
	}
	return sorted
}

func fingerprint(value any) string {
	digest := sha256.New()
	// Settings always encode.
	_ = json.NewEncoder(digest).Encode(value)
	return fmt.Sprintf("%x", digest.Sum(nil)[:6])
}
