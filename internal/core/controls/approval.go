package controls

import (
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/seal"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// ApprovalRule has requests that move more than some whole tokens wait for approvers.
type ApprovalRule struct {
	Name, Token string
	// Chains is empty for all.
	Chains    []string
	Above     decimal.Decimal
	Approvers uint32
	// ExpireAfter is 0 for never.
	ExpireAfter time.Duration
}

// Need returns what the strictest of the rules ask of a record, and the approvals of it that count.
func (r *Rules) Need(record *lifecycle.Record, e *Effect, seals *seal.Ring) (need lifecycle.Need) {
	for _, rule := range r.Approvals {
		total, unreadable := e.total(rule.Token)
		here := len(rule.Chains) == 0 || slices.Contains(rule.Chains, record.Transaction.Chain)
		if !ByClient(record) || !here || (!unreadable && !total.GreaterThan(rule.Above)) {
			continue
		}
		if rule.Approvers > need.Approvers {
			need.Rule, need.Approvers = rule.Name, rule.Approvers
		}
		if rule.ExpireAfter > 0 && (need.Within == 0 || rule.ExpireAfter < need.Within) {
			need.Within = rule.ExpireAfter
		}
	}
	if need.Approvers > 0 {
		need.Digest, need.Given = seal.Digest(record), Approvals(record, seals)
	}
	return need
}

// Approvals returns those of a record that count: sealed for its exact request, one for each client, and none its own.
func Approvals(record *lifecycle.Record, seals *seal.Ring) (votes []*txmeshv1.Vote) {
	seen := map[string]bool{record.Client: true}
	for _, vote := range record.Transaction.Approval.GetApprovals() {
		if !seen[vote.Client] && seals.TrustsApproval(record, vote.Client) {
			votes = append(votes, vote)
		}
		seen[vote.Client] = true
	}
	return votes
}
