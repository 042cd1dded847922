package bank

import (
	"maps"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
)

// Deposited follows one token's deposits to their burns and their credits. The amounts are whole tokens.
type Deposited struct {
	Count int
	// Received is all of them, and Own those that the mesh sent itself.
	Received, Own decimal.Decimal
	// Credited is what was burnt and has a credit at the bank, and Uncredited what was burnt and has none.
	Credited, Uncredited decimal.Decimal
}

// followedDeposit is one deposit. It may be met after its redeems.
type followedDeposit struct {
	// token is empty until then.
	token                        string
	own                          bool
	amount, credited, uncredited decimal.Decimal
}

// followed has the deposits by their ids.
type followed map[string]*followedDeposit

func (all followed) of(id string) *followedDeposit {
	if all[id] == nil {
		all[id] = new(followedDeposit)
	}
	return all[id]
}

func (all followed) receive(record *recordpb.DepositRecord) {
	d := record.Deposit
	a := all.of(d.Id)
	a.token, a.own = d.Token+" on "+d.Chain, d.Own
	a.amount, _ = decimal.NewFromString(d.Amount)
}

func (all followed) redeem(r *lifecycle.Record) {
	redeem := r.Transaction.Request.GetRedeem()
	if redeem.GetDeposit() == "" || r.Transaction.State != lifecycle.Succeeded {
		return
	}
	amount, _ := decimal.NewFromString(redeem.Amount)
	a := all.of(redeem.Deposit)
	if credit := r.Leg.GetMain(); credit.GetSettlesAt() != nil && credit.ReturnCode == "" {
		a.credited = a.credited.Add(amount)
	} else {
		a.uncredited = a.uncredited.Add(amount)
	}
}

// sum returns the deposits by their token and chain, and the ids of those that their redeems exceed.
func (all followed) sum() (tokens map[string]*Deposited, exceeded []string) {
	tokens = map[string]*Deposited{}
	for _, id := range slices.Sorted(maps.Keys(all)) {
		a := all[id]
		if a.credited.Add(a.uncredited).GreaterThan(a.amount) {
			exceeded = append(exceeded, id)
		}
		if a.token == "" {
			continue
		}
		if tokens[a.token] == nil {
			tokens[a.token] = new(Deposited)
		}
		t := tokens[a.token]
		t.Count++
		t.Received = t.Received.Add(a.amount)
		t.Credited = t.Credited.Add(a.credited)
		t.Uncredited = t.Uncredited.Add(a.uncredited)
		if a.own {
			t.Own = t.Own.Add(a.amount)
		}
	}
	return tokens, exceeded
}
