package mesh

import (
	"context"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/fault"
	"github.com/txmesh/txmesh/internal/intake"
	"github.com/txmesh/txmesh/internal/lifecycle"
	"github.com/txmesh/txmesh/internal/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Token describes a reference token. A zero Admin stands for the first operator.
type Token struct {
	Name, Symbol string
	Decimals     uint8
	Admin        common.Address
}

// TokenCode returns what deploys the token on a chain, with each key that serves that chain as an operator.
func (m *Mesh) TokenCode(chain string, token Token) ([]byte, error) {
	var operators []common.Address
	for _, key := range m.KeysOf(chain) {
		if store.Serves(key) {
			operators = append(operators, common.HexToAddress(key.Address))
		}
	}
	if len(operators) == 0 {
		return nil, fmt.Errorf("%s has no signing key; run: txmesh keys create", chain)
	}
	if token.Admin == (common.Address{}) {
		token.Admin = operators[0]
	}
	return contracts.Token().Deploy(token.Name, token.Symbol, token.Decimals, token.Admin, operators)
}

// DeployToken deploys a token as a transaction of the mesh, and waits for its end. Called again for the same
// chain and symbol it finds that transaction, unless it failed. It tells progress of each revision.
func (m *Mesh) DeployToken(ctx context.Context, chain string, token Token, progress func(*txmeshv1.Transaction)) (*txmeshv1.Transaction, error) {
	code, err := m.TokenCode(chain, token)
	if err != nil {
		return nil, err
	}
	for generation := 1; ; generation++ {
		key := fmt.Sprintf("token %s %s %d", chain, token.Symbol, generation)
		earlier, err := m.Read(ctx, []string{lifecycle.KeyID(lifecycle.MeshClient, key)}, true)
		if err != nil {
			return nil, err
		}
		if earlier[0].GetTransaction().GetFailure() != nil {
			continue
		}
		result := m.Intake.Submit(ctx, lifecycle.MeshClient, &intake.Request{
			Chain: chain, IdempotencyKey: key, Action: &txmeshv1.SubmitTransactionRequest_Call{Call: &txmeshv1.Call{Data: hexutil.Encode(code)}},
		})[0]
		if fault.Is(result.Err, fault.Conflict) {
			address := earlier[0].GetTransaction().GetCertificate().GetContractAddress()
			return nil, fmt.Errorf("%s was deployed on %s before, with other options or keys: %s", token.Symbol, chain, address)
		} else if result.Err != nil {
			return nil, result.Err
		}
		return m.wait(ctx, result.Transaction.Id, progress)
	}
}

func (m *Mesh) wait(ctx context.Context, id string, progress func(*txmeshv1.Transaction)) (*txmeshv1.Transaction, error) {
	watcher := m.View.Watch(1024, func(held store.Held) bool { return held.ID() == id })
	defer watcher.Stop()
	records, err := m.Read(ctx, []string{id}, true)
	if err != nil {
		return nil, err
	}
	for held := records[0]; held.Record != nil; {
		if progress(held.Transaction); lifecycle.Terminal(held.Transaction.State) {
			return held.Transaction, nil
		}
		select {
		case held = <-watcher.Changes:
		case <-ctx.Done():
			held = store.Held{}
		}
	}
	return nil, errors.New("stopped waiting; the deployment goes on, and the same command waits for it again")
}
