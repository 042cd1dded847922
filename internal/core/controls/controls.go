// Package controls holds what a request would do against the deny list, its client's limits and the rules of approval.
package controls

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/core/recordpb"
)

// Rules are the settings under controls. The zero value allows everything.
type Rules struct {
	Chains    map[string]Chain
	Deny      List
	Clients   map[string]Client
	Approvals []ApprovalRule
}

// Client is one client's limits. Whatever is nil does not limit it.
type Client struct {
	// Allow has whom it may pay or call, and From the accounts that it may spend from.
	Allow, From List
	// Tokens has those that it may move, by their names.
	Tokens map[string]Limit
}

// Limit is in whole tokens.
type Limit struct{ Each, PerDay *decimal.Decimal }

func (m Move) isOf(name string) bool {
	return slices.ContainsFunc(m.Names, func(own string) bool { return strings.EqualFold(own, name) })
}

// exempt reports whether no control may stand in a record's way: it spends a nonce, or burns what was not paid for.
func exempt(r *lifecycle.Record) bool {
	return r.Filler || (r.Transaction.ParentId != "" && r.Transaction.Request.GetRedeem() != nil)
}

// ByClient reports whether a record spends the mesh's funds at a client's wish. Only those have limits and approvals.
func ByClient(r *lifecycle.Record) bool {
	return !lifecycle.Internal(r.Client) && r.Transaction.ParentId == "" && !lifecycle.IsRaw(r)
}

// Concern reports whether any control applies to a record, so that the others cost nothing.
func (r *Rules) Concern(record *lifecycle.Record) bool {
	_, limited := r.Clients[record.Client]
	screened := len(r.Deny) > 0 || r.OracleOf(record) != ""
	return !exempt(record) && (screened || limited || len(r.Approvals) > 0)
}

// Denied names an account of the deny list that a record would touch.
func (r *Rules) Denied(record *lifecycle.Record, e *Effect) error {
	if exempt(record) {
		return nil
	}
	var found string
	for _, party := range e.Parties() {
		if r.Deny.Has(party) {
			found = party
		}
	}
	for _, call := range e.Calls {
		if !call.Harmless {
			found = cmp.Or(found, r.Deny.findIn(call.Data))
		}
	}
	if e.UsesSigner && r.Deny.Has(e.Signer) {
		found = e.Signer
	}
	if found != "" {
		return fmt.Errorf("controls.deny: has %s", found)
	}
	return nil
}

// Check names the first control that a record breaks by itself.
func (r *Rules) Check(record *lifecycle.Record, e *Effect) error {
	if err := r.Denied(record, e); err != nil {
		return err
	}
	client, limited := r.Clients[record.Client]
	if !limited || record.Transaction.ParentId != "" {
		return nil
	}
	err := client.checkRecipients(e)
	if ByClient(record) {
		err = cmp.Or(err, client.checkSources(e), client.checkAmounts(e))
	}
	if err != nil {
		return fmt.Errorf("controls.clients.%s.%w", record.Client, err)
	}
	return nil
}

func (c Client) checkRecipients(e *Effect) error {
	if c.Allow == nil {
		return nil
	}
	for _, move := range e.Moves {
		if move.To != "" && !c.Allow.Has(move.To) {
			return fmt.Errorf("allow: does not have %s", move.To)
		}
	}
	for _, call := range e.Calls {
		if !c.Allow.Has(call.To) {
			return fmt.Errorf("allow: does not have %s", cmp.Or(call.To, "a contract that is yet to be deployed"))
		}
	}
	return nil
}

func (c Client) checkSources(e *Effect) error {
	if c.From == nil {
		return nil
	}
	if e.UsesSigner && !c.From.Has(e.Signer) {
		return fmt.Errorf("from: does not have %s", cmp.Or(e.Signer, "a key that could sign this"))
	}
	for _, move := range e.Moves {
		if move.Unreadable {
			return fmt.Errorf("from: the calldata does not show whose %s it moves", move.Names[0])
		}
		if move.From != "" && !c.From.Has(move.From) {
			return fmt.Errorf("from: does not have %s", move.From)
		}
	}
	return nil
}

func (c Client) checkAmounts(e *Effect) error {
	if c.Tokens == nil {
		return nil
	}
	names := slices.Sorted(maps.Keys(c.Tokens))
	for _, move := range e.Moves {
		if !slices.ContainsFunc(names, move.isOf) {
			return fmt.Errorf("tokens: does not have %s", move.Names[0])
		}
	}
	for _, name := range names {
		limit := c.Tokens[name]
		total, unreadable := e.total(name)
		if unreadable && (limit.Each != nil || limit.PerDay != nil) {
			return fmt.Errorf("tokens.%s: the calldata does not show how much it moves", name)
		}
		if limit.Each != nil && total.GreaterThan(*limit.Each) {
			return fmt.Errorf("tokens.%s.max-amount: it moves %s, and the limit is %s", name, total, limit.Each)
		}
	}
	// Any other contract could move what a key has, or has been allowed.
	for _, call := range e.Calls {
		if !c.Allow.Has(call.To) {
			return fmt.Errorf("tokens: limits what it moves, so it may call only the contracts under allow, and not %s",
				cmp.Or(call.To, "deploy one"))
		}
	}
	return nil
}

// KeyFor returns the key that must sign a record which names none, since its client may spend only from that. It is
// empty if any may, or if none may.
func (r *Rules) KeyFor(record *lifecycle.Record, e *Effect, keys []*recordpb.Key) string {
	from := r.Clients[record.Client].From
	for _, key := range keys {
		if e.UsesSigner && lifecycle.Serves(key) && from.Has(key.Address) {
			return key.Address
		}
	}
	return ""
}

// Charges returns what a record takes of its client's daily limits, which count all chains together.
func (r *Rules) Charges(record *lifecycle.Record, e *Effect) (charges []policy.Charge) {
	if !ByClient(record) {
		return nil
	}
	tokens := r.Clients[record.Client].Tokens
	for _, name := range slices.Sorted(maps.Keys(tokens)) {
		if total, _ := e.total(name); tokens[name].PerDay != nil && total.IsPositive() {
			charges = append(charges, policy.Charge{
				Counter: record.Client + " " + strings.ToUpper(name),
				Rule:    fmt.Sprintf("controls.clients.%s.tokens.%s.max-amount-per-day", record.Client, name),
				Amount:  total,
				Limit:   *tokens[name].PerDay,
			})
		}
	}
	return charges
}

// Spend adds all of some charges to a client's day, or none if one would pass its limit.
func Spend(day *recordpb.Spending, charges []policy.Charge, now time.Time) error {
	totals, today := map[string]string{}, policy.Today(day.Day, now)
	if today == day.Day {
		maps.Copy(totals, day.Totals)
	}
	for _, charge := range charges {
		var err error
		if totals[charge.Counter], err = charge.Add(totals[charge.Counter], charge.Amount); err != nil {
			return err
		}
	}
	day.Day, day.Totals = today, totals
	return nil
}

// OracleOf returns the contract that must be asked about a record's parties, if there is one.
func (r *Rules) OracleOf(record *lifecycle.Record) string {
	if exempt(record) || lifecycle.Internal(record.Client) {
		return ""
	}
	return r.Chains[record.Transaction.Chain].Oracle
}

// Listed is the refusal of a record on a chain whose oracle lists some of its parties.
func Listed(chain string, parties []string) error {
	return fmt.Errorf("controls.oracles.%s: lists %s", chain, strings.Join(parties, ", "))
}
