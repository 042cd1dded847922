package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	// freeFor is how long it is believed that gas is free, or is not.
	freeFor = 5 * time.Minute
	// topUpFor is how long a top-up that cannot be mined keeps another from being made.
	topUpFor = 30 * time.Minute
	topUpKey = "top-up "
)

// treasurer watches the keys' balances: it alerts, tops up, and empties retired keys.
type treasurer struct {
	*flow.Flow
	chain  *chain.Client
	intake *intake.Intake
	report func(chain, address string, wei *big.Int)
	purses map[string]*purse
	// turnAt is when a key was last read only because it was its turn.
	turnAt time.Time
	// free says that gas was free at pricedAt.
	free     bool
	pricedAt time.Time
}

func (t *treasurer) step(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	if !t.May(lifecycle.ManageFunds, t.chain.Name) {
		return busyEvery, nil
	}
	doing := activityOf(t.View, t.chain.Name)
	all := t.observe(doing)
	due := t.due(all, doing)
	if len(due) == 0 {
		return busyEvery / 4, nil
	}
	// The mesh's own transactions are listed before the balances are read, so a top-up shows in one or the other.
	ours := func(class store.Class) bool { return class.Client == lifecycle.MeshClient }
	own, err := t.Change(ctx, store.Refs(t.View.Among(t.chain.Name, math.MaxInt, ours)), t.withdraw)
	if err != nil {
		return 0, err
	}
	addresses := make([]string, len(due))
	for i, p := range due {
		addresses[i] = p.key.Address
	}
	balances, err := readBalances(ctx, t.chain, addresses)
	if err != nil {
		return 0, fmt.Errorf("reading balances: %w", err)
	}

	var errs []error
	treasury := sync.OnceValues(func() (string, error) { return t.richest(ctx) })
	for i, p := range due {
		p.readAt, p.spent = t.Now(), doing.spending[p.key.Address]
		errs = append(errs, t.tend(ctx, p, balances[i], treasury, own))
	}
	var troubles []alert.Trouble
	for _, p := range all {
		troubles = append(troubles, p.troubles...)
	}
	errs = append(errs, alert.Reconcile(ctx, t.Flow, t.chain.Name, troubles, alert.LowBalance, alert.Treasury))
	return busyEvery / 4, errors.Join(errs...)
}

// observe returns a purse for each of the chain's keys. A key that was retired or restored starts anew.
func (t *treasurer) observe(doing activity) (all []*purse) {
	for _, key := range t.KeysOf(t.chain.Name) {
		p := t.purses[key.Address]
		if p == nil || p.key.SweepTo != key.SweepTo {
			p = &purse{key: key}
			t.purses[key.Address] = p
			t.stir()
		}
		claims := store.Lanes.Get(t.Store, store.LaneName(t.chain.Name, key.Address)).Revision
		p.observe(doing, claims, t.Now())
		all = append(all, p)
	}
	return all
}

// stir has every key read again soon, since an operator is at work on them.
func (t *treasurer) stir() {
	for _, p := range t.purses {
		p.spent = true
	}
}

// due returns the keys to read now.
func (t *treasurer) due(all []*purse, doing activity) []*purse {
	now := t.Now()
	due := slices.DeleteFunc(slices.Clone(all), func(p *purse) bool { return !p.due(doing, now) })
	next := nextInTurn(all, doing, now)
	if next != nil && now.Sub(t.turnAt) >= turnEvery && !slices.Contains(due, next) {
		t.turnAt = now
		return append(due, next)
	}
	return due
}

// tend does what a key's balance calls for, and notes in its purse what is left to do.
func (t *treasurer) tend(
	ctx context.Context, p *purse, read balance, treasury func() (string, error), own []store.Versioned,
) (err error) {
	key := p.key
	if t.report != nil && key.SweepTo == "" && read.refusal == nil {
		t.report(t.chain.Name, key.Address, read.wei)
	}
	p.troubles, p.unsettled = nil, true
	var problem string
	switch {
	case read.refusal != nil:
		problem = "its balance cannot be read: " + read.refusal.Error()
	case key.SweepTo != "":
		var emptied bool
		problem, emptied, err = t.sweep(ctx, key, read.wei)
		p.unsettled = !emptied
	case read.wei.Cmp(t.chain.LowBalance) < 0 && !t.gasIsFree(ctx):
		cause := fmt.Sprintf("it has %s, and low-balance is %s", units.Ether(read.wei), units.Ether(t.chain.LowBalance))
		p.troubles = append(p.troubles, alert.Trouble{Kind: alert.LowBalance, Subject: key.Address, Cause: cause})
		problem, err = t.topUp(ctx, key, treasury, own)
	default:
		p.unsettled = false
	}
	if problem != "" {
		p.troubles = append(p.troubles, alert.Trouble{Kind: alert.Treasury, Subject: key.Address, Cause: problem})
	}
	return err
}

// gasIsFree reports whether a key needs no funds. While the nodes do not tell, it needs them.
func (t *treasurer) gasIsFree(ctx context.Context) bool {
	if t.Now().Sub(t.pricedAt) >= freeFor {
		if _, market, err := t.chain.HeadAndMarket(ctx); err == nil {
			t.free, t.pricedAt = market.Free, t.Now()
		}
	}
	return t.free
}

// withdraw cancels a top-up to or from a key that has been retired since, and may have leaked. It also cancels one
// that its treasury cannot sign, if there is another.
func (t *treasurer) withdraw(r *lifecycle.Record) bool {
	request := r.Transaction.Request
	if !strings.HasPrefix(request.IdempotencyKey, topUpKey) {
		return false
	}
	retired := func(address string) bool { return store.Keys.Get(t.Store, address).Value.SweepTo != "" }
	stranded := r.Hold == recordpb.Hold_HOLD_KEY && t.faulty(request.Signer) &&
		slices.ContainsFunc(t.KeysOf(t.chain.Name), t.canGive)
	return (stranded || retired(request.Signer) || retired(request.GetCall().GetTo())) && lifecycle.Cancel(r, t.Now())
}

func (t *treasurer) faulty(address string) bool {
	return alert.KeyFault(t.Store, t.chain.Name, address) != ""
}

// canGive reports whether a key is a treasury that can sign a top-up.
func (t *treasurer) canGive(key *recordpb.Key) bool {
	return key.Treasury && key.SweepTo == "" && !t.faulty(key.Address)
}

// richest returns the treasury key with the most funds, if that has more than a top-up.
func (t *treasurer) richest(ctx context.Context) (richest string, _ error) {
	var addresses []string
	for _, key := range t.KeysOf(t.chain.Name) {
		if t.canGive(key) {
			addresses = append(addresses, key.Address)
		}
	}
	balances, err := readBalances(ctx, t.chain, addresses)
	if err != nil {
		return "", fmt.Errorf("reading balances: %w", err)
	}
	most := t.chain.TopUp.Amount
	for i, address := range addresses {
		if balances[i].wei.Cmp(most) > 0 {
			richest, most = address, balances[i].wei
		}
	}
	return richest, nil
}

// topUp refills a key from a treasury, unless a top-up is on its way. It returns what stands in the way.
func (t *treasurer) topUp(
	ctx context.Context, key *recordpb.Key, richest func() (string, error), own []store.Versioned,
) (string, error) {
	settings := t.chain.TopUp
	underWay := slices.ContainsFunc(own, func(record store.Versioned) bool {
		return !record.GetFiller() && lifecycle.Next(record.Record) != lifecycle.Done &&
			record.GetTransaction().GetRequest().GetCall().GetTo() == key.Address
	})
	if settings.Amount.Sign() == 0 || key.Treasury || underWay {
		return "", nil
	}
	treasury, err := richest()
	if err != nil {
		return "", err
	}
	if treasury == "" {
		const format = "no treasury key has the %s of a top-up, and can be opened; " +
			"fund one, or run: txmesh keys create --treasury"
		return fmt.Sprintf(format, units.Ether(settings.Amount)), nil
	}
	document := store.Treasuries.Get(t.Store, t.chain.Name)
	book := document.Value
	if today := t.Now().UTC().Format(time.DateOnly); today > book.Day {
		book.Day, book.Spent = today, ""
	}
	spent := new(big.Int).Add(units.Stored(book.Spent), settings.Amount)
	if spent.Cmp(settings.DailyCap) > 0 {
		return fmt.Sprintf("a top-up would pass today's daily-cap of %s; raise it, or wait for midnight UTC",
			units.Ether(settings.DailyCap)), nil
	}
	// The cap is charged first. A crash after that wastes some of it, and can never pass it.
	book.Spent = spent.String()
	book.Count++
	if won, err := store.Treasuries.Put(ctx, t.Store, document); !won {
		return "", err
	}
	request := payment(t.chain.Name, treasury, key.Address, settings.Amount)
	request.IdempotencyKey = fmt.Sprintf("%s%s %d", topUpKey, t.chain.Name, book.Count)
	request.ExpiresAt = timestamppb.New(t.Now().Add(topUpFor))
	return "", t.intake.Submit(ctx, lifecycle.MeshClient, request)[0].Err
}

func payment(chain, from, to string, wei *big.Int) *intake.Request {
	return &intake.Request{
		Chain:  chain,
		Signer: from,
		Action: &txmeshv1.SubmitTransactionRequest_Call{Call: &txmeshv1.Call{To: to, Value: wei.String()}},
	}
}
