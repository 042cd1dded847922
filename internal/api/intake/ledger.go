package intake

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/fault"
	rules "github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Names lists the EVM chains, and then the ledgers.
func (in *Intake) Names() []string { return slices.Concat(in.Chains.Names(), in.Ledgers.Names()) }

// Name finds an EVM chain's or a ledger's name, in any letter case.
func (in *Intake) Name(given string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(given))
	if in.Chains[name] == nil && in.Ledgers[name] == nil {
		return "", unknown("chain", given, in.Names())
	}
	return name, nil
}

// Ledger finds a ledger by its name, in any letter case. It is nil for any other name.
func (in *Intake) Ledger(name string) *ledger.Client {
	return in.Ledgers[strings.ToLower(strings.TrimSpace(name))]
}

// read returns a request in its normal form. Unconfigured is that the settings lack its chain or token.
func (in *Intake) read(given *Request) (request *Request, unconfigured, err error) {
	_, unconfigured = in.Name(given.GetChain())
	client := in.Ledger(given.GetChain())
	if client == nil && (unconfigured == nil || !namesAccounts(given)) {
		request, err = normalize(given)
		if request != nil {
			unconfigured = cmp.Or(unconfigured, configured(in.Chains, request))
		}
		return request, unconfigured, err
	}
	if err := Known(given); err != nil {
		return nil, nil, err
	}
	request = proto.CloneOf(given)
	err = normalizeForLedger(request)
	if client != nil {
		unconfigured = eachPart(request, func(_ int, part *Request) error {
			if action, name := lifecycle.TokenOf(part); name != nil {
				return SpellCurrency(client, action+".token", name)
			}
			return nil
		})
	}
	return request, unconfigured, err
}

// namesAccounts recognizes the repeat of a request for a ledger that the settings no longer have.
func namesAccounts(request *Request) bool {
	return slices.ContainsFunc(token.Parts(request), func(part *Request) bool {
		_, err := units.Account(cmp.Or(part.GetIssue().GetTo(), part.GetRedeem().GetFrom(), part.GetTransfer().GetTo()))
		return err == nil
	})
}

// SpellCurrency spells the name of a ledger's token as the settings do.
func SpellCurrency(client *ledger.Client, field string, name *string) error {
	for known := range client.Tokens {
		if strings.EqualFold(known, strings.TrimSpace(*name)) {
			*name = known
			return nil
		}
	}
	return unknown(field, *name, slices.Sorted(maps.Keys(client.Tokens)))
}

// eachPart is eachStep for a sequence, and checks any other request itself.
func eachPart(request *Request, check func(i int, part *Request) error) error {
	if request.GetSequence() != nil {
		return eachStep(request, check)
	}
	return check(0, request)
}

func meaningless(field string) error {
	return invalid(field, "has no meaning on a Universal Ledger, which takes issue, redeem, transfer and sequence, "+
		"and has no fees")
}

// normalizeForLedger is normalize with account ids in place of addresses.
func normalizeForLedger(request *Request) error {
	request.Chain = strings.ToLower(strings.TrimSpace(request.Chain))
	request.IdempotencyKey = strings.TrimSpace(request.IdempotencyKey)
	steps := request.GetSequence().GetSteps()
	if request.GetSequence() != nil && (len(steps) == 0 || len(steps) > maxSteps) {
		return invalid("sequence.steps", "has %d, and takes from 1 to %d", len(steps), maxSteps)
	}
	err := eachPart(request, func(i int, part *Request) error {
		switch {
		case namesDeposit(part):
			return invalid("redeem.deposit", "cannot be given, since no deposits are watched on a Universal Ledger")
		case steps == nil:
			return normalizeMove(part)
		case lifecycle.BankAccount(part) != "":
			return invalid("bank_account", "cannot be in a sequence, since dollars do not move with the chain; use after")
		}
		return cmp.Or(Known(steps[i]), normalizeMove(part))
	})
	// Options would read it as an address.
	signer := request.Signer
	request.Signer = ""
	err = cmp.Or(err, options(request), dependencies(request), labels(request))
	switch request.Signer = signer; {
	case err != nil:
		return err
	case request.GasLimit != 0:
		return meaningless("gas_limit")
	case request.Speed != "standard":
		return meaningless("speed")
	case request.IdempotencyKey == "":
		return invalid("idempotency_key", "is missing; without one, a repeated request would pay twice")
	case signer != "":
		return account("signer", &request.Signer)
	}
	return nil
}

func normalizeMove(part *Request) error {
	switch issue, redeem, transfer := part.GetIssue(), part.GetRedeem(), part.GetTransfer(); {
	case issue != nil:
		return cmp.Or(account("issue.to", &issue.To), amount("issue", &issue.Amount),
			dollars("issue", &issue.BankAccount, issue.Amount))
	case redeem != nil:
		return cmp.Or(account("redeem.from", &redeem.From), amount("redeem", &redeem.Amount),
			dollars("redeem", &redeem.BankAccount, redeem.Amount))
	case transfer != nil:
		err := cmp.Or(account("transfer.to", &transfer.To), amount("transfer", &transfer.Amount))
		if err == nil && transfer.From != "" {
			return account("transfer.from", &transfer.From)
		}
		return err
	case part.GetCall() != nil:
		return meaningless("call")
	case part.GetRaw() != nil:
		return meaningless("raw")
	}
	return invalid("action", "is missing; give one of issue, redeem, transfer or sequence")
}

func account(field string, text *string) (err error) {
	*text, err = units.Account(*text)
	return fault.In(field, err)
}

// admitToLedger fixes the moves and their sender. It asks no validator, so an outage refuses nothing.
func (a *admission) admitToLedger(ctx context.Context, client *ledger.Client, r *lifecycle.Record) error {
	request := r.Transaction.Request
	var moves []*recordpb.TokenMove
	err := eachPart(request, func(_ int, part *Request) error {
		payer := request.Signer
		if users := client.Currencies[part.GetTransfer().GetToken()].Users; payer == "" && len(users) == 1 {
			payer = users[0]
		}
		move, err := client.Currencies.Fix(part, payer)
		moves = append(moves, move)
		return err
	})
	if err != nil {
		return err
	}
	chained := request.GetSequence() != nil
	r.Ledger, r.Pin = true, client.Currencies.Sender(moves, chained)
	if chained {
		r.Sequence = &recordpb.Sequence{Moves: moves}
	} else {
		r.Token = moves[0]
	}
	if request.Signer != "" && !slices.Contains(rules.Signers(r.Pin, rules.Moves(r)), request.Signer) {
		return invalid("signer", "%s does not sign this request, which %s sends", request.Signer, r.Pin)
	}
	if r.Leg == nil {
		return nil
	}
	r.Leg.Decimals = uint32(client.Currencies[r.Token.Contract].Decimals)
	r.Leg.UndoFunction = rules.Mint
	if lifecycle.Debits(r) {
		r.Leg.UndoFunction = rules.Burn
	}
	return a.admitAccount(ctx, client.Chain, r)
}

// checkPassed holds what may be the repeat of a request that was paid, and then lost with a restore. A ledger does not
// list what an account has sent, so that is any request of an account that has sent more than the backup knows of.
func (a *admission) checkPassed(r *lifecycle.Record, now time.Time) {
	recovery := store.Recoveries.Get(a.Flow.Store, r.Transaction.Chain).Value
	if recovery.Stage == store.Recovering && slices.Contains(recovery.PassedAccounts, r.Pin) {
		lifecycle.Doubt(r, r.Pin+" sent transactions after the backup that the mesh was restored from; an operator "+
			"must say if this repeats one", now)
	}
}
