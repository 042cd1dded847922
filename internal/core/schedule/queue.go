package schedule

import "cmp"

// queue is a container/heap of requests, which know their places in it.
type queue[T any] struct {
	line     Line
	requests []*Request[T]
	compare  func(a, b *Request[T]) int
}

func byRank[T any](a, b *Request[T]) int {
	return cmp.Or(cmp.Compare(a.in.line.Rank, b.in.line.Rank), cmp.Compare(a.arrival, b.arrival))
}

func bySize[T any](a, b *Request[T]) int {
	if a.size == nil {
		return cmp.Compare(a.arrival, b.arrival)
	}
	return cmp.Or(a.size.Cmp(b.size), cmp.Compare(a.arrival, b.arrival))
}

func byWaking[T any](a, b *Request[T]) int {
	return cmp.Or(a.NotBefore.Compare(b.NotBefore), cmp.Compare(a.arrival, b.arrival), cmp.Compare(a.ID, b.ID))
}

func (q *queue[T]) first() *Request[T] { return q.requests[0] }

func (q *queue[T]) Len() int { return len(q.requests) }

func (q *queue[T]) Less(i, j int) bool { return q.compare(q.requests[i], q.requests[j]) < 0 }

func (q *queue[T]) Swap(i, j int) {
	q.requests[i], q.requests[j] = q.requests[j], q.requests[i]
	q.requests[i].index, q.requests[j].index = i, j
}

func (q *queue[T]) Push(value any) {
	r := value.(*Request[T])
	r.in, r.index = q, len(q.requests)
	q.requests = append(q.requests, r)
}

func (q *queue[T]) Pop() any {
	last := len(q.requests) - 1
	r := q.requests[last]
	q.requests[last] = nil
	q.requests = q.requests[:last]
	r.in = nil
	return r
}
