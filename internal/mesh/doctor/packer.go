package doctor

import (
	"context"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

// packs names what keeps the token's requests out of packs. They are still paid, each by a transaction of its own.
func (t tokenCheck) packs(ctx context.Context, keys []common.Address) {
	subject, packer := "packs of "+t.settings.Name+" on "+t.client.Name, t.client.Packer
	sound := true
	if _, err := t.client.Simulate(ctx, t.byPacker(t.ownMove(keys[0]).Impossible()), chain.Latest); err == nil {
		sound = false
		t.warn(subject, "it does not revert when a transfer fails, so its transfers go alone", "nothing")
	}
	for _, key := range keys {
		if !t.packerMayTransfer(ctx, key) {
			sound = false
			t.warn(subject, fmt.Sprintf("%s gives the packer no allowance, so its transfers go alone", key),
				fmt.Sprintf("run: txmesh call --chain %s --signer %s --to %s 'approve(address,uint256)' %s AMOUNT",
					t.client.Name, key, t.settings.Address, packer))
		}
	}
	_, byKey := t.simulate(ctx, keys[0], t.settings.Functions.Mint, "1")
	if _, err := t.simulate(ctx, common.HexToAddress(packer), t.settings.Functions.Mint, "1"); err != nil && byKey == nil {
		sound = false
		t.warn(subject, fmt.Sprintf("the packer, %s, cannot issue it, so issues go alone: %s", packer,
			chain.Revert(t.decoder, err).Detail), "give the packer the minter's role, and an allowance to mint of its own")
	}
	ofKeys, ofPacker := t, t
	ofKeys.callers, ofPacker.callers = keys, []common.Address{common.HexToAddress(packer)}
	if ofKeys.whyNoClawback(ctx, true) == "" && ofPacker.whyNoClawback(ctx, true) != "" {
		sound = false
		t.warn(subject, fmt.Sprintf("the packer, %s, cannot burn from a holder, so redeems go alone", packer),
			"give the packer the role that the keys have for "+t.settings.Functions.BurnFrom)
	}
	if sound {
		t.ok(subject, "the packer has the roles and allowances that the keys have")
	}
}

// ownMove takes one base unit of a key's, and gives it back.
func (t tokenCheck) ownMove(key common.Address) token.Move {
	return token.Move{Contract: common.HexToAddress(t.settings.Address), From: key, To: key, Amount: big.NewInt(1)}
}

func (t tokenCheck) byPacker(move token.Move) chain.Message {
	packer := t.client.Packer
	return chain.Message{From: packer, To: t.settings.Address, Data: move.Calldata(common.HexToAddress(packer))}
}

// packerMayTransfer reports whether the packer has an allowance of a key's, or a role that needs none.
func (t tokenCheck) packerMayTransfer(ctx context.Context, key common.Address) bool {
	packer := t.client.Packer
	allowance := token.Stock{Contract: t.settings.Address, Measure: token.Allowance, Owner: key.Hex(), Spender: packer}
	found := t.client.Survey(ctx, chain.Survey{
		Stocks:   []token.Stock{allowance},
		Estimate: []chain.Message{t.byPacker(t.ownMove(key))},
	})
	allowed, err := found.Stocks[0], found.Estimates[0].Err
	return (allowed.Err == nil && allowed.Value.Sign() > 0) || err == nil ||
		chain.Revert(t.decoder, err).Kind == calldata.KindBalance
}
