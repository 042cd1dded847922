package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func restSpelling(t *testing.T, s *stack) {
	alice := rig.Fresh()
	request := rig.Issue(alice, "1.5")
	body := fmt.Sprintf(
		`{"chain": "alpha", "maxRetries": 2, "metadata": {"a": "<b>"}, "issue": {"token": "demo", "to": "0x%X", "amount": " 1.50"}}`, alice[:])
	response := s.REST(http.MethodPost, "/v1/transactions", body, "Idempotency-Key", request.IdempotencyKey)
	equal(t, response.Text, response.Status, http.StatusOK)
	id := response.JSON["id"].(string)
	s.Claim(request, id)
	s.Succeed(id)
	contains(t, s.REST(http.MethodGet, "/v1/transactions/"+id, "").Text, `"STATE_SUCCEEDED"`, `"sent_at_block"`,
		`"nonce"`, `"block_hash"`, `"block_number"`, `"history"`, `"<b>"`)
	equal(t, "by its key", s.REST(http.MethodGet, "/v1/transactions:lookup?idempotencyKey="+request.IdempotencyKey,
		"").JSON["id"], any(id))
	equal(t, "an unknown id", s.REST(http.MethodGet, "/v1/transactions/"+strings.Repeat("0", 32), "").Status,
		http.StatusNotFound)
	equal(t, "a subject as an id", s.REST(http.MethodGet, "/v1/transactions/%3E", "").Status, http.StatusNotFound)
	equal(t, "alice", s.Token.Read("balanceOf", alice), 1_500_000)
}

func repeatsPayOnce(t *testing.T, s *stack) {
	alice := rig.Fresh()
	request := rig.Issue(alice, "1.0")
	request.IdempotencyKey += " *.> \r\n"
	id := s.Submit(request)
	respelt := proto.CloneOf(request)
	respelt.GetIssue().Amount, respelt.GetIssue().To = "1", strings.ToLower(alice.Hex())
	equal(t, "while it is live", s.Submit(respelt), id)
	s.Succeed(id)
	equal(t, "after its end", s.Submit(request), id)

	other := proto.CloneOf(request)
	other.GetIssue().Amount = "2"
	_, err := s.API.SubmitTransaction(s.Context(), other)
	equal(t, "another meaning", status.Code(err), codes.AlreadyExists)
	body := fmt.Sprintf(
		`{"chain": "alpha", "idempotency_key": %q, "issue": {"token": "DEMO", "to": "%s", "amount": "2"}}`,
		request.IdempotencyKey, alice)
	equal(t, "over REST", s.REST(http.MethodPost, "/v1/transactions", body).Status, http.StatusConflict)
	equal(t, "alice", s.Token.Read("balanceOf", alice), demo)
}

func batchResults(t *testing.T, s *stack) {
	alice := rig.Fresh()
	requests := slices.Repeat(rig.Issues(alice, 100), 10)
	requests[7] = rig.Issue(alice, "-1")
	response, err := s.API.BatchSubmitTransactions(s.Context(),
		&txmeshv1.BatchSubmitTransactionsRequest{Transactions: requests})
	rig.Must(t, err)
	equal(t, "results", len(response.Results), 1000)
	contains(t, response.Results[7].GetError().GetMessage(), "issue.amount", "negative")
	for i, result := range response.Results[900:] {
		equal(t, "the key of result "+fmt.Sprint(i), result.GetTransaction().GetIdempotencyKey(),
			requests[900+i].IdempotencyKey)
		s.Claim(requests[900+i], result.GetTransaction().Id)
		s.Succeed(result.GetTransaction().Id)
	}
	equal(t, "alice", s.Token.Read("balanceOf", alice), 100*demo)

	_, err = s.API.BatchSubmitTransactions(s.Context(), &txmeshv1.BatchSubmitTransactionsRequest{
		Transactions: rig.Issues(alice, 1001),
	})
	contains(t, err, "InvalidArgument", "transactions", "1000")
	contains(t, s.REST(http.MethodPost, "/v1/transactions:batch", `{"transactions": [{"chain": "nowhere"}]}`).Text,
		`"results"`, `"error"`, "nowhere")
}

func ids(transactions []*rig.Transaction) string {
	var all []string
	for _, tx := range transactions {
		all = append(all, tx.Id)
	}
	return strings.Join(all, " ")
}

func listsFilterAndPage(t *testing.T, s *stack) {
	var made []*rig.Transaction
	for _, request := range []*rig.Request{
		rig.Issue(rig.Fresh(), "1"), rig.Redeem(rig.Fresh(), "1"), rig.Issue(rig.Fresh(), "1"),
	} {
		request.MaxRetries = proto.Uint32(0)
		made = append(made, s.Until(s.Submit(request), "ended", rig.Ended))
	}
	waiting := s.Get(s.Submit(rig.Call(&txmeshv1.Call{To: rig.Fresh().Hex(), Value: "1000000 ether"})))
	list := func(request *txmeshv1.ListTransactionsRequest) string {
		request.CreatedAfter, request.PageSize = made[0].CreatedAt, 1
		return ids(s.List(request))
	}
	equal(t, "all", list(&txmeshv1.ListTransactionsRequest{}), ids([]*rig.Transaction{
		waiting, made[2], made[1], made[0],
	}))
	equal(t, "succeeded", list(&txmeshv1.ListTransactionsRequest{State: "STATE_SUCCEEDED", Chain: "alpha"}),
		made[2].Id+" "+made[0].Id)
	equal(t, "failed", list(&txmeshv1.ListTransactionsRequest{State: "failed"}), made[1].Id)
	equal(t, "queued", list(&txmeshv1.ListTransactionsRequest{State: queued.String()}), waiting.Id)
	equal(t, "before", list(&txmeshv1.ListTransactionsRequest{CreatedBefore: made[1].CreatedAt}), made[0].Id)
	for _, query := range []string{
		"state=done", "chain=nowhere", "page_token=x", "status=failed", "created_after=yesterday",
	} {
		equal(t, query, s.REST(http.MethodGet, "/v1/transactions?"+query, "").Status, http.StatusBadRequest)
	}
	_, err := s.API.CancelTransaction(s.Context(), &txmeshv1.CancelTransactionRequest{Id: waiting.Id})
	rig.Must(t, err)
}

func watchesStream(t *testing.T, s *stack) {
	all, err := s.API.WatchTransactions(s.Context(), &txmeshv1.WatchTransactionsRequest{EndedOnly: true})
	rig.Must(t, err)
	_, err = all.Header()
	rig.Must(t, err)
	id := s.Submit(rig.Issue(rig.Fresh(), "1"))
	one, err := s.API.WatchTransactions(s.Context(), &txmeshv1.WatchTransactionsRequest{Id: id})
	rig.Must(t, err)
	var last *rig.Transaction
	for {
		tx, err := one.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		rig.Must(t, err)
		equal(t, "the history only grows", len(tx.History) >= len(last.GetHistory()), true)
		last = tx
	}
	equal(t, "the last state", last.GetState(), succeeded)
	ended, err := all.Recv()
	rig.Must(t, err)
	equal(t, "the first to end", fmt.Sprint(ended.Id, ended.State), fmt.Sprint(id, succeeded))
	contains(t, s.REST(http.MethodGet, "/v1/transactions/"+id+":watch", "").Text, `"result"`, "STATE_SUCCEEDED")
}

func balancesAtABlock(t *testing.T, s *stack) {
	alice := rig.Fresh()
	first := s.Succeed(s.Submit(rig.Issue(alice, "1.5"))).Certificate
	s.Succeed(s.Submit(rig.Issue(alice, "2")), s.Submit(rig.Call(&txmeshv1.Call{To: alice.Hex(), Value: "7"})))
	for block, want := range map[string]string{
		"": "7 3.5", fmt.Sprint(first.BlockNumber): "0 1.5", first.BlockHash: "0 1.5",
		fmt.Sprint(first.BlockNumber - 1): "0 0",
	} {
		balances := s.REST(http.MethodGet, "/v1/chains/alpha/accounts/"+alice.Hex()+"/balances?block="+block, "").JSON
		equal(t, "at block "+block, fmt.Sprint(balances["native"], " ", balances["tokens"].(rig.Object)["DEMO"]), want)
	}
	equal(t, "a future block", s.REST(http.MethodGet,
		"/v1/chains/alpha/accounts/"+alice.Hex()+"/balances?block=99999999", "").Status, http.StatusNotFound)
}

func badInputIsRefused(t *testing.T, s *stack) {
	const good, mistyped = "0x5FbDB2315678afecb367f032d93F642f64180aa3", "0x5fbDB2315678afecb367f032d93F642f64180aa3"
	request := func(rest string) string { return `{"chain": "alpha", "idempotency_key": "refused", ` + rest + `}` }
	issue := func(token, to, amount string) string {
		return request(fmt.Sprintf(`"issue": {"token": %q, "to": %q, "amount": %q}`, token, to, amount))
	}
	before := len(s.List(&txmeshv1.ListTransactionsRequest{PageSize: 1000}))
	for _, bad := range []struct{ body, field, cause string }{
		{strings.Replace(issue("DEMO", good, "1"), "alpha", "gamma", 1), "chain", `"gamma" is unknown`},
		{issue("EURO", good, "1"), "issue.token", `"EURO" is unknown`},
		{request(`"colour": "red"`), "colour", "unknown field"},
		{issue("DEMO", mistyped, "1"), "issue.to", "checksum"},
		{issue("DEMO", "0x"+strings.Repeat("0", 40), "1"), "issue.to", "zero address"},
		{issue("DEMO", good, "0.0"), "issue.amount", "zero"},
		{issue("DEMO", good, "-1"), "issue.amount", "negative"},
		{issue("DEMO", good, "1,000"), "issue.amount", "ambiguous"},
		{issue("DEMO", good, strings.Repeat("9", 80)), "issue.amount", "overflows"},
		{issue("DEMO", good, "1.2345678"), "issue.amount", "has 7 decimal places, and DEMO has 6"},
		{strings.Replace(issue("DEMO", good, "1"), "refused", "", 1), "idempotency_key", "missing"},
		{
			request(`"call": {"to": "` + good + `", "data": "0x` + strings.Repeat("00", 120<<10+1) + `"}`), "call.data",
			"120 KiB",
		},
		{
			request(`"call": {"to": "` + good + `", "function": "f(uint8)", "args": [256]}`), "call.args[0]",
			"does not fit",
		},
		{
			request(`"call": {"to": "` + good + `", "function": "f(uint8)", "args": ` + strings.Repeat("[", 5000) +
				strings.Repeat("]", 5000) + `}`), "body", "recursion",
		},
		{request(`"signer": "` + good + `", "call": {"to": "` + good + `"}`), "signer", "not a key of this mesh"},
		{request(`"speed": "warp"`), "action", "missing"},
		{issue("DEMO", good, "1") + issue("DEMO", good, "2"), "body", "syntax error"},
	} {
		response := s.REST(http.MethodPost, "/v1/transactions", bad.body)
		equal(t, bad.cause, response.Status, http.StatusBadRequest)
		contains(t, response.JSON["message"], bad.field, bad.cause)
	}
	huge := s.REST(http.MethodPost, "/v1/transactions", issue("DEMO", good, "1")+strings.Repeat(" ", 4<<20), "Expect",
		"100-continue")
	equal(t, "a body over 4 MiB", huge.Status, http.StatusRequestEntityTooLarge)
	equal(t, "two keys", s.REST(http.MethodPost, "/v1/transactions", issue("DEMO", good, "1"), "Idempotency-Key",
		"other").Status, http.StatusBadRequest)

	newer := rig.Issue(rig.Fresh(), "1")
	newer.GetIssue().ProtoReflect().SetUnknown([]byte{0xf8, 0x01, 0x01})
	_, err := s.API.SubmitTransaction(s.Context(), newer)
	contains(t, err, "InvalidArgument", "unknown field")
	equal(t, "transactions stored", len(s.List(&txmeshv1.ListTransactionsRequest{PageSize: 1000})), before)
}

func keysGuardTheAPI(t *testing.T, s *stack) {
	id := s.Succeed(s.Submit(rig.Issue(rig.Fresh(), "1"))).Id
	get := func(authorization string) int {
		return s.REST(http.MethodGet, "/v1/transactions/"+id, "", "Authorization", authorization).Status
	}
	equal(t, "no key", get(""), http.StatusUnauthorized)
	equal(t, "a wrong key", get("Bearer txm_wrong"), http.StatusUnauthorized)
	_, err := s.API.GetTransaction(t.Context(), &txmeshv1.GetTransactionRequest{Id: id})
	equal(t, "no key over gRPC", status.Code(err), codes.Unauthenticated)
	stream, err := s.API.WatchTransactions(t.Context(), new(txmeshv1.WatchTransactionsRequest))
	rig.Must(t, err)
	_, err = stream.Recv()
	equal(t, "no key for a watch", status.Code(err), codes.Unauthenticated)

	other := s.Command("api-keys", "create", "--client", "other")
	equal(t, "another client's key", get("Bearer "+other), http.StatusNotFound)
	equal(t, "its list", fmt.Sprint(s.REST(http.MethodGet, "/v1/transactions", "", "Authorization",
		"Bearer "+other).JSON["transactions"]), "[]")
	_, err = rig.Run(t, other, s.Env, "api-keys", "revoke", "--config", s.Config)
	rig.Must(t, err)
	rig.Eventually(t, "the revoked key is refused", func() bool {
		return get("Bearer "+other) == http.StatusUnauthorized
	})
}

func publicRoutes(t *testing.T, s *stack) {
	health, err := grpc_health_v1.NewHealthClient(s.Conn).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))
	rig.Must(t, err)
	equal(t, "health", health.Status, grpc_health_v1.HealthCheckResponse_SERVING)
	reflection, err := grpc_reflection_v1.NewServerReflectionClient(s.Conn).ServerReflectionInfo(t.Context())
	rig.Must(t, err)
	rig.Must(t, reflection.Send(&grpc_reflection_v1.ServerReflectionRequest{
		MessageRequest: new(grpc_reflection_v1.ServerReflectionRequest_ListServices),
	}))
	services, err := reflection.Recv()
	rig.Must(t, err)
	contains(t, services, "txmesh.v1.MeshService")
	contains(t, s.REST(http.MethodGet, "/openapi.json", "", "Authorization", "").JSON["paths"],
		"/v1/transactions:batch")
	contains(t, s.REST(http.MethodGet, "/openapi3.json", "", "Authorization", "").JSON["paths"],
		"/v1/transactions:batch", "/v1/events")
}
