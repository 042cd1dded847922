package e2e

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/grpc"

	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// followed is what a client has of its events, over any number of connections.
type followed struct {
	mu     sync.Mutex
	cursor string
	types  map[string][]string
}

// follow resumes from its cursor, on one gateway after another, until the test ends.
func follow(t *testing.T, m *rig.Mesh, conns ...*grpc.ClientConn) *followed {
	f, done := &followed{cursor: "start", types: map[string][]string{}}, make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for turn := 0; t.Context().Err() == nil; turn++ {
			stream, err := txmeshv1.NewEventServiceClient(conns[turn%len(conns)]).FollowEvents(m.Context(),
				&txmeshv1.FollowEventsRequest{Cursor: f.cursor})
			for err == nil {
				var response *txmeshv1.FollowEventsResponse
				response, err = stream.Recv()
				f.mu.Lock()
				for _, event := range response.GetEvents() {
					f.types[event.TransactionId] = append(f.types[event.TransactionId], event.Type)
				}
				f.cursor = cmp.Or(response.GetCursor(), f.cursor)
				f.mu.Unlock()
			}
			time.Sleep(100 * time.Millisecond)
		}
	}()
	return f
}

// matches waits for each transaction's events, which must be its history's changes of state, each once.
func (f *followed) matches(t *testing.T, transactions []*rig.Transaction) {
	t.Helper()
	for _, tx := range transactions {
		var got []string
		want := strings.Fields(strings.ToLower(states(tx)))
		rig.Eventually(t, "the events of "+tx.Id+" have come", func() bool {
			f.mu.Lock()
			defer f.mu.Unlock()
			got = slices.DeleteFunc(slices.Clone(f.types[tx.Id]), func(kind string) bool {
				return strings.HasPrefix(kind, "bank.")
			})
			return slices.Contains(got, "transaction."+want[len(want)-1])
		})
		equal(t, "the events of "+tx.Id, strings.ReplaceAll(fmt.Sprint(got), "transaction.", ""), fmt.Sprint(want))
	}
}

// sse reads server-sent events until one has these words, and returns them.
func sse(t *testing.T, m *rig.Mesh, query, lastID, until string) (events []string) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, m.URL+"/v1/events"+query, nil)
	request.Header = http.Header{"Authorization": {"Bearer " + m.Key}, "Last-Event-Id": {lastID}}
	response, err := (&http.Client{Timeout: rig.Patience}).Do(request)
	rig.Must(t, err)
	defer response.Body.Close()
	equal(t, "the type", response.Header.Get("Content-Type"), "text/event-stream")
	for lines, event := bufio.NewReader(response.Body), ""; len(events) == 0 ||
		!strings.Contains(events[len(events)-1], until); {
		line, err := lines.ReadString('\n')
		rig.Must(t, err)
		if line != "\n" {
			event += line
		} else {
			events, event = append(events, event), ""
		}
	}
	return events
}

func TestEveryChangeOfStateIsFollowedOnceThroughCrashes(t *testing.T) {
	withBank(t, func(b banked) {
		other := rig.Client(t, b.URL, b.Command("api-keys", "create", "--client", "other"))
		all, foreign := follow(t, b.Mesh, b.Conn), follow(t, other, other.Conn)
		var ids []string
		for range 3 {
			ids = append(ids, b.SubmitAll(rig.Issues(rig.Fresh(), 150))...)
			b.Succeed(ids[len(ids)-100])
			b.dev.Process.Kill()
			b.dev.Start()
		}
		b.Succeed(ids...)
		all.matches(t, b.List(new(txmeshv1.ListTransactionsRequest)))

		now := strings.Fields(sse(t, b.Mesh, "", "", "id: ")[0])[1]
		id := b.Submit(rig.Funded(rig.Issue(rig.Fresh(), "1"), b.Account("10001", "")))
		events := sse(t, b.Mesh, "?cursor="+now, "", "transaction.succeeded")[1:]
		equal(t, "the types",
			fmt.Sprint(regexp.MustCompile(`event: \w+\.(\w+)`).ReplaceAllString(
				fmt.Sprint(regexp.MustCompile(`event: \S+`).FindAllString(fmt.Sprint(events), -1)), "$1")),
			"[waiting pending batched sent queued settled signed pending mined succeeded]")
		contains(t, events[len(events)-1], id, b.Get(id).Certificate.Hash)
		resumed := sse(t, b.Mesh, "?cursor=start", strings.Fields(events[0])[1], "transaction.succeeded")[1:]
		equal(t, "after Last-Event-ID", fmt.Sprint(len(resumed), strings.Fields(resumed[0])[1]),
			fmt.Sprint(len(events)-1, strings.Fields(events[1])[1]))
		for cursor, want := range map[string]string{
			"7": "is not one that this mesh gave", "c0-ffffff-0": "is not one that this mesh gave",
			"c1-1-0": "no longer kept",
		} {
			contains(t, b.REST(http.MethodGet, "/v1/events?cursor="+cursor, "").Text, want)
		}
		foreign.mu.Lock()
		defer foreign.mu.Unlock()
		equal(t, "transactions that another client has heard of", len(foreign.types), 0)
	})
}

// receiver verifies webhooks, and counts each id that it takes.
type receiver struct {
	*httptest.Server
	mu     sync.Mutex
	status int
	taken  map[string]int
	bodies string
}

const webhookSecret = "whsec_c2VjcmV0IG9mIHRoZSB0ZXN0cycgcmVjZWl2ZXJz"

func receive(t *testing.T, status int) *receiver {
	r := &receiver{status: status, taken: map[string]int{}}
	verifier, _ := standard.NewWebhook(webhookSecret)
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		if err := verifier.Verify(body, request.Header); err != nil || request.URL.Path == "/elsewhere" {
			t.Error(request.URL.Path, err)
		}
		if status == 0 {
			<-request.Context().Done()
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.status == http.StatusOK {
			r.taken[request.Header.Get("Webhook-Id")]++
			r.bodies += string(body)
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(cmp.Or(r.status, http.StatusGone))
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) has(t *testing.T, events, times int) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(events, " events have come ", times, " times"), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.taken) == events && slices.Min(slices.Collect(maps.Values(r.taken))) == times
	})
}

func TestWebhooksAreSignedRetriedAndRedeliveredAndADeadOneDelaysNothing(t *testing.T) {
	good := receive(t, http.StatusOK)
	moved := receive(t, http.StatusTemporaryRedirect)
	never := receive(t, http.StatusInternalServerError)
	sets := []string{
		"--set", "webhooks.moved.types=transaction.succeeded", "--set", "webhooks.never.types=transaction.failed",
		"--set", "webhooks.never.retry-for=300ms",
	}
	for name, r := range map[string]*receiver{"good": good, "moved": moved, "never": never, "hangs": receive(t, 0)} {
		for _, set := range []string{
			"url=" + r.URL + "/" + urlSecret, "secret=" + webhookSecret, "clients=dev", "retry-after=100ms,200ms",
		} {
			sets = append(sets, "--set", "webhooks."+name+"."+set)
		}
	}
	sets = append(sets, "--set", "webhooks.good.clients=dev,third")
	withBank(t, func(b banked) {
		other := rig.Client(t, b.URL, b.Command("api-keys", "create", "--client", "other"))
		other.Reach(other.Submit(rig.Redeem(rig.Fresh(), "1")), failed)
		last := b.Succeed(b.SubmitAll(rig.Issues(rig.Fresh(), 20))...)
		good.has(t, 20*5, 1)
		contains(t, good.bodies, `"type":"transaction.succeeded"`, last.Certificate.Hash, last.IdempotencyKey)
		equal(t, "the events and transactions that name a client", strings.Count(good.bodies, `"client":"dev"`), 20*6)
		contains(t, b.Raised("WEBHOOK_FAILING"), "moved", "HTTP 307")
		rig.Eventually(t, "all of its events are in retry", func() bool {
			return strings.Contains(fmt.Sprint(strings.Fields(b.Command("webhooks", "list"))),
				"moved dev transaction.succeeded 0 20")
		})

		moved.mu.Lock()
		moved.status = http.StatusOK
		moved.mu.Unlock()
		moved.has(t, 20, 1)
		b.Cleared("WEBHOOK_FAILING")
		contains(t, b.Command("webhooks", "redeliver", "moved", "--since", "1h"), ": 20")
		moved.has(t, 20, 2)
		contains(t, b.Command("webhooks", "redeliver", "good", last.Id), ": 5")

		lost := b.Reach(b.Submit(rig.Redeem(rig.Fresh(), "1")), failed).Id
		rig.Eventually(t, "an event is given up", func() bool {
			return strings.Contains(b.Command("dead-letters", "list"), lost)
		})
		for _, secret := range []string{urlSecret, webhookSecret} {
			equal(t, "files with a secret", holding(t, secret, b.dev.Process.Log, b.dev.Data+"/nats"), "")
		}
	}, sets...)
}

// A follower's consumer has one copy, which goes in silence with its node.
func TestAFollowerOutlivesEachNATSNode(t *testing.T) {
	t.Parallel()
	node := rig.Anvil(t, tick)
	c := rig.StartCluster(t, rig.Shape{Node: node, Endpoints: []any{node.URL}, NATSNodes: 3, Replicas: 1, Keys: 1})
	var followers []*followed
	for range 8 {
		followers = append(followers, follow(t, c.Mesh, c.Conn))
	}
	paid := func() {
		request, ended := rig.Issue(rig.Fresh(), "1"), new(rig.Transaction)
		rig.Eventually(t, "a request has ended", func() bool {
			ended, _ = c.API.SubmitTransaction(c.Context(), request)
			return rig.Ended(ended)
		})
		for _, f := range followers {
			f.matches(t, []*rig.Transaction{ended})
		}
	}
	paid()
	for _, server := range c.NATS[:2] {
		server.Kill()
		rig.Must(t, server.Start())
		paid()
	}
}
