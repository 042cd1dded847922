package chain

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// maxRetryAfter bounds the rest that a provider can ask for.
const maxRetryAfter = time.Minute

// response is what came back for one request.
type response struct {
	status     int
	retryAfter time.Duration
	body       []byte
}

func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(text); err == nil {
		return min(time.Until(at), maxRetryAfter)
	}
	return 0
}

// looseInt is a number, bare or in a string. Anything else is 0.
type looseInt int

func (n *looseInt) UnmarshalJSON(text []byte) error {
	value, _ := strconv.Atoi(strings.Trim(string(text), `"`))
	*n = looseInt(value)
	return nil
}

type problem struct {
	Code    looseInt        `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data"`
}

func (p *problem) class() Class { return Classify(int(p.Code), p.Message) }

type reply struct {
	ID     looseInt        `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`
	// Some providers put an error's fields here, with nothing around them.
	problem
}

// failure returns the reply's error, or nil.
func (r *reply) failure() *problem {
	if r.Error != nil && string(r.Error) != "null" {
		p := new(problem)
		if json.Unmarshal(r.Error, p) != nil {
			_ = json.Unmarshal(r.Error, &p.Message) // An error that is no string either has no words.
		}
		return p
	}
	if r.Result == nil && r.class() == RateLimited {
		return &r.problem
	}
	return nil
}

// errNoReply marks a call that a batch's answer left out. That is not the same as null.
var errNoReply = &Error{Class: TooLarge, Message: "the reply left this call out"}

// read sets the outcome of each call, whose ids count from first. Its own error means that no call had one.
func (w *wire) read(got response, calls []*Call, first int) *Error {
	slowDown := &Error{Class: RateLimited, Message: fmt.Sprintf("answers HTTP %d", got.status), rest: got.retryAfter}
	asksForRest := got.status == http.StatusServiceUnavailable && got.retryAfter > 0
	if got.status == http.StatusTooManyRequests || got.status == http.StatusPaymentRequired || asksForRest {
		return slowDown
	}
	// The body is read whatever the status, since some providers send a transaction's own error as HTTP 500.
	replies, ok := parseReplies(got.body)
	if !ok && got.status >= http.StatusBadRequest && saysSlowDown(got.body) {
		return slowDown
	}
	if !ok {
		class := Unreachable
		if slices.Contains([]int{
			http.StatusBadRequest, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge,
		}, got.status) {
			class = TooLarge
		}
		return &Error{Class: class, Message: fmt.Sprintf("answers HTTP %d without JSON-RPC", got.status)}
	}
	outcomes := make([]*reply, len(calls))
	// unnamed stands for the calls that no reply names.
	var unnamed *reply
	for i := range replies {
		r := &replies[i]
		if place := int(r.ID) - first; place >= 0 && place < len(calls) {
			outcomes[place] = r
		} else if p := r.failure(); p != nil && (len(calls) == 1 || p.class() == RateLimited) {
			unnamed = r
		}
	}
	for i, call := range calls {
		w.settle(call, cmp.Or(outcomes[i], unnamed, new(reply)), got.retryAfter)
	}
	return nil
}

func parseReplies(body []byte) (replies []reply, ok bool) {
	var err error
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		err = json.Unmarshal(body, &replies)
	} else {
		replies = make([]reply, 1)
		err = json.Unmarshal(body, &replies[0])
	}
	return replies, err == nil && (len(replies) != 1 || replies[0].Result != nil || replies[0].failure() != nil)
}

// revertData finds the returned bytes in an error's data, which nodes give bare, in an object or after a word.
var revertData = regexp.MustCompile(`(?:^"|"data":\s*"|Reverted )0x((?:[0-9a-fA-F]{2})*)"`)

func (w *wire) settle(call *Call, r *reply, rest time.Duration) {
	call.Err, call.null = nil, string(r.Result) == "null"
	switch p := r.failure(); {
	case p != nil:
		e := &Error{Class: p.class(), Message: w.clean(p.Message), rest: rest}
		if e.Class == RateLimited && p.Message == "" {
			e.Message = errResting.Message
		}
		if found := revertData.FindSubmatch(p.Data); found != nil {
			e.Data = common.Hex2Bytes(string(found[1]))
		}
		call.Err = e
	case r.Result == nil:
		call.Err = errNoReply
	case call.Result != nil && !call.null && !decode(r.Result, call.Result):
		call.Err = &Error{Class: Unknown, Message: "the answer has an unexpected form"}
	}
}
