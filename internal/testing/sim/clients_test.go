package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/bank"
	apifault "github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// request is what a client wants, and what it has been told.
type request struct {
	*intake.Request
	owner string
	// id is set once the request is acknowledged.
	id string
	// then is what the client does after that.
	then func()
}

// planRequests makes a few bursts, so that requests meet in one lane and one block.
func (w *world) planRequests() {
	var at time.Duration
	var walletNonce uint64
	count, apart := 3+w.random.IntN(pick(w, []int{4, 6, 6, 14})), 0.35
	if w.packs {
		count, apart = count+4, 0.15
	}
	var burst *[]*intake.Request
	for i := range count {
		if i == 0 || w.chance(apart) {
			at = w.between(0, w.healAt*3/4)
			burst = new([]*intake.Request)
			if w.packs {
				w.submitAsBatch(at, burst)
				at += 10 * w.latency
			}
		}
		r := &request{owner: client}
		r.Request = &intake.Request{Chain: chainName, IdempotencyKey: fmt.Sprint("request-", i)}
		if w.chance(0.08) {
			w.makeRaw(r, walletNonce)
			walletNonce++
		} else {
			w.makeAction(r)
			if w.bank != nil && w.chance(0.7) {
				w.makeDollarAction(r)
			}
			w.chooseOptions(r, at)
		}
		if w.packs && len(*burst) > 0 && r.GetRaw() == nil && w.chance(0.8) {
			r.Speed = (*burst)[0].Speed
		}
		*burst = append(*burst, r.Request)
		w.requests = append(w.requests, r)
		for range pick(w, []int{1, 1, 2, 3}) {
			w.after(at+w.between(0, pick(w, []time.Duration{w.latency, w.latency, w.healAt / 4})),
				func() { w.submit(r) })
		}
	}
}

// submitAsBatch makes a burst's requests ready together. Its answer is lost, so each is repeated alone.
func (w *world) submitAsBatch(at time.Duration, burst *[]*intake.Request) {
	w.after(at, func() {
		w.insist("batch", func(ctx context.Context, gateway *process) error {
			gateway.intake.Submit(ctx, client, *burst...)
			return nil
		})
	})
}

// makeAction draws from few parties and amounts, so that some requests differ only in their keys, and some
// want the same tokens.
func (w *world) makeAction(r *request) {
	from, to, amount := pick(w, holders).hex, pick(w, holders).hex, pick(w, []string{"0.25", "6", "6"})
	switch w.random.IntN(5) {
	case 0:
		r.Action = &txmeshv1.SubmitTransactionRequest_Issue{
			Issue: &txmeshv1.Issue{Token: tokenName, To: to, Amount: amount},
		}
	case 1:
		r.Action = &txmeshv1.SubmitTransactionRequest_Redeem{
			Redeem: &txmeshv1.Redeem{Token: tokenName, From: from, Amount: amount},
		}
	case 2, 3:
		from = pick(w, []string{from, from, "", pick(w, w.signers).hex})
		r.Action = &txmeshv1.SubmitTransactionRequest_Transfer{
			Transfer: &txmeshv1.Transfer{Token: tokenName, From: from, To: to, Amount: amount},
		}
	default:
		r.Action = &txmeshv1.SubmitTransactionRequest_Call{
			Call: &txmeshv1.Call{To: to, Value: pick(w, []string{"1000", "10000000000000000"})},
		}
	}
}

func (w *world) chooseOptions(r *request, at time.Duration) {
	r.Speed = pick(w, []string{"", "slow", "fast"})
	r.MaxRetries = pick(w, []*uint32{
		nil, nil, new(uint32(0)), new(uint32(1)),
	})
	if w.chance(0.2) {
		r.Signer = pick(w, w.signers).hex
	}
	if w.chance(0.05) {
		r.GasLimit = 60_000
	}
	if w.chance(0.15) {
		r.ExpiresAt = timestamppb.New(epoch.Add(at + w.between(0, 12*time.Second)))
	}
	if r.GetIssue().GetBankAccount() != "" && w.chance(0.3) {
		// It expires during its hold, and is refunded.
		r.ExpiresAt = timestamppb.New(epoch.Add(at + w.between(2*bankingDay, 3*bankingDay)))
	}
	r.then = func() {
		soon := func() time.Duration {
			return w.between(0, pick(w, []time.Duration{10 * w.latency, 2 * time.Second, 10 * time.Second}))
		}
		if w.chance(0.2) {
			w.after(soon(), func() {
				w.witness.cancelled[r.id] = true
				w.change("cancel", r.id, lifecycle.Cancel)
			})
		}
		if w.chance(0.15) {
			w.after(soon(), func() { w.change("speed-up", r.id, lifecycle.SpeedUp) })
		}
	}
}

func (w *world) makeRaw(r *request, nonce uint64) {
	signed := wallet.pay(holders[0], nonce, 1000, raisedTip)
	r.Action = &txmeshv1.SubmitTransactionRequest_Raw{Raw: &txmeshv1.Raw{Data: hexutil.Encode(signed)}}
	r.then = func() {
		if w.chance(0.25) {
			w.chain.force(parse(wallet.pay(thief, nonce, 1, gwei)))
		}
	}
}

func (w *world) submit(r *request) {
	w.insist("submit", func(ctx context.Context, gateway *process) error {
		result := gateway.intake.Submit(ctx, r.owner, r.Request)[0]
		id := result.Transaction.GetId()
		switch {
		case apifault.Is(result.Err, apifault.Invalid), apifault.Is(result.Err, apifault.Conflict):
			w.fail("guarantee 1: %s is valid, and is refused: %v", r.IdempotencyKey, result.Err)
		case apifault.Is(result.Err, apifault.Precondition) && w.bank != nil:
			w.count(refusedAccount)
			_, _ = bank.Accounts{Flow: gateway.flow, Client: client}.Reopen(ctx, lifecycle.BankAccount(r.Request))
		case result.Err != nil:
		case w.witness.records[id] == nil:
			w.fail("guarantee 1: %s is acknowledged, and is not stored", r.IdempotencyKey)
		case r.id == "":
			w.note("%s is %.6s", r.IdempotencyKey, id)
			r.id = id
			w.witness.acknowledged++
			r.then()
		case r.id != id:
			w.fail("guarantee 1: %s is both %s and %s", r.IdempotencyKey, r.id, id)
		default:
			w.count(repeatedSubmit)
		}
		return result.Err
	})
}

func (w *world) change(name, id string, decide func(*lifecycle.Record, time.Time) bool) {
	w.insist(name, func(ctx context.Context, gateway *process) error {
		records, err := gateway.flow.Read(ctx, []string{id}, true)
		if err == nil {
			_, err = gateway.flow.Apply(ctx, records, func(r *lifecycle.Record) bool {
				return decide(r, gateway.flow.Now())
			})
		}
		return err
	})
}

var errHungUp = errors.New("the gateway died")

// insist repeats a call, at any gateway, until it is answered.
func (w *world) insist(name string, call func(context.Context, *process) error) {
	again := func() { w.after(time.Second, func() { w.insist(name, call) }) }
	gateways := w.alive("gateway")
	if len(gateways) == 0 {
		again()
		return
	}
	gateway := pick(w, gateways).process
	gateway.spawn(name, func(t *task) {
		err := errHungUp
		defer func() {
			if err != nil {
				again()
			}
		}()
		t.sleep(0)
		err = call(context.Background(), gateway)
	})
}
