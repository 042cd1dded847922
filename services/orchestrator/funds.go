package orchestrator

import (
	"context"
	"fmt"
	"math/big"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/store"
)

// maxPatience is the longest pause between looks at what requests wait for.
const maxPatience = 10 * time.Second

// account is a key as last read, less what has been planned on it since.
type account struct {
	at    time.Time
	mined uint64
	// free is the balance less the most that planned and unmined transactions can cost.
	free *big.Int
	// refusal is why the nodes do not tell of this one key.
	refusal error
}

// canPay reports whether a lane may sign a request and pay for it, beside what it has been promised to.
func (p *planner) canPay(l *lane, w waiting) bool {
	return l.takes(w.Signer) && p.affords(l.signer, w, &l.promised)
}

// affords goes by what is known. A key that was never read is read together with the request's first simulation.
func (p *planner) affords(signer string, w waiting, beside *big.Int) bool {
	switch a := p.accounts[signer]; {
	case a == nil:
		return w.expense == nil
	case a.refusal != nil:
		return false
	case w.expense == nil:
		return a.free.Sign() > 0 || p.offer(w.Speed).Cap.Sign() == 0
	default:
		return new(big.Int).Add(p.knownCost(w), beside).Cmp(a.free) <= 0
	}
}

// patience is the pause between looks at what requests wait for. It grows with the time since one last began or ceased
// to wait.
func (p *planner) patience() time.Duration {
	return min(max(p.Now().Sub(p.stirredAt)/4, quoteAge), maxPatience)
}

// recheck reads again what keeps the first requests of the lines from going: the market, and the keys that cannot pay.
func (p *planner) recheck(ctx context.Context, lanes []*lane) error {
	marketAge := p.patience()
	for r := range p.backlog.Firsts() {
		if r.Value.Hold == recordpb.Hold_HOLD_UNSPECIFIED {
			marketAge = rehearsalAge
		}
	}
	if err := p.requote(ctx, marketAge); err != nil {
		return err
	}
	lacking := map[*lane]bool{}
	for r := range p.backlog.Firsts() {
		age := p.patience()
		if p.untold(lanes, r.Value) != recordpb.Hold_HOLD_UNSPECIFIED {
			age = quoteAge
		}
		for _, l := range lanes {
			if l.takes(r.Value.Signer) && p.outdated(l, age) && !p.canPay(l, r.Value) {
				lacking[l] = true
			}
		}
	}
	var survey chain.Survey
	for _, l := range lanes {
		if lacking[l] {
			survey.Accounts = append(survey.Accounts, l.signer)
		}
	}
	_, err := p.survey(ctx, survey)
	return err
}

func (p *planner) outdated(l *lane, age time.Duration) bool {
	a := p.accounts[l.signer]
	return a == nil || p.Now().Sub(a.at) >= age
}

// survey asks the nodes, and takes in the accounts. It fails if an outage kept one from being read.
func (p *planner) survey(ctx context.Context, survey chain.Survey) (findings chain.Findings, err error) {
	// What is in flight is listed first, and balances are read last, so no cost falls between the readings.
	flying := p.View.Lanes(p.chain.Name)
	findings = p.chain.Survey(ctx, survey)
	for i, signer := range survey.Accounts {
		read := findings.Accounts[i]
		if chain.IsOutage(read.Err) {
			err = fmt.Errorf("reading the chain: %w", read.Err)
			continue
		}
		a := &account{at: p.Now(), mined: read.Nonce, free: read.Balance, refusal: read.Err}
		for _, record := range store.FindLane(flying, signer).Records {
			if record.Try.Nonce == nil || *record.Try.Nonce >= a.mined {
				a.free.Sub(a.free, lifecycle.MaxCost(record.Record))
				a.free.Sub(a.free, p.quote.market.DataFee(lifecycle.PayloadSize(record.Try)))
			}
		}
		p.accounts[signer] = a
	}
	return findings, err
}
