package ledger_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/ledgerpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func hexOf(text string) string {
	digest := sha256.Sum256([]byte(text))
	return hex.EncodeToString(digest[:])
}

// proofOf has the transaction "tx" at the second of four leaves.
func proofOf(asHex bool) *ledgerpb.ProofOfInclusion {
	parent := func(left, right string) string {
		if children, _ := hex.DecodeString(left + right); !asHex {
			return hexOf(string(children))
		}
		return hexOf(left + right)
	}
	inner := parent(hexOf("sibling"), hexOf("tx"))
	return &ledgerpb.ProofOfInclusion{
		TransactionCertificate: &ledgerpb.TransactionCertificate{
			TransactionDigestHex: strings.ToUpper(hexOf("tx")), RoundId: 7,
			TransactionEffects: new(ledgerpb.TransactionEffects),
			Events:             []*ledgerpb.TransactionEvent{{Type: "mint"}, {Type: strings.Repeat("x", 40_000)}},
		},
		RoundCertificate: &ledgerpb.RoundCertificate{
			RoundId: 7, IsFinalized: true, MerkleTree: &ledgerpb.MerkleTree{RootDigestHex: parent(inner, hexOf("uncle"))},
		},
		PathToRoundRoot: []*ledgerpb.ProofOfInclusion_MerkleTreeNode{
			{LeftChildDigestHex: hexOf("sibling"), RightChildDigestHex: hexOf("tx")},
			{LeftChildDigestHex: inner, RightChildDigestHex: hexOf("uncle")},
		},
	}
}

func TestAProofMustLeadFromTheTransactionToAFinalRoot(t *testing.T) {
	type proof = *ledgerpb.ProofOfInclusion
	for _, asHex := range []bool{false, true} {
		execution, err := ledger.Certify("0x"+hexOf("tx"), proofOf(asHex))
		if err != nil {
			t.Fatal(err)
		}
		c := execution.Certificate
		if !execution.Succeeded() || c.BlockNumber != 7 || len(c.Events) != 1 || c.EventsOmitted != 1 {
			t.Errorf("got %.500v", c)
		}
		for name, damage := range map[string]func(proof){
			"another transaction": func(p proof) { p.TransactionCertificate.TransactionDigestHex = hexOf("sibling") },
			"another round":       func(p proof) { p.RoundCertificate.RoundId++ },
			"a round not final":   func(p proof) { p.RoundCertificate.IsFinalized = false },
			"no outcome":          func(p proof) { p.TransactionCertificate.TransactionEffects = nil },
			"another root":        func(p proof) { p.RoundCertificate.MerkleTree.RootDigestHex = hexOf("root") },
			"no root":             func(p proof) { p.RoundCertificate.MerkleTree = nil },
			"another sibling":     func(p proof) { p.PathToRoundRoot[0].LeftChildDigestHex = hexOf("other") },
			"a path cut short":    func(p proof) { p.PathToRoundRoot = p.PathToRoundRoot[1:] },
			"no path":             func(p proof) { p.PathToRoundRoot = nil },
			"nothing":             func(p proof) { proto.Reset(p) },
		} {
			damaged := proofOf(asHex)
			damage(damaged)
			if _, err := ledger.Certify("0x"+hexOf("tx"), damaged); err == nil {
				t.Errorf("a proof with %s holds", name)
			}
		}
	}
}

func keyOf(account string) *ecdsa.PrivateKey {
	seed := sha256.Sum256([]byte(account))
	key, _ := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed[:])
	return key
}

func sign(account string, digest [32]byte) ([]byte, error) {
	return keyOf(account).Sign(nil, digest[:], crypto.SHA256)
}

func open(t *testing.T, signed []byte) (*ledgerpb.SignedTransaction, *ledgerpb.ClientTransaction) {
	t.Helper()
	outer, tx := new(ledgerpb.SignedTransaction), new(ledgerpb.ClientTransaction)
	if proto.Unmarshal(signed, outer) != nil || proto.Unmarshal(outer.SerializedClientTransaction, tx) != nil {
		t.Fatal("it does not parse")
	}
	return outer, tx
}

func TestThePayerSignsABurnAloneAndInAChain(t *testing.T) {
	burn := ledger.Move{Function: ledger.Burn, Sender: "manager", From: "payer", Amount: 250}
	single, _ := ledger.SignOne(burn, 3, sign)
	outer, tx := open(t, single)
	digest := sha256.Sum256(outer.SerializedClientTransaction)
	if !ecdsa.VerifyASN1(&keyOf("payer").PublicKey, digest[:], outer.OtherSignatures[0]) ||
		tx.GetBurnTransaction().GetBurnAmount().GetValue() != 250 || tx.GetBurnTransaction().GetPayerId() != "payer" {
		t.Errorf("the payer has not signed %v", tx)
	}

	chain, _ := ledger.SignChain("manager", []ledger.Move{burn}, 3, sign)
	outer, tx = open(t, chain)
	own, ofUnit := sha256.Sum256(outer.SerializedClientTransaction), sha256.Sum256(tx.GetChain().Units[0])
	digest = sha256.Sum256(slices.Concat(own[:], ofUnit[:]))
	if !ecdsa.VerifyASN1(&keyOf("payer").PublicKey, digest[:], outer.OtherSignatures[0]) {
		t.Error("the payer has not signed the chain")
	}
	if _, unit := open(t, tx.GetChain().Units[0]); !unit.ChainedUnit || unit.SequenceNumber != 0 {
		t.Errorf("the unit is %v", unit)
	}

	manager := &keyOf("manager").PublicKey
	for _, signed := range [][]byte{single, chain} {
		if !ledger.SignedBy(signed, "manager", 3, manager) || ledger.SignedBy(signed, "manager", 4, manager) ||
			ledger.SignedBy(signed, "payer", 3, manager) || ledger.SignedBy(signed, "manager", 3, &keyOf("payer").PublicKey) {
			t.Errorf("SignedBy misjudges %x", signed)
		}
	}
	if ledger.SignedBy(tx.GetChain().Units[0], "manager", 0, manager) {
		t.Error("a unit passes for a transaction with the number 0")
	}
}

func TestAFailedAttemptFailsItsTransactionOnlyWithProof(t *testing.T) {
	// The manager has the number 4 before round 9, in which it may have minted 5 to the holder.
	state := func(number, issued, holderNumber, balance int64) ledger.Accounts {
		manager := &ledgerpb.TokenManagerDetails{IssuedTokens: &ledgerpb.CurrencyValue{Value: issued}}
		holder := &ledgerpb.UserDetails{Balance: &ledgerpb.CurrencyValue{Value: balance}}
		return ledger.Accounts{
			"manager": {
				SequenceNumber: number, AccountDetails: &ledgerpb.Account_TokenManagerDetails{TokenManagerDetails: manager},
			},
			"holder": {SequenceNumber: holderNumber, AccountDetails: &ledgerpb.Account_UserDetails{UserDetails: holder}},
		}
	}
	failed := func(round uint64, effects bool) []ledger.Execution {
		return []ledger.Execution{{Certificate: &txmeshv1.Certificate{BlockNumber: round}, HasEffects: effects}}
	}
	for name, c := range map[string]struct {
		after    ledger.Accounts
		failures []ledger.Execution
		want     ledger.Verdict
	}{
		"a duplicate beside a hidden success":   {state(5, 5, 0, 5), failed(9, false), ledger.Unproven},
		"the holder has sent it on":             {state(5, 5, 1, 0), failed(9, false), ledger.Unproven},
		"it went on in someone else's chain":    {state(5, 5, 0, 0), failed(9, false), ledger.Unproven},
		"two numbers in one round":              {state(6, 0, 0, 0), failed(9, true), ledger.Unproven},
		"a failure that shows what it spent":    {state(5, 0, 0, 1), failed(9, true), ledger.SpentByFailure},
		"a failure, and the money stands still": {state(5, 0, 0, 0), failed(9, false), ledger.SpentByFailure},
		"a failure, while the holder is busy":   {state(5, 0, 1, 5), failed(9, false), ledger.SpentByFailure},
		"only an older failure":                 {state(5, 0, 0, 0), failed(8, true), ledger.SpentByOther},
	} {
		spending := ledger.Spending{Sender: "manager", Number: 4, Round: 9, Before: state(4, 0, 0, 0), After: c.after}
		mint := ledger.Move{Function: ledger.Mint, Sender: "manager", To: "holder", Amount: 5}
		if got, _ := spending.Judge([]ledger.Move{mint}, c.failures); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
