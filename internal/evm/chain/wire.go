package chain

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/ethereum/go-ethereum/common"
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

type reply struct {
	ID     json.Number     `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  *struct {
		Code    int             `json:"code"`
		Message string          `json:"message"`
		Data    json.RawMessage `json:"data"`
	} `json:"error"`
}

// wire speaks JSON-RPC to one URL, and keeps that URL out of every error.
type wire struct {
	url      string
	client   *http.Client
	scrubber *strings.Replacer
}

// errNoReply marks a call that a batch's answer left out. That is not the same as null.
var errNoReply = &Error{Class: TooLarge, Message: "the reply left this call out"}

// exchange sends calls in one request and sets the outcome of each. Its own error means that no call had one.
func (w *wire) exchange(ctx context.Context, calls []*Call) *Error {
	requests := make([]request, len(calls))
	for i, call := range calls {
		requests[i] = request{Version: "2.0", ID: i + 1, Method: call.Method, Params: append([]any{}, call.Params...)}
	}
	var payload any = requests
	if len(calls) == 1 {
		payload = requests[0]
	}
	status, body, err := w.post(ctx, payload)
	if err != nil {
		return &Error{Class: Unreachable, Message: Describe(err)}
	}
	if status == http.StatusTooManyRequests {
		return &Error{Class: RateLimited, Message: "answers HTTP 429"}
	}

	// The body is read whatever the status, since some providers send a transaction's own error as HTTP 500.
	var replies []reply
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		err = json.Unmarshal(body, &replies)
	} else {
		replies = make([]reply, 1)
		err = json.Unmarshal(body, &replies[0])
	}
	if err != nil || (len(replies) == 1 && replies[0].Error == nil && replies[0].Result == nil) {
		class := Unreachable
		if slices.Contains([]int{
			http.StatusBadRequest, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge,
		}, status) {
			class = TooLarge
		}
		return &Error{Class: class, Message: fmt.Sprintf("answers HTTP %d without JSON-RPC", status)}
	}
	for _, call := range calls {
		call.Err = errNoReply
	}
	for _, r := range replies {
		id, _ := r.ID.Int64()
		switch {
		case id >= 1 && id <= int64(len(calls)):
			calls[id-1].Err = w.outcome(r, calls[id-1].Result)
			calls[id-1].null = string(r.Result) == "null"
		case r.Error != nil && len(calls) == 1:
			calls[0].Err = w.outcome(r, nil)
		case r.Error != nil && Classify(r.Error.Code, r.Error.Message) == RateLimited:
			return &Error{Class: RateLimited, Message: w.clean(r.Error.Message)}
		}
	}
	return nil
}

func (w *wire) post(ctx context.Context, payload any) (status int, body []byte, err error) {
	encoded, err := json.Marshal(payload)
	if err != nil {
		return 0, nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(encoded))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	// This lets net/http repeat a request that met a closed keep-alive connection, and is not sent.
	req.Header["Idempotency-Key"] = nil
	response, err := w.client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	return response.StatusCode, body, err
}

// revertData finds the returned bytes in an error's data, which nodes give bare, in an object or after a word.
var revertData = regexp.MustCompile(`(?:^"|"data":\s*"|Reverted )0x((?:[0-9a-fA-F]{2})*)"`)

func (w *wire) outcome(r reply, result any) error {
	switch {
	case r.Error != nil:
		e := &Error{Class: Classify(r.Error.Code, r.Error.Message), Message: w.clean(r.Error.Message)}
		if found := revertData.FindSubmatch(r.Error.Data); found != nil {
			e.Data = common.Hex2Bytes(string(found[1]))
		}
		return e
	case r.Result == nil:
		return errNoReply
	case result == nil || string(r.Result) == "null":
		return nil
	case json.Unmarshal(r.Result, result) != nil:
		reflect.ValueOf(result).Elem().SetZero()
		return &Error{Class: Unknown, Message: "the answer has an unexpected form"}
	}
	return nil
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
