package seal_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/seal"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	alice, bob, token, messenger = "0xA", "0xB", "0xT", "0xM"
	process                      = "0x7c39d130"
	treasury, worker, retired    = "0x1", "0x2", "0x3"
	transferCall, burnCall       = "transfer(address,uint256)", "burnFrom(address,uint256)"
)

var keys = seal.Derive([]byte("tests"))

func ringOf(t *testing.T, keys seal.Keys, mesh string, chainID uint64) *seal.Ring {
	t.Helper()
	ring, err := seal.NewRing(keys, mesh, map[string]uint64{"alpha": chainID, "beta": 2})
	if err != nil {
		t.Fatal(err)
	}
	return ring
}

func accept(id, client string, request *txmeshv1.SubmitTransactionRequest) *recordpb.Record {
	request.Chain = "alpha"
	return lifecycle.Accept(id, client, request, time.Unix(0, 0))
}

func issue() *recordpb.Record {
	action := &txmeshv1.Issue{Token: "USD", To: alice, Amount: "5", BankAccount: "account"}
	r := accept("one", "shop", &txmeshv1.SubmitTransactionRequest{
		Action:   &txmeshv1.SubmitTransactionRequest_Issue{Issue: action},
		Metadata: map[string]string{"b": "2", "a": "1"},
	})
	r.Token = &recordpb.TokenMove{Contract: token, Amount: "500", Function: "mint(address,uint256)"}
	r.Leg = &recordpb.Leg{Cents: 500, Decimals: 2, UndoFunction: burnCall}
	return r
}

func call(client, signer, to, value, data string) *recordpb.Record {
	action := &txmeshv1.SubmitTransactionRequest_Call{Call: &txmeshv1.Call{To: to, Value: value, Data: data}}
	return accept("two", client, &txmeshv1.SubmitTransactionRequest{Signer: signer, Action: action})
}

func burn(parent *recordpb.Record, from, amount string) *recordpb.Record {
	action := &txmeshv1.SubmitTransactionRequest_Redeem{Redeem: &txmeshv1.Redeem{Token: "USD", From: from}}
	r := accept(lifecycle.LinkedID(parent), parent.Client, &txmeshv1.SubmitTransactionRequest{Action: action})
	r.Transaction.ParentId = parent.Transaction.Id
	r.Token = &recordpb.TokenMove{Contract: token, Amount: amount, Function: burnCall}
	return r
}

func sweep(to, function string) *recordpb.Record {
	action := &txmeshv1.SubmitTransactionRequest_Transfer{Transfer: &txmeshv1.Transfer{From: retired, To: to}}
	r := accept("three", lifecycle.MeshClient, &txmeshv1.SubmitTransactionRequest{Signer: retired, Action: action})
	r.Token = &recordpb.TokenMove{Contract: token, Amount: "1", Function: function}
	return r
}

func filler(to, value string) *recordpb.Record {
	r := call(lifecycle.MeshClient, worker, to, value, "")
	r.Filler = true
	return r
}

// A stored seal must hold in every later release.
func TestASealIsPinned(t *testing.T) {
	r := issue()
	ringOf(t, keys, "mesh", 1).As(seal.Gateway).SealRecord(r)
	got := fmt.Sprintf("%s %x", seal.Digest(r), r.Seal[:17])
	const want = "265c9edb568c386f52c6791b9a1ab492e45c8a2d1b3be1a5483055364b0cde3c 01b51b0b5f9f83a8f1ac885865dca7b4a0"
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestASealHoldsForOneRequestOfOneMeshOnOneChain(t *testing.T) {
	ring, sealed := ringOf(t, keys, "mesh", 1), issue()
	ring.As(seal.Gateway).SealRecord(sealed)
	lifecycle.Hold(sealed, recordpb.Hold_HOLD_NO_FUNDS, "its state is no part of it")
	if err := ring.Vouch(sealed, seal.Context{}); err != nil {
		t.Fatal(err)
	}
	for name, other := range map[string]*seal.Ring{
		"another mesh":     ringOf(t, keys, "other", 1),
		"another chain id": ringOf(t, keys, "mesh", 5),
		"other keys":       ringOf(t, seal.Derive([]byte("other")), "mesh", 1),
	} {
		if other.Vouch(sealed, seal.Context{}) == nil {
			t.Errorf("it holds with %s", name)
		}
	}
	for name, alter := range map[string]func(*recordpb.Record){
		"id":         func(r *recordpb.Record) { r.Transaction.Id = "other" },
		"client":     func(r *recordpb.Record) { r.Client = "other" },
		"chain":      func(r *recordpb.Record) { r.Transaction.Chain = "beta" },
		"recipient":  func(r *recordpb.Record) { r.Transaction.Request.GetIssue().To = bob },
		"account":    func(r *recordpb.Record) { r.Transaction.Request.GetIssue().BankAccount = "other" },
		"base units": func(r *recordpb.Record) { r.Token.Amount = "501" },
		"contract":   func(r *recordpb.Record) { r.Token.Contract = bob },
		"function":   func(r *recordpb.Record) { r.Token.Function = transferCall },
		"cents":      func(r *recordpb.Record) { r.Leg.Cents++ },
		"bank leg":   func(r *recordpb.Record) { r.Leg = nil },
		"key":        func(r *recordpb.Record) { r.Pin = treasury },
		"decimals":   func(r *recordpb.Record) { r.Decimals = map[string]uint32{token: 18} },
		"parent":     func(r *recordpb.Record) { r.Transaction.ParentId = "other" },
		"role":       func(r *recordpb.Record) { r.Seal[0] = 0 },
		"length":     func(r *recordpb.Record) { r.Seal = r.Seal[:9] },
		"no role":    func(r *recordpb.Record) { r.Seal[0] = 200 },
		"no seal":    func(r *recordpb.Record) { r.Seal = nil },
	} {
		altered := proto.CloneOf(sealed)
		alter(altered)
		if ring.Vouch(altered, seal.Context{}) == nil {
			t.Errorf("it holds with a change of its %s", name)
		}
	}
}

func TestASealHoldsForTheDepositThatARedeemNames(t *testing.T) {
	ring, r := ringOf(t, keys, "mesh", 1), burn(issue(), alice, "500")
	r.Transaction.ParentId, r.Transaction.Request.GetRedeem().Deposit = "", "first"
	ring.As(seal.Gateway).SealRecord(r)
	before := ring.Vouch(r, seal.Context{})
	r.Transaction.Request.GetRedeem().Deposit = "second"
	if after := ring.Vouch(r, seal.Context{}); before != nil || after == nil {
		t.Errorf("got %v as it was sealed, and %v with another deposit", before, after)
	}
}

func TestAServiceCanSealOnlyItsOwnKinds(t *testing.T) {
	ring, parent := ringOf(t, keys, "mesh", 1), issue()
	ring.As(seal.Gateway).SealRecord(parent)
	around := seal.Context{
		Keys:      []*recordpb.Key{{Address: treasury, Treasury: true}, {Address: worker}, {Address: retired, SweepTo: bob}},
		Transfers: []seal.Transfer{{Contract: token, Function: transferCall}},
		Parent:    parent,
	}
	for _, key := range around.Keys {
		ring.SealKey(key)
	}
	around.Keys = append(around.Keys, &recordpb.Key{Address: alice, Treasury: true, SweepTo: bob})
	const mesh, relayer = lifecycle.MeshClient, lifecycle.RelayerClient
	for name, c := range map[string]struct {
		record *recordpb.Record
		sealer seal.Role
	}{
		"a client's request":               {issue(), seal.Gateway},
		"a top-up":                         {call(mesh, treasury, worker, "1", ""), seal.Orchestrator},
		"a top-up of a planted key":        {call(mesh, treasury, alice, "1", ""), ""},
		"a top-up from a worker":           {call(mesh, worker, retired, "1", ""), ""},
		"a top-up with calldata":           {call(mesh, treasury, worker, "1", "0x01"), ""},
		"a sweep of coins":                 {call(mesh, retired, bob, "1", ""), seal.Orchestrator},
		"a sweep of coins elsewhere":       {call(mesh, retired, alice, "1", ""), ""},
		"a sweep of a planted key":         {call(mesh, alice, bob, "1", ""), ""},
		"a sweep of tokens":                {sweep(bob, transferCall), seal.Orchestrator},
		"a sweep of tokens elsewhere":      {sweep(alice, transferCall), ""},
		"a sweep that mints":               {sweep(bob, "mint(address,uint256)"), ""},
		"a linked burn":                    {burn(parent, alice, "500"), seal.Orchestrator},
		"a linked burn of more":            {burn(parent, alice, "501"), ""},
		"a linked burn of another's":       {burn(parent, bob, "500"), ""},
		"a delivery":                       {call(relayer, "", messenger, "", process), seal.Relayer},
		"a delivery with coins":            {call(relayer, "", messenger, "1", process), ""},
		"a delivery that transfers":        {call(relayer, "", token, "", "0xa9059cbb"), ""},
		"a filler":                         {filler(worker, "0"), seal.Replacer},
		"a filler that pays":               {filler(worker, "1"), ""},
		"a filler that calls someone else": {filler(alice, "0"), ""},
	} {
		for _, role := range seal.Roles {
			ring.As(role).SealRecord(c.record)
			if err := ring.Vouch(c.record, around); (err == nil) != (role == c.sealer || role == seal.Operator) {
				t.Errorf("%s, sealed by the %s: %v", name, role, err)
			}
		}
	}
	around.Parent = issue()
	forged := burn(around.Parent, alice, "500")
	ring.As(seal.Orchestrator).SealRecord(forged)
	if ring.Vouch(forged, around) == nil {
		t.Error("a burn is linked to a parent with no seal")
	}
}

func TestEachValueIsBelievedOnlyFromItsRoles(t *testing.T) {
	ring := ringOf(t, keys, "mesh", 1)
	for _, role := range seal.Roles {
		own, record := ring.As(role), issue()
		apiKey, key := &recordpb.ApiKey{Client: "shop"}, &recordpb.Key{Address: worker}
		account := &recordpb.Account{Shown: &txmeshv1.BankAccount{Id: "account"}}
		message := &recordpb.MessageRecord{Message: &txmeshv1.Message{Id: "message"}}
		record.Try = &recordpb.Try{Screening: new(recordpb.Screening)}
		deposit := &recordpb.DepositRecord{Deposit: &txmeshv1.Deposit{Id: "deposit", Amount: "1"}}
		own.SealDeposit(deposit)
		own.SealAPIKey("hash", apiKey)
		own.SealKey(key)
		own.SealAccount("shop", account)
		own.SealMessage(message)
		own.SealScreening(record, record.Try)
		record.ApprovalSeals = map[string][]byte{"officer": own.SealApproval(record, "officer")}
		for name, c := range map[string]struct {
			believed bool
			from     []seal.Role
		}{
			"an API key":             {ring.TrustsAPIKey("hash", apiKey), nil},
			"a signing key":          {ring.TrustsKey(key), nil},
			"a bank account":         {ring.TrustsAccount("shop", "account", account), []seal.Role{"gateway", "orchestrator"}},
			"a message":              {ring.TrustsMessage(message), []seal.Role{seal.Relayer}},
			"a deposit":              {ring.TrustsDeposit(deposit), []seal.Role{seal.Relayer}},
			"an answer of an oracle": {ring.TrustsScreening(record), []seal.Role{seal.Orchestrator}},
			"an approval":            {ring.TrustsApproval(record, "officer"), []seal.Role{seal.Gateway}},
		} {
			if c.believed != (role == seal.Operator || slices.Contains(c.from, role)) {
				t.Errorf("%s from the %s: believed is %v", name, role, c.believed)
			}
		}
		record.Token.Amount, deposit.Deposit.Amount = "501", "2"
		if ring.TrustsDeposit(deposit) || ring.TrustsAPIKey("other", apiKey) ||
			ring.TrustsAccount("other", "account", account) ||
			ring.TrustsApproval(record, "officer") || ring.TrustsScreening(record) {
			t.Errorf("a seal of the %s holds for something else", role)
		}
	}
}

func TestAServiceGetsOnlyItsOwnPrivateKey(t *testing.T) {
	ring := ringOf(t, keys.Of("signer", "relayer"), "mesh", 1)
	for _, role := range seal.Roles {
		if err := ring.As(role).CanSeal(); (err == nil) != (role == seal.Relayer) {
			t.Errorf("the %s: %v", role, err)
		}
	}
	cut := keys.Private[0][:len(keys.Private[0])-4]
	_, err := seal.NewRing(seal.Keys{Private: []string{cut}, Public: keys.Public}, "mesh", nil)
	if err == nil || strings.Contains(err.Error(), cut[len(cut)-8:]) {
		t.Errorf("a key that is cut short: %v", err)
	}
}
