// Package token turns issue, redeem and transfer into ERC-20 calls, and knows the event that confirms them.
package token

import (
	"cmp"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/core/accesslist"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

var transferTopic = crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))

func selector(signature string) []byte { return crypto.Keccak256([]byte(signature))[:4:4] }

// word pads an address to 32 bytes. An empty address is the zero address.
func word(address string) common.Hash {
	return common.BytesToHash(common.HexToAddress(address).Bytes())
}

// DecimalsCall is the calldata of decimals().
func DecimalsCall() []byte { return selector("decimals()") }

// BalanceCall is the calldata of balanceOf(holder).
func BalanceCall(holder string) []byte {
	return append(selector("balanceOf(address)"), word(holder).Bytes()...)
}

// parties returns whom the tokens leave and reach, as a Transfer event names them.
func parties(request *txmeshv1.SubmitTransactionRequest, signer string) (from, to string) {
	if transfer := request.GetTransfer(); transfer != nil {
		return cmp.Or(transfer.From, signer), transfer.To
	}
	return request.GetRedeem().GetFrom(), request.GetIssue().GetTo()
}

// Calldata encodes a token action. A function with fewer addresses than the action has parties acts on
// the caller's own tokens.
func Calldata(move *recordpb.TokenMove, request *txmeshv1.SubmitTransactionRequest) []byte {
	from, to := parties(request, "")
	addresses := []string{cmp.Or(to, from)}
	switch _, parameters, _ := strings.Cut(move.Function, "("); strings.Count(parameters, "address") {
	case 0:
		addresses = nil
	case 2:
		addresses = []string{from, to}
	}
	data := selectors[move.Function]
	if data == nil {
		data = selector(move.Function)
	}
	for _, address := range addresses {
		data = append(data, word(address).Bytes()...)
	}
	return append(data, common.BigToHash(units.Stored(move.Amount)).Bytes()...)
}

// Confirms reports whether a log is the Transfer event that the record's token action must cause: from
// that token, between those parties, of exactly that amount.
func Confirms(r *recordpb.Record, contract common.Address, topics []common.Hash, data []byte) bool {
	return r.Token != nil && MoveOf(r, r.Try.Signer).Confirms(contract, topics, data)
}

// Payload returns a try with only what a record's request sends: its target, value, calldata and access list.
func Payload(r *recordpb.Record) *recordpb.Try {
	request := r.Transaction.Request
	switch {
	case r.Sequence != nil:
		return sequencePayload(r)
	case r.Token != nil:
		return &recordpb.Try{To: r.Token.Contract, Data: Calldata(r.Token, request)}
	case r.Pack != nil:
		return &recordpb.Try{To: request.GetCall().GetTo(), Data: PackData(r.Pack.Members)}
	}
	return &recordpb.Try{
		To:         request.GetCall().GetTo(),
		Value:      request.GetCall().GetValue(),
		Data:       common.FromHex(request.GetCall().GetData()),
		AccessList: accesslist.Encode(accesslist.FromEntries(request.GetCall().GetAccessList())),
	}
}

// Warnings names each payment of a request to one of some dead ends, which are given with what they are. A sequence's
// last step is the only one whose tokens no later step can pass on from the executor.
func Warnings(request *txmeshv1.SubmitTransactionRequest, deadEnds map[string]string) (warnings []string) {
	parts := Parts(request)
	for i, part := range parts {
		_, to := parties(part, "")
		to = common.HexToAddress(strings.TrimSpace(to)).Hex()
		if what := deadEnds[to]; what != "" && (what != TheExecutor || i == len(parts)-1) {
			warnings = append(warnings, to+" is "+what+", where the tokens would be lost")
		}
	}
	return warnings
}

// TheExecutor is how a dead end that is the chain's executor is described.
const TheExecutor = "the mesh's executor contract"
