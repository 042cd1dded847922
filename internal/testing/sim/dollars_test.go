package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const client = "client"

func (w *world) configureBank(all *config.Config) {
	b := &all.Bank
	b.RoutingNumber, b.CompanyID, b.CompanyName, b.Outbox, b.Inbox = "991000012", "1000000001", "model", "out", "in"
	b.TimeZone = "UTC"
	b.SimulatedDay = bankingDay
	b.HoldDays = 1
	b.PollInterval = pick(w, []time.Duration{
		time.Second, 5 * time.Second,
	})
	b.AcknowledgedBy = pick(w, []string{config.ByPickup, config.ByPickup, config.ByFile, config.ByOperator})
	all.Chains[chainName].Tokens[tokenName].Dollars = true
	w.bank = &modelBank{w: w, settings: b, staged: map[string][]byte{}}
	w.note("a bank, acknowledged by %s", b.AcknowledgedBy)
}

// openAccounts registers one number twice, as clients do.
func (w *world) openAccounts() {
	for i, number := range []string{"10001", "20002", "20002"} {
		request := &txmeshv1.CreateBankAccountRequest{
			RoutingNumber: "991000012", AccountNumber: number, Holder: "a", IdempotencyKey: fmt.Sprint(i),
		}
		ciphers := bank.Ciphers{Numbers: cipher{}, Holders: cipher{}}
		account, err := bank.Accounts{Flow: w.operator.Flow, Ciphers: ciphers, Client: client}.Register(context.Background(),
			request)
		must(err)
		w.accounts = append(w.accounts, account.Id)
	}
	w.operator.attend()
}

func (w *world) makeDollarAction(r *request) {
	holder, amount, account := pick(w, holders).hex, pick(w, []string{"0.25", "6", "6"}), pick(w, w.accounts)
	r.Action = &txmeshv1.SubmitTransactionRequest_Issue{
		Issue: &txmeshv1.Issue{Token: tokenName, To: holder, Amount: amount, BankAccount: account},
	}
	if w.chance(0.35) {
		r.Action = &txmeshv1.SubmitTransactionRequest_Redeem{
			Redeem: &txmeshv1.Redeem{Token: tokenName, From: holder, Amount: amount, BankAccount: account},
		}
	}
}

// stopped reports whether a stop holds, and the step that is running began with a view that showed it.
func (wt *witness) stopped(kinds ...fault) (fault, bool) {
	for _, kind := range kinds {
		if at, t := wt.stops[kind], wt.w.running; at != 0 && t != nil && at <= t.stepFrom {
			return kind, true
		}
	}
	return "", false
}

func (wt *witness) checkMayTransact(signer, deed string) {
	kinds := []fault{pausedChain, haltedChain, restoredChain}
	if signer == wt.w.signers[0].hex {
		kinds = append(kinds, pausedKey)
	}
	if kind, stopped := wt.stopped(kinds...); stopped {
		wt.w.fail("%s %s, under this stop: %s", signer, deed, kind)
	}
}

func (wt *witness) checkMayMove(id string, debit bool, deed string) {
	kinds := []fault{pausedBank, haltedChain, restoredChain}
	if !debit {
		kinds = append(kinds, pausedChain)
	}
	if kind, stopped := wt.stopped(kinds...); stopped {
		wt.w.fail("guarantee 10: an entry of %s %s, under this stop: %s", id, deed, kind)
	}
}

func (wt *witness) handedOver(file *sentFile) {
	if wt.w.bank.took(file.name) != nil || wt.w.bank.inOutbox(file.name) >= 0 {
		wt.w.fail("guarantee 10: %s reaches the bank twice", file.name)
	}
	for _, entry := range file.entries {
		wt.checkMayMove(entry.ID, entry.Cents > 0, "goes to the bank")
	}
}

// checkDollars holds a write to a record with a bank leg against what the bank has done.
func (wt *witness) checkDollars(old, r *recordpb.Record) {
	id, issue := r.Transaction.Id, r.Transaction.Request.GetIssue() != nil
	wt.checkEntry(id, old.GetLeg().GetMain(), r.Leg.Main, issue)
	wt.checkEntry(id, old.GetLeg().GetRefund(), r.Leg.Refund, false)
	debit := r.Leg.Main
	collected := debit.GetSettled() && debit.ReturnCode == ""
	if r.Leg.Refund != nil && old.Leg.Refund == nil && (!collected || wt.rejected(debit)) {
		wt.w.fail("guarantee 10: %s is refunded, and its debit is known not to be collected", id)
	}
	takesNonce := len(old.GetTry().GetSigned()) == 0 && len(r.Try.GetSigned()) > 0
	if issue && takesNonce && !collected {
		wt.w.fail("guarantee 10: the mint of %s is signed, and its debit is not collected", id)
	}
}

// rejected reports whether an operator has rejected an entry's file.
func (wt *witness) rejected(entry *recordpb.Entry) bool {
	file, err := bank.FetchFile(context.Background(), wt.store, entry.File)
	must(err)
	return file.Value.Shown.State == bank.Rejected
}

func (wt *witness) checkEntry(id string, old, entry *recordpb.Entry, debit bool) {
	if entry == nil {
		return
	}
	w, atBank := wt.w, wt.w.bank.entry(entry.Trace)
	if old == nil {
		wt.checkMayMove(id, debit, "is put in a file")
	}
	if entry.SettlesAt != nil && (atBank == nil || !atBank.file.vouched) {
		w.fail("guarantee 10: the hold of %s runs, and nothing shows that the bank has its file", id)
		return
	}
	if !entry.Settled || old.GetSettled() {
		return
	}
	// The hold's end is by the clock of whoever ended it.
	if atBank.Returned && epoch.Add(atBank.answeredAt+maxSkew).Before(entry.SettlesAt.AsTime()) {
		w.fail("guarantee 10: the hold of %s ends, and its return has been in the inbox since %.3fs", id,
			atBank.answeredAt.Seconds())
	}
	if kind, stopped := wt.stopped(pausedBank, restoredChain); stopped || wt.rejected(entry) {
		w.fail("guarantee 10: the hold of %s ends, and its file is rejected or there is this stop: %s", id, kind)
	}
}

// bankGaveCause reports whether the bank has done something for which an issue may fail.
func (wt *witness) bankGaveCause(tx *txmeshv1.Transaction) bool {
	return slices.ContainsFunc(wt.w.bank.taken, func(file *sentFile) bool {
		return slices.ContainsFunc(file.entries, func(entry *bankEntry) bool {
			if tx.Failure.Reason == "ACCOUNT_CLOSED" {
				return entry.Returned
			}
			return strings.HasPrefix(tx.Id, entry.ID) && (entry.Returned || file.rejected)
		})
	})
}

// dollarsAtRest reports whether the bank has no more to say, and the mesh has heard it all and has no more to do.
func (w *world) dollarsAtRest() bool {
	if w.bank == nil {
		return true
	}
	busy := w.bank.awaited > 0 || len(bank.Legs.All(w.witness.store.View)) > 0
	if busy || w.bank.heard != len(w.bank.inbox) {
		w.bank.heard, w.bank.quietSince = len(w.bank.inbox), w.now
	}
	return w.now-w.bank.quietSince > 2*w.bank.settings.PollInterval+3*time.Second &&
		w.now > w.quietAt+w.bank.settings.PollInterval
}
