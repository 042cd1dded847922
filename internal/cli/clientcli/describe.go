package clientcli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/internal/core/explain"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// facts makes a table of names and values, without those that are empty.
func facts(pairs ...string) [][]string {
	return slices.DeleteFunc(slices.Collect(slices.Chunk(pairs, 2)), func(pair []string) bool { return pair[1] == "" })
}

// with is empty if the value is.
func with(prefix, value string) string {
	if value == "" {
		return ""
	}
	return prefix + value
}

func ether(wei string) string {
	if wei == "" {
		return ""
	}
	return units.Ether(units.Stored(wei))
}

func when(at *timestamppb.Timestamp) string { return at.AsTime().Format(time.RFC3339) }

func pairs(values map[string]string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, name+"="+values[name])
	}
	return strings.Join(parts, ", ")
}

func describeRequest(request *client.Request) string {
	issue := request.GetIssue()
	redeem := request.GetRedeem()
	transfer := request.GetTransfer()
	call := request.GetCall()
	switch {
	case issue != nil:
		return fmt.Sprintf("issue %s %s to %s%s", issue.Amount, issue.Token, issue.To,
			with(", debiting bank account ", issue.BankAccount))
	case redeem != nil:
		return fmt.Sprintf("redeem %s %s from %s%s", redeem.Amount, redeem.Token, redeem.From,
			with(", crediting bank account ", redeem.BankAccount))
	case transfer != nil:
		return fmt.Sprintf("transfer %s %s%s to %s", transfer.Amount, transfer.Token, with(" from ", transfer.From),
			transfer.To)
	case call != nil && call.Value != "0":
		return cmp.Or(with("call ", call.To), "deploy") + " with " + ether(call.Value)
	case call != nil:
		return cmp.Or(with("call ", call.To), "deploy")
	case request.GetSequence() != nil:
		return "sequence of " + counted(len(request.GetSequence().Steps), "step")
	}
	message := request.ProtoReflect()
	if action := message.WhichOneof(message.Descriptor().Oneofs().ByName("action")); action != nil {
		return string(action.Name())
	}
	return "unknown"
}

func describeFailure(failure *txmeshv1.Failure) string {
	return failure.GetReason() + with(": ", failure.GetDetail())
}

func bankStatus(status txmeshv1.BankStatus) string {
	if status == txmeshv1.BankStatus_BANK_STATUS_UNSPECIFIED {
		return ""
	}
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(status.String(), "BANK_STATUS_"), "_", " "))
}

// describeState names the dollars too, since they can be returned after the transaction has succeeded.
func describeState(tx *client.Transaction) string {
	words := lifecycle.Name(tx.State) + with(", bank ", bankStatus(tx.Bank.GetStatus()))
	switch {
	case tx.Outcome.GetCode() == explain.Shortfall:
		return words + ", shortfall"
	case tx.Outcome.GetCode() == explain.Unknown:
		return words + ", may be paid"
	case tx.ParentId != "":
		return words + ", undoes a return"
	}
	return words
}

// describeProgress is a transaction's state, and the last that is known of why.
func describeProgress(tx *client.Transaction) string {
	detail := tx.HeldBy
	if n := len(tx.History); detail == "" && n > 0 {
		detail = tx.History[n-1].Detail
	}
	return describeState(tx) + with(": ", detail)
}

// describeFee is all that its attempts were charged.
func describeFee(tx *client.Transaction) string {
	// A mesh of an earlier release has no total.
	total := cmp.Or(tx.TotalFeePaid, tx.Certificate.GetFeePaid())
	switch {
	case tx.TotalFeeIncomplete:
		return "at least " + ether(total)
	case total == "0" && tx.Certificate.GetFeePaid() == "":
		return ""
	}
	if n := len(tx.Attempts); n > 0 && tx.Attempts[n-1].PackSize > 0 {
		return ether(total) + ", its share in a pack of " + counted(int(tx.Attempts[n-1].PackSize), "request")
	}
	return ether(total)
}

// undoLabels name the linked transaction by how far it has undone a return.
var undoLabels = map[string]string{
	"":                    "linked",
	explain.UndonePending: "being undone by",
	explain.UndoneWhole:   "undone by",
	explain.UndonePart:    "partly undone by",
	explain.UndoneNone:    "not undone by",
}

func describeCall(call *txmeshv1.DecodedCall) string {
	words := cmp.Or(call.Function, "no function") + with(" with ", pairs(call.Args))
	return words + with(", at ", call.To) + ", sending " + ether(cmp.Or(call.Value, "0"))
}

func describeTransaction(tx *client.Transaction) [][]string {
	certificate, hash, block := tx.Certificate, "", ""
	if n := len(tx.Attempts); n > 0 && !client.Ended(tx) {
		hash = tx.Attempts[n-1].Hash
	}
	if certificate != nil {
		hash = certificate.Hash
		block = fmt.Sprint(certificate.BlockNumber)
	}
	if certificate.GetOfCancellation() {
		hash += " (of the cancellation)"
	}
	round := ""
	if certificate.GetLedger() != nil {
		round, block = block, ""
	}
	rows := facts(
		"id", tx.Id,
		"client", tx.Client,
		"state", lifecycle.Name(tx.State),
		"held by", tx.HeldBy,
		"hold", tx.Hold.GetCode(),
		"approved", describeApproval(tx.Approval),
		"failure", describeFailure(tx.Failure),
		"kind", tx.Failure.GetKind(),
		"chain", tx.Chain,
		"request", describeRequest(tx.Request),
		"outcome", tx.Outcome.GetSummary(),
		"key", tx.IdempotencyKey,
		"metadata", pairs(tx.Request.GetMetadata()),
		"created", when(tx.CreatedAt),
		"hash", hash,
		"block", block,
		"round", round,
		"fee", describeFee(tx),
		"contract", certificate.GetContractAddress(),
		"after", strings.Join(tx.Request.GetAfter(), ", "),
		"undoes", tx.ParentId,
		"deposit", tx.Request.GetRedeem().GetDeposit(),
	)
	for _, call := range tx.Calls {
		if call.Function != "" || tx.Request.GetRaw() != nil {
			rows = append(rows, []string{"calls", describeCall(call)})
		}
	}
	for _, entry := range tx.Request.GetCall().GetAccessList() {
		rows = append(rows, []string{"access list", entry.Address + ", " + counted(len(entry.StorageKeys), "key")})
	}
	if tx.Request.GetSequence() != nil {
		for i, part := range token.Parts(tx.Request) {
			rows = append(rows, []string{fmt.Sprint("step ", i+1), describeRequest(part)})
		}
	}
	if leg := tx.Bank; leg != nil {
		holdEnds := ""
		if leg.SettlesAt != nil {
			holdEnds = when(leg.SettlesAt)
		}
		rows = append(rows, facts(
			"bank", bankStatus(leg.Status),
			"trace number", leg.TraceNumber,
			"hold ends", holdEnds,
			"return", leg.ReturnCode+with(" ", leg.ReturnReason),
			undoLabels[leg.Undone], leg.LinkedId,
			"shortfall", with("$", leg.Shortfall),
			"dollars held by", leg.HeldBy,
		)...)
	}
	for _, event := range certificate.GetEvents() {
		rows = append(rows, []string{"event", cmp.Or(event.Name, "unknown") + "(" + pairs(event.Args) + ")"})
	}
	return rows
}

func describeHistory(tx *client.Transaction) [][]string {
	rows := [][]string{{"TIME", "STATE", "DETAIL"}}
	for _, step := range tx.History {
		rows = append(rows, []string{when(step.At), lifecycle.Name(step.State), step.Detail})
	}
	for _, step := range tx.Bank.GetHistory() {
		rows = append(rows, []string{when(step.At), "bank " + bankStatus(step.Status), step.Detail})
	}
	slices.SortStableFunc(rows[1:], func(a, b []string) int { return cmp.Compare(a[0], b[0]) })
	return rows
}

func describeQuote(quote *txmeshv1.Quote) [][]string {
	outcome, gas := "would succeed", ""
	switch {
	case quote.Existing != nil:
		outcome = fmt.Sprintf("would send nothing: it is transaction %s of %s, %s", quote.Existing.Id,
			when(quote.Existing.CreatedAt), lifecycle.Name(quote.Existing.State))
	case quote.Failure != nil && quote.HeldBy != "":
		outcome = "would fail as things stand: " + describeFailure(quote.Failure) + "; but " + quote.HeldBy
	case quote.Failure != nil:
		outcome = "would fail: " + describeFailure(quote.Failure)
	case quote.HeldBy != "":
		outcome = "would wait: " + quote.HeldBy
	}
	if quote.GasLimit > 0 {
		gas = fmt.Sprintf("%d, with a limit of %d", quote.GasEstimate, quote.GasLimit)
	}
	return facts(
		"dry run", outcome,
		"chain", quote.Request.GetChain(),
		"request", describeRequest(quote.Request),
		"signer", quote.Signer,
		"gas", gas,
		"expected fee", ether(quote.ExpectedFee),
		"max fee", ether(quote.MaxFee),
	)
}
