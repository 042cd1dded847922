package events

import (
	"sync"
	"time"
)

// cacheFor is how long a value is served. An event shows its transaction as it is about now, not as it was for an
// earlier reader.
const cacheFor = 5 * time.Second

// cache makes a value once for all who want it at about the same time. It forgets the oldest first.
type cache[K comparable, V any] struct {
	limitBytes int

	mu      sync.Mutex
	entries map[K]*cached[K, V]
	// made has the entries that are ready, oldest first, and bytes is their size.
	made  []*cached[K, V]
	bytes int
}

type cached[K comparable, V any] struct {
	key   K
	once  sync.Once
	value V
	err   error
	bytes int
	at    time.Time
}

// get returns the value of a key. Those who waited for a build that fails share its error, and the next tries again.
func (c *cache[K, V]) get(key K, build func() (value V, bytes int, err error)) (V, error) {
	entry := c.entry(key)
	entry.once.Do(func() {
		entry.value, entry.bytes, entry.err = build()
		c.keep(entry)
	})
	return entry.value, entry.err
}

func (c *cache[K, V]) entry(key K) *cached[K, V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evict()
	if c.entries == nil {
		c.entries = map[K]*cached[K, V]{}
	}
	if c.entries[key] == nil {
		c.entries[key] = &cached[K, V]{key: key}
	}
	return c.entries[key]
}

func (c *cache[K, V]) keep(entry *cached[K, V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry.err != nil {
		delete(c.entries, entry.key)
		return
	}
	entry.at = time.Now()
	c.made = append(c.made, entry)
	c.bytes += entry.bytes
	c.evict()
}

func (c *cache[K, V]) evict() {
	for len(c.made) > 0 && (c.bytes > c.limitBytes || time.Since(c.made[0].at) > cacheFor) {
		delete(c.entries, c.made[0].key)
		c.bytes -= c.made[0].bytes
		c.made[0] = nil
		c.made = c.made[1:]
	}
}
