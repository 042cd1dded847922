package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// ReasonRejected is the failure of a request that an approver has rejected.
const ReasonRejected = "REJECTED"

// What a step can say about approval.
const (
	ApprovalRequested = "requested"
	ApprovalGiven     = "given"
	ApprovalRejected  = "rejected"
)

// Need is the approvals that the rules ask of a record. The zero value is none.
type Need struct {
	Rule      string
	Approvers uint32
	// Within is how long it may wait for them, or 0.
	Within time.Duration
	Digest string
	// Given are those that it has.
	Given []*txmeshv1.Vote
}

// Met reports whether the record may be signed.
func (n Need) Met() bool { return len(n.Given) >= int(n.Approvers) }

// AwaitsApproval reports whether a record waits for an approver.
func AwaitsApproval(r *Record) bool {
	tx := r.GetTransaction()
	return tx.GetState() == Waiting && lacksApproval(r)
}

func lacksApproval(r *Record) bool {
	approval := r.Transaction.Approval
	return len(approval.GetApprovals()) < int(approval.GetRequired())
}

func approvalAwaited(r *Record) string {
	approval := r.Transaction.Approval
	const format = "it waits for approval under the rule %s, and has %d of %d"
	return fmt.Sprintf(format, approval.Rule, len(approval.Approvals), approval.Required)
}

// markStep says that the last step is about approval, which gives it an event of its own.
func markStep(r *Record, what string) {
	r.Transaction.History[len(r.Transaction.History)-1].Approval = what
}

// AcceptForApproval has a record that is not stored yet start out waiting for what it needs.
func AcceptForApproval(r *Record, need Need, now time.Time) {
	if !need.Met() {
		r.Transaction.History = nil
		RequireApproval(r, need, now)
	}
}

// RequireApproval has a record with no nonce wait until a need is met, or lets one go that waited for more.
func RequireApproval(r *Record, need Need, now time.Time) bool {
	waited := AwaitsApproval(r)
	if Next(r) == Done || hasNonce(r) || Doubtful(r) || (need.Met() && !waited) {
		return false
	}
	was := r.Transaction.Approval
	approval := &txmeshv1.Approval{
		Rule:      cmp.Or(need.Rule, was.GetRule()),
		Required:  need.Approvers,
		Approvals: need.Given,
		Digest:    cmp.Or(need.Digest, was.GetDigest()),
	}
	if need.Approvers == 0 {
		approval.Approvals = was.GetApprovals()
	}
	if need.Within > 0 {
		approval.ExpiresAt = timestamppb.New(now.Add(need.Within))
		if waited {
			approval.ExpiresAt = cmp.Or(was.ExpiresAt, approval.ExpiresAt)
		}
	}
	if waited && proto.Equal(was, approval) {
		return false
	}
	r.Transaction.Approval = approval
	withdrawTry(r)
	if need.Met() {
		proceed(r, now, "the rules ask for no more approvals")
		return true
	}
	proceed(r, now, approvalAwaited(r))
	markStep(r, ApprovalRequested)
	return true
}

// AddApproval takes an approval with its seal, beside the earlier ones that count.
func AddApproval(r *Record, earlier []*txmeshv1.Vote, vote *txmeshv1.Vote, seal []byte, now time.Time) bool {
	if !AwaitsApproval(r) || Doubtful(r) {
		return false
	}
	r.Transaction.Approval.Approvals = slices.Concat(earlier, []*txmeshv1.Vote{vote})
	if r.ApprovalSeals == nil {
		r.ApprovalSeals = map[string][]byte{}
	}
	r.ApprovalSeals[vote.Client] = seal
	proceed(r, now, "approved by "+vote.Client)
	markStep(r, ApprovalGiven)
	return true
}

// Reject ends a record that waits for approval.
func Reject(r *Record, vote *txmeshv1.Vote, now time.Time) bool {
	detail := "rejected by " + vote.Client
	if vote.Reason != "" {
		detail += ": " + vote.Reason
	}
	if !AwaitsApproval(r) || !stop(r, Failed, ReasonRejected, detail, now) {
		return false
	}
	r.Transaction.Approval.Rejection = vote
	markStep(r, ApprovalRejected)
	return true
}

// Expiry returns when a record expires, or nil, and the words for that.
func Expiry(r *Record) (*timestamppb.Timestamp, string) {
	own, approval := r.GetTransaction().GetRequest().GetExpiresAt(), r.GetTransaction().GetApproval().GetExpiresAt()
	if approval != nil && AwaitsApproval(r) && (own == nil || approval.AsTime().Before(own.AsTime())) {
		return approval, "it was not approved in time"
	}
	return own, "expires_at has passed"
}

// detained reports whether a waiting record needs a person.
func detained(r *Record) bool {
	return Doubtful(r) || lacksApproval(r) || r.Hold == recordpb.Hold_HOLD_SEAL
}
