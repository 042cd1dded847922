package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/api/console"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// maxDrainBytes is how much of a refused body is passed over, so that its sender gets to read the answer.
const maxDrainBytes = 16 * maxBodyBytes

var marshaler = &strictJSON{runtime.JSONPb{
	MarshalOptions:   protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true},
	UnmarshalOptions: protojson.UnmarshalOptions{RecursionLimit: maxNesting},
}}

// rest returns the handler of everything that is not gRPC.
func (a *api) rest(ctx context.Context, conn *grpc.ClientConn) (http.Handler, error) {
	methods, err := routeMethods()
	if err != nil {
		return nil, err
	}
	admitted := func(serve runtime.HandlerFunc) runtime.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request, parameters map[string]string) {
			pattern, _ := runtime.HTTPPattern(r.Context())
			ctx, err := a.admitBody(w.(*exchange), r, methods[route(r.Method, pattern.String())])
			if err != nil {
				a.refuse(w.(*exchange), r, err)
				return
			}
			serve(w, r.WithContext(ctx), parameters)
		}
	}
	routes := runtime.NewServeMux(
		runtime.WithMiddlewares(admitted),
		runtime.WithMarshalerOption(runtime.MIMEWildcard, marshaler),
		runtime.SetQueryParameterParser(strictQuery{}),
		runtime.WithErrorHandler(writeError),
		runtime.WithRoutingErrorHandler(writeRoutingError),
		runtime.WithDisablePathLengthFallback(),
		runtime.WithIncomingHeaderMatcher(func(name string) (string, bool) {
			return name, name == "Idempotency-Key" || strings.EqualFold(name, txmeshv1.MeshHeader)
		}),
		runtime.WithOutgoingHeaderMatcher(func(string) (string, bool) { return "", false }),
	)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if !a.Ready(r.Context()) {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /openapi.json", serveJSON(txmeshv1.OpenAPI))
	mux.HandleFunc("GET /openapi3.json", serveJSON(txmeshv1.OpenAPI3))
	mux.Handle(console.Path, console.Handler(a.Link))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html") {
			http.Redirect(w, r, console.Path, http.StatusFound)
			return
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// As over gRPC, a refusal of the key names the mesh too, so that a client can tell that its URL is wrong.
		w.Header().Set(txmeshv1.MeshHeader, a.MeshID)
		if err := a.identify(w.(*exchange), r); err != nil {
			a.refuse(w.(*exchange), r, err)
			return
		}
		routes.ServeHTTP(w, r)
	})
	follow := func(w http.ResponseWriter, r *http.Request, _ map[string]string) {
		if err := a.serverSent(w.(*exchange), r); err != nil {
			a.refuse(w.(*exchange), r, err)
		}
	}
	if err := errors.Join(routes.HandlePath(http.MethodGet, eventsPath, follow),
		txmeshv1.RegisterApprovalServiceHandler(ctx, routes, conn),
		txmeshv1.RegisterDepositServiceHandler(ctx, routes, conn),
		txmeshv1.RegisterBankServiceHandler(ctx, routes, conn),
		txmeshv1.RegisterInspectServiceHandler(ctx, routes, conn)); err != nil {
		return nil, err
	}
	return mux, errors.Join(txmeshv1.RegisterMeshServiceHandler(ctx, routes, conn),
		txmeshv1.RegisterConsoleServiceHandler(ctx, routes, conn),
		txmeshv1.RegisterRelayerServiceHandler(ctx, routes, conn))
}

func serveJSON(text []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(text)
	}
}

// admitBody puts in place a body that may be parsed, and returns the context to serve it in.
func (a *api) admitBody(e *exchange, r *http.Request, method string) (context.Context, error) {
	if err := a.admit(e, method); err != nil {
		return nil, err
	}
	// A header that gRPC cannot carry would be dropped in silence.
	unprintable := func(c rune) bool { return c < ' ' || c > '~' }
	if strings.ContainsFunc(r.Header.Get("Idempotency-Key"), unprintable) {
		return nil, fault.New(fault.Invalid, "idempotency_key",
			"must be printable ASCII in the header; put it in the body")
	}
	if r.Method == http.MethodPost && r.URL.RawQuery != "" {
		return nil, fault.New(fault.Invalid, "query", "a POST takes its fields in the body")
	}
	counted := &tally{list: batches[method]}
	body, err := a.readBody(e, e, r.ContentLength, counted.json)
	if err != nil {
		return nil, err
	}
	if described := methodOf(method); described != nil && described.IsStreamingServer() {
		// It is counted among its key's streams.
		e.release()
		r.Body = http.NoBody
		return r.Context(), nil
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	// It would end the call, and free its room, while the work goes on.
	r.Header.Del("Grpc-Timeout")
	return a.reserve(r.Context(), e, method, counted)
}

// refuse answers a request whose body may still be on its way.
func (a *api) refuse(e *exchange, r *http.Request, err error) {
	a.dismiss(e)
	refusal := a.status(err).Proto()
	code := runtime.HTTPStatusFromCode(codes.Code(refusal.Code))
	if _, large := errors.AsType[*sizeError](err); large {
		code, refusal.Code = http.StatusRequestEntityTooLarge, int32(codes.InvalidArgument)
	} else if errors.Is(err, errStalled) {
		code = http.StatusRequestTimeout
	}
	if code == http.StatusUnauthorized {
		e.Header().Set("WWW-Authenticate", refusal.Message)
	}
	setRetryAfter(e, status.FromProto(refusal))
	text, _ := marshaler.Marshal(refusal)
	e.Header().Set("Content-Type", "application/json")
	e.Header().Set("Content-Length", fmt.Sprint(len(text)))
	// The server passes over a short body itself, and keeps the connection. It would reset one with a long body,
	// and a client that reads only after it has written would not learn why.
	drain := r.ProtoMajor == 1 && !e.read && (r.ContentLength < 0 || r.ContentLength > firstBuffer)
	if drain {
		e.Header().Set("Connection", "close")
		_ = e.control.EnableFullDuplex()
	}
	e.WriteHeader(code)
	_, _ = e.Write(text)
	if drain {
		e.Flush()
		_, _ = io.CopyN(io.Discard, e, maxDrainBytes)
	}
}

func setRetryAfter(w http.ResponseWriter, refusal *status.Status) {
	if refusal.Code() != codes.ResourceExhausted && refusal.Code() != codes.Unavailable {
		return
	}
	wait := retryAfter
	for _, detail := range refusal.Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok {
			wait = retry.RetryDelay.AsDuration()
		}
	}
	w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(wait.Seconds())))
}

func writeError(
	ctx context.Context, routes *runtime.ServeMux, marshaler runtime.Marshaler, w http.ResponseWriter, r *http.Request,
	err error,
) {
	setRetryAfter(w, status.Convert(err))
	runtime.DefaultHTTPErrorHandler(ctx, routes, marshaler, w, r, err)
}

// writeRoutingError keeps the status of a wrong method, which the library would turn into 501.
func writeRoutingError(
	ctx context.Context, routes *runtime.ServeMux, marshaler runtime.Marshaler, w http.ResponseWriter, r *http.Request,
	code int,
) {
	if code != http.StatusMethodNotAllowed {
		runtime.DefaultRoutingErrorHandler(ctx, routes, marshaler, w, r, code)
		return
	}
	writeError(ctx, routes, marshaler, w, r, &runtime.HTTPStatusError{
		HTTPStatus: code,
		Err:        status.Error(codes.Unimplemented, "this route takes another method"),
	})
}

// strictQuery refuses unknown parameters. A misspelt filter would otherwise list everything.
type strictQuery struct{}

func (strictQuery) Parse(message proto.Message, values url.Values, filter *utilities.DoubleArray) error {
	fields := message.ProtoReflect().Descriptor().Fields()
	if list, ok := message.(*txmeshv1.ListTransactionsRequest); ok {
		if err := takeMetadata(list, values); err != nil {
			return err
		}
	}
	for name, texts := range values {
		field := cmp.Or(fields.ByTextName(name), fields.ByJSONName(name))
		if field == nil {
			return fmt.Errorf("query: %s is an unknown parameter", units.Quote(name))
		}
		if field.Message() == nil || field.Message().FullName() != "google.protobuf.Timestamp" {
			continue
		}
		for i, text := range texts {
			at, err := units.Moment(text)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			texts[i] = at.Format(time.RFC3339Nano)
		}
	}
	return new(runtime.DefaultQueryParser).Parse(message, values, filter)
}
