package chain

import "context"

// batch gathers calls to different methods, so that they cost one round trip.
type batch []*Call

// promise is a call of a batch.
type promise[T any] struct {
	Call
	value *T
}

func enqueue[T any](b *batch, method string, params ...any) *promise[T] {
	p := &promise[T]{Call: Call{Method: method, Params: params}}
	p.Result = &p.value
	*b = append(*b, &p.Call)
	return p
}

func (b *batch) send(ctx context.Context, c *Client) {
	if len(*b) > 0 {
		c.Do(ctx, *b...)
	}
}

// get returns the answer, once the batch is sent. A null, or a call that was never enqueued, is ErrMissing.
func (p *promise[T]) get() (value T, err error) {
	if p == nil {
		return value, ErrMissing
	}
	if p.Err != nil || p.value == nil {
		return value, orMissing(p.Err)
	}
	return *p.value, nil
}
