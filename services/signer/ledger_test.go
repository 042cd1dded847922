package signer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/seal"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/custody/marks"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	"github.com/txmesh/txmesh/internal/testing/servicetest"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	tokenManager = "1:TKM:USD:manager"
	beneficiary  = "1:USR:USD:holder"
)

// ledgerRig is a ledger's signer with seals on.
type ledgerRig struct {
	*servicetest.Rig
	t       *testing.T
	signer  *ledgerSigner
	gateway *seal.Ring
	made    int
}

func startLedgerRig(t *testing.T) *ledgerRig {
	files := &keys.P256Files{Keystore: keys.NewKeystore(t.TempDir(), "password", true)}
	custody := keys.P256Custody{"file": func() (keys.Custodian, error) { return files, nil }}
	reference, err := custody.Create(t.Context(), "file")
	bustest.Check(t, err)
	r := &ledgerRig{t: t, Rig: servicetest.Start(t, "chains.book.ledger=universal-ledger",
		"chains.book.endpoints=http://127.0.0.1/projects/p/locations/l/endpoints/e",
		"chains.book.tokens.USD.manager.id="+tokenManager, "chains.book.tokens.USD.manager.key="+reference)}
	settings := r.Config.Ledgers["book"]
	ring, err := seal.NewRing(seal.Derive([]byte("secret")), "mesh", map[string]uint64{"book": settings.ID})
	bustest.Check(t, err)
	r.gateway = ring.As(seal.Gateway)
	own := *r.Flow
	own.Seals = ring
	r.signer = &ledgerSigner{
		gate:   newGate(&own, settings, marks.In(marks.Folder(t.TempDir()))),
		ledger: settings, currencies: settings.Currencies(), keys: newAccountKeys(settings, custody),
	}
	return r
}

// issue has the signer decide a sealed and planned issue of 6 dollars, after a change to it.
func (r *ledgerRig) issue(change func(*lifecycle.Record)) store.Versioned {
	r.t.Helper()
	r.made++
	request := &txmeshv1.SubmitTransactionRequest{
		Chain: "book", IdempotencyKey: fmt.Sprint(r.made), Speed: "standard", MaxRetries: new(uint32(0)),
		Action: &txmeshv1.SubmitTransactionRequest_Issue{Issue: &txmeshv1.Issue{Token: "USD", To: beneficiary, Amount: "6"}},
	}
	record := lifecycle.Accept(bustest.ID(r.made), "shop", request, r.Now())
	record.Ledger, record.Pin = true, tokenManager
	record.Token = &recordpb.TokenMove{Contract: "USD", Amount: "600", Function: ledger.Mint, Account: tokenManager}
	r.gateway.SealRecord(record)
	lifecycle.Plan(record, lifecycle.LedgerTry(tokenManager, uint64(r.made), 1, nil))
	if change != nil {
		change(record)
	}
	batch := r.Batch()
	batch.Create(record)
	won, _, err := batch.Commit(r.t.Context())
	bustest.Check(r.t, err)
	bustest.Check(r.t, r.signer.sign(r.t.Context(), won[0]))
	return r.Stored(r.made)
}

func TestAForgedOrAlteredLedgerRecordSignsNothing(t *testing.T) {
	r := startLedgerRig(t)
	honest := r.issue(nil)
	servicetest.Want(t, "an honest one", honest.Transaction.State, "STATE_SIGNED")
	for name, change := range map[string]func(*lifecycle.Record){
		"no seal":       func(record *lifecycle.Record) { record.Seal = nil },
		"another's":     func(record *lifecycle.Record) { record.Seal = honest.Seal },
		"another payee": func(record *lifecycle.Record) { record.Transaction.Request.GetIssue().To += "2" },
		"more cents":    func(record *lifecycle.Record) { record.Token.Amount = "60000" },
		"a new client":  func(record *lifecycle.Record) { record.Client = "other" },
	} {
		forged := r.issue(change)
		servicetest.Want(t, name, fmt.Sprint(forged.Hold, len(forged.Transaction.Attempts)), "HOLD_SEAL 0")
	}
	// Not even a gateway's seal makes the signer pay other than the request says.
	inflated := r.issue(func(record *lifecycle.Record) {
		record.Token.Amount = "60000"
		r.gateway.SealRecord(record)
	})
	servicetest.Want(t, "sealed with other cents", inflated.Transaction.Failure.GetReason(), "POLICY")

	cancelAt := func(number uint64) store.Versioned {
		return r.issue(func(record *lifecycle.Record) {
			lifecycle.Sign(record, number, ledger.Hash(honest.Try.Signed), honest.Try.Signed, r.Now())
			lifecycle.Cancel(record, r.Now())
			lifecycle.OrderCancellation(record)
		})
	}
	servicetest.Want(t, "attempts at a number that was never signed for", len(cancelAt(50).Transaction.Attempts), "1")
	servicetest.Want(t, "attempts at one that was", len(cancelAt(honest.Try.GetNonce()).Transaction.Attempts), "2")
}

func TestTheSignerHoldsALedgerToTheControls(t *testing.T) {
	r := startLedgerRig(t)
	refused := func(rule string) {
		t.Helper()
		tx := r.issue(nil).Transaction
		if len(tx.Attempts) > 0 || !strings.Contains(tx.Failure.GetDetail(), rule) {
			t.Fatalf("%s does not refuse %v", rule, tx)
		}
	}
	r.Set("controls.clients.shop.tokens.USD.max-amount-per-day=10")
	servicetest.Want(t, "within the limit", r.issue(nil).Transaction.State, "STATE_SIGNED")
	refused("max-amount-per-day")
	// The marks hold when the day in NATS is put back.
	servicetest.Update(r.Rig, store.Spendings, store.ClientName("shop"), func(day *recordpb.Spending) { day.Totals = nil })
	refused("max-amount-per-day")

	r.Set("controls.approvals.large.token=usd", "controls.approvals.large.above=5", "controls.approvals.large.chains=book")
	servicetest.Want(t, "above the threshold", r.issue(nil).Hold, "HOLD_APPROVAL")
	r.Set("controls.clients.shop.allow=" + beneficiary + "2")
	refused("allow: does not have " + beneficiary)
	r.Set("controls.deny=" + beneficiary)
	refused("controls.deny")
}
