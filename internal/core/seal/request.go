package seal

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/units"
)

// ErrUnsealed is about a record that nobody has admitted as it is, for this mesh and this chain id.
var ErrUnsealed = errors.New("it has no valid seal for this mesh and chain")

// Digest is a hash of all that a record's payment is made from. It is part of the stored format.
func Digest(record *recordpb.Record) string {
	tx := record.Transaction
	admitted := &recordpb.Admitted{
		Id:       tx.Id,
		Client:   record.Client,
		Request:  tx.Request,
		Chain:    tx.Chain,
		Token:    record.Token,
		Sequence: record.Sequence,
		Pin:      record.Pin,
		ParentId: tx.ParentId,
		Filler:   record.Filler,
		Decimals: record.Decimals,
	}
	if leg := record.Leg; leg != nil {
		admitted.Leg = &recordpb.Leg{Cents: leg.Cents, UndoFunction: leg.UndoFunction, Decimals: leg.Decimals}
	}
	// What cannot be encoded cannot be stored either.
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(admitted)
	digest := sha256.Sum256(data)
	return hex.EncodeToString(digest[:])
}

func (r *Ring) request(record *recordpb.Record) statement {
	return statement{"request", r.chains[record.Transaction.Chain], Digest(record)}
}

// SealRecord seals a record that is being admitted.
func (r *Ring) SealRecord(record *recordpb.Record) {
	if r != nil && record.AliasOf == "" {
		record.Seal = r.seal(r.request(record))
	}
}

// IsSealed reports whether any role has sealed a record. Only Vouch tells whether that role may.
func (r *Ring) IsSealed(record *recordpb.Record) bool {
	return r == nil || r.sealer(r.request(record), record.Seal) != ""
}

// Context is what shows whether the mesh's own transactions are of the kinds that they claim to be.
type Context struct {
	// Keys are the chain's signing keys.
	Keys []*recordpb.Key
	// Transfers are those of the chain's tokens.
	Transfers []Transfer
	// Parent is the record that a linked transaction undoes.
	Parent *recordpb.Record
}

// Vouch fails unless a record is sealed by a role that may make transactions of its kind.
func (r *Ring) Vouch(record *recordpb.Record, c Context) error {
	if r == nil {
		return nil
	}
	role := r.sealer(r.request(record), record.Seal)
	var allowed bool
	switch role {
	case Operator:
		allowed = true
	case Gateway:
		allowed = isClients(record)
	case Orchestrator:
		allowed = r.isTopUp(record, c) || r.isSweep(record, c) || r.isLinked(record, c)
	case Relayer:
		allowed = isDelivery(record)
	case Replacer:
		allowed = isFiller(record)
	default:
		return ErrUnsealed
	}
	if !allowed {
		return fmt.Errorf("it is sealed by the %s, and is not %s", role, kinds[role])
	}
	return nil
}

var kinds = map[Role]string{
	Gateway:      "a client's request",
	Orchestrator: "a top-up, a sweep, or the undoing of a sealed transaction",
	Relayer:      "the delivery of a message",
	Replacer:     "a filler",
}

func isClients(record *recordpb.Record) bool {
	return !lifecycle.Internal(record.Client) && record.Transaction.ParentId == "" && !record.Filler
}

// coinsTo returns whom a record pays, if it is the mesh's own and only sends coins.
func coinsTo(record *recordpb.Record) string {
	call := record.Transaction.Request.GetCall()
	if record.Client != lifecycle.MeshClient || len(call.GetData()) > len("0x") || len(call.GetAccessList()) > 0 {
		return ""
	}
	return call.GetTo()
}

// key returns nil unless the operator has sealed a key with this address.
func (r *Ring) key(address string, c Context) *recordpb.Key {
	if key := lifecycle.FindKey(c.Keys, address); key != nil && r.TrustsKey(key) {
		return key
	}
	return nil
}

func (r *Ring) isTopUp(record *recordpb.Record, c Context) bool {
	return r.key(record.Pin, c).GetTreasury() && r.key(coinsTo(record), c) != nil
}

func (r *Ring) isSweep(record *recordpb.Record, c Context) bool {
	to := r.key(record.Pin, c).GetSweepTo()
	transfer := record.Transaction.Request.GetTransfer()
	if transfer == nil {
		return to != "" && coinsTo(record) == to
	}
	return record.Client == lifecycle.MeshClient && transfer.From == record.Pin && transfer.To == to &&
		slices.Contains(c.Transfers, Transfer{record.Token.GetContract(), record.Token.GetFunction()})
}

// Transfer is the function that moves a configured token's own balance.
type Transfer struct{ Contract, Function string }

// isLinked reports whether a record takes back no more than its parent moved, from the same holder.
func (r *Ring) isLinked(record *recordpb.Record, c Context) bool {
	parent, tx := c.Parent, record.Transaction
	if parent.GetLeg() == nil || r.Vouch(parent, Context{}) != nil || record.Leg != nil {
		return false
	}
	opposite := tx.Request.GetIssue() != nil
	if lifecycle.Debits(parent) {
		opposite = tx.Request.GetRedeem() != nil
	}
	related := tx.Id == lifecycle.LinkedID(parent) && record.Client == parent.Client &&
		tx.Chain == parent.Transaction.Chain
	sameTokens := lifecycle.Holder(record) == lifecycle.Holder(parent) &&
		record.Token.GetContract() == parent.Token.GetContract() && record.Token.GetFunction() == parent.Leg.UndoFunction
	covered := units.Stored(record.Token.GetAmount()).Cmp(units.Stored(parent.Token.GetAmount())) <= 0
	return opposite && related && sameTokens && covered
}

// deliveries are the functions that take a message: ERC-7786's gateway's, Hyperlane's and Teleporter's.
var deliveries = []string{
	"deliver(bytes32,bytes,address,bytes,uint256)", "process(bytes,bytes)", "receiveCrossChainMessage(uint32,address)",
}

func isDelivery(record *recordpb.Record) bool {
	call := record.Transaction.Request.GetCall()
	called := func(signature string) bool {
		return strings.HasPrefix(call.GetData(), hexutil.Encode(crypto.Keccak256([]byte(signature))[:4]))
	}
	return record.Client == lifecycle.RelayerClient && call.GetTo() != "" && units.Stored(call.GetValue()).Sign() == 0 &&
		slices.ContainsFunc(deliveries, called)
}

func isFiller(record *recordpb.Record) bool {
	value := units.Stored(record.Transaction.Request.GetCall().GetValue())
	return record.Filler && record.Pin != "" && coinsTo(record) == record.Pin && value.Sign() == 0
}
