package client

import (
	"context"
	"iter"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func approvals(g *gateway) txmeshv1.ApprovalServiceClient {
	return txmeshv1.NewApprovalServiceClient(g.conn)
}

// Approvals yields every client's transactions that wait for approval, oldest first. It needs the scope approve.
func (c *Client) Approvals(ctx context.Context) iter.Seq2[*txmeshv1.PendingApproval, error] {
	return func(yield func(*txmeshv1.PendingApproval, error) bool) {
		request := new(txmeshv1.ListApprovalsRequest)
		for more := true; more; more = request.PageToken != "" {
			page, err := unary(ctx, c, false, approvals, txmeshv1.ApprovalServiceClient.ListApprovals, request)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, pending := range page.Approvals {
				if !yield(pending, nil) {
					return
				}
			}
			request.PageToken = page.NextPageToken
		}
	}
}

// Approve adds this client to the approvers of another's transaction. A repeat changes nothing.
func (c *Client) Approve(ctx context.Context, request *txmeshv1.ApproveTransactionRequest) (*Transaction, error) {
	return unary(ctx, c, true, approvals, txmeshv1.ApprovalServiceClient.ApproveTransaction, request)
}

// Reject ends another client's transaction that waits for approval.
func (c *Client) Reject(ctx context.Context, request *txmeshv1.RejectTransactionRequest) (*Transaction, error) {
	return unary(ctx, c, true, approvals, txmeshv1.ApprovalServiceClient.RejectTransaction, request)
}
