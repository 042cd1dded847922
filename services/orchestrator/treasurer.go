package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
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
	// Balances are read every busyEvery while they may be changing or an alert waits on them, else every idleEvery.
	busyEvery = 2 * time.Second
	idleEvery = time.Minute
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
	readAt time.Time
	// roster is the keys and their roles at the last reading.
	roster string
	// busy is whether the next reading is due soon.
	busy bool
	// emptied says when each retired key last had nothing to move. More may reach it later.
	emptied map[string]time.Time
}

func (t *treasurer) step(ctx context.Context, _ []queue.Prompt) (time.Duration, error) {
	if !t.May(lifecycle.ManageFunds, t.chain.Name) {
		return busyEvery, nil
	}
	keys := slices.DeleteFunc(t.KeysOf(t.chain.Name), func(key *recordpb.Key) bool {
		return key.SweepTo != "" && t.Now().Sub(t.emptied[key.Address]) < idleEvery
	})
	addresses, roster := make([]string, len(keys)), ""
	for i, key := range keys {
		addresses[i] = key.Address
		roster += key.Address + key.SweepTo
	}
	working := t.View.Busy(t.chain.Name)
	t.busy = t.busy || working
	age := t.Now().Sub(t.readAt)
	due := roster != t.roster || age >= idleEvery || (t.busy && age >= busyEvery)
	if !due {
		return busyEvery / 4, nil
	}
	ours := func(class store.Class) bool { return class.Client == lifecycle.MeshClient }
	own, err := t.Change(ctx, store.Refs(t.View.Among(t.chain.Name, math.MaxInt, ours)), t.withdraw)
	if err != nil {
		return 0, err
	}
	balances, err := readBalances(ctx, t.chain, addresses)
	if err != nil {
		return 0, fmt.Errorf("reading balances: %w", err)
	}
	t.readAt, t.roster = t.Now(), roster

	var troubles []alert.Trouble
	var errs []error
	for i, key := range keys {
		wei, refusal := balances[i].wei, balances[i].refusal
		if t.report != nil && key.SweepTo == "" && refusal == nil {
			t.report(t.chain.Name, key.Address, wei)
		}
		var problem string
		var err error
		switch {
		case refusal != nil:
			problem = "its balance cannot be read: " + refusal.Error()
		case key.SweepTo != "":
			problem, err = t.sweep(ctx, key, wei)
		case wei.Cmp(t.chain.LowBalance) < 0:
			cause := fmt.Sprintf("it has %s, and low-balance is %s", units.Ether(wei), units.Ether(t.chain.LowBalance))
			troubles = append(troubles, alert.Trouble{Kind: alert.LowBalance, Subject: key.Address, Cause: cause})
			problem, err = t.topUp(ctx, key, t.richest(keys, balances), own)
		default:
			continue
		}
		errs = append(errs, err)
		if problem != "" {
			troubles = append(troubles, alert.Trouble{Kind: alert.Treasury, Subject: key.Address, Cause: problem})
		}
	}
	t.busy = working || len(errs) > 0
	errs = append(errs, alert.Reconcile(ctx, t.Flow, t.chain.Name, troubles, alert.LowBalance, alert.Treasury))
	return busyEvery / 4, errors.Join(errs...)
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
func (t *treasurer) richest(keys []*recordpb.Key, balances []balance) (address string) {
	most := t.chain.TopUp.Amount
	for i, key := range keys {
		if t.canGive(key) && balances[i].wei.Cmp(most) > 0 {
			address, most = key.Address, balances[i].wei
		}
	}
	return address
}

// topUp refills a key from a treasury, unless a top-up is on its way. It returns what stands in the way.
func (t *treasurer) topUp(
	ctx context.Context, key *recordpb.Key, treasury string, own []store.Versioned,
) (string, error) {
	settings := t.chain.TopUp
	underWay := slices.ContainsFunc(own, func(record store.Versioned) bool {
		return !record.GetFiller() && lifecycle.Next(record.Record) != lifecycle.Done &&
			record.GetTransaction().GetRequest().GetCall().GetTo() == key.Address
	})
	if settings.Amount.Sign() == 0 || key.Treasury || underWay {
		return "", nil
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
