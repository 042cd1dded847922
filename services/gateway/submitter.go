package gateway

import (
	"context"
	"sync"

	"github.com/txmesh/txmesh/internal/api/intake"
)

// maxWriters lets a request that meets a slow node hold up few others.
const maxWriters = 4

// submitter stores the single requests that arrive during one write with the next, so that they share a
// disk sync. It never waits to fill a batch.
type submitter struct {
	intake *intake.Intake
	mu     sync.Mutex
	lines  map[lineKey]*line
}

type lineKey struct{ client, chain string }

type line struct {
	writers  int
	requests []*intake.Request
	results  []chan intake.Result
}

func newSubmitter(in *intake.Intake) *submitter {
	return &submitter{intake: in, lines: map[lineKey]*line{}}
}

// submit returns only once the request has left its line, so that the room of its call bounds the lines too.
func (s *submitter) submit(ctx context.Context, client string, request *intake.Request) intake.Result {
	key := lineKey{client, request.Chain}
	result := make(chan intake.Result, 1)
	s.mu.Lock()
	l := s.lines[key]
	if l == nil {
		l = new(line)
		s.lines[key] = l
	}
	l.requests, l.results = append(l.requests, request), append(l.results, result)
	if l.writers < maxWriters {
		l.writers++
		go s.write(context.WithoutCancel(ctx), key, l)
	}
	s.mu.Unlock()
	return <-result
}

func (s *submitter) write(ctx context.Context, key lineKey, l *line) {
	for {
		s.mu.Lock()
		count := min(len(l.requests), maxBatch)
		requests, results := l.requests[:count], l.results[:count]
		l.requests = l.requests[count:]
		l.results = l.results[count:]
		if count == 0 {
			l.writers--
			if l.writers == 0 {
				delete(s.lines, key)
			}
			s.mu.Unlock()
			return
		}
		s.mu.Unlock()
		bounded, cancel := context.WithTimeout(ctx, callTimeout)
		for i, result := range s.intake.Submit(bounded, key.client, requests...) {
			results[i] <- result
		}
		cancel()
	}
}
