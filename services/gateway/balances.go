package gateway

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func (a *api) GetBalances(ctx context.Context, request *txmeshv1.GetBalancesRequest) (*txmeshv1.Balances, error) {
	if client := a.Intake.Ledger(request.Chain); client != nil {
		return a.ledgerBalances(ctx, client, request)
	}
	client, err := intake.Chain(a.Chains, request.Chain)
	if err != nil {
		return nil, err
	}
	address, err := units.Address(request.Address)
	if err != nil {
		return nil, fault.In("address", err)
	}
	balances, err := readBalances(ctx, client, address.Hex(), request.Block)
	if failure, ok := errors.AsType[*chain.Error](err); ok {
		return nil, fault.New(fault.Unavailable, "", "%s cannot be read at that block: %v", client.Name, failure)
	}
	return balances, err
}

func readBalances(ctx context.Context, client *chain.Client, address, at string) (*txmeshv1.Balances, error) {
	block, err := findBlock(ctx, client, at)
	if chain.IsMissing(err) {
		return nil, fault.New(fault.NotFound, "block", "%s has no block %s", client.Name, units.Quote(at))
	}
	if err != nil {
		return nil, err
	}
	native, err := client.Balances(ctx, []string{address}, chain.AtHash(block.Hash))
	if err != nil {
		return nil, err
	}
	balances := &txmeshv1.Balances{
		BlockNumber: block.Height(),
		BlockHash:   block.Hash.Hex(),
		Native:      native[0].String(),
		Tokens:      map[string]string{},
	}
	for name, token := range client.Tokens {
		_, whole, err := client.TokenBalance(ctx, token.Address, address, chain.AtHash(block.Hash))
		if errors.Is(err, chain.ErrNoToken) {
			continue
		}
		if err != nil {
			return nil, err
		}
		balances.Tokens[name] = whole
	}
	return balances, nil
}

func findBlock(ctx context.Context, client *chain.Client, given string) (*chain.Block, error) {
	text := strings.ToLower(strings.TrimSpace(given))
	switch text {
	case "":
		return client.Block(ctx, chain.Latest)
	case chain.Latest, "safe", "finalized":
		return client.Block(ctx, text)
	}
	if hash, err := units.Hex(text); err == nil && len(hash) == common.HashLength {
		return client.BlockByHash(ctx, common.Hash(hash))
	}
	base := 10
	if digits, isHex := strings.CutPrefix(text, "0x"); isHex {
		text, base = digits, 16
	}
	height, err := strconv.ParseUint(text, base, 63)
	if err != nil {
		return nil, fault.New(fault.Invalid, "block", "%s is not a block's number or hash, latest, safe or finalized",
			units.Quote(given))
	}
	return client.BlockAt(ctx, height)
}
