package protocol

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/txmesh/txmesh/internal/evm/chain"
)

// lastFor is how long a remote that gave no answer is asked after the others.
const lastFor = time.Minute

// remoteClient follows no redirect, which could take a URL's secret elsewhere.
var remoteClient = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// remote is an HTTP service that takes JSON. Its errors complete a sentence that starts with its name.
type remote struct {
	// url may hold a secret.
	url, name string
	timeout   time.Duration
	maxBytes  int
	// silentAt is Unix nanoseconds.
	silentAt atomic.Int64
}

// silence is the error of a remote that gave no answer, or none in its protocol.
type silence string

func (s silence) Error() string { return string(s) }

// refusal is a remote's own words for an error.
type refusal string

func (r refusal) Error() string { return "says: " + string(r) }

func isSilence(err error) bool {
	_, silent := errors.AsType[silence](err)
	return silent
}

// inOrder returns remotes as they are listed, but for those that lately gave no answer, which come last.
func inOrder[R interface{ wasSilent() bool }](remotes []R) []R {
	var sound, silent []R
	for _, r := range remotes {
		if r.wasSilent() {
			silent = append(silent, r)
		} else {
			sound = append(sound, r)
		}
	}
	return slices.Concat(sound, silent)
}

func (r *remote) wasSilent() bool { return time.Since(time.Unix(0, r.silentAt.Load())) < lastFor }

// post decodes the answer to a request into reply.
func (r *remote) post(ctx context.Context, request, reply any) error {
	status, body, err := r.exchange(ctx, request)
	if err != nil {
		err = silence(chain.Describe(err))
	} else {
		err = r.read(status, body, reply)
	}
	if isSilence(err) {
		r.silentAt.Store(time.Now().UnixNano())
	} else {
		r.silentAt.Store(0)
	}
	return err
}

func (r *remote) exchange(ctx context.Context, request any) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	encoded, err := json.Marshal(request)
	if err != nil {
		return 0, nil, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(encoded))
	if err != nil {
		return 0, nil, err
	}
	post.Header.Set("Content-Type", "application/json")
	// This lets net/http repeat a request that met a closed keep-alive connection, and is not sent.
	post.Header["Idempotency-Key"] = nil
	response, err := remoteClient.Do(post)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, int64(r.maxBytes)+1))
	return response.StatusCode, body, err
}

func (r *remote) read(status int, body []byte, reply any) error {
	if len(body) > r.maxBytes {
		return silence(fmt.Sprintf("answers with more than %d bytes", r.maxBytes))
	}
	// An aggregator's error is a text, and that of JSON-RPC an object.
	var plain struct{ Error string }
	var nested struct{ Error struct{ Message string } }
	switch {
	case json.Unmarshal(body, &plain) == nil && plain.Error != "":
		return refusal(chain.Scrub(r.url, plain.Error))
	case json.Unmarshal(body, &nested) == nil && nested.Error.Message != "":
		return refusal(chain.Scrub(r.url, nested.Error.Message))
	case status != http.StatusOK:
		return silence(fmt.Sprintf("answers with the HTTP status %d", status))
	case json.Unmarshal(body, reply) != nil:
		return silence("answers with something else than was asked for")
	}
	return nil
}

// call makes a JSON-RPC call.
func call[T any](ctx context.Context, r *remote, method string, params any) (result T, err error) {
	var reply struct{ Result *T }
	err = r.post(ctx, map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, &reply)
	if err != nil {
		return result, err
	}
	if reply.Result == nil {
		return result, silence("answers with no result")
	}
	return *reply.Result, nil
}
