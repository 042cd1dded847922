package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/txmesh/txmesh/internal/core/fault"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	mebibyte     = 1 << 20
	maxBodyBytes = 4 * mebibyte
	// callBytes is what a call counts for without a body, which bounds how many a key has under way.
	callBytes = 4 << 10
	// firstBuffer is all the room that a body has until it has sent that much.
	firstBuffer = 16 << 10
	// roomTimeout is how long a call waits for its turn. The Go client gives a gateway 15 seconds.
	roomTimeout = 10 * time.Second
	// answerTimeout is how long a call that is no stream can keep its room, however slowly its answer is read.
	answerTimeout = 2 * time.Minute
	// pageWeight is the memory for the largest page of transactions and its encodings.
	pageWeight = 16 * mebibyte
)

// newBodyRoom counts the bytes of bodies as they arrive. Nothing waits for it: over HTTP/2, a body that is left unread
// would stop the others on its connection, and those may be the ones that have the room.
func newBodyRoom() *room {
	return newRoom(newPool(5*mebibyte, 64*mebibyte), newPool(48*mebibyte, 128*mebibyte))
}

// newWorkRoom counts the weight of the calls that are being parsed, served or answered. A slow body has none of it.
func newWorkRoom() *room {
	return newRoom(newPool(16*mebibyte, 128*mebibyte), newPool(96*mebibyte, 192*mebibyte))
}

// batches names the list in each request that has one item for each transaction.
var batches = map[string]string{
	txmeshv1.MeshService_BatchSubmitTransactions_FullMethodName: "transactions",
	txmeshv1.InspectService_BatchGetTransactions_FullMethodName: "idempotency_keys",
}

// pages are the methods whose answers are far larger than their requests.
var pages = map[string]bool{
	txmeshv1.ApprovalService_ListApprovals_FullMethodName:     true,
	txmeshv1.MeshService_ListTransactions_FullMethodName:      true,
	txmeshv1.ConsoleService_SearchTransactions_FullMethodName: true,
}

var (
	errBodyTooLarge = tooLarge(codes.ResourceExhausted, "body", "is larger than the limit of 4 MiB")
	errNoRoom       = fault.New(fault.Overloaded, "",
		"too much is under way for this API key or at this gateway; try again later")
)

// identify finds the caller's key.
func (a *api) identify(e *exchange, r *http.Request) error {
	ctx, err := a.authenticate(r.Context(), r.Header.Get("Authorization"))
	if err != nil {
		return err
	}
	e.key = keyOf(ctx)
	a.unserved.leave(e)
	a.unserved.leave(r.Context().Value(connectionKey{}))
	return nil
}

// admit makes the checks that need no byte of the body.
func (a *api) admit(e *exchange, method string) error {
	if err := a.limiter.Take(e.key, a.Flow.Now()); err != nil {
		return err
	}
	if err := allows(e.key, method); err != nil {
		return err
	}
	return a.holdBytes(e, callBytes)
}

func (a *api) holdBytes(e *exchange, count int) error {
	release := a.bodies.try(e.key.ID, int64(count))
	if release == nil {
		return errNoRoom
	}
	e.releases = append(e.releases, release)
	return nil
}

// dismiss frees the room of a call that is being refused, which its caller may be slow to hear.
func (a *api) dismiss(e *exchange) {
	e.release()
	a.unserved.enter(e, e.abort)
}

// readBody reads to the end, and shows each piece to inspect. The size is -1 if it is not known.
func (a *api) readBody(e *exchange, from io.Reader, size int64, inspect func([]byte) error) ([]byte, error) {
	if size > maxBodyBytes {
		return nil, errBodyTooLarge
	}
	if size < 0 {
		size = maxBodyBytes
	}
	var body []byte
	for {
		if len(body) == cap(body) {
			// The byte past the size shows if the body ends there.
			capacity := min(max(firstBuffer, 4*cap(body)), int(size)+1)
			if err := a.holdBytes(e, capacity-cap(body)); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, capacity), body...)
		}
		n, err := from.Read(body[len(body):cap(body)])
		piece := body[len(body) : len(body)+n]
		body = body[:len(body)+n]
		if len(body) > int(size) {
			return nil, errBodyTooLarge
		}
		if err := inspect(piece); err != nil {
			return nil, err
		}
		if errors.Is(err, io.EOF) {
			return body, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// reserve holds a batch against the key's rate, and waits for the room to serve a call that is no stream. It returns
// the context to serve it in.
func (a *api) reserve(ctx context.Context, e *exchange, method string, counted *tally) (context.Context, error) {
	if method == txmeshv1.MeshService_BatchSubmitTransactions_FullMethodName {
		if err := a.limiter.TakeMore(e.key, counted.items-1, a.Flow.Now()); err != nil {
			return ctx, err
		}
	}
	weight := counted.weight()
	if pages[method] {
		weight = pageWeight
	}
	waiting, cancel := context.WithTimeout(ctx, roomTimeout)
	defer cancel()
	release := a.work.wait(waiting, e.key.ID, weight)
	if release == nil {
		return ctx, errNoRoom
	}
	timeout := time.AfterFunc(answerTimeout, e.abort)
	e.releases = append(e.releases, release, func() { timeout.Stop() })
	// A caller that hangs up would otherwise get its room back while the work goes on.
	return context.WithoutCancel(ctx), nil
}
