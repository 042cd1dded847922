package lifecycle_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/testing/scenario"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const signer = "0x1111111111111111111111111111111111111111"

// world plays the services and the chain around one record. Prices are in gwei. The market's base fee is 10
// and its tips are 1, 2 and 3, so a first attempt offers 22 with a tip of 2, for 100000 gas.
type world struct {
	// record is replaced, never changed, so its pointer tells whether anything was stored.
	record      *lifecycle.Record
	now         time.Time
	head, nonce uint64
	first       bool
	rules       lifecycle.Rules
	quote       lifecycle.Quote
	setbacks    lifecycle.Setbacks
	// outcome is what the last command decided, apart from the record.
	outcome string
	// files counts the bank's, and linked is the transaction that undoes the record's.
	files  uint64
	linked *lifecycle.Record
}

func gwei(n uint64) *big.Int { return new(big.Int).SetUint64(n * 1e9) }

func newWorld() *world {
	return &world{
		now: time.Unix(1_700_000_000, 0), head: 1000, first: true,
		rules: lifecycle.Rules{AfterBlocks: 80, Ceiling: gwei(500), MarketMultiple: 10},
		quote: lifecycle.Quote{
			Market:  fees.Market{Base: gwei(10), Tips: [3]*big.Int{gwei(1), gwei(2), gwei(3)}},
			Balance: gwei(1e9), CancelGas: 30_000,
		},
	}
}

// decide keeps a change only if it is reported, as the services do.
func (w *world) decide(transition func(*lifecycle.Record) bool) {
	if next := proto.CloneOf(w.record); transition(next) {
		w.record = next
	}
}

func (w *world) decideNow(transition func(*lifecycle.Record, time.Time) bool) {
	w.decide(func(r *lifecycle.Record) bool { return transition(r, w.now) })
}

func gweiOption(o scenario.Options, key string, otherwise *big.Int) *big.Int {
	if o[key] == "" {
		return otherwise
	}
	return gwei(o.Number(key, 0))
}

// Do runs a command, and holds it to the rules that no scenario may break.
func (w *world) Do(command string, o scenario.Options) ([]string, string, error) {
	before := w.record
	w.outcome = ""
	if err := w.do(command, o); err != nil {
		return nil, "", err
	}
	facts := append(w.facts(), strings.Fields(w.outcome)...)
	if w.record == before {
		facts = append(facts, "ignored")
	}
	return facts, w.words(), audit(before, w.record)
}

// do lets a service act at once on the work that a command makes for it, unless the command says "only".
func (w *world) do(command string, o scenario.Options) error {
	only := o.Flag("only")
	switch command {
	case "set":
		w.set(o)
	case "submit":
		w.submit(o)
	case "simulate-revert":
		w.decide(func(r *lifecycle.Record) bool {
			return lifecycle.FailSimulation(r, &txmeshv1.Failure{Detail: "paused"}, w.now.Add(time.Second), w.now)
		})
	case "plan":
		w.plan()
	case "sign":
		w.sign(o.Number("nonce", w.nextNonce()))
	case "send":
		w.plan()
		w.sign(w.nextNonce())
		w.send(o)
	case "blocks":
		w.head += o.Number("amount", 1)
		w.replace(only)
	case "wait":
		w.now = w.now.Add(o.Duration("amount", 0))
		w.decideNow(lifecycle.Expire)
		w.replace(only)
	case "cancel":
		w.decideNow(lifecycle.Cancel)
		w.replace(only)
	case "speed-up":
		w.decideNow(lifecycle.SpeedUp)
		w.replace(only)
	case "mine":
		w.mine(o)
	case "reorg":
		w.decideNow(lifecycle.Reorg)
	case "finalize":
		block := o.Text("block", w.record.GetTry().GetInclusion().GetCertificate().GetBlockHash())
		w.decide(func(r *lifecycle.Record) bool { return lifecycle.Finalize(r, block) })
		w.settle(only)
	case "displace":
		w.displace(o)
		w.settle(only)
	case "settle":
		w.settle(false)
	case "simulate":
		w.simulate(o)
	case "broadcast":
		w.broadcast(o)
	case "forbid":
		w.decide(func(r *lifecycle.Record) bool { return lifecycle.Forbid(r, "the rule", w.now) })
	case "lack-key":
		w.decide(func(r *lifecycle.Record) bool { return lifecycle.LackKey(r, "the key is sealed") })
	case "await-key":
		why := o.Text("why", "")
		w.decide(func(r *lifecycle.Record) bool { return lifecycle.AwaitKey(r, why) })
	case "reassign":
		w.decide(lifecycle.Reassign)
	case "resolve":
		states := map[string]txmeshv1.State{"a": stateNamed(o.Text("a", "")), "b": stateNamed(o.Text("b", ""))}
		w.decide(func(r *lifecycle.Record) bool { return lifecycle.Resolve(r, states, w.now) })
	default:
		if !w.doBank(command, o) && !w.doRecovery(command, o) {
			return fmt.Errorf("%s is no command", command)
		}
	}
	return nil
}

func (w *world) set(o scenario.Options) {
	market := &w.quote.Market
	market.Base, market.Legacy = gweiOption(o, "base-fee", market.Base), o.Flag("legacy") || market.Legacy
	w.quote.Balance = gweiOption(o, "balance", w.quote.Balance)
	w.quote.FreshGas, w.quote.CancelGas = o.Number("estimate", w.quote.FreshGas),
		o.Number("cancel-gas", w.quote.CancelGas)
	w.rules.Ceiling, w.rules.After = gweiOption(o, "max-fee", w.rules.Ceiling), o.Duration("replace-after", w.rules.After)
	w.rules.MarketMultiple = o.Number("max-market-multiple", w.rules.MarketMultiple)
	w.first = o.Text("first", strconv.FormatBool(w.first)) == "true"
}

func (w *world) submit(o scenario.Options) {
	request := &txmeshv1.SubmitTransactionRequest{
		Chain: "alpha", Speed: "standard", MaxRetries: proto.Uint32(uint32(o.Number("retries", 3))),
	}
	if after := o.Duration("expires", 0); after > 0 {
		request.ExpiresAt = timestamppb.New(w.now.Add(after))
	}
	request.After = strings.FieldsFunc(o.Text("after", ""), func(r rune) bool { return r == ',' })
	request.Signer = o.Text("pin", "")
	w.record = lifecycle.Accept("id", "shop", request, w.now)
	switch {
	case o.Flag("issue"):
		w.submitDollars(request, true)
	case o.Flag("redeem"):
		w.submitDollars(request, false)
	case o.Flag("token"):
		w.record.Token = &recordpb.TokenMove{Amount: "1"}
	case o.Flag("raw"):
		request.Action = &txmeshv1.SubmitTransactionRequest_Raw{Raw: &txmeshv1.Raw{Data: "0x02"}}
		request.MaxRetries = nil
		w.plan()
		w.sign(w.nonce)
	case o.Flag("filler"):
		w.plan()
		w.record = lifecycle.Filler(w.record, o.Number("nonce", 0), w.head, w.record.Try.Order, w.now)
	}
}

func (w *world) plan() {
	w.decide(func(r *lifecycle.Record) bool {
		order := lifecycle.NewOrder(lifecycle.Original, max(100_000, r.MinGas),
			w.quote.Market.Price(lifecycle.SpeedOf(r)).Under(w.rules.Ceiling), w.quote.Market.Legacy)
		return lifecycle.Plan(r, &recordpb.Try{Signer: signer, FromBlock: w.head, Order: order})
	})
}

func (w *world) nextNonce() uint64 {
	if try := w.record.Try; try != nil && try.Nonce != nil {
		return *try.Nonce
	}
	return w.nonce
}

// hash names an attempt by its number, which counts from 1 through all tries.
func hash(attempt uint64) string { return strconv.FormatUint(attempt, 10) }

func (w *world) attempts() uint64 { return uint64(len(w.record.Transaction.Attempts)) }

func (w *world) sign(nonce uint64) {
	w.decide(func(r *lifecycle.Record) bool {
		signed := lifecycle.Sign(r, nonce, hash(w.attempts()+1), []byte(hash(w.attempts()+1)), w.now)
		if signed {
			w.nonce = max(w.nonce, nonce+1)
		}
		return signed
	})
}

func (w *world) send(o scenario.Options) {
	answer := lifecycle.Answer{
		Hash: hash(o.Number("attempt", w.attempts())), Head: w.head, Endpoint: o.Text("to", "eu"),
	}
	answer.Words = o.Text("refused", "")
	answer.Refusal = recordpb.Refusal(recordpb.Refusal_value["REFUSAL_"+
		strings.ToUpper(strings.ReplaceAll(answer.Words, "-", "_"))])
	w.decide(func(r *lifecycle.Record) bool { return lifecycle.Send(r, answer, w.now) })
}

func (w *world) replace(skip bool) {
	w.decide(func(r *lifecycle.Record) bool {
		return !skip && lifecycle.Replace(r, lifecycle.Due(r, w.rules, w.first, w.head, w.now), w.quote, w.rules, w.now)
	})
}

func (w *world) mine(o scenario.Options) {
	w.head++
	inclusion := &recordpb.Inclusion{
		EffectSeen: !o.Flag("no-event"), RevertReason: o.Text("reason", ""),
		Certificate: &txmeshv1.Certificate{
			Hash: hash(o.Number("attempt", w.attempts())), BlockNumber: w.head, BlockHash: o.Text("block", "a"),
			Status: uint32(o.Number("status", 1)), GasUsed: o.Number("used", 21_000),
		},
	}
	w.decide(func(r *lifecycle.Record) bool { return lifecycle.Mine(r, inclusion, w.now) })
}

func (w *world) displace(o scenario.Options) {
	evidence := &recordpb.Displacement{
		AccountNonce: o.Number("account-nonce", w.nextNonce()+1),
		SearchedFrom: o.Number("from", w.record.GetTry().GetFromBlock()),
	}
	for attempt, missed := uint64(1), o.Number("missing", 0); attempt <= w.attempts(); attempt++ {
		if attempt != missed {
			evidence.AbsentHashes = append(evidence.AbsentHashes, hash(attempt))
		}
	}
	w.decide(func(r *lifecycle.Record) bool { return lifecycle.Displace(r, evidence) })
}

func (w *world) settle(skip bool) {
	if !skip {
		w.decideNow(lifecycle.Settle)
	}
}

var stages = map[lifecycle.Stage]string{
	lifecycle.ToWait: "wait", lifecycle.ToPlan: "plan", lifecycle.ToSign: "sign", lifecycle.ToSend: "send",
	lifecycle.ToWatch:   "watch",
	lifecycle.ToReplace: "replace", lifecycle.ToSettle: "settle", lifecycle.Done: "none",
}

func word(enum fmt.Stringer, prefix string) string {
	return strings.NewReplacer("_", "-", "unspecified",
		"none").Replace(strings.ToLower(strings.TrimPrefix(enum.String(), prefix)))
}

// facts describes the record, with the attempt that is ordered or else the newest.
func (w *world) facts() []string {
	r := w.record
	if r == nil {
		return nil
	}
	tx := r.Transaction
	facts := fmt.Sprintf("%s next=%s hold=%s try=%d retries=%d cancel-requested=%t failure=%s certificate=%s",
		word(tx.State, "STATE_"), stages[lifecycle.Next(r)], word(r.Hold, "HOLD_"), r.Tries, tx.Retries,
		tx.CancelRequested,
		cmp.Or(tx.Failure.GetReason(), "none"), cmp.Or(tx.Certificate.GetHash(), "none"))
	if r.NotBefore != nil {
		facts += " delayed"
	}
	if r.Try != nil && r.Try.Nonce != nil {
		facts += fmt.Sprintf(" nonce=%d", *r.Try.Nonce)
	} else {
		facts += " nonce=none"
	}
	attempt, number := lifecycle.Newest(r), w.attempts()
	if order := r.GetTry().GetOrder(); order != nil {
		attempt = &txmeshv1.Attempt{
			Kind: order.Kind, GasLimit: order.GasLimit, MaxFeePerGas: order.FeeCap, MaxPriorityFeePerGas: order.Tip,
		}
		number++
	}
	facts += fmt.Sprintf(" attempt=%d", number)
	if attempt != nil {
		offer := lifecycle.FeesOf(attempt)
		facts += fmt.Sprintf(" %s gas=%d fee=%s tip=%s sent-at=%d", word(attempt.Kind, "ATTEMPT_KIND_"),
			attempt.GasLimit,
			units.Whole(offer.Cap, 9), units.Whole(offer.Tip, 9), attempt.SentAtBlock)
	}
	return strings.Fields(facts + " " + w.bankFacts())
}

func (w *world) words() string {
	if w.record == nil {
		return ""
	}
	tx := w.record.Transaction
	last := tx.History[len(tx.History)-1]
	return strings.Join([]string{last.Detail, tx.HeldBy, tx.Failure.GetDetail(), w.record.Leg.GetAlarm()}, " | ")
}

// audit holds one command to the rules that no scenario may break.
func audit(before, after *lifecycle.Record) error {
	if before == nil {
		return nil
	}
	old, tx := before.Transaction, after.Transaction
	if lifecycle.Terminal(old.State) && !proto.Equal(withoutDollars(before), withoutDollars(after)) {
		return fmt.Errorf("a record changed after it was %v", old.State)
	}
	if !slices.EqualFunc(old.Attempts, tx.Attempts[:min(len(old.Attempts), len(tx.Attempts))],
		func(a, b *txmeshv1.Attempt) bool {
			return a.Hash == b.Hash && a.Nonce == b.Nonce && a.Try == b.Try
		}) {
		return errors.New("a stored attempt changed")
	}
	for i := 1; i < len(tx.Attempts); i++ {
		last, next := tx.Attempts[i-1], tx.Attempts[i]
		if last.Try != next.Try {
			continue
		}
		if last.Nonce != next.Nonce {
			return fmt.Errorf("try %d has nonces %d and %d", last.Try, last.Nonce, next.Nonce)
		}
		was, is := lifecycle.FeesOf(last), lifecycle.FeesOf(next)
		outbids := is.Cap.Cmp(fees.Raise(was.Cap, 10)) >= 0 && is.Tip.Cmp(fees.Raise(was.Tip, 10)) >= 0
		// No pool holds what was over the limit on the total fee.
		overLimit := strings.HasPrefix(last.Refusal, "fee-") && is.Cap.Cmp(was.Cap) != 0
		if (!outbids && !overLimit) || is.Tip.Cmp(is.Cap) > 0 {
			return fmt.Errorf("no pool takes %v in place of %v", is, was)
		}
	}
	// What waits for its debit or for other transactions says so, and has no hold.
	awaitsOthers := tx.State == lifecycle.Waiting && after.Hold == recordpb.Hold_HOLD_UNSPECIFIED
	unsuccessful := lifecycle.Terminal(tx.State) && tx.State != lifecycle.Succeeded
	switch {
	case tx.History[len(tx.History)-1].State != tx.State:
		return fmt.Errorf("the history does not end in %v", tx.State)
	case unsuccessful != (tx.Failure != nil), tx.State == lifecycle.Succeeded && tx.Certificate.GetStatus() != 1:
		return fmt.Errorf("it is %v with failure %v and certificate %v", tx.State, tx.Failure, tx.Certificate)
	case tx.Retries > tx.Request.GetMaxRetries():
		return fmt.Errorf("it has had %d retries", tx.Retries)
	case before.Stop != nil && after.Stop == nil && !lifecycle.Terminal(tx.State):
		return errors.New("it was stopping, and goes on")
	case (after.Hold == recordpb.Hold_HOLD_UNSPECIFIED) != (tx.HeldBy == "") && !awaitsOthers:
		return fmt.Errorf("its hold is %v, because %q", after.Hold, tx.HeldBy)
	}
	return nil
}

// withoutDollars leaves out the bank leg, which goes on after the transaction has ended.
func withoutDollars(r *lifecycle.Record) *lifecycle.Record {
	r = proto.CloneOf(r)
	r.Leg, r.Transaction.Bank = nil, nil
	return r
}
