package deposits_test

import (
	"testing"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/deposits"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func TestARepeatWithASmallerAmountFreesNothing(t *testing.T) {
	b := bustest.Start(t)
	s := b.Following()
	d := deposits.Deposits{
		Flow:    &flow.Flow{Store: s},
		Books:   archive.New(s, b.Records, nil),
		Watches: map[string]*config.Watch{"wallets": {Clients: []string{"acme"}}},
	}
	deposit := &txmeshv1.Deposit{
		Watch: "wallets", Chain: "alpha", Contract: bustest.Address(1), To: bustest.Address(2), Hash: bustest.Hash(1),
		Amount: "25", BaseUnits: "25",
	}
	deposit.Id = deposits.ID(deposit, 0)
	stored := &recordpb.DepositRecord{Deposit: deposit}
	bustest.Check(t, d.Add(t.Context(), []*recordpb.DepositRecord{stored}))
	for _, amount := range []string{"20", "1"} {
		redeem := &txmeshv1.Redeem{From: deposit.To, Amount: amount, Deposit: deposit.Id}
		claim, err := d.Claim(t.Context(), &lifecycle.Record{
			Client: "acme",
			Token:  &recordpb.TokenMove{Contract: deposit.Contract, Amount: amount},
			Transaction: &txmeshv1.Transaction{Id: bustest.ID(1), Chain: "alpha", Request: &txmeshv1.SubmitTransactionRequest{
				Action: &txmeshv1.SubmitTransactionRequest_Redeem{Redeem: redeem},
			}},
		})
		bustest.Check(t, err)
		bustest.Check(t, s.PutAll(t.Context(), claim))
	}
	shown, err := d.Show(t.Context(), stored)
	if err != nil || shown[0].Remaining != "5" {
		t.Fatalf("got %v, %v; want 5 remaining", shown, err)
	}
}
