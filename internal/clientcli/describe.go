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
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/units"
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
	issue, redeem, transfer, call := request.GetIssue(), request.GetRedeem(), request.GetTransfer(), request.GetCall()
	switch {
	case issue != nil:
		return fmt.Sprintf("issue %s %s to %s", issue.Amount, issue.Token, issue.To)
	case redeem != nil:
		return fmt.Sprintf("redeem %s %s from %s", redeem.Amount, redeem.Token, redeem.From)
	case transfer != nil:
		return fmt.Sprintf("transfer %s %s%s to %s", transfer.Amount, transfer.Token, with(" from ", transfer.From), transfer.To)
	case call != nil && call.Value != "0":
		return cmp.Or(with("call ", call.To), "deploy") + " with " + ether(call.Value)
	case call != nil:
		return cmp.Or(with("call ", call.To), "deploy")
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

// describeProgress is a transaction's state, and the last that is known of why.
func describeProgress(tx *client.Transaction) string {
	detail := tx.HeldBy
	if n := len(tx.History); detail == "" && n > 0 {
		detail = tx.History[n-1].Detail
	}
	return lifecycle.Name(tx.State) + with(": ", detail)
}

func describeTransaction(tx *client.Transaction) [][]string {
	certificate, hash, block := tx.Certificate, "", ""
	if n := len(tx.Attempts); n > 0 && !client.Ended(tx) {
		hash = tx.Attempts[n-1].Hash
	}
	if certificate != nil {
		hash, block = certificate.Hash, fmt.Sprint(certificate.BlockNumber)
	}
	rows := facts(
		"id", tx.Id, "state", lifecycle.Name(tx.State), "held by", tx.HeldBy, "failure", describeFailure(tx.Failure),
		"chain", tx.Chain, "request", describeRequest(tx.Request), "key", tx.IdempotencyKey, "metadata", pairs(tx.Request.GetMetadata()),
		"created", when(tx.CreatedAt), "hash", hash, "block", block, "fee", ether(certificate.GetFeePaid()), "contract", certificate.GetContractAddress(),
	)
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
	return rows
}

func describeQuote(quote *txmeshv1.Quote) [][]string {
	outcome, gas := "would succeed", ""
	switch {
	case quote.Existing != nil:
		outcome = fmt.Sprintf("would send nothing: it is transaction %s of %s, %s", quote.Existing.Id, when(quote.Existing.CreatedAt), lifecycle.Name(quote.Existing.State))
	case quote.Failure != nil:
		outcome = "would fail: " + describeFailure(quote.Failure)
	case quote.HeldBy != "":
		outcome = "would wait: " + quote.HeldBy
	}
	if quote.GasLimit > 0 {
		gas = fmt.Sprintf("%d, with a limit of %d", quote.GasEstimate, quote.GasLimit)
	}
	return facts("dry run", outcome, "chain", quote.Request.GetChain(), "request", describeRequest(quote.Request), "signer", quote.Signer,
		"gas", gas, "expected fee", ether(quote.ExpectedFee), "max fee", ether(quote.MaxFee))
}
