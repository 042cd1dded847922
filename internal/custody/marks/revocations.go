package marks

import (
	"context"
	"slices"

	"github.com/txmesh/txmesh/internal/core/recordpb"
)

const revocationsName = "revocations"

// Revoke notes for good that the API keys with some ids are revoked.
func (m *Marks) Revoke(ctx context.Context, ids ...string) error {
	if m == nil {
		return nil
	}
	mark := new(recordpb.RevocationMark)
	return m.update(ctx, revocationsName, mark, func() bool {
		before := len(mark.Ids)
		mark.Ids = slices.Compact(slices.Sorted(slices.Values(append(mark.Ids, ids...))))
		return len(mark.Ids) > before
	})
}

// Revoked returns the ids of all that are.
func (m *Marks) Revoked(ctx context.Context) ([]string, error) {
	if m == nil {
		return nil, nil
	}
	mark := new(recordpb.RevocationMark)
	err := m.read(ctx, revocationsName, mark)
	return mark.Ids, err
}
