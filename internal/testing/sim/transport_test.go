package sim

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"github.com/txmesh/txmesh/internal/evm/chain"
)

// nodeError has go-ethereum's or a provider's words, and the class that production gives them.
func nodeError(words string) *chain.Error {
	return &chain.Error{Class: chain.Classify(-32000, words), Message: words}
}

var (
	errKnown        = nodeError("already known")
	errReplacement  = nodeError("replacement transaction underpriced")
	errUnderpriced  = nodeError("transaction underpriced: gas tip cap below the minimum needed")
	errNonceTooLow  = nodeError("nonce too low")
	errNonceTooHigh = nodeError("nonce too high")
	errNoFunds      = nodeError("insufficient funds for gas * price + value")
	errIntrinsicGas = nodeError("intrinsic gas too low")
	errFeeCap       = nodeError("Transaction fee cap exceeded")
	errOversized    = nodeError("oversized data")
	errReverted     = nodeError("execution reverted")
	errOutOfGas     = nodeError("gas required exceeds allowance")
	errNoHeader     = nodeError("header for hash not found")
	errNoState      = nodeError("missing trie node")
	errNoMethod     = nodeError("the method does not exist/is not available")
	errRateLimit    = nodeError("too many requests")
	errUnheardOf    = nodeError("something went wrong")
	errUnreachable  = &chain.Error{Class: chain.Unreachable, Message: "gave no answer in time"}
)

// transport is a process's chain.Transport: one URL with several nodes behind it.
type transport struct{ *process }

func (*transport) Demote(string)             {}
func (*transport) Troubles() []chain.Trouble { return nil }

type reply struct {
	node  *node
	value any
	err   error
}

func (t *transport) Do(_ context.Context, calls ...*chain.Call) {
	weight := float64(reading)
	if slices.ContainsFunc(calls, func(call *chain.Call) bool { return call.Method == "eth_sendRawTransaction" }) {
		weight = writing
	}
	replies := make([]reply, len(calls))
	err := t.call(nodesDown, weight, func() {
		n := pick(t.world, t.chain.nodes)
		for i, call := range calls {
			if t.chance(0.1) {
				n = pick(t.world, t.chain.nodes)
			}
			replies[i] = t.serve(n, call)
		}
	})
	for i, call := range calls {
		if err != nil {
			call.Err = errUnreachable
			continue
		}
		call.Endpoint, call.Err = replies[i].node.name, replies[i].err
		if call.Err == nil {
			decodeInto(call.Result, replies[i].value)
		}
	}
}

func (t *transport) serve(n *node, call *chain.Call) reply {
	r := reply{node: n}
	if t.strikes(rateLimit) {
		r.err = errRateLimit
	} else if r.value, r.err = n.answer(t.chain, call.Method, call.Params); t.strikes(unknownError) {
		r.value, r.err = nil, errUnheardOf
	}
	if call.Method == "eth_estimateGas" {
		to := call.Params[0].(chain.Message).To
		if t.spurning && to == holders[0].hex {
			r.value, r.err = nil, errUnheardOf
		}
		if errors.Is(r.err, errUnheardOf) {
			t.witness.unsimulated[to]++
		}
	}
	if t.trace != nil {
		params, _ := json.Marshal(call.Params)
		value, _ := json.Marshal(r.value)
		t.note("%s %s%.90s: %.130s %v", n.name, call.Method, params, value, r.err)
	}
	return r
}

// decodeInto goes through JSON only if the types differ, since that would be most of a seed's time.
func decodeInto(result, value any) {
	if result == nil || value == nil {
		return
	}
	if target := reflect.ValueOf(result).Elem(); reflect.TypeOf(value) == target.Type() {
		target.Set(reflect.ValueOf(value))
		return
	}
	text, err := json.Marshal(value)
	must(err)
	must(json.Unmarshal(text, result))
}
