// Package adoption finds the stored values that lack their seals, and seals them on an operator's word.
package adoption

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/api/apikey"
	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/seal"
	"github.com/txmesh/txmesh/internal/custody/marks"
	"github.com/txmesh/txmesh/internal/relay/messages"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/deposits"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Mesh has the operator's seals.
type Mesh struct {
	*flow.Flow
	Records *store.JetStream
	Books   *archive.Books
	Marks   *marks.Marks
	// Chains are those whose ids the seals know.
	Chains []string
}

// Value is one that lacks its seal.
type Value struct{ Kind, ID, About string }

// adoption is one pass over the store.
type adoption struct {
	Mesh
	wanted  func(Value) bool
	adopted []Value
}

// Adopt shows wanted each value that lacks its seal, and seals it if that reports true. It returns those.
func (m Mesh) Adopt(ctx context.Context, wanted func(Value) bool) ([]Value, error) {
	a := &adoption{Mesh: m, wanted: wanted}
	if unused, err := m.Records.Unused(ctx, messages.Prefix); unused || err != nil {
		return nil, err
	}
	for _, part := range []func(context.Context) error{a.keys, a.apiKeys, a.accounts, a.messages, a.records} {
		if err := part(ctx); err != nil {
			return a.adopted, err
		}
	}
	return a.adopted, nil
}

func (a *adoption) takes(value Value) bool {
	if !a.wanted(value) {
		return false
	}
	a.adopted = append(a.adopted, value)
	return true
}

func (a *adoption) keys(ctx context.Context) error {
	for _, name := range store.Keys.Names(a.Store) {
		document := store.Keys.Get(a.Store, name)
		key := document.Value
		about := strings.TrimSpace(lifecycle.RoleOf(key) + " " + key.SweepTo)
		if a.Seals.TrustsKey(key) || !a.takes(Value{"key", name, about}) {
			continue
		}
		a.Seals.SealKey(key)
		if err := a.PutAll(ctx, document); err != nil {
			return err
		}
	}
	return nil
}

func (a *adoption) apiKeys(ctx context.Context) error {
	for _, name := range store.APIKeys.Names(a.Store) {
		document := store.APIKeys.Get(a.Store, name)
		key, id := document.Value, apikey.IDOf(name)
		about := fmt.Sprintf("of %s, with %s", key.Client, strings.Join(key.Scopes, ","))
		if a.Seals.TrustsAPIKey(name, key) || !a.takes(Value{"api-key", id, about}) {
			continue
		}
		if key.RevokedAt != nil {
			if err := a.Marks.Revoke(ctx, id); err != nil {
				return err
			}
		}
		a.Seals.SealAPIKey(name, key)
		if err := a.PutAll(ctx, document); err != nil {
			return err
		}
	}
	return nil
}

func (a *adoption) accounts(ctx context.Context) error {
	var sealed []bank.Account
	err := bank.EachAccount(ctx, a.Records, func(client string, account bank.Account) error {
		shown := account.Value.Shown
		about := fmt.Sprintf("of %s, at %s, ending in %s", client, shown.RoutingNumber, shown.LastFour)
		if !a.Seals.TrustsAccount(client, shown.Id, account.Value) && a.takes(Value{"bank-account", shown.Id, about}) {
			a.Seals.SealAccount(client, account.Value)
			sealed = append(sealed, account)
		}
		return nil
	})
	return errors.Join(err, store.PutEach(ctx, a.Store, sealed))
}

func (a *adoption) messages(ctx context.Context) error {
	var keys []string
	for _, summary := range messages.Open.All(a.View) {
		keys = append(keys, summary.Key)
	}
	for chunk := range slices.Chunk(keys, queue.MaxBatch) {
		open, err := messages.Read(ctx, a.Store, chunk, true)
		if err != nil {
			return err
		}
		open = slices.DeleteFunc(open, func(stored messages.Versioned) bool {
			m := stored.Message
			about := fmt.Sprintf("from %s on %s, in %s", m.Sender, m.Chain, m.SourceTransaction)
			return a.Seals.TrustsMessage(stored.MessageRecord) || !a.takes(Value{"message", m.Id, about})
		})
		for _, stored := range open {
			a.Seals.SealMessage(stored.MessageRecord)
		}
		if err := messages.Put(ctx, a.Store, a.Now(), open); err != nil {
			return err
		}
	}
	return nil
}

// records seals those that can still lead to a signature or an entry. A late return can, of any that moved dollars.
func (a *adoption) records(ctx context.Context) error {
	var unsealed []store.Versioned
	flush := func() error {
		// The operator's word is for the request that was shown, whatever a newer revision says.
		shown := map[string]bool{}
		for _, record := range unsealed {
			shown[seal.Digest(record.Record)] = true
		}
		_, err := a.Apply(ctx, unsealed, func(r *lifecycle.Record) bool { return shown[seal.Digest(r)] && a.seal(r) })
		unsealed = nil
		return err
	}
	seen := map[string]bool{}
	// A damaged record has an alert of its own.
	take := func(record store.Versioned, _ error) error {
		if record.Record == nil || seen[record.ID()] || !a.lacksSeal(record.Record) {
			return nil
		}
		seen[record.ID()] = true
		tx := record.Transaction
		about := fmt.Sprintf("of %s on %s, %s", record.Client, tx.Chain, lifecycle.Name(tx.State))
		if a.takes(Value{"transaction", tx.Id, about}) {
			unsealed = append(unsealed, record)
		}
		if len(unsealed) < queue.MaxBatch {
			return nil
		}
		return flush()
	}
	err := a.Books.Dump(ctx,
		func(message store.Message) error {
			return cmp.Or(a.deposit(ctx, message), take(store.RecordOf(message)))
		},
		func(row archive.Row) error { return take(row.Record()) })
	return errors.Join(err, flush())
}

// deposit seals a message that is one.
func (a *adoption) deposit(ctx context.Context, message store.Message) error {
	_, record, ok := deposits.Stored.Of(message)
	if !ok || a.Seals.TrustsDeposit(record) {
		return nil
	}
	d := record.Deposit
	if !a.takes(Value{"deposit", d.Id, fmt.Sprintf("of %s %s at %s, in %s", d.Amount, d.Token, d.To, d.Hash)}) {
		return nil
	}
	return deposits.Deposits{Flow: a.Flow}.Reseal(ctx, record, message.Revision)
}

func (a *adoption) lacksSeal(r *lifecycle.Record) bool {
	matters := r.Leg != nil || (lifecycle.Next(r) != lifecycle.Done && !lifecycle.IsRaw(r))
	distrusted := r.Hold == recordpb.Hold_HOLD_SEAL
	return matters && slices.Contains(a.Chains, r.Transaction.Chain) && (distrusted || !a.Seals.IsSealed(r))
}

// seal also vouches for the approvals that a record has, and for its entries' copies of their account.
func (a *adoption) seal(r *lifecycle.Record) bool {
	a.Seals.SealRecord(r)
	r.ApprovalSeals = map[string][]byte{}
	for _, vote := range r.Transaction.Approval.GetApprovals() {
		r.ApprovalSeals[vote.Client] = a.Seals.SealApproval(r, vote.Client)
	}
	for _, entry := range lifecycle.Entries(r) {
		a.Seals.SealAccount(r.Client, entry.Account)
	}
	lifecycle.Trust(r, a.Now())
	return true
}
