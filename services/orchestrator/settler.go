package orchestrator

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
)

// settler ends or retries the transactions that have final evidence.
type settler struct{ *flow.Flow }

func (s settler) step(ctx context.Context, prompts []queue.Prompt) (time.Duration, error) {
	records, err := s.Prompted(ctx, prompts)
	if err != nil {
		return 0, err
	}
	// Alerts come first: once a record has ended, nothing looks at it again.
	raised := map[[2]string]bool{}
	for _, record := range records {
		trouble, troubled := s.trouble(record.Record)
		name := [2]string{string(trouble.Kind), trouble.Subject}
		if !troubled || raised[name] {
			continue
		}
		raised[name] = true
		if err := alert.Raise(ctx, s.Flow, record.Transaction.Chain, trouble); err != nil {
			return 0, err
		}
	}
	_, err = s.Apply(ctx, records, func(r *lifecycle.Record) bool { return lifecycle.Settle(r, s.Now()) })
	return flow.WhenPrompted, err
}

func (s settler) trouble(r *lifecycle.Record) (alert.Trouble, bool) {
	if lifecycle.Next(r) != lifecycle.ToSettle || lifecycle.IsRaw(r) || r.Filler || r.Try.Inclusion.GetEffectSeen() {
		return alert.Trouble{}, false
	}
	// On a ledger, our own cancellation looks the same while no validator shows it.
	if r.Ledger && lifecycle.Newest(r).Kind == lifecycle.Cancellation {
		return alert.Trouble{}, false
	}
	if r.Try.Displacement != nil {
		cause := fmt.Sprintf("a transaction that the mesh did not sign spent nonce %d", r.Try.GetNonce())
		return alert.Trouble{Kind: alert.KeyUsedElsewhere, Subject: r.Try.Signer, Cause: cause}, true
	}
	for i, share := range r.Try.Inclusion.GetMembers() {
		if member := r.Pack.Members[i]; share.Certificate.Status == 1 && !share.EffectSeen {
			return unconfirmed(member.Id, token.DecodeMove(member.Move).Contract.Hex()), true
		}
	}
	settled := proto.CloneOf(r)
	lifecycle.Settle(settled, s.Now())
	reason := settled.Transaction.Failure.GetReason()
	return unconfirmed(r.Transaction.Id, r.Token.GetContract()), reason == lifecycle.ReasonEffectUnconfirmed
}

func unconfirmed(id, contract string) alert.Trouble {
	cause := fmt.Sprintf("transaction %s was mined with status 1, but without its Transfer event", id)
	return alert.Trouble{Kind: alert.EffectUnconfirmed, Subject: contract, Cause: cause}
}
