package e2e

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const batchPath = "/v1/transactions:batch"

func TestTheGatewaysLimitsHold(t *testing.T) {
	t.Parallel()
	dev := rig.StartDev(t, nil)
	(&stack{Mesh: dev.Mesh}).play(t, []scenario{
		{"scope, rate and count are checked before the body has come", refusedBeforeTheBody},
		{"what can never fit is not told to come back", tooLargeIsFinal},
		{"what stalls is ended, holds up no other key, and streams go on", stallsEnd},
		{"a key's streams are bounded, and end with the key", streamsAreBounded},
		{"the Go client sends a batch that is too large in parts", largeBatchIsSplit},
	})
	// Only their acceptance is at issue.
	dev.Command("chains", "pause", rig.Chain)
	response := dev.REST(http.MethodPost, batchPath, numbersBatch(1000, 400))
	equal(t, "a batch that is larger as protobuf than as JSON", response.Status, http.StatusOK)
	equal(t, "its transactions", strings.Count(response.Text, `"transaction":`), 1000)
}

func clientOf(t testing.TB, m *rig.Mesh, name string, flags ...string) *rig.Mesh {
	return rig.Client(t, m.URL, m.Command(append([]string{"api-keys", "create", "--client", name}, flags...)...))
}

func jsonList(item string, count int) string {
	return "[" + strings.Repeat(item+",", count-1) + item + "]"
}

// numbersBatch is a valid batch of calls, each with a list of numbers.
func numbersBatch(calls, numbers int) string {
	items := make([]string, calls)
	for i := range items {
		items[i] = fmt.Sprintf(
			`{"chain":"alpha","idempotency_key":%q,"call":{"to":"%s","function":"f(uint8[])","args":[%s]}}`,
			rand.Text(), rig.Fresh(), jsonList("1", numbers))
	}
	return `{"transactions":[` + strings.Join(items, ",") + `]}`
}

// unfinished sends the start of an HTTP/1 request, and no more.
func unfinished(t testing.TB, m *rig.Mesh, start string) net.Conn {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(m.URL, "http://"))
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	rig.Must(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	_, err = io.WriteString(conn, start)
	rig.Must(t, err)
	return conn
}

func requestStart(route, key string, length int, body string) string {
	return fmt.Sprintf("%s HTTP/1.1\r\nHost: mesh\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
		route, key, length, body)
}

func answerOn(t testing.TB, conn net.Conn) string {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	rig.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	return fmt.Sprintf("%d %v %s", response.StatusCode, response.Header["Retry-After"], text)
}

// unfinishedCall sends the start of a gRPC call's body, and returns a way to wait for its status.
func unfinishedCall(t *testing.T, m *rig.Mesh, key, method, start string) func() string {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	rest, writer := io.Pipe()
	context.AfterFunc(ctx, func() { _ = writer.Close() })
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.URL+method, struct {
		io.Reader
		io.Closer
	}{io.MultiReader(strings.NewReader(start), rest), rest})
	rig.Must(t, err)
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Authorization": {"Bearer " + key}}
	ended := make(chan string, 1)
	go func() {
		defer cancel()
		response, err := (&http.Transport{Protocols: protocols}).RoundTrip(request)
		if err != nil {
			ended <- err.Error()
			return
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		ended <- "status " + response.Trailer.Get("Grpc-Status") + " " + response.Trailer.Get("Grpc-Message")
	}()
	return func() string { return <-ended }
}

func refusedBeforeTheBody(t *testing.T, s *stack) {
	reader, slow := clientOf(t, s.Mesh, "reader", "--scope", "read"), clientOf(t, s.Mesh, "slow", "--rate", "1")
	for _, result := range slow.REST(http.MethodPost, batchPath,
		`{"transactions":`+jsonList("{}", 1000)+`}`).JSON["results"].([]any) {
		contains(t, result, "chain: is missing")
	}
	for _, c := range []struct{ key, path, body, want string }{
		{"", batchPath, "", "401 []"},
		{reader.Key, batchPath, "", "403 []"},
		{reader.Key, "/v1/transactions", "", "403 []"},
		{reader.Key, "/v1/transactions:dry-run", "", "403 []"},
		{reader.Key, "/v1/bank-accounts", "", "403 []"},
		{reader.Key, "/v1/relayers:rewind", "", "403 []"},
		{slow.Key, batchPath, "", "429 ["},
		{s.Key, batchPath, `{"transactions": [` + strings.Repeat("{},", 1001), "413 []"},
		{reader.Key, batchPath + "-get", `{"idempotency_keys": [` + strings.Repeat(`"",`, 1001), "413 []"},
	} {
		contains(t, answerOn(t, unfinished(t, s.Mesh, requestStart("POST "+c.path, c.key, 3<<20, c.body))), c.want)
	}
	for key, want := range map[string]string{"": "status 16", reader.Key: "status 7", slow.Key: "status 8"} {
		contains(t, unfinishedCall(t, s.Mesh, key, txmeshv1.MeshService_BatchSubmitTransactions_FullMethodName, "")(),
			want)
	}
	// This client reads only once it has written all.
	whole := requestStart("POST "+batchPath, s.Key, 20<<20, strings.Repeat(" ", 20<<20))
	contains(t, answerOn(t, unfinished(t, s.Mesh, whole)), "413 []", "4 MiB")
}

func tooLargeIsFinal(t *testing.T, s *stack) {
	wide := `{"call": {"args": [` + jsonList("1", 1_000_000) + `]}}`
	for _, c := range []struct{ path, body, want string }{
		{batchPath, `{"transactions":` + jsonList("{}", 1_200_000) + `}`, "transactions: has more than 1000 items"},
		{batchPath, `{"transactions": [{}, ` + wide + `]}`, "transactions[1]: has more than 50000 values"},
		{"/v1/transactions", wide, "values"},
		{"/v1/transactions:dry-run", wide, "values"},
		{"/v1/transactions", `{"sequence": {"steps": ` + jsonList("{}", 1_000_000) + `}}`, "values"},
	} {
		response := s.REST(http.MethodPost, c.path, c.body)
		equal(t, c.want, fmt.Sprint(response.Status, response.Header["Retry-After"]), "413 []")
		contains(t, response.Text, c.want)
	}

	deep := structpb.NewBoolValue(true)
	for range 1000 {
		deep = structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{deep}})
	}
	for want, call := range map[string]*txmeshv1.Call{
		"4 MiB":  {Data: strings.Repeat("0", 5<<20)},
		"values": {Args: slices.Repeat([]*structpb.Value{{}}, 100_000)},
		"nests":  {Args: []*structpb.Value{deep}},
	} {
		for _, compressor := range []string{"identity", gzip.Name} {
			_, err := s.API.SubmitTransaction(s.Context(), rig.Call(call), grpc.UseCompressor(compressor))
			contains(t, err, want)
			equal(t, "it has a time to come back at",
				strings.Contains(fmt.Sprint(status.Convert(err).Details()), "retry_delay"), false)
		}
	}
	request := rig.Issue(rig.Fresh(), "1")
	tx, err := s.API.SubmitTransaction(s.Context(), request, grpc.UseCompressor(gzip.Name))
	rig.Must(t, err)
	s.Claim(request, tx.Id)
	s.Succeed(tx.Id)
}

func stallsEnd(t *testing.T, s *stack) {
	watch, err := s.API.WatchTransactions(s.Context(), &txmeshv1.WatchTransactionsRequest{EndedOnly: true})
	rig.Must(t, err)
	lines := map[string]net.Conn{}
	for _, path := range []string{"/v1/events", "/v1/transactions:watch"} {
		lines[path] = unfinished(t, s.Mesh, requestStart("GET "+path, s.Key, 2, "{}"))
	}
	stalled := map[string]net.Conn{"headers": unfinished(t, s.Mesh, "POST /v1/transactions HTTP/1.1\r\nHost: m")}
	for _, route := range []string{
		"POST /v1/transactions", "GET /v1/mesh", "POST /nowhere", "GET /healthz", "POST /console/", "OPTIONS *",
	} {
		for _, length := range []int{100, 100_000} {
			stalled[fmt.Sprint(route, length)] = unfinished(t, s.Mesh, requestStart(route, s.Key, length, "{"))
			stalled[fmt.Sprint("keyless ", route, length)] = unfinished(t, s.Mesh, requestStart(route, "", length, "{"))
		}
	}
	const half = "\x00\x00\x00\x00\x10half"
	calls := []func() string{
		unfinishedCall(t, s.Mesh, s.Key, txmeshv1.MeshService_SubmitTransaction_FullMethodName, half),
		unfinishedCall(t, s.Mesh, s.Key, txmeshv1.EventService_FollowEvents_FullMethodName, ""),
		unfinishedCall(t, s.Mesh, "", "/grpc.health.v1.Health/Check", half),
		unfinishedCall(t, s.Mesh, "", "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", half),
	}

	// The last bodies are refused for want of room, so the key has all that it can get.
	greedy, large := clientOf(t, s.Mesh, "greedy"), strings.Repeat(" ", 2<<20)
	var bodies []net.Conn
	for range 16 {
		bodies = append(bodies, unfinished(t, s.Mesh, requestStart("POST "+batchPath, greedy.Key, 4<<20, large)))
	}
	equal(t, "another key's large body",
		s.REST(http.MethodPost, batchPath, `{"transactions": [{}]}`+large).Status, http.StatusOK)
	answers := ""
	for _, conn := range bodies {
		answers += answerOn(t, conn)
	}
	contains(t, answers, "408 []", "429 [1]")

	for what, conn := range stalled {
		if _, err := io.ReadAll(conn); err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}
	for _, ended := range calls {
		contains(t, ended(), "status ", "stopped arriving")
	}
	equal(t, "the key has its room back",
		greedy.REST(http.MethodPost, batchPath, `{"transactions": [{}]}`+large).Status, http.StatusOK)
	id := s.Submit(rig.Issue(rig.Fresh(), "1"))
	ended, err := watch.Recv()
	rig.Must(t, err)
	equal(t, "what the quiet watch hears", ended.Id, id)
	for path, conn := range lines {
		heard := bufio.NewScanner(conn)
		for heard.Scan() {
			if strings.Contains(heard.Text(), id) {
				break
			}
		}
		equal(t, path+" hears", strings.Contains(heard.Text(), id), true)
	}
}

// followNow opens a stream of events from now on.
func followNow(m *rig.Mesh) (grpc.ServerStreamingClient[txmeshv1.FollowEventsResponse], error) {
	stream, err := txmeshv1.NewEventServiceClient(m.Conn).FollowEvents(m.Context(), new(txmeshv1.FollowEventsRequest))
	if err == nil {
		_, err = stream.Recv()
	}
	return stream, err
}

func streamsAreBounded(t *testing.T, s *stack) {
	many := clientOf(t, s.Mesh, "many")
	var ends []func() error
	for range 500 {
		events, err := followNow(many)
		rig.Must(t, err)
		watch, err := many.API.WatchTransactions(many.Context(), new(txmeshv1.WatchTransactionsRequest))
		rig.Must(t, err)
		_, err = watch.Header()
		rig.Must(t, err)
		ends = append(ends, func() error { _, err := watch.Recv(); return err }, func() (err error) {
			for err == nil {
				_, err = events.Recv()
			}
			return err
		})
	}
	_, err := followNow(many)
	equal(t, "one more", status.Code(err), codes.ResourceExhausted)
	for _, path := range []string{"/v1/events", "/v1/transactions:watch"} {
		contains(t, answerOn(t, unfinished(t, many, requestStart("GET "+path, many.Key, 0, ""))), "429 [1]", "streams")
	}
	equal(t, "a call on the same connection", len(many.List(new(txmeshv1.ListTransactionsRequest))), 0)
	_, err = followNow(s.Mesh)
	rig.Must(t, err)

	_, err = rig.Run(t, many.Key, s.Env, "api-keys", "revoke", "--config", s.Config)
	rig.Must(t, err)
	for _, end := range ends {
		equal(t, "the end of a revoked key's stream", status.Code(end()), codes.Unauthenticated)
	}
}

func largeBatchIsSplit(t *testing.T, s *stack) {
	c, alice := s.caller(t, client.Config{}, "east"), rig.Fresh()
	check := func(requests []*rig.Request, tooLarge int) {
		for i, result := range c.SubmitBatch(t.Context(), requests) {
			if i == tooLarge {
				equal(t, "the code", as[*client.RefusedError](t, result.Err).Code, codes.ResourceExhausted)
				continue
			}
			rig.Must(t, result.Err)
			equal(t, "the key", result.Transaction.IdempotencyKey, requests[i].IdempotencyKey)
			s.Claim(requests[i], result.Transaction.Id)
			s.Succeed(result.Transaction.Id)
		}
	}
	check(slices.Insert(rig.Issues(alice, 4), 3, rig.Call(&txmeshv1.Call{Data: strings.Repeat("0", 5<<20)})), 3)

	var smallProxy proxy.FrontRule = func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if len(body) > 300 {
			http.Error(w, "too large", http.StatusRequestEntityTooLarge)
			return
		}
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		pass.ServeHTTP(w, r)
	}
	c.fronts[0].On(smallProxy, "BatchSubmitTransactions")
	check(append(rig.Issues(alice, 6), rig.Call(&txmeshv1.Call{Data: strings.Repeat("0", 400)})), 6)
	equal(t, "alice", s.Token.Read("balanceOf", alice), 10*demo)
}
