package apikey_test

import (
	"errors"
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/api/apikey"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func TestAScopeAllowsOnlyItsActionAndChain(t *testing.T) {
	issue := &txmeshv1.SubmitTransactionRequest{Chain: " Alpha", Action: &txmeshv1.SubmitTransactionRequest_Issue{}}
	for scope, want := range map[string]bool{
		"submit": true, "Submit: Issue": true, "submit:*": true, "submit:*:alpha": true, "submit:issue:alpha": true,
		"read": false, "admin": false, "submit:call": false, "submit:issue:beta": false, "submit:*:beta": false,
	} {
		scopes, err := apikey.ParseScopes([]string{scope}, []string{"alpha", "beta"})
		if err != nil {
			t.Fatal(err)
		}
		if err := (apikey.Key{ApiKey: &recordpb.ApiKey{Scopes: scopes}}).AllowsRequest(issue); (err == nil) != want ||
			fault.Is(err, fault.Forbidden) == want {
			t.Errorf("%s: got %v", scope, err)
		}
	}
	for _, scope := range []string{
		"", "write", "read:alpha", "submit:", "submit:alpha", "submit:issue:gamma", "submit:issue:alpha:more",
	} {
		if _, err := apikey.ParseScopes([]string{scope}, []string{"alpha"}); err == nil {
			t.Errorf("%q is accepted", scope)
		}
	}
}

func TestAKeyRunsASecondAheadOfItsRateAndPaysForABatchAfterwards(t *testing.T) {
	var limiter apikey.Limiter
	key := apikey.Key{ApiKey: &recordpb.ApiKey{Rate: 10}, ID: "a"}
	other := apikey.Key{
		ApiKey: &recordpb.ApiKey{Rate: 10}, ID: "b",
	}
	start := time.Unix(1e9, 0)
	wait := func(key apikey.Key, calls int, at time.Duration) time.Duration {
		err := limiter.Take(key, start.Add(at))
		if err == nil {
			err = limiter.TakeMore(key, calls-1, start.Add(at))
		}
		if e, ok := errors.AsType[*fault.Error](err); ok {
			return e.RetryAfter
		}
		return 0
	}
	for i := range 10 {
		if wait(key, 1, 0) != 0 {
			t.Fatalf("call %d is refused", i)
		}
	}
	for _, c := range []struct {
		key      apikey.Key
		calls    int
		at, want time.Duration
	}{
		{key, 1, 0, 100 * time.Millisecond}, {other, 1, 0, 0}, {key, 1, 100 * time.Millisecond, 0},
		{key, 100, time.Minute, 0}, {key, 1, time.Minute, 9100 * time.Millisecond},
		{key, 1, time.Minute + 9100*time.Millisecond, 0},
	} {
		if got := wait(c.key, c.calls, c.at); got != c.want {
			t.Errorf("%d calls of %s at %s: wait %s, want %s", c.calls, c.key.ID, c.at, got, c.want)
		}
	}
}

func TestOfBatchesThatArriveTogetherOnlyOneRunsAheadOfTheRate(t *testing.T) {
	var limiter apikey.Limiter
	key, now := apikey.Key{ApiKey: &recordpb.ApiKey{Rate: 10}, ID: "a"}, time.Unix(1e9, 0)
	if err := errors.Join(limiter.Take(key, now), limiter.Take(key, now), limiter.TakeMore(key, 999, now)); err != nil {
		t.Fatal(err)
	}
	if err := limiter.TakeMore(key, 999, now); !fault.Is(err, fault.Overloaded) {
		t.Errorf("the second got %v", err)
	}
}
