package chain_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

func TestEveryKindOfSlowDownIsARateLimitAndIsNotAskedAgainForAsLongAsItSays(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
	}{
		{http.StatusTooManyRequests, ""},
		{http.StatusPaymentRequired, `{"id": 1, "error": {"code": -32000, "message": "insufficient funds"}}`},
		{http.StatusServiceUnavailable, "<html>later</html>"},
		{http.StatusForbidden, "<html>You are being rate limited</html>"},
		{http.StatusUnauthorized, `{"error": "monthly quota used up"}`},
		{http.StatusOK, `[{"code": -32005}]`},
		{http.StatusOK, `{"message": "Too Many Requests"}`},
		{http.StatusOK, `{"id": null, "error": {"code": "429"}}`},
	} {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1) == 1 {
				_, _ = w.Write([]byte(`{"id": 1, "result": "0x1"}`))
				return
			}
			w.Header().Set("Retry-After", "60")
			w.WriteHeader(c.status)
			_, _ = w.Write([]byte(c.body))
		}))
		pool := newPool(&node{Endpoint: config.Endpoint{URL: server.URL, Name: "eu"}})
		for range 3 {
			if err := echo(t, pool).Err; chain.ClassOf(err) != chain.RateLimited {
				t.Errorf("%+v: got %v", c, err)
			}
		}
		if requests.Load() != 2 {
			t.Errorf("%+v: %d requests", c, requests.Load())
		}
		server.Close()
	}
}

func TestAWebSocketThatIsRefusedShowsNoPartOfItsURL(t *testing.T) {
	n := newNode(t, "eu", "eu")
	url := "ws://me:s3cret@" + strings.TrimPrefix(n.URL, "http://") + "/s3cret"
	for range 2 {
		pool := newPool(&node{Endpoint: config.Endpoint{URL: url, Name: "eu"}})
		for _, err := range []error{chain.CheckSubscription(t.Context(), url, time.Minute), echo(t, pool).Err} {
			if err == nil || strings.Contains(err.Error(), "s3cret") || strings.Contains(err.Error(), "127.0.0.1") {
				t.Errorf("got %v", err)
			}
		}
		n.server.Close()
	}
}
