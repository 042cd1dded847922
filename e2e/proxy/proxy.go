// Package proxy stands between a mesh and a real node, and misbehaves as nodes and providers do.
package proxy

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

// Call is a JSON-RPC request.
type Call struct {
	Version string            `json:"jsonrpc"`
	ID      json.RawMessage   `json:"id"`
	Method  string            `json:"method"`
	Params  []json.RawMessage `json:"params"`
}

// NewCall makes a call of a rule's own.
func NewCall(method string, params ...any) Call {
	call := Call{Version: "2.0", ID: JSON(1), Method: method}
	for _, param := range params {
		call.Params = append(call.Params, JSON(param))
	}
	return call
}

// Decode fills what it can of value.
func Decode(text json.RawMessage, value any) { _ = json.Unmarshal(text, value) }

// Transaction returns what the call sends, or nil.
func (c Call) Transaction() *types.Transaction {
	var signed hexutil.Bytes
	tx := new(types.Transaction)
	if c.Method != "eth_sendRawTransaction" || json.Unmarshal(c.Params[0], &signed) != nil ||
		tx.UnmarshalBinary(signed) != nil {
		return nil
	}
	return tx
}

// Reply is a JSON-RPC response.
type Reply struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

// JSON encodes a value that is known to encode.
func JSON(value any) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

// Result is a reply with a value, which may be nil.
func Result(value any) Reply { return Reply{Result: JSON(value)} }

// Error is a reply with an error.
func Error(code int, message string) Reply {
	return Reply{Error: JSON(map[string]any{"code": code, "message": message})}
}

// Node answers a call truthfully.
type Node func(Call) Reply

// Rule answers one call in the node's place.
type Rule func(call Call, node Node) Reply

// WireRule answers one HTTP request, given its calls and a way to have them answered. Panicking with
// http.ErrAbortHandler breaks the connection.
type WireRule func(w http.ResponseWriter, calls []Call, answer func([]Call) []Reply)

// Proxy passes everything on until it is given a rule.
type Proxy struct {
	URL    string
	target string
	client http.Client

	mu     sync.Mutex
	rule   Rule
	wire   WireRule
	delay  time.Duration
	counts map[string]int
	sent   []*types.Transaction
}

// Start listens on loopback until the test ends.
func Start(t testing.TB, target string) *Proxy {
	p := &Proxy{
		target: target,
		counts: map[string]int{},
		client: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}},
	}
	server := httptest.NewServer(p)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.URL = server.URL
	return p
}

// Set has a rule answer every call.
func (p *Proxy) Set(rule Rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

// On has a rule answer the calls of one method.
func (p *Proxy) On(method string, rule Rule) {
	p.Set(func(call Call, node Node) Reply {
		if call.Method == method {
			return rule(call, node)
		}
		return node(call)
	})
}

// OnSend has a rule answer the calls that send a transaction.
func (p *Proxy) OnSend(rule func(tx *types.Transaction, pass func() Reply) Reply) {
	p.On("eth_sendRawTransaction", func(call Call, node Node) Reply {
		return rule(call.Transaction(), func() Reply { return node(call) })
	})
}

// Swallow acknowledges every transaction and passes none on.
func (p *Proxy) Swallow() {
	p.OnSend(func(tx *types.Transaction, _ func() Reply) Reply { return Result(tx.Hash()) })
}

// SetWire has a rule answer every request.
func (p *Proxy) SetWire(rule WireRule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wire = rule
}

// Delay puts the node a round trip away: half of it passes before a request arrives, and half before its reply does.
func (p *Proxy) Delay(roundTrip time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = roundTrip
}

// Cut breaks every connection.
func (p *Proxy) Cut() {
	p.SetWire(func(http.ResponseWriter, []Call, func([]Call) []Reply) { panic(http.ErrAbortHandler) })
}

// Heal drops the rules.
func (p *Proxy) Heal() {
	p.Set(nil)
	p.SetWire(nil)
}

// Count returns how many calls of a method have come.
func (p *Proxy) Count(method string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts[method]
}

// Total returns how many calls have come.
func (p *Proxy) Total() (total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, count := range p.counts {
		total += count
	}
	return total
}

// Sent returns every transaction that has come, in order, whatever became of it.
func (p *Proxy) Sent() []*types.Transaction {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.sent)
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if !bytes.HasPrefix(body, []byte("[")) {
		body = slices.Concat([]byte("["), body, []byte("]"))
	}
	var calls []Call
	if err != nil || json.Unmarshal(body, &calls) != nil {
		panic(http.ErrAbortHandler)
	}
	p.mu.Lock()
	rule, wire, delay := p.rule, p.wire, p.delay
	for _, call := range calls {
		p.counts[call.Method]++
		if tx := call.Transaction(); tx != nil {
			p.sent = append(p.sent, tx)
		}
	}
	p.mu.Unlock()

	time.Sleep(delay / 2)
	answer := func(calls []Call) []Reply {
		defer time.Sleep(delay / 2)
		if rule == nil {
			return p.forward(calls...)
		}
		replies := make([]Reply, len(calls))
		for i, call := range calls {
			replies[i] = rule(call, func(call Call) Reply { return p.forward(call)[0] })
			replies[i].Version, replies[i].ID = "2.0", call.ID
		}
		return replies
	}
	if wire != nil {
		wire(w, calls, answer)
	} else {
		Write(w, answer(calls))
	}
}

// Write sends replies: one as an object, and more as a list.
func Write(w http.ResponseWriter, replies []Reply) {
	if len(replies) == 1 {
		_, _ = w.Write(JSON(replies[0]))
	} else {
		_, _ = w.Write(JSON(replies))
	}
}

func (p *Proxy) forward(calls ...Call) (replies []Reply) {
	body := bytes.NewReader(JSON(calls))
	response, err := p.client.Post(p.target, "application/json", body) //nolint:noctx // The node is local.
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer response.Body.Close()
	if json.NewDecoder(response.Body).Decode(&replies) != nil {
		panic(http.ErrAbortHandler)
	}
	return replies
}

// Edit changes a reply's result, which is decoded as T. An error or a null stays as it is.
func Edit[T any](reply Reply, change func(T)) Reply {
	var value *T
	if json.Unmarshal(reply.Result, &value) != nil || value == nil {
		return reply
	}
	change(*value)
	return Result(value)
}
