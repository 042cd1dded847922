package controls

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
)

// Coin stands for a chain's own coin where a token is named.
const Coin = "coin"

// Chain is what the controls know of one.
type Chain struct {
	Executor, Oracle string
	Tokens           []Token
}

// Token is a configured token, with the signatures that its settings name.
type Token struct {
	Name, Address                          string
	Mint, BurnFrom, Transfer, TransferFrom string
}

// Move is tokens or coins that change hands, or that someone is allowed to take.
type Move struct {
	// Verb says how, for people.
	Verb string
	// Names are the token's in the settings, or Coin. A token that the settings lack is named by its address.
	Names []string
	// Amount is in whole tokens. If their decimals are not known it is in base units, which is never less.
	Amount decimal.Decimal
	// Unreadable says that the calldata may move any amount.
	Unreadable bool
	// From and To are empty where tokens are made and burnt. From is also empty while no key is chosen.
	From, To string
}

// Call is one whose effect is not known.
type Call struct {
	// To is empty for a deployment.
	To   string
	Data []byte
	// Harmless says that it is of a configured token, and moves none. It may name a denied address, to blacklist it.
	Harmless bool
}

// Effect is what a request would do, whichever way it says so.
type Effect struct {
	Moves []Move
	Calls []Call
	// Signer is the key that signs, if that is known. UsesSigner says that its own funds or rights are at stake.
	Signer     string
	UsesSigner bool
	// Called are the configured tokens whose decimals it takes to read the calldata.
	Called []string

	chain    Chain
	decimals map[string]uint32
}

// EffectOf reads a record's request as one that a key signs.
func (r *Rules) EffectOf(record *lifecycle.Record, signer string) *Effect {
	e := &Effect{Signer: signer, chain: r.Chains[record.Transaction.Chain], decimals: record.Decimals}
	if lifecycle.IsRaw(record) {
		e.Signer = record.Try.Signer
		e.call(record.Try.To, units.Stored(record.Try.Value), record.Try.Data, true)
		return e
	}
	for _, part := range token.Split(record) {
		if call := part.Transaction.Request.GetCall(); call != nil {
			e.call(call.To, units.Stored(call.Value), common.FromHex(call.Data), record.Sequence == nil)
		} else {
			e.action(part)
		}
	}
	return e
}

func (e *Effect) own() string {
	e.UsesSigner = true
	return e.Signer
}

func (e *Effect) tokensAt(address string) (tokens []Token, names []string) {
	for _, t := range e.chain.Tokens {
		if t.Address == address {
			tokens, names = append(tokens, t), append(names, t.Name)
		}
	}
	return tokens, names
}

func (e *Effect) action(part *lifecycle.Record) {
	request := part.Transaction.Request
	issue, redeem, transfer := request.GetIssue(), request.GetRedeem(), request.GetTransfer()
	verb, name := lifecycle.TokenOf(request)
	_, names := e.tokensAt(part.Token.GetContract())
	amount, err := decimal.NewFromString(cmp.Or(issue.GetAmount(), redeem.GetAmount(), transfer.GetAmount()))
	move := Move{
		Verb:       verb,
		Names:      append([]string{*name}, names...),
		Amount:     amount,
		Unreadable: err != nil,
		From:       cmp.Or(redeem.GetFrom(), transfer.GetFrom()),
		To:         cmp.Or(issue.GetTo(), transfer.GetTo()),
	}
	if transfer != nil && transfer.From == "" {
		move.From = e.own()
	}
	e.Moves = append(e.Moves, move)
}

// call takes in one call. Only an outermost one to the executor is read as its steps.
func (e *Effect) call(to string, wei *big.Int, data []byte, outermost bool) {
	if to != "" && to == e.chain.Executor && len(data) > 0 {
		e.execute(wei, data, outermost)
		return
	}
	if wei.Sign() > 0 {
		coins := decimal.NewFromBigInt(wei, -18)
		e.Moves = append(e.Moves, Move{Verb: "send", Names: []string{Coin}, Amount: coins, From: e.own(), To: to})
	}
	tokens, names := e.tokensAt(to)
	switch {
	case len(data) == 0 && wei.Sign() > 0:
	case len(tokens) > 0:
		e.tokenCall(to, data, tokens, names, outermost)
	default:
		e.opaque(to, data)
		if f, known := functionOf(data, nil); known {
			e.decode(f, data, []string{to}, 0, outermost)
		}
	}
}

func (e *Effect) opaque(to string, data []byte) {
	e.own()
	e.Calls = append(e.Calls, Call{To: to, Data: data})
}

func (e *Effect) tokenCall(contract string, data []byte, tokens []Token, names []string, outermost bool) {
	f, known := functionOf(data, tokens)
	switch {
	case known:
		e.Called = append(e.Called, contract)
		e.decode(f, data, names, e.decimals[contract], outermost)
	case movesNothing(data):
		e.own()
		e.Calls = append(e.Calls, Call{To: contract, Data: data, Harmless: true})
	default:
		e.opaque(contract, data)
		e.Moves = append(e.Moves, Move{Verb: "move", Names: names, Unreadable: true})
	}
}

func (e *Effect) decode(f function, data []byte, names []string, decimals uint32, outermost bool) {
	// An old contract reads the bytes that are missing as zeros.
	arguments := common.RightPadBytes(data[4:], 32*(f.amount+1))
	word := func(place int) []byte { return arguments[32*place : 32*(place+1)] }
	move := Move{Verb: f.verb, Names: names}
	move.Amount = decimal.NewFromBigInt(new(big.Int).SetBytes(word(f.amount)), -int32(decimals))
	if f.to >= 0 {
		move.To = common.BytesToAddress(word(f.to)).Hex()
	}
	switch {
	case f.from >= 0:
		move.From = common.BytesToAddress(word(f.from)).Hex()
	case f.from == caller && outermost:
		move.From = e.own()
	case f.from == caller:
		move.From = e.chain.Executor
	}
	// Taking an allowance back must stay possible, also from a denied address.
	if move.Amount.IsPositive() || f.verb != allow {
		e.Moves = append(e.Moves, move)
	}
}

func (e *Effect) execute(wei *big.Int, data []byte, outermost bool) {
	steps, readable := token.Steps(data)
	rest := new(big.Int).Set(wei)
	for _, step := range steps {
		rest.Sub(rest, step.Value)
	}
	if readable && outermost && rest.Sign() == 0 {
		for _, step := range steps {
			e.call(step.Target.Hex(), step.Value, step.Data, false)
		}
		return
	}
	// The executor has roles and allowances of its own, so this may move anything.
	e.opaque(e.chain.Executor, data)
	e.Moves = append(e.Moves, Move{Verb: "move", Names: []string{Coin}, Unreadable: true})
	for _, t := range e.chain.Tokens {
		e.Moves = append(e.Moves, Move{Verb: "move", Names: []string{t.Name}, Unreadable: true})
	}
}

// total returns how much of a token it moves, and whether it may move any more.
func (e *Effect) total(name string) (sum decimal.Decimal, unreadable bool) {
	for _, move := range e.Moves {
		if move.isOf(name) {
			sum, unreadable = sum.Add(move.Amount), unreadable || move.Unreadable
		}
	}
	return sum, unreadable
}

// Parties lists each account that it pays, takes from or calls, once.
func (e *Effect) Parties() (parties []string) {
	for _, move := range e.Moves {
		parties = append(parties, move.From, move.To)
	}
	for _, call := range e.Calls {
		parties = append(parties, call.To)
	}
	slices.Sort(parties)
	return slices.DeleteFunc(slices.Compact(parties), func(party string) bool { return party == "" })
}

// Describe words it for an approver.
func (e *Effect) Describe() (sentences []string) {
	for _, move := range e.Moves {
		text := fmt.Sprintf("%s %s %s", move.Verb, move.Amount, move.Names[0])
		if move.Unreadable {
			text = fmt.Sprintf("may move any amount of %s, since its calldata is not understood", move.Names[0])
		}
		if move.From != "" {
			text += " from " + move.From
		}
		if move.To != "" {
			text += " to " + move.To
		}
		sentences = append(sentences, text)
	}
	for _, call := range e.Calls {
		if call.To == "" {
			sentences = append(sentences, "deploy a contract")
		} else {
			sentences = append(sentences, fmt.Sprintf("call %s with %d bytes", call.To, len(call.Data)))
		}
	}
	return sentences
}
