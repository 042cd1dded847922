package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func TestAKeyHasItsShareOfARoomAndOthersHaveTheReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRoom(newPool(1, 3), newPool(4, 8))
		wait := func(key string, amount int64) func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return r.wait(ctx, key, amount)
		}
		check := func(what string, release func(), want bool) func() {
			t.Helper()
			if (release != nil) != want {
				t.Fatalf("%s: let in is %t", what, !want)
			}
			return release
		}
		first := check("a share", r.try("a", 4), true)
		check("past a share", r.try("a", 2), false)
		check("past a share, in its turn", wait("a", 2), false)
		check("another key's share", r.try("b", 4), true)
		check("past the total", wait("c", 2), false)
		check("the reserve", r.try("c", 1), true)
		check("past a key's part of the reserve", r.try("c", 1), false)
		large := check("more than a share", wait("d", 100), true)
		check("a second such", wait("e", 100), false)
		check("more beside it", wait("d", 2), false)
		large()
		check("a second such, after the first", wait("e", 100), true)
		time.AfterFunc(time.Millisecond, first)
		check("what is given back meanwhile", wait("c", 4), true)
	})
}

func TestACrowdEndsItsOldest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ended := crowd{limit: 2}, make(chan int, 4)
		for id := range 4 {
			c.enter(id, func() { ended <- id })
			c.leave(0)
		}
		synctest.Wait()
		if len(ended) != 1 || <-ended != 1 {
			t.Error("it did not end just the oldest that was left")
		}
	})
}

func TestEveryRouteHasItsMethod(t *testing.T) {
	methods, err := routeMethods()
	if err != nil || len(methods) < 30 {
		t.Fatal(len(methods), err)
	}
	for route, method := range methods {
		if methodOf(method) == nil {
			t.Errorf("%s has %s, which is no method", route, method)
		}
	}
}

func listOf(item string, count int) string {
	return "[" + strings.Join(slices.Repeat([]string{item}, count), ",") + "]"
}

func TestJSONAndProtobufAreHeldToTheSameCounts(t *testing.T) {
	call := func(args string) string { return `{"call": {"args": ` + args + `}}` }
	steps := func(count int) string { return `{"sequence": {"steps": ` + listOf(`{"call": {}}`, count) + `}}` }
	const labelled = `{"metadata": {"a\"[,{": "\\", "b": ",,]"}, "expiresAt": "2030-01-31T12:00:00Z"}`
	for _, c := range []struct{ items, want string }{
		{listOf(labelled, 1000), "<nil>"},
		{listOf(steps(50), 1000), "<nil>"},
		{listOf(call(listOf("[[[[[[[1]]]]]]]", 3839)), 3), "<nil>"},
		{listOf("{}", 1001), "transactions: has more than 1000 items"},
		{listOf(steps(60), 1000), "body: has more than 120000 objects"},
		{"[{}, " + call(listOf("1", maxValues)) + "]", "transactions[1]: has more than 50000 values"},
		{"[" + call(listOf(listOf("[]", 250), 250)) + "]", "transactions[0]: has more than 50000 values"},
	} {
		text, batch := []byte(`{"transactions": `+c.items+`}`), new(txmeshv1.BatchSubmitTransactionsRequest)
		if err := protojson.Unmarshal(text, batch); err != nil {
			t.Fatal(err)
		}
		data, _ := proto.Marshal(batch)
		for _, err := range []error{
			(&tally{list: "transactions"}).json(text),
			(&tally{list: "transactions"}).protobuf(data, batch.ProtoReflect().Descriptor()),
		} {
			if !strings.HasPrefix(fmt.Sprint(err), c.want) {
				t.Errorf("%.60s: got %v, want %s", c.items, err, c.want)
			}
		}
	}
}

// FuzzTally holds the count of a batch's items against the parsers, however the body is cut into pieces.
func FuzzTally(f *testing.F) {
	f.Add([]byte(`{"transactions": [{"chain": "a\\\",["}, {"call": {"args": [[1, []], {}]}}, { }]}`), 23)
	f.Add([]byte(`{"transactions": [ ]}`), 0)
	f.Add([]byte("\x0a\x00\x0a\x03\x0a\x01a"), 0)
	f.Fuzz(func(t *testing.T, body []byte, cut int) {
		batch := new(txmeshv1.BatchSubmitTransactionsRequest)
		counted, cut := tally{list: "transactions"}, min(max(cut, 0), len(body))
		within := counted.json(body[:cut]) == nil && counted.json(body[cut:]) == nil
		parses := json.Valid(body) && protojson.Unmarshal(body, batch) == nil
		if within && parses && counted.items != len(batch.Transactions) {
			t.Errorf("JSON has %d items, not %d", len(batch.Transactions), counted.items)
		}
		counted = tally{list: "transactions"}
		within = counted.protobuf(body, batch.ProtoReflect().Descriptor()) == nil
		if within && proto.Unmarshal(body, batch) == nil && counted.items < len(batch.Transactions) {
			t.Errorf("protobuf has %d items, not %d", len(batch.Transactions), counted.items)
		}
	})
}
