package bank_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/custody/keys"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// A change here would undo a return twice, or lock every stored account.
func TestWhatIsStoredOfTheBankKeepsItsForm(t *testing.T) {
	r := lifecycle.Accept(strings.Repeat("a", 32), "client", &txmeshv1.SubmitTransactionRequest{
		Action: &txmeshv1.SubmitTransactionRequest_Issue{Issue: &txmeshv1.Issue{BankAccount: "b"}},
	}, time.Now())
	burn := lifecycle.LinkedID(r)
	r.Transaction.Request.Action = &txmeshv1.SubmitTransactionRequest_Redeem{Redeem: &txmeshv1.Redeem{BankAccount: "b"}}
	const sealed = "password:v1:T23DYBEEPALVMGSBHFDZBGL6HP:VbX5mHLL+Q5XHEnuKnB6lEhJ4PunBvuUjV6K21ZSbixfKOSftA=="
	numbers, _ := keys.NewPasswordCipher("password").Decrypt(t.Context(), sealed)
	wrong, _ := keys.NewPasswordCipher("another").Decrypt(t.Context(), sealed)
	if got, want := fmt.Sprint(burn, " ", lifecycle.LinkedID(r), " ", bank.OrphanName(burn, true), numbers, wrong),
		"050e564d29303b0cb2d8bbc2974e5829 a5566ef0ad09a609fad0c17ba1362a88 050e564d29303b0.debit[123456789] []"; got !=
		want {
		t.Errorf("got %s, want %s", got, want)
	}
}
