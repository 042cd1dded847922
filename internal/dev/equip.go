package dev

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/state/bus"
)

// minedWithin is how long the setup waits for an outside node to mine.
const minedWithin = time.Minute

// grantGas is for granting a role of a token that is not mined yet, so that the node cannot estimate it.
const grantGas = 1_000_000

// ErrOtherChain means that a node has lost the contracts that were deployed on it.
var ErrOtherChain = errors.New("this is not the chain")

var allowance = new(big.Int).Mul(big.NewInt(100), big.NewInt(params.Ether))

// equip funds the keys that are new to a chain, and deploys the contracts there or gives the keys their roles.
func equip(ctx context.Context, m *mesh.Mesh, client *chain.Client, before *ChainInfo) (*ChainInfo, error) {
	keys := m.KeysOf(client.Name)
	info := &ChainInfo{
		RPC:      client.Endpoints[0].URL,
		Signers:  oldestFirst(keys, lifecycle.Serves),
		Relayers: oldestFirst(keys, lifecycle.Relays),
	}
	fresh := slices.Concat(info.Signers, info.Relayers)
	if before != nil {
		// A node that is down is waited out, as it is later on.
		if _, err := client.Decimals(ctx, before.Token); errors.Is(err, chain.ErrNoToken) {
			return nil, fmt.Errorf("the token at %s is gone, so %w", before.Token, ErrOtherChain)
		}
		info.Token = before.Token
		info.Messenger = before.Messenger
		info.Executor = before.Executor
		info.Packer = before.Packer
		known := slices.Concat(before.Signers, before.Relayers)
		fresh = slices.DeleteFunc(fresh, func(key string) bool { return slices.Contains(known, key) })
		if len(fresh) == 0 && (info.Packer != "" || client.Pack < 2) {
			return info, nil
		}
	}
	accounts, err := chain.Ask[[]common.Address](ctx, client, "eth_accounts")
	if err != nil || len(accounts) == 0 {
		return nil, errors.Join(errors.New(
			"the node has no unlocked account to fund the keys from; dev is for anvil, Hardhat and geth --dev"), err)
	}
	balances, err := client.Balances(ctx, fresh, chain.Latest)
	if err != nil {
		return nil, err
	}
	var messages []chain.Message
	for i, key := range fresh {
		if balances[i].Sign() == 0 {
			messages = append(messages, chain.Message{To: key, Value: (*hexutil.Big)(allowance)})
		}
		roles := map[string]common.Hash{
			info.Token: contracts.OperatorRole, info.Executor: contracts.CallerRole, info.Packer: contracts.CallerRole,
		}
		if slices.Contains(info.Relayers, key) {
			roles = map[string]common.Hash{info.Messenger: contracts.RelayerRole}
		}
		for contract, role := range roles {
			if grant, _ := contracts.Token().ABI.Pack("grantRole", role, common.HexToAddress(key)); contract != "" {
				messages = append(messages, chain.Message{To: contract, Data: grant})
			}
		}
	}
	// A node's pending count can trail its own pool, so it is asked once.
	next := client.Nonces(ctx, []string{accounts[0].Hex()}, "pending")[0]
	if next.Err != nil {
		return nil, next.Err
	}
	// The addresses are worked out, so that the token can name the executor and all fit in one block.
	address := func(later int) string {
		return crypto.CreateAddress(accounts[0], uint64(next.Value)+uint64(len(messages)+later)).Hex()
	}
	if before == nil {
		info.Token = address(0)
		info.Messenger = address(1)
		info.Executor = address(2)
		client.Executor = info.Executor
		client.Packer = ""
		token, badToken := m.TokenContract(client.Name, mesh.Token{
			Name:     "Demo Dollar",
			Symbol:   TokenName,
			Decimals: 6,
			Admin:    accounts[0],
		})
		gateway, badGateway := m.GatewayContract(client.Name, accounts[0])
		executor, badExecutor := m.ExecutorContract(client.Name, accounts[0])
		if err := errors.Join(badToken, badGateway, badExecutor); err != nil {
			return nil, err
		}
		messages = append(messages, chain.Message{Data: token.Code}, chain.Message{Data: gateway.Code},
			chain.Message{Data: executor.Code})
	}
	if info.Packer == "" {
		info.Packer = address(0)
		packer, err := m.PackerContract(client.Name, accounts[0])
		if err != nil {
			return nil, err
		}
		grant, _ := contracts.Token().ABI.Pack("grantRole", contracts.OperatorRole, common.HexToAddress(info.Packer))
		messages = append(messages, chain.Message{Data: packer.Code},
			chain.Message{To: info.Token, Data: grant, Gas: grantGas})
	}
	return info, sendAll(ctx, client, accounts[0], next.Value, messages)
}

// sendAll has the node sign and send messages from a nonce on, and waits until all are mined.
func sendAll(
	ctx context.Context, client *chain.Client, from common.Address, nonce hexutil.Uint64, messages []chain.Message,
) error {
	ctx, cancel := context.WithTimeout(ctx, minedWithin)
	defer cancel()
	price, err := legacyPrice(ctx, client)
	hashes := make([]common.Hash, len(messages))
	for i := 0; i < len(messages) && err == nil; i++ {
		messages[i].From = from.Hex()
		hashes[i], err = chain.Ask[common.Hash](ctx, client, "eth_sendTransaction", struct {
			chain.Message
			Nonce hexutil.Uint64 `json:"nonce"`
			Price *hexutil.Big   `json:"gasPrice,omitempty"`
		}{messages[i], nonce + hexutil.Uint64(i), price})
	}
	if err != nil {
		return fmt.Errorf("sending from the node's account: %w", err)
	}
	for bus.Sleep(ctx, 20*time.Millisecond) {
		receipts := client.Receipts(ctx, hashes)
		if slices.ContainsFunc(receipts, func(r chain.Answer[chain.Receipt]) bool { return r.Value.Status == nil }) {
			continue
		}
		if slices.ContainsFunc(receipts, func(r chain.Answer[chain.Receipt]) bool { return *r.Value.Status != 1 }) {
			return errors.New("a transaction from the node's account reverted")
		}
		return nil
	}
	return fmt.Errorf("the node mined nothing within %s", minedWithin)
}

// legacyPrice is nil on a chain with a base fee, where the node prices its own transactions. Where that fee is 0,
// anvil would tip more than it offers in all.
func legacyPrice(ctx context.Context, client *chain.Client) (*hexutil.Big, error) {
	head, err := client.Block(ctx, chain.Latest)
	if err != nil || (head.BaseFee != nil && head.BaseFee.ToInt().Sign() > 0) {
		return nil, err
	}
	price, err := chain.Ask[hexutil.Big](ctx, client, "eth_gasPrice")
	return &price, err
}
