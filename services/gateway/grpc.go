package gateway

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// maxPublicBytes bounds all the messages of a call that needs no key.
const maxPublicBytes = 64 << 10

// refusalKey carries an error to the interceptors, so that the library writes it.
type refusalKey struct{}

// methodOf returns nil for a name, such as /txmesh.v1.MeshService/GetTransaction, that is no method's.
func methodOf(name string) protoreflect.MethodDescriptor {
	dotted := strings.Replace(strings.TrimPrefix(name, "/"), "/", ".", 1)
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(dotted))
	method, _ := found.(protoreflect.MethodDescriptor)
	return method
}

// grpc returns the handler of gRPC. The library would buffer a body of any size, and parse it before any interceptor
// runs, so it gets only what has been admitted.
func (a *api) grpc(server *grpc.Server) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e, ctx := w.(*exchange), r.Context()
		body := framed(nil)
		var err error
		switch method := methodOf(r.URL.Path); {
		case method == nil:
			err = status.Error(codes.Unimplemented, "the method is unknown")
		case public(r.URL.Path):
			// With a key, it cannot be crowded out by those who have none.
			if a.identify(e, r) == nil {
				err = a.countPublic(e)
			}
			if err == nil {
				r.Body = &publicBody{exchange: e, Closer: r.Body, pauses: method.IsStreamingClient()}
				body = nil
			}
		default:
			var message []byte
			ctx, message, err = a.admitMessage(e, r, method)
			body = framed(message)
		}
		if body != nil {
			r.Body = io.NopCloser(body)
		}
		if err != nil {
			a.dismiss(e)
			ctx = context.WithValue(ctx, refusalKey{}, err)
		}
		// The message is inflated by now, and the answers of a stream are not worth compressing for each reader.
		if r.Header.Get("Grpc-Encoding") == "gzip" {
			r.Header.Del("Grpc-Encoding")
		}
		server.ServeHTTP(e, r.WithContext(ctx))
	})
}

// countPublic holds a call of health or reflection against its key's streams.
func (a *api) countPublic(e *exchange) error {
	release := a.streams.room.try(e.key.ID, 1)
	if release == nil {
		return errTooManyStreams
	}
	e.releases = append(e.releases, release)
	return nil
}

// admitMessage returns a call's one message, and the context to serve it in.
func (a *api) admitMessage(
	e *exchange, r *http.Request, method protoreflect.MethodDescriptor,
) (ctx context.Context, message []byte, err error) {
	ctx, name := r.Context(), r.URL.Path
	if err := a.identify(e, r); err != nil {
		return ctx, nil, err
	}
	if err := a.admit(e, name); err != nil {
		return ctx, nil, err
	}
	content, size, err := nextMessage(e, maxBodyBytes)
	if errors.Is(err, io.EOF) {
		err = errCutShort
	}
	if err != nil {
		return ctx, nil, err
	}
	message, err = a.readBody(e, content, size, func([]byte) error { return nil })
	if err != nil {
		return ctx, nil, err
	}
	if _, err := io.ReadFull(e, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return ctx, nil, cmp.Or(err, status.Error(codes.InvalidArgument, "body: has more than one message"))
	}
	counted := &tally{list: batches[name]}
	switch err = counted.protobuf(message, method.Input()); {
	case err != nil:
	case !method.IsStreamingServer():
		ctx, err = a.reserve(ctx, e, name, counted)
	case len(message) > callBytes:
		err = tooLarge(codes.ResourceExhausted, "body", "is larger than any request for a stream")
	default:
		// It is counted among its key's streams.
		e.release()
	}
	if err != nil {
		return ctx, nil, err
	}
	return ctx, message, nil
}

// nextMessage returns the content of a stream's next message and its size, which is -1 if it was compressed.
func nextMessage(stream io.Reader, limit int64) (content io.Reader, size int64, err error) {
	var prefix [5]byte
	if _, err := io.ReadFull(stream, prefix[:]); errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, 0, errCutShort
	} else if err != nil {
		return nil, 0, err
	}
	size = int64(binary.BigEndian.Uint32(prefix[1:]))
	if size > limit {
		return nil, 0, errBodyTooLarge
	}
	sent := &io.LimitedReader{R: stream, N: size}
	if prefix[0] == 0 || size == 0 {
		return whole{sent, sent}, size, nil
	}
	inflated, err := gzip.NewReader(sent)
	if err != nil {
		return nil, 0, undecodable(err)
	}
	return whole{inflated, sent}, -1, nil
}

// whole fails if a message ends before its prefix says. Its first part could be a valid request with fewer conditions.
type whole struct {
	content io.Reader
	sent    *io.LimitedReader
}

func (w whole) Read(buffer []byte) (int, error) {
	n, err := w.content.Read(buffer)
	switch ended := errors.Is(err, io.EOF); {
	case ended && w.sent.N > 0:
		return n, errCutShort
	case err != nil && !ended:
		return n, undecodable(err)
	}
	return n, err
}

func undecodable(err error) error {
	if _, known := status.FromError(err); known {
		return err
	}
	return status.Error(codes.InvalidArgument, "body: is compressed, but is not valid gzip")
}

// framed puts the prefix before a message.
func framed(message []byte) io.Reader {
	prefix := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))
	return io.MultiReader(bytes.NewReader(prefix), bytes.NewReader(message))
}

// publicBody passes on the messages of health and reflection, one whole message at a time.
type publicBody struct {
	io.Closer
	exchange *exchange
	// pauses says that the caller may wait as long as it likes before a message.
	pauses bool
	next   io.Reader
	bytes  int64
}

func (p *publicBody) Read(buffer []byte) (int, error) {
	if p.next != nil {
		if n, _ := p.next.Read(buffer); n > 0 {
			return n, nil
		}
	}
	e := p.exchange
	var stream io.Reader = e
	if p.pauses {
		first := make([]byte, 1)
		_ = e.control.SetReadDeadline(time.Time{})
		if _, err := io.ReadFull(e.body, first); err != nil {
			return 0, err
		}
		e.readBy = time.Now().Add(readTimeout)
		stream = io.MultiReader(bytes.NewReader(first), e)
	}
	content, _, err := nextMessage(stream, maxBodyBytes)
	if err != nil {
		return 0, err
	}
	message, err := io.ReadAll(io.LimitReader(content, maxPublicBytes))
	if err != nil {
		return 0, err
	}
	// Even an empty message has an answer.
	p.bytes += int64(len(message)) + 16
	if p.bytes > maxPublicBytes {
		return 0, errors.New("a call without a key may send 64 KiB")
	}
	p.next = framed(message)
	return p.next.Read(buffer)
}
