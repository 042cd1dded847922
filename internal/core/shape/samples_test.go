package shape_test

import (
	"math/big"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

type (
	record  = lifecycle.Record
	request = txmeshv1.SubmitTransactionRequest
)

var (
	start = time.Unix(1_700_000_000, 0)
	later = start.Add(time.Hour)
	key   = bustest.Address(1)
	alice = bustest.Address(2)
	rules = lifecycle.Rules{AfterBlocks: 80, Ceiling: big.NewInt(5000), MarketMultiple: 10}
	quote = lifecycle.Quote{
		Market:  fees.Market{Base: big.NewInt(10), Tips: [3]*big.Int{big.NewInt(1), big.NewInt(2), big.NewInt(3)}},
		Balance: big.NewInt(1e18), CancelGas: 30_000, FreshGas: 200_000,
	}
)

// accepted returns a new record of each kind, as intake makes them.
func accepted() (records []*record) {
	move := &recordpb.TokenMove{Contract: bustest.Address(3), Amount: "1000000", Function: "mint(address,uint256)"}
	issue := &txmeshv1.Issue{Token: "DEMO", To: alice, Amount: "1"}
	call := &txmeshv1.Call{To: alice, Value: "1", Data: "0x01"}
	steps := []*txmeshv1.SequenceStep{
		{Action: &txmeshv1.SequenceStep_Issue{Issue: issue}}, {Action: &txmeshv1.SequenceStep_Call{Call: call}},
	}
	account := bustest.ID(9)
	for _, q := range []*request{
		{Action: &txmeshv1.SubmitTransactionRequest_Call{Call: call}, ExpiresAt: timestamppb.New(start)},
		{Action: &txmeshv1.SubmitTransactionRequest_Issue{Issue: issue}, After: []string{bustest.ID(2), bustest.ID(3)}},
		{Action: &txmeshv1.SubmitTransactionRequest_Transfer{Transfer: &txmeshv1.Transfer{To: alice}}, Signer: key},
		{Action: &txmeshv1.SubmitTransactionRequest_Issue{Issue: &txmeshv1.Issue{To: alice, BankAccount: account}}},
		{
			Action: &txmeshv1.SubmitTransactionRequest_Redeem{
				Redeem: &txmeshv1.Redeem{From: alice, BankAccount: account},
			},
		},
		{Action: &txmeshv1.SubmitTransactionRequest_Raw{Raw: &txmeshv1.Raw{Data: "0x02"}}},
		{Action: &txmeshv1.SubmitTransactionRequest_Sequence{Sequence: &txmeshv1.Sequence{Steps: steps}}},
	} {
		q.Chain, q.MaxRetries = "alpha", new(uint32(2))
		r := lifecycle.Accept(bustest.ID(1), "shop", q, start)
		switch {
		case q.GetRaw() != nil:
			q.MaxRetries = nil
			plan(r)
			sign(r)
		case q.GetSequence() != nil:
			r.Sequence = &recordpb.Sequence{Executor: bustest.Address(4), Moves: []*recordpb.TokenMove{move, {}}}
		case q.GetCall() == nil:
			r.Token = move
		}
		if r.Leg != nil {
			r.Leg.Cents, r.Leg.Decimals, r.Leg.UndoFunction = 100, 6, "burnFrom(address,uint256)"
		}
		records = append(records, proto.CloneOf(r))
	}
	blocked := proto.CloneOf(records[0])
	plan(blocked)
	return append(records, lifecycle.Filler(blocked, 3, 100, blocked.Try.Order, start))
}

func plan(r *record) bool {
	try := token.Payload(r)
	try.Signer = key
	try.Order = lifecycle.NewOrder(lifecycle.Original, 100_000, quote.Market.Price(lifecycle.SpeedOf(r)), false)
	return lifecycle.Plan(r, try)
}

func sign(r *record) bool {
	return lifecycle.Sign(r, r.GetTry().GetNonce(), bustest.Hash(len(r.Transaction.Attempts)), []byte{1}, start)
}

func send(refusal recordpb.Refusal) func(*record) bool {
	return func(r *record) bool {
		answer := lifecycle.Answer{Hash: lifecycle.Newest(r).GetHash(), Endpoint: "eu", Refusal: refusal, Words: "no"}
		return lifecycle.Send(r, answer, start)
	}
}

func mine(status uint32) func(*record) bool {
	return func(r *record) bool {
		hash := lifecycle.Newest(r).GetHash()
		certificate := &txmeshv1.Certificate{Hash: hash, BlockHash: bustest.Hash(0), Status: status}
		return lifecycle.Mine(r, &recordpb.Inclusion{Certificate: certificate, EffectSeen: true}, start)
	}
}

func displace(r *record) bool {
	evidence := &recordpb.Displacement{AccountNonce: r.GetTry().GetNonce() + 1}
	for _, attempt := range lifecycle.Attempts(r) {
		evidence.AbsentHashes = append(evidence.AbsentHashes, attempt.Hash)
	}
	return lifecycle.Displace(r, evidence)
}

func at(decide func(*record, time.Time) bool) func(*record) bool {
	return func(r *record) bool { return decide(r, later) }
}

// decisions are what the services may try on any record, as far as they read it themselves.
var decisions = []func(*record) bool{
	plan, plan, sign, sign, displace, mine(0), mine(1), mine(1), lifecycle.Reassign, lifecycle.HoldTooLarge,
	send(recordpb.Refusal_REFUSAL_UNSPECIFIED), send(recordpb.Refusal_REFUSAL_INVALID),
	at(lifecycle.Cancel), at(lifecycle.Expire), at(lifecycle.SpeedUp), at(lifecycle.Reorg), at(lifecycle.Settle),
	at(lifecycle.Approve), at(lifecycle.Void), at(lifecycle.Release),
	func(r *record) bool { return lifecycle.Finalize(r, bustest.Hash(0)) },
	func(r *record) bool {
		return lifecycle.FailSimulation(r, &txmeshv1.Failure{Detail: "paused"}, later, start)
	},
	func(r *record) bool { return r.GetTry().GetNonce() > 0 && lifecycle.Forbid(r, "a rule", start) },
	func(r *record) bool { return lifecycle.LackKey(r, "no file") },
	func(r *record) bool { return lifecycle.Lower(r, big.NewInt(20)) },
	func(r *record) bool { return r.Try != nil && lifecycle.MaxCost(r).Sign() < 0 },
	func(r *record) bool {
		return lifecycle.Replace(r, lifecycle.Due(r, rules, true, 1000, later), quote, rules, later)
	},
	func(r *record) bool {
		states := map[string]txmeshv1.State{}
		for _, id := range r.Awaited[:min(len(r.Awaited), 1)] {
			states[id] = lifecycle.Succeeded
		}
		return lifecycle.Resolve(r, states, start)
	},
	func(r *record) bool {
		trace := "123456780000001"
		if r.Leg.GetMain() != nil {
			trace = "123456780000002"
		}
		entry := &recordpb.Entry{File: 1, Trace: trace, Account: &recordpb.Account{Shown: new(txmeshv1.BankAccount)}}
		return lifecycle.File(r, entry, start)
	},
	func(r *record) bool { return lifecycle.StartHold(r, 1, start, start) },
	func(r *record) bool { return lifecycle.Clear(r, later, later) },
	func(r *record) bool { return lifecycle.Return(r, r.Leg.GetMain().GetTrace(), "R01", "no funds", later) },
	func(r *record) bool {
		task, _ := lifecycle.NextTask(r)
		return task == lifecycle.ToUndo && lifecycle.Undo(r, big.NewInt(1), later) != nil
	},
}
