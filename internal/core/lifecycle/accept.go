package lifecycle

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// KeyID derives a transaction's id from its client and idempotency key. The derivations here are part of
// the stored format: a change would pay every repeated request again.
func KeyID(client, key string) string { return derive("key", client, key) }

// RawID derives the id of client-signed bytes from their hash.
func RawID(hash string) string { return derive("raw", hash) }

func derive(parts ...string) string {
	digest := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(digest, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

// Accept makes the record of a request that is valid and in its normal form.
func Accept(id, client string, request *txmeshv1.SubmitTransactionRequest, now time.Time) *Record {
	r := &Record{Client: client, Pin: request.Signer, Transaction: &txmeshv1.Transaction{
		Id:             id,
		Chain:          request.Chain,
		IdempotencyKey: request.IdempotencyKey,
		Request:        request,
		TotalFeePaid:   "0",
	}}
	r.Awaited = slices.Clone(request.After)
	if BankAccount(request) != "" {
		r.Leg = new(recordpb.Leg)
		r.Transaction.Bank = new(txmeshv1.BankLeg)
		note(r, txmeshv1.BankStatus_BANK_STATUS_PENDING, now, "")
	}
	proceed(r, now, "accepted")
	return r
}

// SameMeaning reports whether a request in its normal form repeats the record's.
func SameMeaning(r *Record, request *txmeshv1.SubmitTransactionRequest) bool {
	stored := r.GetTransaction().GetRequest()
	if stored.GetRaw() != nil {
		return stored.GetRaw().GetData() == request.GetRaw().GetData()
	}
	// The settings may spell a token in another letter case by now.
	return proto.Equal(stored, request) || proto.Equal(upperTokens(stored), upperTokens(request))
}

func upperTokens(request *txmeshv1.SubmitTransactionRequest) *txmeshv1.SubmitTransactionRequest {
	request = proto.CloneOf(request)
	for _, part := range token.Parts(request) {
		if _, name := TokenOf(part); name != nil {
			*name = strings.ToUpper(*name)
		}
	}
	return request
}

// TokenOf returns a token action's name and its token field. For another action that is nil.
func TokenOf(request *txmeshv1.SubmitTransactionRequest) (action string, name *string) {
	switch {
	case request.GetIssue() != nil:
		return "issue", &request.GetIssue().Token
	case request.GetRedeem() != nil:
		return "redeem", &request.GetRedeem().Token
	case request.GetTransfer() != nil:
		return "transfer", &request.GetTransfer().Token
	}
	return "", nil
}

// Filler makes the record that spends a nonce which nothing else holds, and which holds up blocked.
func Filler(blocked *Record, nonce, fromBlock uint64, order *recordpb.Order, now time.Time) *Record {
	signer := blocked.Try.Signer
	r := Accept(derive("filler", blocked.Transaction.Id, signer, fmt.Sprint(nonce)), MeshClient,
		&txmeshv1.SubmitTransactionRequest{
			Chain:  blocked.Transaction.Chain,
			Signer: signer,
			Action: &txmeshv1.SubmitTransactionRequest_Call{Call: &txmeshv1.Call{To: signer, Value: "0"}},
		}, now)
	r.Filler = true
	Plan(r, &recordpb.Try{Signer: signer, Nonce: &nonce, To: signer, FromBlock: fromBlock, Order: order})
	return r
}
