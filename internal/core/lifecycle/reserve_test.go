package lifecycle_test

import (
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func TestAnAllowanceIsKeptFromApprovalUntilAMintIsUnderWayAndAgainIfThatReverts(t *testing.T) {
	now := time.Unix(1000, 0)
	issue := &txmeshv1.SubmitTransactionRequest_Issue{Issue: &txmeshv1.Issue{BankAccount: "account"}}
	r := lifecycle.Accept("id", "shop", &txmeshv1.SubmitTransactionRequest{Action: issue}, now)
	kept := func(when string, want bool) {
		t.Helper()
		if lifecycle.Reserves(r) != want {
			t.Errorf("%s: want %t", when, want)
		}
	}
	kept("accepted", false)
	lifecycle.Plan(r, &recordpb.Try{Signer: "minter"})
	lifecycle.Approve(r, now)
	kept("approved", true)
	r.Transaction.State = lifecycle.Mined
	r.Try = &recordpb.Try{Inclusion: &recordpb.Inclusion{Certificate: &txmeshv1.Certificate{Status: 1}}}
	kept("minted", false)
	r.Try.Inclusion.Certificate.Status = 0
	kept("reverted", true)
}
