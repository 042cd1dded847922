package intake

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/evm/unexplained"
	"github.com/txmesh/txmesh/internal/state/store"
)

// admission makes the checks that depend on the chain or the mesh's state. Only new requests meet them,
// so a repeat of an accepted one is never refused.
type admission struct {
	*Intake
	client string
	// admitted counts the batch's new records by chain.
	admitted map[string]int
	answers  map[string]answer
	// batched has the ids of those records.
	batched map[string]bool
}

func newAdmission(in *Intake, client string) *admission {
	return &admission{
		Intake:   in,
		client:   client,
		admitted: map[string]int{},
		answers:  map[string]answer{},
		batched:  map[string]bool{},
	}
}

type answer struct {
	value any
	err   error
}

// once asks a question once for a batch, so that a dead node costs one time-out.
func once[T any](a *admission, question string, ask func() (T, error)) (T, error) {
	known, asked := a.answers[question]
	if !asked {
		known.value, known.err = ask()
		a.answers[question] = known
	}
	return known.value.(T), known.err
}

func unreachable(field string, client *chain.Client, err error) error {
	return fault.New(fault.Unavailable, field, "cannot be checked while %s does not answer: %v", client.Name, err)
}

func (a *admission) admit(ctx context.Context, id string, request *Request) (*lifecycle.Record, error) {
	name, now := request.Chain, a.Flow.Now()
	if a.client != lifecycle.MeshClient && !a.hasRoom(name) {
		return nil, fault.New(fault.Overloaded, "chain",
			"%s has %d transactions under way, the most allowed; try again later", name, a.MaxBacklog)
	}
	if !a.Flow.May(lifecycle.AcceptRequests, name) {
		return nil, fault.New(fault.Unavailable, "chain", "%s is being recovered from a backup; try again later", name)
	}
	record := lifecycle.Accept(id, a.client, request, now)
	var err error
	if client := a.Ledgers[name]; client != nil {
		err = a.admitToLedger(ctx, client, record)
	} else {
		err = a.admitToChain(ctx, a.Chains[name], record, now)
	}
	if err == nil {
		err = a.applyControls(record, now)
	}
	if err == nil && len(request.After) > 0 {
		err = a.admitAfter(ctx, record, now)
	}
	if err == nil {
		err = a.admitDeposit(ctx, record, now)
	}
	if err == nil {
		err = a.checkStrays(ctx, record, now)
	}
	if err == nil && !a.Flow.FitsToItsEnd(record) {
		err = invalid("request", "is too large: %s", lifecycle.TooLarge)
	}
	if err != nil {
		return nil, err
	}
	a.admitted[name]++
	return record, nil
}

func (a *admission) admitToChain(ctx context.Context, client *chain.Client, r *lifecycle.Record, now time.Time) error {
	request := r.Transaction.Request
	err := cmp.Or(a.checkSigner(ctx, request), checkTargets(request, client.Packer))
	switch {
	case err != nil:
	case request.GetRaw() != nil:
		err = a.admitRaw(ctx, client, r, now)
	case request.GetSequence() != nil:
		err = a.admitSequence(ctx, client, r)
	case request.GetCall() == nil:
		err = a.admitToken(ctx, client, r)
	}
	if err == nil && r.Leg != nil {
		err = a.admitDollars(ctx, client, r)
	}
	if err == nil {
		err = a.fixDecimals(ctx, client, r)
	}
	return err
}

// checkTargets keeps calls from the packer, whose roles and allowances are for packs alone.
func checkTargets(request *Request, packer string) error {
	check := func(_ int, part *Request) error {
		if packer != "" && part.GetCall().GetTo() == packer {
			return invalid("call.to", "is the mesh's packer, which only packs may call")
		}
		return nil
	}
	if request.GetSequence() != nil {
		return eachStep(request, check)
	}
	return check(0, request)
}

// hasRoom reports whether a chain takes another of the client's requests. A full one still does for a client that has
// few, so that nobody can shut the others out. Those share a reserve as large as the backlog, and each may have a
// quarter as many as are left of it.
func (a *admission) hasRoom(chain string) bool {
	all := a.Flow.View.Count(chain) + a.admitted[chain]
	if all < a.MaxBacklog {
		return true
	}
	stored, _ := once(a, "own "+chain, func() (int, error) {
		return a.Flow.View.CountOf(chain, func(class store.Class) bool { return class.Client == a.client }), nil
	})
	return 4*(stored+a.admitted[chain]) < 2*a.MaxBacklog-all
}

// checkStrays holds what may be the repeat of a request that was paid, and then lost with a restore.
func (a *admission) checkStrays(ctx context.Context, r *lifecycle.Record, now time.Time) error {
	name := r.Transaction.Chain
	recovering, _ := once(a, "recovering "+name, func() (bool, error) {
		return store.Recoveries.Get(a.Flow.Store, name).Value.Stage == store.Recovering, nil
	})
	if !recovering || lifecycle.IsRaw(r) || lifecycle.Internal(a.client) {
		return nil
	}
	if r.Ledger {
		a.checkPassed(r, now)
		return nil
	}
	if found, err := unexplained.Claim(ctx, a.Flow.Store, r, now); found || err != nil {
		return err
	}
	paid, err := unexplained.Has(ctx, a.Flow.Store, name, token.Payload(r))
	if paid {
		lifecycle.Doubt(r, "it equals a payment that was made after the backup that the mesh was restored from; an "+
			"operator must say if it is the same", now)
	}
	return err
}

func (a *admission) keysOf(chain string) []*recordpb.Key {
	keys, _ := once(a, "keys "+chain, func() ([]*recordpb.Key, error) { return a.Flow.KeysOf(chain), nil })
	return keys
}

func (a *admission) checkSigner(ctx context.Context, request *Request) error {
	if request.Signer == "" {
		return nil
	}
	// The key may have been made a moment ago.
	document, err := once(a, "key "+request.Signer, func() (store.Document[*recordpb.Key], error) {
		return store.Keys.Fetch(ctx, a.Flow.Store, request.Signer)
	})
	switch key := document.Value; {
	case err != nil:
		return err
	case document.Revision == 0 || !lifecycle.SignsOn(key, request.Chain):
		return invalid("signer", "%s is not a key of this mesh on %s", request.Signer, request.Chain)
	case !lifecycle.Serves(key) && !lifecycle.Internal(a.client):
		return invalid("signer", "%s is retired, or is the treasury's or the relayer's", request.Signer)
	}
	return nil
}

func (a *admission) admitToken(ctx context.Context, client *chain.Client, r *lifecycle.Record) (err error) {
	request := r.Transaction.Request
	holder := cmp.Or(request.GetRedeem().GetFrom(), request.GetTransfer().GetFrom())
	// A key of ours moves its own tokens itself, which needs no role and no allowance.
	if key := lifecycle.FindKey(a.keysOf(client.Name), holder); key != nil && lifecycle.Serves(key) && r.Pin == "" {
		r.Pin = holder
	}
	r.Token, err = a.move(ctx, client, request, holder == "" || holder == r.Pin)
	return err
}

// move fixes a token action's contract, base units and function.
func (a *admission) move(
	ctx context.Context, client *chain.Client, request *Request, ownTokens bool,
) (*recordpb.TokenMove, error) {
	issue := request.GetIssue()
	redeem := request.GetRedeem()
	transfer := request.GetTransfer()
	settings := client.Tokens[cmp.Or(issue.GetToken(), redeem.GetToken(), transfer.GetToken())]
	action, function := actionOf(request, settings, ownTokens)
	if !token.NamesHolder(function) && !ownTokens {
		return nil, invalid("redeem.from",
			"must be the key that signs, because %s of %s burns only the caller's tokens", function, settings.Name)
	}
	decimals, err := once(a, "decimals "+client.Name+settings.Address, func() (uint8, error) {
		return client.Decimals(ctx, settings.Address)
	})
	if errors.Is(err, chain.ErrNoToken) {
		return nil, fault.New(fault.Precondition, action+".token", "%s on %s: %v, %s", settings.Name, client.Name, err,
			settings.Address)
	} else if err != nil {
		return nil, unreachable(action+".amount", client, err)
	}
	whole := decimal.RequireFromString(cmp.Or(issue.GetAmount(), redeem.GetAmount(), transfer.GetAmount()))
	base, err := units.BaseUnits(whole, decimals, settings.Name)
	if err != nil {
		return nil, fault.In(action+".amount", err)
	}
	return &recordpb.TokenMove{Contract: settings.Address, Amount: base.String(), Function: function}, nil
}

func actionOf(request *Request, token *config.Token, ownTokens bool) (action, function string) {
	switch {
	case request.GetIssue() != nil:
		return "issue", token.Functions.Mint
	case request.GetRedeem() != nil:
		return "redeem", token.Functions.BurnFrom
	case ownTokens:
		return "transfer", token.Functions.Transfer
	}
	return "transfer", token.Functions.TransferFrom
}
