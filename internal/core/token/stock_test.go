package token_test

import (
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const executor = "0x4444444444444444444444444444444444444444"

var names = strings.NewReplacer(alice, "alice", bob, "bob", signer, "signer", executor, "executor")

func moving(action *request, amount string) *recordpb.Record {
	return &recordpb.Record{
		Transaction: &txmeshv1.Transaction{Request: action},
		Token:       &recordpb.TokenMove{Contract: contract, Amount: amount},
	}
}

func sequenceOf(parts ...*recordpb.Record) *recordpb.Record {
	r := &recordpb.Record{Sequence: &recordpb.Sequence{Executor: executor}}
	sequence := new(txmeshv1.Sequence)
	for _, part := range parts {
		step := &txmeshv1.SequenceStep{Action: &txmeshv1.SequenceStep_Issue{Issue: part.Transaction.Request.GetIssue()}}
		if transfer := part.Transaction.Request.GetTransfer(); transfer != nil {
			step.Action = &txmeshv1.SequenceStep_Transfer{Transfer: transfer}
		}
		sequence.Steps = append(sequence.Steps, step)
		r.Sequence.Moves = append(r.Sequence.Moves, part.Token)
	}
	action := &txmeshv1.SubmitTransactionRequest_Sequence{Sequence: sequence}
	r.Transaction = &txmeshv1.Transaction{Request: &request{Action: action}}
	return r
}

func TestAnActionDrawsOnWhatItsCallerNeeds(t *testing.T) {
	for want, r := range map[string]*recordpb.Record{
		"5: the allowance of signer to mint T is too low": moving(issue(alice), "5"),
		"5: signer has too little T":                      moving(transfer("", bob), "5"),
		"6: signer has too little T":                      moving(redeem(signer), "6"),
		"5: alice has too little T; 5: the allowance of T that alice gives signer is too low": moving(
			transfer(alice, bob), "5"),
		"4: the allowance of executor to mint T is too low; 7: the allowance of T that alice gives executor is too low; " +
			"3: alice has too little T": sequenceOf(
			moving(issue(alice), "4"), moving(transfer(alice, bob), "2"), moving(transfer(alice, bob), "5")),
	} {
		var got []string
		for _, draw := range token.Draws(r, signer) {
			got = append(got, fmt.Sprint(draw.Amount, ": ", names.Replace(draw.Describe("T"))))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestASupplyCoversADrawBesideWhatIsPromised(t *testing.T) {
	const unknown = -1
	for _, c := range []struct {
		has, inFlight, reserved int64
		own                     bool
		want                    token.Shortage
	}{
		{15, 10, 0, false, token.Covered},
		{14, 10, 0, false, token.TakenInFlight},
		{0, 1, 0, false, token.TakenInFlight},
		{0, 0, 0, false, token.Covered},
		{unknown, 0, 0, false, token.Covered},
		{unknown, 0, 1, false, token.TakenInFlight},
		{15, 0, 10, false, token.Covered},
		{15, 1, 10, false, token.TakenInFlight},
		{14, 0, 10, false, token.TakenByDebits},
		{5, 0, 10, true, token.Covered},
		{5, 1, 10, true, token.TakenInFlight},
	} {
		var s token.Supply
		if c.has != unknown {
			s.Has = big.NewInt(c.has)
		}
		s.InFlight.SetInt64(c.inFlight)
		s.Reserved.SetInt64(c.reserved)
		if got := s.Covers(big.NewInt(5), c.own); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestOnlyOurOwnBalanceIsWorthWaitingFor(t *testing.T) {
	twoSteps := sequenceOf(moving(issue(bob), "1"), moving(transfer(signer, bob), "5"))
	for _, c := range []struct {
		record *recordpb.Record
		revert *txmeshv1.Failure
		want   string
	}{
		{moving(transfer("", bob), "5"), &txmeshv1.Failure{Kind: "balance"}, "each signing key has too little T"},
		{moving(transfer(alice, bob), "5"), &txmeshv1.Failure{Kind: "balance"}, ""},
		{moving(transfer(alice, bob), "5"), &txmeshv1.Failure{Kind: "paused"}, "T is paused"},
		{moving(transfer(alice, bob), "5"), &txmeshv1.Failure{Kind: "blocked"}, ""},
		{moving(issue(bob), "5"), &txmeshv1.Failure{Kind: "balance"}, ""},
		{twoSteps, &txmeshv1.Failure{Kind: "balance", Step: new(uint32(1))}, "signer has too little T"},
		{twoSteps, &txmeshv1.Failure{Kind: "paused", Step: new(uint32(2))}, ""},
		{twoSteps, &txmeshv1.Failure{Kind: "paused"}, ""},
	} {
		got := ""
		if draw, mendable := token.Lacking(c.record, "", c.revert, func(a string) bool { return a == signer }); mendable {
			got = names.Replace(draw.Describe("T"))
		}
		if got != c.want {
			t.Errorf("%v: got %q, want %q", c.revert, got, c.want)
		}
	}
}
