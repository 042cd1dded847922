package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/api/apikey"
	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// inspectService is the InspectService.
type inspectService struct {
	txmeshv1.UnsafeInspectServiceServer
	*api
}

func (i inspectService) GetMesh(ctx context.Context, _ *txmeshv1.GetMeshRequest) (*txmeshv1.Mesh, error) {
	mesh := &txmeshv1.Mesh{Id: i.MeshID, Client: clientOf(ctx), Scopes: keyOf(ctx).Scopes}
	if len(mesh.Scopes) == 0 {
		mesh.Scopes = apikey.Unscoped
	}
	for _, name := range i.Chains.Names() {
		client := i.Chains[name]
		mesh.Chains = append(mesh.Chains, &txmeshv1.MeshChain{
			Name:    name,
			ChainId: client.ID,
			Tokens:  slices.Sorted(maps.Keys(client.Tokens)),
		})
	}
	for _, name := range i.Intake.Ledgers.Names() {
		client := i.Intake.Ledgers[name]
		tokens := slices.Sorted(maps.Keys(client.Tokens))
		mesh.Chains = append(mesh.Chains, &txmeshv1.MeshChain{Name: name, Ledger: client.Ledger, Tokens: tokens})
	}
	if count := len(mesh.Chains); count == 1 || (count > 1 && i.Dev) {
		mesh.DefaultChain = mesh.Chains[0].Name
	}
	return mesh, nil
}

func (i inspectService) GetToken(ctx context.Context, request *txmeshv1.GetTokenRequest) (*txmeshv1.Token, error) {
	if client := i.Intake.Ledger(request.Chain); client != nil {
		return ledgerToken(client, request.Token)
	}
	client, token, err := intake.Token(i.Chains, request.Chain, strings.TrimSpace(request.Token))
	if err != nil {
		return nil, err
	}
	decimals, err := client.Decimals(ctx, token.Address)
	if errors.Is(err, chain.ErrNoToken) {
		return nil, fault.New(fault.Precondition, "token", "%s on %s: %v, %s", token.Name, client.Name, err,
			token.Address)
	}
	if err != nil {
		return nil, unreadable(client, err)
	}
	return &txmeshv1.Token{
		Chain:    client.Name,
		Name:     token.Name,
		Address:  token.Address,
		Decimals: uint32(decimals),
		DeadEnds: client.DeadEnds(),
	}, nil
}

func unreadable(client *chain.Client, err error) error {
	return fault.New(fault.Unavailable, "", "%s cannot be read: %v", client.Name, err)
}

func (i inspectService) BatchGetTransactions(
	ctx context.Context, request *txmeshv1.BatchGetTransactionsRequest,
) (*txmeshv1.BatchGetTransactionsResponse, error) {
	keys := request.IdempotencyKeys
	if len(keys) == 0 || len(keys) > maxBatch {
		return nil, fault.New(fault.Invalid, "idempotency_keys", "has %d items, and takes from 1 to %d", len(keys),
			maxBatch)
	}
	ids := make([]string, len(keys))
	for n, key := range keys {
		ids[n] = lifecycle.KeyID(clientOf(ctx), strings.TrimSpace(key))
	}
	records, err := i.Flow.Read(ctx, ids, true)
	if err != nil {
		return nil, err
	}
	found := map[string]*txmeshv1.Transaction{}
	snapshot := i.situation.Snapshot()
	for n, record := range records {
		if record.GetAliasOf() != "" {
			record, err = i.find(ctx, "idempotency_keys", record.AliasOf)
			if err != nil && !fault.Is(err, fault.NotFound) {
				return nil, err
			}
		}
		if record.Record != nil {
			found[keys[n]] = summary(snapshot.Transaction(ctx, record.Record))
		}
	}
	return &txmeshv1.BatchGetTransactionsResponse{Transactions: found}, nil
}

// summary leaves out what can be large. It copies, since the view may share the transaction.
func summary(tx *txmeshv1.Transaction) *txmeshv1.Transaction {
	brief := proto.CloneOf(tx)
	brief.Request = nil
	brief.History = nil
	brief.Attempts = nil
	brief.Calls = nil
	if certificate := brief.Certificate; certificate != nil {
		certificate.Events, certificate.EventsOmitted = nil, certificate.EventsOmitted+uint32(len(certificate.Events))
	}
	return brief
}
