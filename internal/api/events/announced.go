package events

import (
	"context"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Announced returns a test of whether all of a record's events had been published by the time of the call.
func (p Publisher) Announced(ctx context.Context) (func(store.Versioned) bool, error) {
	position, _, err := p.resume(ctx)
	return func(record store.Versioned) bool {
		// A restored record may name revisions of another log, so its own is looked at first.
		return record.Revision <= position || lifecycle.Internal(record.Client) || len(since(record, position)) == 0
	}, err
}
