package proxy

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
)

// Tap passes TCP on to Redis, and can act at the instant when a script has run and its caller has not heard.
type Tap struct {
	Address string
	next    atomic.Pointer[func()]
}

// StartTap listens on loopback until the test ends.
func StartTap(t testing.TB, target string) *Tap {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	tap := &Tap{Address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go tap.join(client, target)
		}
	}()
	return tap
}

// BeforeNextNumbers has act run before the next reply that is a list of numbers, as nonces are. The channel
// is closed once it has.
func (t *Tap) BeforeNextNumbers(act func()) <-chan struct{} {
	done := make(chan struct{})
	t.next.Store(new(func() { act(); close(done) }))
	return done
}

func (t *Tap) join(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target) //nolint:noctx // Loopback answers at once.
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, io.TeeReader(server, replies{t}))
}

type replies struct{ *Tap }

func (r replies) Write(reply []byte) (int, error) {
	if _, items, _ := bytes.Cut(reply, []byte("\n")); reply[0] == '*' && bytes.HasPrefix(items, []byte(":")) {
		if act := r.next.Swap(nil); act != nil {
			(*act)()
		}
	}
	return len(reply), nil
}
