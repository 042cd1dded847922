package chain

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/ethereum/go-ethereum/common"
	"github.com/gorilla/websocket"
)

const (
	// listenFor is how long a subscription outlasts the last interest in it. Providers charge for each announcement.
	listenFor = 10 * time.Second
	// The pause before subscribing again doubles between these.
	firstResubscribe = time.Second
	maxResubscribe   = time.Minute
)

// Announcement is a new head that a node told of by itself. It is a reason to look, and proves nothing.
type Announcement struct {
	Hash common.Hash
	At   time.Time
}

// Announcer is a Transport that may hear of new heads.
type Announcer interface {
	// Announced returns the newest announcement, which is zero while there is no subscription. Calling it keeps one.
	Announced() Announcement
	// Announcements gets a value after each, and when a subscription ends.
	Announcements() <-chan struct{}
}

// subscription is a pool's newHeads.
type subscription struct {
	signal chan struct{}

	mu                  sync.Mutex
	newest              Announcement
	open                bool
	wantedAt, notBefore time.Time
	pauses              backoff.ExponentialBackOff
	// failures moves the next try on to the next endpoint.
	failures int
}

// Announcements implements Announcer.
func (p *Pool) Announcements() <-chan struct{} { return p.heads.signal }

// Announced implements Announcer.
func (p *Pool) Announced() Announcement {
	var urls []string
	for _, e := range p.ranked() {
		if url := e.Subscriptions(); url != "" {
			urls = append(urls, url)
		}
	}
	s := &p.heads
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wantedAt = time.Now()
	if !s.open && len(urls) > 0 && !s.wantedAt.Before(s.notBefore) {
		s.open = true
		go s.listen(urls[s.failures%len(urls)], p.endpoints[0].chain.RPCTimeout)
	}
	return s.newest
}

func (s *subscription) listen(url string, timeout time.Duration) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		for s.wanted() && ctx.Err() == nil {
			time.Sleep(time.Second)
		}
		cancel()
	}()
	if conn, err := subscribe(ctx, url, timeout); err == nil {
		defer conn.Close()
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		for {
			var message struct {
				Params struct{ Result struct{ Hash common.Hash } }
			}
			if conn.ReadJSON(&message) != nil {
				break
			}
			s.announce(Announcement{Hash: message.Params.Result.Hash, At: time.Now()})
		}
	}
	s.announce(Announcement{})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = false
	if ctx.Err() == nil {
		s.failures++
		s.notBefore = time.Now().Add(s.pauses.NextBackOff())
	}
}

func (s *subscription) wanted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.wantedAt) < listenFor
}

func (s *subscription) announce(head Announcement) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.newest = head
	if !head.At.IsZero() {
		s.pauses.Reset()
	}
	select {
	case s.signal <- struct{}{}:
	default:
	}
}

// subscribe returns a connection on which the node has agreed to announce heads. No error holds the URL.
func subscribe(ctx context.Context, url string, timeout time.Duration) (*websocket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, _, err := dial(ctx, url)
	if err != nil {
		return nil, errors.New(Describe(err))
	}
	if conn == nil {
		return nil, errors.New("takes no WebSocket")
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var answer reply
	err = conn.WriteJSON(request{Version: "2.0", ID: 1, Method: "eth_subscribe", Params: []any{"newHeads"}})
	if err != nil || conn.ReadJSON(&answer) != nil || answer.failure() != nil {
		_ = conn.Close()
		return nil, errors.New("does not take a subscription to newHeads")
	}
	return conn, nil
}

// CheckSubscription says why a WebSocket URL does not announce heads, in words that hold no part of it.
func CheckSubscription(ctx context.Context, url string, timeout time.Duration) error {
	conn, err := subscribe(ctx, url, timeout)
	if err == nil {
		_ = conn.Close()
	}
	return err
}
