package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Token describes a reference token. A zero Admin stands for the first operator.
type Token struct {
	Name, Symbol string
	Decimals     uint8
	Admin        common.Address
}

// Addresses lists those of a chain's keys that are wanted.
func (m *Mesh) Addresses(chain string, wanted func(*recordpb.Key) bool) (addresses []common.Address) {
	for _, key := range m.KeysOf(chain) {
		if wanted(key) {
			addresses = append(addresses, common.HexToAddress(key.Address))
		}
	}
	return addresses
}

// Contract is what deploys a contract. Its label tells it from the others of its chain.
type Contract struct {
	Label string
	Code  []byte
	Admin common.Address
}

// TokenContract returns the token, with each key that serves a chain, its executor and its packer as an operator.
func (m *Mesh) TokenContract(chain string, token Token) (Contract, error) {
	operators := m.Addresses(chain, lifecycle.Serves)
	if len(operators) == 0 {
		return Contract{}, fmt.Errorf("%s has no signing key; run: txmesh keys create", chain)
	}
	admin := cmp.Or(token.Admin, operators[0])
	for _, contract := range []string{m.Chains[chain].Executor, m.Chains[chain].Packer} {
		if contract != "" {
			operators = append(operators, common.HexToAddress(contract))
		}
	}
	code, err := contracts.Token().Deploy(token.Name, token.Symbol, token.Decimals, admin, operators)
	return Contract{Label: "token " + chain + " " + token.Symbol, Code: code, Admin: admin}, err
}

// GatewayContract returns the ERC-7786 gateway, which trusts a chain's relayer keys.
func (m *Mesh) GatewayContract(chain string, admin common.Address) (Contract, error) {
	relayers := m.Addresses(chain, lifecycle.Relays)
	if len(relayers) == 0 {
		return Contract{}, fmt.Errorf("%s has no relayer key; run: txmesh keys create --relayer", chain)
	}
	code, err := contracts.Gateway().Deploy(admin, relayers)
	return Contract{Label: "gateway " + chain + " " + admin.Hex(), Code: code, Admin: admin}, err
}

// ExecutorContract returns the executor of sequences, which the keys that serve a chain may call.
func (m *Mesh) ExecutorContract(chain string, admin common.Address) (Contract, error) {
	return m.calledByKeys("executor", contracts.Executor(), chain, admin)
}

// PackerContract returns the contract that runs packs, which the same keys may call.
func (m *Mesh) PackerContract(chain string, admin common.Address) (Contract, error) {
	return m.calledByKeys("packer", contracts.Packer(), chain, admin)
}

func (m *Mesh) calledByKeys(
	name string, artifact contracts.Artifact, chain string, admin common.Address,
) (Contract, error) {
	callers := m.Addresses(chain, lifecycle.Serves)
	if len(callers) == 0 {
		return Contract{}, fmt.Errorf("%s has no signing key; run: txmesh keys create", chain)
	}
	code, err := artifact.Deploy(admin, callers)
	return Contract{Label: name + " " + chain + " " + admin.Hex(), Code: code, Admin: admin}, err
}

// Deploy deploys a contract as a transaction of the mesh, and waits for its end. Called again with the same
// label it finds that transaction, unless it failed. It tells progress of each revision.
func (m *Mesh) Deploy(
	ctx context.Context, chain string, contract Contract, progress func(*txmeshv1.Transaction),
) (*txmeshv1.Transaction, error) {
	if err := m.maySeal(); err != nil {
		return nil, err
	}
	var signer string
	relayers := m.Addresses(chain, lifecycle.Relays)
	if len(m.Addresses(chain, lifecycle.Serves)) == 0 && len(relayers) > 0 {
		signer = relayers[0].Hex()
	}
	for generation := 1; ; generation++ {
		key := fmt.Sprintf("%s %d", contract.Label, generation)
		earlier, err := m.Read(ctx, []string{lifecycle.KeyID(lifecycle.MeshClient, key)}, true)
		if err != nil {
			return nil, err
		}
		if earlier[0].GetTransaction().GetFailure() != nil {
			continue
		}
		result := m.Intake.Submit(ctx, lifecycle.MeshClient, &intake.Request{
			Chain:          chain,
			IdempotencyKey: key,
			Signer:         signer,
			Action: &txmeshv1.SubmitTransactionRequest_Call{
				Call: &txmeshv1.Call{Data: hexutil.Encode(contract.Code)},
			},
		})[0]
		if fault.Is(result.Err, fault.Conflict) {
			address := earlier[0].GetTransaction().GetCertificate().GetContractAddress()
			return nil, fmt.Errorf("it was deployed on %s before, with other options or keys: %s", chain, address)
		} else if result.Err != nil {
			return nil, result.Err
		}
		return m.wait(ctx, result.Transaction.Id, progress)
	}
}

func (m *Mesh) wait(
	ctx context.Context, id string, progress func(*txmeshv1.Transaction),
) (*txmeshv1.Transaction, error) {
	watcher := m.View.Watch(store.Topic{ID: id}, 1024)
	defer watcher.Stop()
	records, err := m.Read(ctx, []string{id}, true)
	if err != nil {
		return nil, err
	}
	for record := records[0]; record.Record != nil; {
		progress(record.Transaction)
		if lifecycle.Terminal(record.Transaction.State) {
			return record.Transaction, nil
		}
		record, _ = watcher.Next(ctx)
	}
	return nil, errors.New("stopped waiting; the deployment goes on, and the same command waits for it again")
}
