package gateway

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"
)

// pingAfter is how long an HTTP/2 connection is silent before it is pinged, and then before it is closed. That ends
// headers that stop halfway, and the streams of a peer that is gone.
const pingAfter = 15 * time.Second

type connectionKey struct{}

// front returns the server of the one port. Its handlers get an exchange as their writer.
func (a *api) front(grpc, rest http.Handler) *http.Server {
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithCancel(r.Context())
			e := newExchange(w, r, cancel)
			defer e.finish()
			a.unserved.enter(e, e.abort)
			defer a.unserved.leave(e)
			if r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
				grpc.ServeHTTP(e, r.WithContext(ctx))
			} else {
				rest.ServeHTTP(e, r.WithContext(ctx))
			}
		}),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			a.unserved.enter(conn, func() { _ = conn.Close() })
			return context.WithValue(ctx, connectionKey{}, conn)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateIdle {
				a.idle.enter(conn, func() { _ = conn.Close() })
				return
			}
			a.idle.leave(conn)
			if state == http.StateClosed {
				a.unserved.leave(conn)
			}
		},
		Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			// A client that has all its streams on one connection can still make calls there.
			MaxConcurrentStreams: maxStreams + 250,
			MaxReadFrameSize:     64 << 10,
			SendPingTimeout:      pingAfter,
			PingTimeout:          pingAfter,
			WriteByteTimeout:     writeStall,
		},
		// Otherwise the server answers OPTIONS * itself, and waits for its body without a deadline.
		DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout:            readStall,
		IdleTimeout:                  2 * time.Minute,
		MaxHeaderBytes:               64 << 10,
		ErrorLog:                     slog.NewLogLogger(a.Flow.Log.Handler(), slog.LevelDebug),
		TLSConfig:                    a.TLS,
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}
