package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rules "github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	// maxFences bounds the numbers of one account that are tried, while something else keeps taking them.
	maxFences = 5
	// fencePolls is how often a fence is looked for, a quarter of a second apart at least.
	fencePolls = 40
)

// Ledger is the recovery of one Universal Ledger. That lists no transactions, so all that it can tell is whether an
// account has sent more than the backup knows of.
type Ledger struct {
	*flow.Flow
	Client *ledger.Client
	// Say tells the operator what is going on.
	Say func(format string, args ...any)
}

// FenceFunc signs a transaction that does nothing but spend an account's sequence number.
type FenceFunc func(ctx context.Context, account string, number uint64) ([]byte, error)

// Name is the ledger's.
func (l *Ledger) Name() string { return l.Client.Name }

// Run takes a ledger from restored to recovering. With no fence, it takes the validators' word for each number.
func (l *Ledger) Run(ctx context.Context, fence FenceFunc) error {
	for _, account := range l.Client.Accounts() {
		if err := l.recover(ctx, account.ID, fence); err != nil {
			return fmt.Errorf("%s: %w", account.ID, err)
		}
	}
	unlisted := func(account string) bool { return l.Client.Currencies.Of(account) == "" }
	err := l.decide(ctx, unlisted, func(r *lifecycle.Record) bool {
		return doubt(r, "the settings lack "+r.Pin+", so nothing shows what it sent after the backup", l.Now())
	})
	if err != nil {
		return err
	}
	_, err = store.Recoveries.Update(ctx, l.Store, l.Name(), func(r *recordpb.Recovery) bool {
		r.Stage = store.Recovering
		return true
	})
	return err
}

func doubt(r *lifecycle.Record, why string, now time.Time) bool {
	return lifecycle.DoubtSigned(r, why, now) || lifecycle.Doubt(r, why, now)
}

// recover moves the lane on last. A run that is cut short before that takes its own fence for the old mesh's, and so
// doubts more than it must, and never less.
func (l *Ledger) recover(ctx context.Context, account string, fence FenceFunc) error {
	lane := store.LaneName(l.Name(), account)
	known := store.Lanes.Get(l.Store, lane).Value.Next
	// A backup can end between an attempt and its claim.
	for _, record := range l.View.Lane(l.Name(), account).Records {
		if record.Try.Nonce != nil {
			known = max(known, *record.Try.Nonce+1)
		}
	}
	sent, next, err := l.count(ctx, account, fence)
	if err != nil {
		return err
	}
	passed := sent > known
	if passed {
		l.Say("%s has sent %d transactions, and the backup knows of %d", account, sent, known)
		_, err = store.Recoveries.Update(ctx, l.Store, l.Name(), func(r *recordpb.Recovery) bool {
			r.PassedAccounts = slices.Compact(slices.Sorted(slices.Values(append(r.PassedAccounts, account))))
			return true
		})
	}
	if err != nil {
		return err
	}
	why := fmt.Sprintf("%s has sent %d transactions, and the backup that the mesh was restored from knows the end of "+
		"fewer", account, sent)
	err = l.decide(ctx, func(sender string) bool { return sender == account }, func(r *lifecycle.Record) bool {
		switch {
		case len(r.Try.GetSigned()) == 0:
			return (passed && doubt(r, why, l.Now())) || lifecycle.Unplan(r)
		case r.Try.GetNonce() < sent:
			return l.succeed(ctx, r) || doubt(r, why, l.Now())
		case r.Try.GetNonce() < next:
			// The fence has taken its number.
			return lifecycle.Outrun(r, 0) && lifecycle.Settle(r, l.Now())
		}
		return false
	})
	if err != nil {
		return err
	}
	_, err = store.Lanes.Update(ctx, l.Store, lane, func(claims *recordpb.Lane) bool {
		claims.Next = max(known, next)
		return claims.Next > 0
	})
	return err
}

// succeed settles a record whose own bytes are shown to have ended OK.
func (l *Ledger) succeed(ctx context.Context, r *lifecycle.Record) bool {
	hash := ledger.Hashes(r)[0]
	if certificate := r.Try.Inclusion.GetCertificate(); certificate.GetHash() != hash || certificate.Status != 1 {
		success := l.Client.LookEverywhere(ctx, []string{hash}).Success
		if success == nil || !lifecycle.Certify(r, success.Certificate, l.Now()) {
			return false
		}
	}
	return lifecycle.Settle(r, l.Now())
}

// count returns how many transactions an account had sent, and its next number. A fence that succeeds proves the count,
// which a lagging validator would give too low, and ends whatever the old mesh has left under way.
func (l *Ledger) count(ctx context.Context, account string, fence FenceFunc) (sent, next uint64, err error) {
	for range maxFences {
		state, err := l.Client.Newest(ctx, account)
		if err != nil {
			return 0, 0, err
		}
		sent = uint64(state.SequenceNumber)
		if fence == nil {
			return sent, sent, nil
		}
		signed, err := fence(ctx, account, sent)
		if err != nil {
			return 0, 0, err
		}
		if spent, err := l.spend(ctx, account, sent, signed); spent || err != nil {
			return sent, sent + 1, err
		}
	}
	return 0, 0, errors.New("something else keeps using its sequence numbers; stop the old mesh, and run this again")
}

// spend reports whether a fence has succeeded, or else that something else seems to have taken its number.
func (l *Ledger) spend(ctx context.Context, account string, number uint64, signed []byte) (bool, error) {
	pause := max(l.Client.FailoverAfter/fencePolls, 250*time.Millisecond)
	seen := ledger.Sighting{Unknown: true}
	var refusal error
	for poll, taken := 0, 0; poll < fencePolls; poll++ {
		if !seen.Pending && taken == 0 {
			_, refusal = l.Client.Submit(ctx, poll, signed)
		}
		if !bus.Sleep(ctx, pause) {
			return false, ctx.Err()
		}
		if seen = l.Client.LookEverywhere(ctx, []string{rules.Hash(signed)}); seen.Success != nil {
			return true, nil
		}
		if state, err := l.Client.Newest(ctx, account); err == nil && uint64(state.SequenceNumber) > number {
			taken++
		}
		if taken > fencePolls/10 {
			return false, nil
		}
	}
	return false, errors.Join(errors.New("the ledger has not made its fence final; run this again, or with --fence 0 "+
		"if the old mesh has long been stopped"), refusal, seen.Trouble)
}

// decide applies a decision to each live record whose sender matches.
func (l *Ledger) decide(ctx context.Context, matches func(string) bool, decision flow.Decision) error {
	entries := l.View.Select(func(e *store.Entry) bool { return e.Chain == l.Name() && matches(e.Signer) })
	for chunk := range slices.Chunk(store.Refs(entries), queue.MaxBatch) {
		if _, err := l.Change(ctx, chunk, decision); err != nil {
			return err
		}
	}
	return nil
}

// Doubtful returns the records that wait for an operator's word: after a restore, or because their number is spent and
// nothing proves by what.
func (l *Ledger) Doubtful() []store.Ref {
	refs := doubtful(l.Flow, l.Name())
	for _, lane := range l.View.Lanes(l.Name()) {
		for _, record := range lane.Records {
			if lifecycle.Unproven(record.Record) {
				refs = append(refs, record.Ref())
			}
		}
	}
	return refs
}

// Settle takes an operator's word that records were paid, and returns how many they were.
func (l *Ledger) Settle(ctx context.Context, refs []store.Ref) (int, error) {
	var round uint64
	// A burn that undoes one must read its holder's balance no earlier than now.
	for _, account := range l.Client.Accounts() {
		state, err := l.Client.Newest(ctx, account.ID)
		if err != nil {
			return 0, err
		}
		round = max(round, uint64(state.RoundId))
	}
	return change(ctx, l.Flow, refs, func(r *lifecycle.Record) bool { return lifecycle.Vouch(r, round, l.Now()) })
}

// Release takes an operator's word that records were not paid, and returns how many they were.
func (l *Ledger) Release(ctx context.Context, refs []store.Ref) (int, error) {
	return change(ctx, l.Flow, refs, func(r *lifecycle.Record) bool { return lifecycle.Deny(r, l.Now()) })
}

// Close stops holding the new requests of the accounts that had sent more than the backup knew of.
func (l *Ledger) Close(ctx context.Context) error { return closeRecovery(ctx, l.Flow, l.Name()) }
