package gateway

import (
	"container/list"
	"sync"
)

const (
	// maxUnserved bounds the connections that have shown no valid API key, with the calls that have shown none or are
	// being refused.
	maxUnserved = 2048
	// maxIdle bounds the connections that have no call.
	maxIdle = 8192
)

// crowd bounds what no key's room counts, by ending the oldest when there are too many. To refuse the newest would let
// anyone shut out all, since every client starts without having shown its key.
type crowd struct {
	limit int

	mu     sync.Mutex
	order  list.List
	places map[any]*list.Element
}

type member struct {
	id  any
	end func()
}

func (c *crowd) enter(id any, end func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.places == nil {
		c.places = map[any]*list.Element{}
	}
	if c.places[id] == nil {
		c.places[id] = c.order.PushBack(member{id, end})
	}
	if c.order.Len() > c.limit {
		oldest := c.order.Remove(c.order.Front()).(member)
		delete(c.places, oldest.id)
		// Closing a TLS connection writes, which may block.
		go oldest.end()
	}
}

func (c *crowd) leave(id any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if place := c.places[id]; place != nil {
		c.order.Remove(place)
		delete(c.places, id)
	}
}
