package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Ended reports whether a transaction is in a state that never changes.
func Ended(tx *Transaction) bool {
	return tx.GetState() >= txmeshv1.State_STATE_SUCCEEDED && tx.GetState() <= txmeshv1.State_STATE_EXPIRED
}

// Wait follows a transaction that Submit returned to its end, and calls changed, if that is not nil, with each
// revision that it sees. It returns the last of them, with a FailedError unless that succeeded.
//
// It streams, and polls while it cannot. It outlasts any outage, so only ctx bounds it; the transaction goes
// on when ctx ends. If the mesh does not have the transaction, as after a restore, Wait submits the same
// request again, unless it has seen a cancellation, or the transaction is another client's.
func (c *Client) Wait(ctx context.Context, tx *Transaction, changed func(*Transaction)) (*Transaction, error) {
	w := &waiter{Client: c, id: tx.GetId(), changed: changed}
	// Another client's request would be a second payment, since idempotency keys belong to a client.
	if tx.GetClient() == "" {
		w.request = tx.GetRequest()
	}
	return w.wait(ctx, tx)
}

// Watch is Wait for an onlooker: it submits nothing, and fails if the mesh does not have the transaction.
func (c *Client) Watch(ctx context.Context, id string, changed func(*Transaction)) (*Transaction, error) {
	tx, err := c.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return (&waiter{Client: c, id: tx.Id, changed: changed}).wait(ctx, tx)
}

// WatchAll calls changed for every transaction of the client that changes from now on, until ctx ends or the
// stream breaks. It does not go on by itself, since that would hide what it has missed.
func (c *Client) WatchAll(ctx context.Context, changed func(*Transaction)) error {
	g := c.current.Load()
	err := c.stream(ctx, g, "", changed)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if refused := refusal(err); refused != nil && refused.Code != codes.ResourceExhausted {
		return refused
	}
	return &UnreachableError{g.blame(err)}
}

// stream ends with an error, which is io.EOF after a transaction's end.
func (c *Client) stream(ctx context.Context, g *gateway, id string, changed func(*Transaction)) error {
	ctx, cancel := context.WithCancel(c.authorize(ctx))
	defer cancel()
	if err := c.verify(ctx, g); err != nil {
		return err
	}
	stream, err := g.api.WatchTransactions(ctx, &txmeshv1.WatchTransactionsRequest{Id: id})
	for err == nil {
		var tx *Transaction
		tx, err = stream.Recv()
		if err == nil {
			changed(tx)
		}
	}
	return err
}

type waiter struct {
	*Client
	id string
	// request is nil if it must not be submitted again.
	request *Request
	changed func(*Transaction)
	last    *Transaction
	seenAt  time.Time
	// stall ends the stay in a region. Progress sets it back.
	stall *time.Timer
	// polls counts those since the last progress.
	polls int
	// heard is that the mesh has shown the transaction during this stay.
	heard bool
}

func (w *waiter) wait(ctx context.Context, tx *Transaction) (*Transaction, error) {
	if w.id == "" {
		return nil, errors.New("the transaction to wait for has no id")
	}
	w.see(tx)
	for !Ended(w.last) {
		g := w.current.Load()
		switch err := w.stay(ctx); {
		case err != nil:
			// It is not wrapped, so that no caller takes it for a refusal of the request.
			return w.last, fmt.Errorf("transaction %s cannot be followed: %s", w.id, err.Error())
		case Ended(w.last):
		case ctx.Err() != nil:
			return w.last, ctx.Err()
		case w.heard && w.last.State == txmeshv1.State_STATE_WAITING:
			// It may wait for days, in any region. The next stay shows whether this one still answers.
		case time.Since(w.seenAt) >= w.config.FailoverAfter:
			w.leave(g)
		}
	}
	if last := w.last; last.State != txmeshv1.State_STATE_SUCCEEDED {
		return last, &FailedError{
			Transaction: last,
			Reason:      last.Failure.GetReason(),
			Detail:      last.Failure.GetDetail(),
			Kind:        last.Failure.GetKind(),
			Certificate: last.Certificate,
		}
	}
	return w.last, nil
}

// stay follows the transaction until it ends, or makes no progress for too long.
func (w *waiter) stay(outer context.Context) error {
	ctx, cancel := context.WithCancel(outer)
	defer cancel()
	w.heard = false
	w.stall = time.AfterFunc(w.config.FailoverAfter, cancel)
	defer w.stall.Stop()
	for !Ended(w.last) && ctx.Err() == nil {
		g := w.current.Load()
		err := w.stream(ctx, g, w.id, w.see)
		if Ended(w.last) || ctx.Err() != nil {
			break
		}
		// A refusal is looked into at once, but only the first, so that the loop cannot spin.
		if refusal(err) == nil || w.polls > 0 {
			if w.polls == 0 {
				w.notify(Polling, g, g, status.Convert(err).Message())
			}
			// A stall cuts the pause short, and must not cost the poll.
			sleep(ctx, w.config.Polls[min(w.polls, len(w.config.Polls)-1)])
		}
		w.polls++
		if err := w.poll(outer); err != nil {
			return err
		}
	}
	return nil
}

// poll asks each gateway once. It fails only on an answer that waiting cannot change.
func (w *waiter) poll(ctx context.Context) error {
	var tx *Transaction
	err := w.call(ctx, 0, false, func(ctx context.Context, g *gateway) (err error) {
		tx, err = g.api.GetTransaction(ctx, &txmeshv1.GetTransactionRequest{Id: w.id})
		return err
	})
	if refused, ok := errors.AsType[*RefusedError](err); ok && refused.Code == codes.NotFound && w.request != nil {
		tx, err = w.Submit(ctx, w.request)
		if err == nil {
			w.id = tx.Id
			w.notify(Resubmitted, w.current.Load(), w.current.Load(), "the mesh did not have transaction "+w.id)
		}
	}
	if _, silent := errors.AsType[*UnreachableError](err); silent {
		return nil
	}
	if err == nil {
		w.see(tx)
	}
	return err
}

func (w *waiter) see(tx *Transaction) {
	w.heard = true
	if proto.Equal(tx, w.last) {
		return
	}
	// The reason for a wait changes with the chain, and is no progress.
	progressed := tx.State != w.last.GetState() || !proto.Equal(tx.UpdatedAt, w.last.GetUpdatedAt())
	w.last = tx
	if progressed {
		w.seenAt = time.Now()
		w.polls = 0
	}
	if tx.CancelRequested {
		w.request = nil
	}
	if progressed && w.stall != nil {
		w.stall.Reset(w.config.FailoverAfter)
	}
	if w.changed != nil {
		w.changed(tx)
	}
}

// leave moves the client to the next region, unless it has left this one already or knows no other.
func (w *waiter) leave(from *gateway) {
	others := w.from(from)
	i := slices.IndexFunc(others, func(g *gateway) bool { return g.region() != from.region() })
	current := w.current.Load()
	if i < 0 || current.region() != from.region() {
		return
	}
	moved := w.current.CompareAndSwap(current, others[i])
	if moved {
		why := fmt.Sprintf("transaction %s made no progress for %s", w.id, w.config.FailoverAfter)
		w.notify(MovedRegion, current, others[i], why)
	}
}
