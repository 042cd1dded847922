package chain

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"unicode"
)

const (
	maxReplyBytes   = 128 << 20
	maxMessageBytes = 300
	methodSend      = "eth_sendRawTransaction"
)

// Call is one JSON-RPC call and its outcome.
type Call struct {
	Method string
	Params []any
	// Result is where the answer is decoded to. A null answer leaves it as it is.
	Result any
	// Optional says that the first endpoint's answer stands, whatever it is.
	Optional bool
	Err      error
	// Endpoint names who answered.
	Endpoint string
	// null says that the answer was null.
	null bool
}

// hasPayload reports whether a call holds a user's data, which a provider may object to while it serves the rest.
func (c *Call) hasPayload() bool {
	return slices.Contains([]string{methodSend, "eth_estimateGas", "eth_call", "eth_getLogs"}, c.Method)
}

// local reports whether an answer is definite, but may be this node's alone: its limits, or a null for what
// others may have. It stands unless another endpoint does better.
func (c *Call) local() bool {
	switch class := ClassOf(c.Err); c.Method {
	case methodSend:
		return class == Invalid || class == FeeCapExceeded || class == PoolFull
	case "eth_getTransactionReceipt", "eth_getBlockReceipts", "eth_getBlockByHash":
		return class == "" && c.null
	}
	return false
}

type request struct {
	Version string `json:"jsonrpc"`
	ID      int    `json:"id"`
	Method  string `json:"method"`
	Params  []any  `json:"params"`
}

// wire speaks JSON-RPC to one URL, and keeps that URL out of every error.
type wire struct {
	url    string
	client *http.Client
	// sockets stands in for client where the URL is a WebSocket's.
	sockets  *sockets
	scrubber *strings.Replacer
}

// exchange sends calls in one request and sets the outcome of each. Its own error means that no call had one.
func (w *wire) exchange(ctx context.Context, calls []*Call) (failure *Error) {
	first := 1
	if w.sockets != nil {
		first += int(w.sockets.lastID.Add(int64(len(calls)))) - len(calls)
	}
	read := func(got response) (complete bool) {
		failure = w.read(got, calls, first)
		return failure == nil && !slices.ContainsFunc(calls, func(call *Call) bool { return errors.Is(call.Err, errNoReply) })
	}
	encoded, err := encode(calls, first)
	if err == nil && w.sockets != nil {
		err = w.sockets.post(ctx, encoded, read)
	} else if err == nil {
		err = w.post(ctx, encoded, read)
	}
	if err != nil {
		return &Error{Class: Unreachable, Message: Describe(err)}
	}
	return failure
}

func encode(calls []*Call, firstID int) ([]byte, error) {
	requests := make([]request, len(calls))
	for i, call := range calls {
		requests[i] = request{Version: "2.0", ID: firstID + i, Method: call.Method, Params: append([]any{}, call.Params...)}
	}
	if len(calls) == 1 {
		return json.Marshal(requests[0])
	}
	return json.Marshal(requests)
}

func (w *wire) post(ctx context.Context, encoded []byte, read func(response) bool) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	// This lets net/http repeat a request that met a closed keep-alive connection, and is not sent.
	req.Header["Idempotency-Key"] = nil
	answer, err := w.client.Do(req)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(io.LimitReader(answer.Body, maxReplyBytes))
	if err == nil {
		read(response{status: answer.StatusCode, retryAfter: retryAfter(answer.Header), body: body})
	}
	return err
}

// clean makes a node's words fit for a record, a log or a reply.
func (w *wire) clean(message string) string {
	message = w.scrubber.Replace(message)
	message = strings.ToValidUTF8(message[:min(len(message), maxMessageBytes)], "")
	return cmp.Or(strings.Join(strings.FieldsFunc(message, unicode.IsControl), " "), "an error without words")
}

// newScrubber hides each part of a URL in which providers put a key, in case a node echoes it.
func newScrubber(raw string) *strings.Replacer {
	secrets := []string{raw}
	if parsed, err := url.Parse(raw); err == nil {
		password, _ := parsed.User.Password()
		subdomain, _, _ := strings.Cut(parsed.Hostname(), ".")
		secrets = append(secrets, parsed.Host, subdomain, parsed.User.Username(), password)
		secrets = append(secrets, strings.Split(parsed.Path, "/")...)
		secrets = append(secrets, strings.FieldsFunc(parsed.RawQuery, func(r rune) bool {
			return r == '&' || r == '='
		})...)
		for _, values := range parsed.Query() {
			secrets = append(secrets, values...)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= 6 {
			pairs = append(pairs, secret, "[hidden]")
		}
	}
	return strings.NewReplacer(pairs...)
}

const timedOut = "gave no answer in time"

// Describe names a network error's kind. The error's own text holds the URL.
func Describe(err error) string {
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		return timedOut
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "has a host name that does not resolve"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "has a TLS certificate that is not trusted"
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return "refuses connections"
	}
	return "broke the connection"
}
