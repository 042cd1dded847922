package ledger

import (
	"fmt"
	"math"
	"slices"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/ledgerpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Accounts are what the ledger says of some, by id. One that does not exist is nil.
type Accounts map[string]*ledgerpb.Account

// Balance returns an account's minor units.
func (a Accounts) Balance(id string) int64 { return a[id].GetUserDetails().GetBalance().GetValue() }

func (a Accounts) issued(id string) int64 {
	return a[id].GetTokenManagerDetails().GetIssuedTokens().GetValue()
}

// holding is a user's balance, or what a token manager has issued.
func (a Accounts) holding(id string) int64 { return a.Balance(id) + a.issued(id) }

// Available returns the most minor units that a move could take.
func (a Accounts) Available(move Move) int64 {
	if move.Function != Mint {
		return a.Balance(move.From)
	}
	limit := a[move.Sender].GetTokenManagerDetails().GetIssuanceLimit().GetValue()
	return max(limit-a.issued(move.Sender), 0)
}

// Obstacle returns why the ledger would fail some moves, or nil. The ledger has no simulation, so this stands in for
// one. The failure has no reason, and its step is set only if the moves are chained.
func Obstacle(sender string, moves []Move, chained bool, accounts Accounts) *txmeshv1.Failure {
	if accounts[sender] == nil {
		return obstacle("", "the ledger has no account %s", sender)
	}
	// gained has what the earlier moves have added to a balance, or to what a manager may still issue.
	gained := map[string]int64{}
	for i, move := range moves {
		failure := forbidden(move, accounts)
		if failure == nil {
			failure = short(move, accounts, gained)
		}
		if failure != nil && chained {
			failure.Step = new(uint32(i))
		}
		if failure != nil {
			return failure
		}
	}
	return nil
}

func obstacle(kind, format string, args ...any) *txmeshv1.Failure {
	return &txmeshv1.Failure{Kind: kind, Detail: fmt.Sprintf(format, args...)}
}

func forbidden(move Move, accounts Accounts) *txmeshv1.Failure {
	if move.Function != Transfer && accounts[move.Sender].GetTokenManagerDetails() == nil {
		return obstacle(calldata.KindRole, "%s is no token manager", move.Sender)
	}
	roles := []ledgerpb.Role{ledgerpb.Role_ROLE_PAYER, ledgerpb.Role_ROLE_RECEIVER}
	for i, id := range []string{move.From, move.To} {
		switch user := accounts[id].GetUserDetails(); {
		case id == "":
		case accounts[id] == nil:
			return obstacle("", "the ledger has no account %s", id)
		case user == nil:
			return obstacle(calldata.KindRole, "%s is not a user's account", id)
		case user.AccountStatus == ledgerpb.AccountStatus_ACCOUNT_STATUS_INACTIVE:
			return obstacle(calldata.KindBlocked, "%s is inactive", id)
		case !slices.Contains(user.Roles, roles[i]):
			return obstacle(calldata.KindRole, "%s lacks %s", id, roles[i])
		}
	}
	return nil
}

// short also books the move in gained.
func short(move Move, accounts Accounts, gained map[string]int64) *txmeshv1.Failure {
	source, target := move.From, move.To
	kind, what := calldata.KindBalance, "has"
	switch move.Function {
	case Mint:
		source, kind, what = move.Sender, calldata.KindAllowance, "may still issue"
	case Burn:
		target = move.Sender
	}
	if has := accounts.Available(move) + gained[source]; has < move.Amount {
		return obstacle(kind, "%s %s %d minor units of %s, and this needs %d", source, what, has, move.Currency,
			move.Amount)
	}
	if accounts.Balance(target)+gained[target] > math.MaxInt64-move.Amount {
		return obstacle("", "%s would have more than the ledger can count", target)
	}
	gained[source] -= move.Amount
	gained[target] += move.Amount
	return nil
}
