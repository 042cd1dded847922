package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/controls"
	"github.com/txmesh/txmesh/internal/core/explain"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/seal"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	maxReasonBytes = 500
	// inboxBytes ends a page early, since a request may be large.
	inboxBytes = 2 * mebibyte
)

// approvalService is the ApprovalService.
type approvalService struct {
	txmeshv1.UnsafeApprovalServiceServer
	*api
}

// placeOf orders the inbox. As text, it is also the token of the page that follows an entry.
func placeOf(entry *store.Entry) string { return fmt.Sprintf("%020d%s", entry.Created, entry.ID) }

func (s approvalService) ListApprovals(
	ctx context.Context, request *txmeshv1.ListApprovalsRequest,
) (*txmeshv1.ListApprovalsResponse, error) {
	if token := request.PageToken; token != "" && !queue.ValidID.MatchString(token[min(len(token), 20):]) {
		return nil, fault.In("page_token", store.ErrPageToken)
	}
	if err := s.Records.Sync(ctx, s.Flow.View); err != nil {
		return nil, err
	}
	entries := s.Flow.View.Select(func(entry *store.Entry) bool {
		return entry.Hold == recordpb.Hold_HOLD_APPROVAL && placeOf(entry) > request.PageToken
	})
	slices.SortFunc(entries, func(a, b *store.Entry) int {
		return cmp.Or(cmp.Compare(a.Created, b.Created), cmp.Compare(a.ID, b.ID))
	})
	page, bytes := new(txmeshv1.ListApprovalsResponse), 0
	for i, entry := range entries {
		if len(page.Approvals) == int(min(cmp.Or(request.PageSize, defaultPage), maxPage)) || bytes > inboxBytes {
			page.NextPageToken = placeOf(entries[i-1])
			break
		}
		records, err := s.Flow.Load(ctx, []store.Ref{entry.Ref})
		if err != nil {
			return nil, err
		}
		if record := records[0].Record; s.isOffered(record) {
			page.Approvals = append(page.Approvals, &txmeshv1.PendingApproval{
				Transaction: s.forApprover(ctx, record),
				Client:      record.Client,
				Effects:     s.Flow.Rules.Get().Controls.EffectOf(record, record.Pin).Describe(),
			})
			bytes += proto.Size(record)
		}
	}
	return page, nil
}

// isOffered reports whether approvers are asked about a record. A forged one must not get their names.
func (s approvalService) isOffered(r *lifecycle.Record) bool {
	return lifecycle.AwaitsApproval(r) && s.Flow.Seals.IsSealed(r) && r.Transaction.Approval.Digest == seal.Digest(r)
}

func (s approvalService) ApproveTransaction(
	ctx context.Context, request *txmeshv1.ApproveTransactionRequest,
) (*txmeshv1.Transaction, error) {
	client := clientOf(ctx)
	approved := func(r *lifecycle.Record) bool {
		return slices.ContainsFunc(controls.Approvals(r, s.Flow.Seals), func(v *txmeshv1.Vote) bool {
			return v.Client == client
		})
	}
	return s.answer(ctx, "approve", request, approved, func(r *lifecycle.Record, vote *txmeshv1.Vote) bool {
		earlier := controls.Approvals(r, s.Flow.Seals)
		return lifecycle.AddApproval(r, earlier, vote, s.Flow.Seals.SealApproval(r, client), s.Flow.Now())
	})
}

func (s approvalService) RejectTransaction(
	ctx context.Context, request *txmeshv1.RejectTransactionRequest,
) (*txmeshv1.Transaction, error) {
	rejected := func(r *lifecycle.Record) bool { return r.Transaction.Approval.GetRejection() != nil }
	return s.answer(ctx, "reject", request, rejected, func(r *lifecycle.Record, vote *txmeshv1.Vote) bool {
		return lifecycle.Reject(r, vote, s.Flow.Now())
	})
}

// ballot is a request to approve or to reject.
type ballot interface {
	GetId() string
	GetDigest() string
	GetReason() string
}

// answer casts the caller's vote, unless done reports that it stands already. It fails if it does not stand afterwards.
func (s approvalService) answer(
	ctx context.Context, action string, request ballot,
	done func(*lifecycle.Record) bool, cast func(*lifecycle.Record, *txmeshv1.Vote) bool,
) (*txmeshv1.Transaction, error) {
	record, err := s.findBallot(ctx, request)
	if err != nil || done(record.Record) {
		return s.forApprover(ctx, record.Record), err
	}
	key, digest := keyOf(ctx), seal.Digest(record.Record)
	vote := &txmeshv1.Vote{
		Client:   key.Client,
		ApiKeyId: key.ID,
		At:       timestamppb.New(s.Flow.Now()),
		Reason:   units.Printable(strings.TrimSpace(request.GetReason())),
	}
	decide := func(r *lifecycle.Record) bool {
		if done(r) || !s.isOffered(r) || seal.Digest(r) != digest {
			return false
		}
		return lifecycle.Expire(r, s.Flow.Now()) || cast(r, vote)
	}
	if decide(proto.CloneOf(record.Record)) {
		subject := strings.TrimSpace(fmt.Sprintf("%s of %s %s", record.ID(), record.Client, vote.Reason))
		if err := s.Flow.Journal(ctx, s.Flow.Now(), key.String(), action, subject); err != nil {
			return nil, err
		}
		after, err := s.Flow.Apply(ctx, []store.Versioned{record}, decide)
		if err != nil || len(after) == 0 {
			return nil, cmp.Or(err, store.SetAsideError("id", record.ID()))
		}
		record = after[0]
	}
	if !done(record.Record) {
		return nil, fault.New(fault.Precondition, "id", "does not wait for approval; it is %s",
			lifecycle.Name(record.Transaction.State))
	}
	return s.forApprover(ctx, record.Record), nil
}

// forApprover leaves out the lanes, which would name the client's other transactions. It names the client, so that no
// program submits the request again as its own.
func (s approvalService) forApprover(ctx context.Context, r *lifecycle.Record) *txmeshv1.Transaction {
	if r == nil {
		return nil
	}
	tx := explain.Transaction(r, explain.Situation{}, s.Decoders[r.Transaction.Chain])
	if r.Client != clientOf(ctx) {
		tx.Client = r.Client
	}
	return tx
}

// findBallot returns the record that the caller may answer for. One that never needed approval does not exist for it.
func (s approvalService) findBallot(ctx context.Context, request ballot) (none store.Versioned, _ error) {
	if reason := request.GetReason(); len(reason) > maxReasonBytes || !utf8.ValidString(reason) {
		return none, fault.New(fault.Invalid, "reason", "must be UTF-8, of at most %d bytes", maxReasonBytes)
	}
	notFound := fault.New(fault.NotFound, "id", "no transaction that needs approval has it")
	id := strings.ToLower(strings.TrimSpace(request.GetId()))
	if !queue.ValidID.MatchString(id) {
		return none, notFound
	}
	records, err := s.Flow.Read(ctx, []string{id}, true)
	if err != nil {
		return none, err
	}
	record, digest := records[0], strings.ToLower(strings.TrimSpace(request.GetDigest()))
	switch {
	case record.GetTransaction().GetApproval() == nil:
		return none, notFound
	case record.Client == clientOf(ctx):
		return none, fault.New(fault.Forbidden, "id", "is your own client's; another client must answer for it")
	case digest != "" && digest != seal.Digest(record.Record):
		return none, fault.New(fault.Conflict, "digest", "is not that of the transaction's request")
	case !s.Flow.May(lifecycle.ChangeRequests, record.Transaction.Chain), lifecycle.Doubtful(record.Record):
		return none, fault.New(fault.Precondition, "id",
			"may have been paid already; the mesh was restored from a backup, and its operator has yet to find out")
	}
	return record, nil
}
