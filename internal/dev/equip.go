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
	"github.com/ethereum/go-ethereum/params"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/bus"
	"github.com/txmesh/txmesh/internal/chain"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/store"
)

// minedWithin is how long the setup waits for an outside node to mine.
const minedWithin = time.Minute

// ErrOtherChain means that a node has lost the contracts that were deployed on it.
var ErrOtherChain = errors.New("this is not the chain")

var allowance = new(big.Int).Mul(big.NewInt(100), big.NewInt(params.Ether))

// equip funds the keys that are new to a chain, and deploys the contracts there or gives the keys their roles.
func equip(ctx context.Context, m *mesh.Mesh, client *chain.Client, before *ChainInfo) (*ChainInfo, error) {
	keys := m.KeysOf(client.Name)
	info := &ChainInfo{RPC: client.Endpoints[0].URL, Signers: oldestFirst(keys, store.Serves), Relayers: oldestFirst(keys, store.Relays)}
	fresh := slices.Concat(info.Signers, info.Relayers)
	if before != nil {
		// A node that is down is waited out, as it is later on.
		if _, err := client.Decimals(ctx, before.Token); errors.Is(err, chain.ErrNoToken) {
			return nil, fmt.Errorf("the token at %s is gone, so %w", before.Token, ErrOtherChain)
		}
		info.Token, info.Messenger = before.Token, before.Messenger
		known := slices.Concat(before.Signers, before.Relayers)
		if fresh = slices.DeleteFunc(fresh, func(key string) bool { return slices.Contains(known, key) }); len(fresh) == 0 {
			return info, nil
		}
	}
	accounts, err := chain.Ask[[]common.Address](ctx, client, "eth_accounts")
	if err != nil || len(accounts) == 0 {
		return nil, errors.Join(errors.New("the node has no unlocked account to fund the keys from; dev is for anvil, Hardhat and geth --dev"), err)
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
		contract, role := info.Token, contracts.OperatorRole
		if slices.Contains(info.Relayers, key) {
			contract, role = info.Messenger, contracts.RelayerRole
		}
		if before != nil {
			grant, err := contracts.Token().ABI.Pack("grantRole", role, common.HexToAddress(key))
			if err != nil {
				return nil, err
			}
			messages = append(messages, chain.Message{To: contract, Data: grant})
		}
	}
	if before == nil {
		token, badToken := m.TokenContract(client.Name, mesh.Token{Name: "Demo Dollar", Symbol: TokenName, Decimals: 6, Admin: accounts[0]})
		gateway, badGateway := m.GatewayContract(client.Name, accounts[0])
		if err := errors.Join(badToken, badGateway); err != nil {
			return nil, err
		}
		messages = append(messages, chain.Message{Data: token.Code}, chain.Message{Data: gateway.Code})
	}
	receipts, err := sendAll(ctx, client, accounts[0], messages)
	if n := len(receipts); err == nil && before == nil {
		info.Token, info.Messenger = receipts[n-2].Value.ContractAddress.Hex(), receipts[n-1].Value.ContractAddress.Hex()
	}
	return info, err
}

// sendAll has the node sign and send messages, waits until all are mined, and returns their receipts.
func sendAll(ctx context.Context, client *chain.Client, from common.Address, messages []chain.Message) ([]chain.Answer[chain.Receipt], error) {
	ctx, cancel := context.WithTimeout(ctx, minedWithin)
	defer cancel()
	// A node's pending count can trail its own pool, so it is asked once.
	next := client.Nonces(ctx, []string{from.Hex()}, "pending")[0]
	price, err := legacyPrice(ctx, client)
	hashes, err := make([]common.Hash, len(messages)), errors.Join(next.Err, err)
	for i := 0; i < len(messages) && err == nil; i++ {
		messages[i].From = from.Hex()
		hashes[i], err = chain.Ask[common.Hash](ctx, client, "eth_sendTransaction", struct {
			chain.Message
			Nonce hexutil.Uint64 `json:"nonce"`
			Price *hexutil.Big   `json:"gasPrice,omitempty"`
		}{messages[i], next.Value + hexutil.Uint64(i), price})
	}
	if err != nil {
		return nil, fmt.Errorf("sending from the node's account: %w", err)
	}
	for bus.Sleep(ctx, 20*time.Millisecond) {
		receipts := client.Receipts(ctx, hashes)
		if slices.ContainsFunc(receipts, func(r chain.Answer[chain.Receipt]) bool { return r.Value.Status == nil }) {
			continue
		}
		if slices.ContainsFunc(receipts, func(r chain.Answer[chain.Receipt]) bool { return *r.Value.Status != 1 }) {
			return nil, errors.New("a transaction from the node's account reverted")
		}
		return receipts, nil
	}
	return nil, fmt.Errorf("the node mined nothing within %s", minedWithin)
}

// legacyPrice is nil on a chain with a base fee, where the node prices its own transactions.
func legacyPrice(ctx context.Context, client *chain.Client) (*hexutil.Big, error) {
	head, err := client.Block(ctx, chain.Latest)
	if err != nil || head.BaseFee != nil {
		return nil, err
	}
	price, err := chain.Ask[hexutil.Big](ctx, client, "eth_gasPrice")
	return &price, err
}
