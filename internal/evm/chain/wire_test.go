package chain_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/txmesh/txmesh/internal/evm/chain"
)

func TestEveryCallOfABatchGetsItsOwnAnswer(t *testing.T) {
	capped := func(most, status int, refusal any) func([]rpcCall, []any) (int, any) {
		return func(calls []rpcCall, replies []any) (int, any) {
			if len(calls) > most {
				return status, refusal
			}
			return http.StatusOK, replies
		}
	}
	tooLarge := rpcError{Code: -32600, Message: "batch too large"}
	for name, rewrite := range map[string]func([]rpcCall, []any) (int, any){
		"reordered": func(_ []rpcCall, replies []any) (int, any) {
			slices.Reverse(replies)
			return http.StatusOK, replies
		},
		"cut short": func(_ []rpcCall, replies []any) (int, any) {
			return http.StatusOK, replies[:min(len(replies), 7)]
		},
		"as one object": func(_ []rpcCall, replies []any) (int, any) { return http.StatusOK, replies[len(replies)-1] },
		"with strange ids": func(_ []rpcCall, replies []any) (int, any) {
			return http.StatusOK, append(replies, answer(0, "x"), answer(-1, "x"), answer(9999, "x"))
		},
		"with ids as strings": func(calls []rpcCall, replies []any) (int, any) {
			for i, call := range calls {
				replies[i].(map[string]any)["id"] = strconv.Itoa(call.ID)
			}
			return http.StatusOK, replies
		},
		"capped with one object":   capped(10, http.StatusOK, answer(nil, tooLarge)),
		"capped on the first id":   capped(10, http.StatusOK, []any{answer(1, tooLarge)}),
		"capped with HTTP 413":     capped(3, http.StatusRequestEntityTooLarge, "too large"),
		"capped with an empty one": capped(3, http.StatusOK, "[]"),
		"refused in unknown words": capped(1, http.StatusOK, answer(nil, rpcError{Code: -32600, Message: "no"})),
		"refused with HTTP 403":    capped(1, http.StatusForbidden, "not on this plan"),
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, "only", "eu")
			n.setRewrite(rewrite)
			pool := newPool(n)
			echoMany(t, pool, 130)
			if len(pool.Troubles()) != 0 {
				t.Errorf("troubles: %s", troubles(pool))
			}
		})
	}
}

func TestSendsKeepTheirOrderThroughACapThatIsThenRemembered(t *testing.T) {
	n := newNode(t, "only", "eu")
	n.set("eth_sendRawTransaction", "0x00")
	var taken, want []string
	refusals := 0
	n.setRewrite(func(calls []rpcCall, replies []any) (int, any) {
		if len(calls) > 8 {
			refusals++
			return http.StatusRequestEntityTooLarge, ""
		}
		for _, call := range calls {
			if call.Method == "eth_sendRawTransaction" {
				taken = append(taken, string(call.Params[0]))
			}
		}
		return http.StatusOK, replies
	})
	var signed [][]byte
	for i := range byte(200) {
		signed, want = append(signed, []byte{i}), append(want, fmt.Sprintf(`"0x%02x"`, i))
	}
	head, calls, err := newClient(n).Send(t.Context(), signed)
	n.heal()
	if err != nil || head != 256 || len(calls) != 200 || !slices.Equal(taken, want) {
		t.Errorf("head %d, %d outcomes, error %v; the node took %v", head, len(calls), err, taken)
	}
	if refusals != 4 {
		t.Errorf("%d batches were refused, want those of 100, 50, 25 and 12", refusals)
	}
}

func TestOnlyNullIsMissing(t *testing.T) {
	n := newNode(t, "only", "eu")
	client := newClient(n)
	n.set("eth_getTransactionByHash", nil)
	if got := client.Has(t.Context(), []string{"0x01"})[0]; got.Value || got.Err != nil {
		t.Errorf("null: got %+v", got)
	}
	for _, body := range []string{
		"", "[]", "{}", "null", `{"id":1}`, `[{"id":1},{"id":2}]`, `{"id":9,"result":null}`, `{"id":1,"result":nu`,
		"<html>",
	} {
		n.setRewrite(func(calls []rpcCall, replies []any) (int, any) {
			if calls[0].Method == "eth_chainId" {
				return http.StatusOK, replies
			}
			return http.StatusOK, body
		})
		for _, got := range client.Has(t.Context(), []string{"0x01", "0x02"}) {
			if got.Err == nil {
				t.Errorf("%q is taken for an answer: %+v", body, got)
			}
		}
	}
}

func TestABlockThatAvalancheHasNotAcceptedIsMissing(t *testing.T) {
	n := newNode(t, "only", "eu")
	n.set("eth_getBlockByNumber", rpcError{Code: -32000, Message: "cannot query unfinalized data"})
	if _, err := newClient(n).BlockAt(t.Context(), 99); !chain.IsMissing(err) {
		t.Error(err)
	}
}

func TestAMalformedAnswerLeavesNoValueBehind(t *testing.T) {
	first, second := newNode(t, "first", "eu"), newNode(t, "second", "us")
	first.set("eth_getTransactionCount", "many")
	second.set("eth_getTransactionCount", nil)
	if got := newClient(first, second).Nonces(t.Context(), []string{"0x01"}, chain.Latest)[0]; got.Err == nil {
		t.Errorf("a malformed answer and then a null read as nonce %d", got.Value)
	}
	first.set("eth_blockNumber", "many")
	if head, _, err := newClient(first).Send(t.Context(), [][]byte{{1}}); err == nil {
		t.Errorf("a malformed head reads as %d", head)
	}
}

func TestRevertDataIsFoundWhereverANodePutsIt(t *testing.T) {
	n := newNode(t, "only", "eu")
	pool := newPool(n)
	for _, data := range []any{
		"0x82b42900", "Reverted 0x82b42900", map[string]string{"address": "0x01", "data": "0x82b42900"},
	} {
		n.set("echo", rpcError{Code: 3, Message: "execution reverted", Data: data})
		if got := chain.Returned(echo(t, pool).Err); string(got) != "\x82\xb4\x29\x00" {
			t.Errorf("%v: got %x", data, got)
		}
	}
}

func TestANodesWordsAreOneShortLine(t *testing.T) {
	n := newNode(t, "only", "eu")
	pool := newPool(n)
	for _, message := range []string{"", "a\r\nb\x1b[2J", "a" + strings.Repeat("é", 5000)} {
		n.set("echo", rpcError{Code: -32000, Message: message})
		if got := echo(t, pool).Err.Error(); got == "" || len(got) > 300 || !utf8.ValidString(got) ||
			strings.ContainsAny(got, "\r\n\x1b") {
			t.Errorf("%.20q: got %q", message, got)
		}
	}
}

func TestNoErrorShowsASecretFromTheURL(t *testing.T) {
	secretURL := func(base string) string {
		return strings.Replace(base, "://", "://secret-user:secret-password@", 1) + "/v3/secret-path?key=secret%2Bquery"
	}
	serve := func(handler http.HandlerFunc) string {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.URL
	}
	quoting := func(code int, methods ...string) string {
		n := newNode(t, "", "")
		for _, method := range methods {
			n.set(method, rpcError{
				Code: code, Message: "bad " + secretURL(n.URL) +
					" secret-user secret-password secret-path secret+query secret%2Bquery",
			})
		}
		return n.URL
	}
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	otherChain := newNode(t, "", "")
	otherChain.set("eth_chainId", "0x5")

	for _, c := range []struct{ url, want string }{
		{untrusted.URL, "TLS certificate"},
		{otherChain.URL, "serves chain 5"},
		{quoting(-32000, "echo", "eth_blockNumber"), "[hidden]"},
		{quoting(-32000, "eth_chainId"), "does not tell its chain id"},
		{quoting(429, "echo"), "[hidden]"},
		{serve(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), "broke the connection"},
		{
			serve(func(w http.ResponseWriter, r *http.Request) {
				http.Error(w, r.URL.String(), http.StatusUnauthorized)
			}), "HTTP 401",
		},
		{serve(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.String(), http.StatusTemporaryRedirect)
		}), "node: "},
		{serve(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}), "no answer in time"},
	} {
		n := new(node)
		n.Name, n.URL = "node", secretURL(c.url)
		cfg := settings(n)
		if c.want == "no answer in time" {
			cfg.RPCTimeout = 20 * time.Millisecond
		}
		pool := chain.NewPool(cfg)
		_, idErr := pool.ChainID(t.Context())
		called := echo(t, pool).Err
		all := fmt.Sprint(idErr, called, pool.Check(t.Context()), pool.Troubles())
		if !strings.Contains(fmt.Sprint(called), c.want) || strings.Contains(all, "secret") ||
			strings.Contains(all, "127.0.0.1") {
			t.Errorf("want %q and nothing of the URL, got: %s", c.want, all)
		}
	}
}
