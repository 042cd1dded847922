package chain

import (
	"context"
	"encoding/base64"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

const (
	// maxSockets bounds the connections to one URL, which providers limit.
	maxSockets = 16
	// staleAfter is how long a connection may lie unused. Nothing answers its pings meanwhile.
	staleAfter = 20 * time.Second
)

// sockets carries requests to a WebSocket URL, one at a time on each connection, as HTTP/1.1 does. So an error
// that names no id still belongs to one request.
type sockets struct {
	url     string
	timeout time.Duration
	turns   chan struct{}
	idle    chan idleSocket
	// lastID keeps a late or repeated reply from passing for that of a later request.
	lastID atomic.Int64
}

type idleSocket struct {
	*websocket.Conn
	since time.Time
}

func newSockets(url string, timeout time.Duration) *sockets {
	return &sockets{
		url: url, timeout: timeout, turns: make(chan struct{}, maxSockets), idle: make(chan idleSocket, maxSockets),
	}
}

// dial returns no connection, and the server's response, if that refuses one.
func dial(ctx context.Context, raw string) (*websocket.Conn, response, error) {
	address, err := url.Parse(raw)
	if err != nil {
		return nil, response{}, err
	}
	header := http.Header{}
	if user := address.User; user != nil {
		password, _ := user.Password()
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
		address.User = nil
	}
	conn, answer, err := websocket.DefaultDialer.DialContext(ctx, address.String(), header)
	if answer == nil {
		return nil, response{}, err
	}
	defer answer.Body.Close()
	if conn != nil {
		conn.SetReadLimit(maxReplyBytes)
	}
	return conn, response{status: answer.StatusCode, retryAfter: retryAfter(answer.Header)}, nil
}

// post sends a request, and has read take the reply and say whether the connection may carry another.
func (s *sockets) post(ctx context.Context, request []byte, read func(response) bool) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// The server may have closed a connection while it lay idle.
	if conn := s.reuse(); conn != nil && s.use(ctx, conn, request, read) == nil {
		return nil
	}
	conn, refusal, err := dial(ctx, s.url)
	if err != nil {
		return err
	}
	if conn == nil {
		read(refusal)
		return nil
	}
	return s.use(ctx, conn, request, read)
}

func (s *sockets) reuse() *websocket.Conn {
	for {
		select {
		case conn := <-s.idle:
			if time.Since(conn.since) < staleAfter {
				return conn.Conn
			}
			_ = conn.Close()
		default:
			return nil
		}
	}
}

func (s *sockets) use(ctx context.Context, conn *websocket.Conn, request []byte, read func(response) bool) error {
	spare := context.AfterFunc(ctx, func() { _ = conn.Close() })
	var body []byte
	err := conn.WriteMessage(websocket.TextMessage, request)
	if err == nil {
		_, body, err = conn.ReadMessage()
	}
	open := spare()
	if err == nil && read(response{status: http.StatusOK, body: body}) && open {
		s.idle <- idleSocket{conn, time.Now()}
		return nil
	}
	_ = conn.Close()
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}
