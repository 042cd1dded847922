package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/txmesh/txmesh/internal/api/apikey"
)

const (
	// readStall is how long headers may take, and how long a body may pause.
	readStall = 10 * time.Second
	// readTimeout is how long a whole body may take.
	readTimeout = time.Minute
	// writeStall is how long a caller may take over writePiece bytes of an answer or a stream.
	writeStall = 30 * time.Second
	writePiece = 64 << 10
)

// exchange is one HTTP request and its answer. It bounds how long the caller can keep either waiting, but not how
// long a stream lasts, or is quiet.
type exchange struct {
	http.ResponseWriter
	control *http.ResponseController
	body    io.Reader
	// readBy is when the body must be whole.
	readBy time.Time
	// read is set once nothing more of the body will come.
	read bool
	// key is set once the caller has shown a valid one.
	key apikey.Key
	// releases give back the room that the call has.
	releases []func()

	stall  *time.Timer
	cancel context.CancelFunc
	mu     sync.Mutex
	// over keeps abort from a connection that has gone on to its next request.
	over bool
}

func newExchange(w http.ResponseWriter, r *http.Request, cancel context.CancelFunc) *exchange {
	e := &exchange{
		ResponseWriter: w,
		control:        http.NewResponseController(w),
		body:           r.Body,
		readBy:         time.Now().Add(readTimeout),
		read:           r.ContentLength == 0,
		cancel:         cancel,
	}
	e.stall = time.AfterFunc(writeStall, e.abort)
	e.stall.Stop()
	// Before it answers over HTTP/1, the server itself reads a body that the handler has left.
	if !e.read && r.ProtoMajor == 1 {
		_ = e.control.SetReadDeadline(time.Now().Add(readStall))
	}
	return e
}

// Read reads the body. Its errors are ready for the caller.
func (e *exchange) Read(buffer []byte) (int, error) {
	if e.read {
		return 0, io.EOF
	}
	_ = e.control.SetReadDeadline(time.Now().Add(min(readStall, time.Until(e.readBy))))
	n, err := e.body.Read(buffer)
	e.read = err != nil
	switch {
	case err == nil:
	case errors.Is(err, io.EOF):
		// Over HTTP/1, a deadline that is left would end the answer too.
		_ = e.control.SetReadDeadline(time.Time{})
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = errStalled
	default:
		err = errCutShort
	}
	return n, err
}

var (
	errStalled  = status.Error(codes.DeadlineExceeded, "body: stopped arriving, and nothing was stored")
	errCutShort = status.Error(codes.InvalidArgument, "body: did not arrive whole")
)

// WriteHeader completes the refusal of a watch, which the library writes without the error handler.
func (e *exchange) WriteHeader(code int) {
	if code == http.StatusTooManyRequests && e.Header().Get("Retry-After") == "" {
		e.Header().Set("Retry-After", fmt.Sprint(retryAfter.Seconds()))
	}
	e.ResponseWriter.WriteHeader(code)
}

func (e *exchange) Write(data []byte) (written int, err error) {
	defer e.stall.Stop()
	for piece := range slices.Chunk(data, writePiece) {
		e.stall.Reset(writeStall)
		n, err := e.ResponseWriter.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// FlushError is what http.ResponseController looks for.
func (e *exchange) FlushError() error {
	defer e.stall.Stop()
	e.stall.Reset(writeStall)
	return e.control.Flush()
}

func (e *exchange) Flush() { _ = e.FlushError() }

// abort makes whatever waits for the caller fail.
func (e *exchange) abort() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.over {
		return
	}
	past := time.Unix(1, 0)
	_ = e.control.SetWriteDeadline(past)
	_ = e.control.SetReadDeadline(past)
	e.cancel()
}

func (e *exchange) release() {
	for _, release := range e.releases {
		release()
	}
	e.releases = nil
}

func (e *exchange) finish() {
	e.release()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.over = true
	// The server has yet to write the answer's end.
	_ = e.control.SetWriteDeadline(time.Now().Add(writeStall))
	e.cancel()
}
