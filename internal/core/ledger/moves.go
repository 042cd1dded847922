// Package ledger has the rules of Google's Universal Ledger: what a request does there, which bytes are signed, and
// what counts as proof.
package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// The functions of a move, as they are stored.
const (
	Mint     = "mint"
	Burn     = "burn"
	Transfer = "transfer"
)

// Currency is a token of a ledger, with the accounts whose keys the mesh holds.
type Currency struct {
	Decimals uint8
	// Manager is empty unless the mesh holds a token manager.
	Manager string
	Users   []string
}

// Currencies are a ledger's, by name.
type Currencies map[string]Currency

// Of returns the currency of an account that the mesh holds, or "".
func (c Currencies) Of(account string) string {
	for name, currency := range c {
		if account != "" && (currency.Manager == account || slices.Contains(currency.Users, account)) {
			return name
		}
	}
	return ""
}

// Fix returns what one issue, redeem or transfer does. The payer is for a transfer that names none. Every account that
// must sign is held in the request's currency, since the ledger takes the currency from the sender.
func (c Currencies) Fix(part *txmeshv1.SubmitTransactionRequest, payer string) (*recordpb.TokenMove, error) {
	issue, redeem, transfer := part.GetIssue(), part.GetRedeem(), part.GetTransfer()
	name := cmp.Or(issue.GetToken(), redeem.GetToken(), transfer.GetToken())
	currency, known := c[name]
	if !known {
		return nil, fault.New(fault.Invalid, "token", "%s is none of: %v", units.Quote(name), slices.Sorted(maps.Keys(c)))
	}
	move := &recordpb.TokenMove{Contract: name, Account: currency.Manager}
	var action, from string
	switch {
	case issue != nil:
		action, move.Function = "issue", Mint
	case redeem != nil:
		action, move.Function, from = "redeem", Burn, redeem.From
	default:
		action, move.Function, from = "transfer", Transfer, cmp.Or(transfer.From, payer)
		move.Account = from
	}
	to := cmp.Or(issue.GetTo(), transfer.GetTo())
	switch other := c.Of(to); {
	case transfer != nil && from == "":
		return nil, fault.New(fault.Invalid, "transfer.from", "is missing, and the mesh holds %d accounts in %s",
			len(currency.Users), name)
	case move.Account == "":
		return nil, fault.New(fault.Precondition, action, "needs a token manager of %s, and the mesh holds none", name)
	case from != "" && !slices.Contains(currency.Users, from):
		return nil, fault.New(fault.Precondition, action+".from",
			"%s must sign for its own tokens, and the mesh holds no key for it as a user's account in %s", from, name)
	case other != "" && other != name:
		return nil, fault.New(fault.Invalid, action+".to", "%s is an account in %s, not in %s", to, other, name)
	case from == to:
		return nil, fault.New(fault.Invalid, "transfer.to", "is the account that pays")
	}
	amount, err := currency.minorUnits(cmp.Or(issue.GetAmount(), redeem.GetAmount(), transfer.GetAmount()), name)
	move.Amount = amount
	return move, fault.In(action+".amount", err)
}

func (c Currency) minorUnits(text, name string) (string, error) {
	whole, err := units.Decimal(text)
	if err != nil {
		return "", err
	}
	minor, err := units.BaseUnits(whole, c.Decimals, name)
	if err == nil && !minor.IsInt64() {
		err = fmt.Errorf("%s is more than the ledger can count, in 63 bits of minor units", units.Quote(text))
	}
	return minor.String(), err
}

// Sender returns the account whose sequence number some moves take. It is a token manager wherever one is held, so
// that a round in which the mesh took from an account shows in that account's number or in the manager's.
func (c Currencies) Sender(moves []*recordpb.TokenMove, chained bool) string {
	if chained {
		return cmp.Or(c[moves[0].Contract].Manager, moves[0].Account)
	}
	return moves[0].Account
}

// Move is one mint, burn or transfer.
type Move struct {
	Function, Currency string
	// From is empty for a mint, and To for a burn.
	Sender, From, To string
	// Amount is in minor units.
	Amount int64
}

// Stored returns a record's moves as they were fixed at acceptance.
func Stored(r *recordpb.Record) []*recordpb.TokenMove {
	if r.Sequence != nil {
		return r.Sequence.Moves
	}
	return []*recordpb.TokenMove{r.Token}
}

// Moves returns what a record does, in order.
func Moves(r *recordpb.Record) []Move {
	stored := Stored(r)
	moves := make([]Move, len(stored))
	for i, part := range token.Parts(r.Transaction.Request) {
		moves[i] = Move{
			Function: stored[i].Function,
			Currency: stored[i].Contract,
			Sender:   stored[i].Account,
			From:     part.GetRedeem().GetFrom(),
			To:       cmp.Or(part.GetIssue().GetTo(), part.GetTransfer().GetTo()),
			Amount:   units.Stored(stored[i].Amount).Int64(),
		}
		if moves[i].Function == Transfer {
			moves[i].From = stored[i].Account
		}
	}
	return moves
}

// Signers returns the accounts that sign some moves, with their sender first.
func Signers(sender string, moves []Move) []string {
	accounts := []string{sender}
	for _, move := range moves {
		accounts = add(accounts, move.Sender, move.From)
	}
	return accounts
}

// Parties returns the signers, and then the other accounts that the moves pay.
func Parties(sender string, moves []Move) []string {
	accounts := Signers(sender, moves)
	for _, move := range moves {
		accounts = add(accounts, move.To)
	}
	return accounts
}

// Witnesses returns the parties, and every token manager: a chain may have units in several currencies.
func (c Currencies) Witnesses(sender string, moves []Move) []string {
	accounts := Parties(sender, moves)
	for _, name := range slices.Sorted(maps.Keys(c)) {
		accounts = add(accounts, c[name].Manager)
	}
	return accounts
}

func add(accounts []string, more ...string) []string {
	for _, account := range more {
		if account != "" && !slices.Contains(accounts, account) {
			accounts = append(accounts, account)
		}
	}
	return accounts
}
