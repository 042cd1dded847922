package intake

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

// Preview returns the record that Submit would store, or the one that it has stored. It writes nothing, so
// the request needs no idempotency key.
func (in *Intake) Preview(
	ctx context.Context, client string, given *Request,
) (record *lifecycle.Record, stored bool, err error) {
	given = proto.CloneOf(given)
	key := strings.TrimSpace(given.IdempotencyKey)
	given.IdempotencyKey = cmp.Or(key, "none")
	request, unknown, err := in.read(given)
	if request == nil {
		return nil, false, err
	}
	request.IdempotencyKey = key
	if err != nil {
		return nil, false, cmp.Or(unknown, err)
	}
	// No record has the empty key.
	id := lifecycle.KeyID(client, key)
	ids := []string{id}
	if request.GetRaw() != nil {
		id = rawID(request)
		ids = []string{id, ids[0]}
	}
	records, err := in.Flow.Read(ctx, ids, true)
	switch {
	case err != nil:
		return nil, false, err
	case len(records) > 1 && records[1].Record != nil && records[1].AliasOf != id:
		return nil, false, keyReused(request)
	case records[0].Record == nil && unknown != nil:
		return nil, false, unknown
	case records[0].Record == nil:
		record, err = newAdmission(in, client).admit(ctx, id, request)
		return record, false, err
	case foreign(records[0].Record, client, request):
		return nil, false, errForeign
	case !lifecycle.SameMeaning(records[0].Record, request):
		return nil, false, keyReused(request)
	}
	return records[0].Record, true, nil
}

// Token finds a chain's token by their names, as a request's are found.
func Token(chains chain.Set, chainName, name string) (*chain.Client, *config.Token, error) {
	client, err := Chain(chains, chainName)
	if err != nil {
		return nil, nil, err
	}
	err = spellToken(client, "token", &name)
	return client, client.Tokens[name], err
}
