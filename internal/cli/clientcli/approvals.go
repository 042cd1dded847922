package clientcli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/client"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const approverHelp = "\nIt needs the scope approve, and a key of another client than the submitter."

func approvalsCommand() *cobra.Command {
	return connected(&cobra.Command{
		Use:   "approvals",
		Short: "List every client's transactions that wait for approval",
		Long: "List every client's transactions that wait for approval, oldest first.\n" +
			"It needs the scope approve.",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		Example:           "  txmesh approvals",
	}, func(r *run) error {
		rows := [][]string{{"ID", "CREATED", "CLIENT", "CHAIN", "APPROVED", "EFFECT"}}
		for pending, err := range r.mesh.Approvals(r.ctx) {
			if err != nil {
				return err
			}
			if r.json {
				r.show(pending)
				continue
			}
			tx := pending.Transaction
			rows = append(rows, []string{
				tx.Id, when(tx.CreatedAt), pending.Client, tx.Chain, describeApproval(tx.Approval),
				strings.Join(pending.Effects, "; "),
			})
		}
		if !r.json {
			r.table(rows)
		}
		return nil
	})
}

func describeApproval(approval *txmeshv1.Approval) string {
	if approval == nil {
		return ""
	}
	var approvers []string
	for _, vote := range approval.Approvals {
		approvers = append(approvers, vote.Client)
	}
	return fmt.Sprintf("%d of %d%s", len(approvers), approval.Required, with(", by ", strings.Join(approvers, ", ")))
}

func approveCommand() *cobra.Command {
	return voteCommand("approve", "Approve another client's transaction",
		func(r *run, digest, reason string) (*client.Transaction, error) {
			return r.mesh.Approve(r.ctx, &txmeshv1.ApproveTransactionRequest{Id: r.args[0], Digest: digest, Reason: reason})
		})
}

func rejectCommand() *cobra.Command {
	return voteCommand("reject", "End another client's transaction that waits for approval",
		func(r *run, digest, reason string) (*client.Transaction, error) {
			return r.mesh.Reject(r.ctx, &txmeshv1.RejectTransactionRequest{Id: r.args[0], Digest: digest, Reason: reason})
		})
}

func voteCommand(
	verb, short string, vote func(r *run, digest, reason string) (*client.Transaction, error),
) *cobra.Command {
	command := &cobra.Command{
		Use:               verb + " ID",
		Short:             short,
		Long:              short + "." + approverHelp,
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		Example:           "  txmesh " + verb + " " + someID + " --reason 'ticket 4711'",
	}
	reason := command.Flags().String("reason", "", "a `TEXT` for the submitter and the audit log")
	digest := command.Flags().String("digest", "", "fail unless the request has this `HASH` as its approval.digest")
	return connected(command, func(r *run) error {
		tx, err := vote(r, *digest, *reason)
		if err == nil {
			r.show(tx, describeTransaction(tx))
		}
		return err
	})
}
