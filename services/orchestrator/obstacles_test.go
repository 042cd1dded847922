package orchestrator

import (
	"math/big"
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/schedule"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// mintOf is an issue, or with several amounts a sequence of issues.
func mintOf(id, contract, key string, amounts ...string) *lifecycle.Record {
	issue := &txmeshv1.Issue{To: "holder"}
	request := &txmeshv1.SubmitTransactionRequest{Signer: key}
	r := lifecycle.Accept(id, "client", request, time.Time{})
	if len(amounts) == 1 {
		request.Action = &txmeshv1.SubmitTransactionRequest_Issue{Issue: issue}
		r.Token = &recordpb.TokenMove{Contract: contract, Amount: amounts[0]}
		return r
	}
	sequence := new(txmeshv1.Sequence)
	request.Action = &txmeshv1.SubmitTransactionRequest_Sequence{Sequence: sequence}
	r.Sequence = &recordpb.Sequence{Executor: key}
	for _, amount := range amounts {
		step := &txmeshv1.SequenceStep{Action: &txmeshv1.SequenceStep_Issue{Issue: issue}}
		sequence.Steps = append(sequence.Steps, step)
		r.Sequence.Moves = append(r.Sequence.Moves, &recordpb.TokenMove{Contract: contract, Amount: amount})
	}
	return r
}

func TestARequestThatKeepsRevertingDoesNotKeepOthersWaitingForTheToken(t *testing.T) {
	const contract, key = "token", "key"
	allowance := token.Stock{Contract: contract, Measure: token.MinterAllowance, Owner: key}
	for name, c := range map[string]struct {
		kind  string
		stock token.Stock
		// reads is the stock once the second request could go.
		reads   int64
		amounts []string
	}{
		"with an allowance that covers it": {calldata.KindAllowance, allowance, 10, []string{"1"}},
		"with a token that is not paused":  {calldata.KindPaused, token.Pause(contract).Stock, 0, []string{"1"}},
		"a sequence of small steps":        {calldata.KindAllowance, allowance, 10, []string{"6", "6"}},
	} {
		now := time.Now()
		backlog := schedule.New(func(waiting) (schedule.Line, *big.Int) { return schedule.Line{}, nil })
		tokens := map[string]*config.Token{"T": {Name: "T", Address: contract, WaitFor: time.Hour}}
		p := &planner{
			Flow:    &flow.Flow{Now: func() time.Time { return now }},
			chain:   &chain.Client{Chain: &config.Chain{Tokens: tokens}},
			parking: schedule.NewParking[cause](backlog, func(string) bool { return true }),
		}
		records := map[string]*lifecycle.Record{
			"stuck": mintOf("stuck", contract, key, c.amounts...),
			"other": mintOf("other", contract, key, "10"),
		}
		take := func() *request { return backlog.Take(key, func(*request) bool { return true }) }
		revert := func(r *request) {
			record := records[r.ID]
			reverted := &candidate{
				pick:   pick{request: r, lane: &lane{signer: key}},
				record: store.Versioned{Record: record},
				draws:  token.Draws(record, key),
			}
			failure := &txmeshv1.Failure{Kind: c.kind, Step: new(uint32(1))}
			p.afterRevert(t.Context(), reverted, r.Value.search, failure)(record)
			backlog.Put(r)
		}
		for _, id := range []string{"stuck", "other"} {
			backlog.Put(&request{ID: id, Value: waiting{notes: noNotes}})
			revert(take())
		}

		var woken bool
		for range 10 {
			now = now.Add(time.Second)
			p.supplies = map[token.Stock]*supply{c.stock: {at: now, Supply: token.Supply{Has: big.NewInt(c.reads)}}}
			p.parking.Probe(now)
			for r := take(); r != nil; r = take() {
				if r.ID == "other" {
					woken = true
					continue
				}
				revert(r)
			}
		}
		if !woken {
			t.Errorf("%s: the other request was not tried again", name)
		}
	}
}
