package devledger

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/ledgerpb"
)

func parse(signed []byte) (*ledgerpb.ClientTransaction, *ledgerpb.SignedTransaction, error) {
	outer, tx := new(ledgerpb.SignedTransaction), new(ledgerpb.ClientTransaction)
	if proto.Unmarshal(signed, outer) != nil || proto.Unmarshal(outer.SerializedClientTransaction, tx) != nil {
		return nil, nil, status.Error(codes.InvalidArgument, "it is no signed transaction")
	}
	return tx, outer, nil
}

// validate checks a submission's form and signatures.
func (l *Ledger) validate(signed []byte, unit bool) (*ledgerpb.ClientTransaction, error) {
	tx, outer, err := parse(signed)
	switch {
	case err != nil:
		return nil, err
	case tx.ChainedUnit != unit || (unit && (tx.SequenceNumber != 0 || tx.GetChain() != nil)):
		return nil, status.Error(codes.InvalidArgument, "only a chain's units are chained_unit, and they have no number")
	case len(outer.OtherSignatures) != len(tx.OtherSignatoryIds):
		return nil, status.Error(codes.InvalidArgument, "the signatures do not match the signatories")
	}
	signatories := slices.Concat([]string{tx.SenderId}, tx.OtherSignatoryIds)
	message := outer.SerializedClientTransaction
	if tx.GetChain() != nil {
		own := sha256.Sum256(message)
		message = own[:]
	}
	for _, signedUnit := range tx.GetChain().GetUnits() {
		inner, err := l.validate(signedUnit, true)
		if err != nil {
			return nil, err
		}
		for _, id := range slices.Concat([]string{inner.SenderId}, inner.OtherSignatoryIds) {
			if !slices.Contains(signatories, id) {
				return nil, status.Errorf(codes.InvalidArgument, "%s signs a unit, and not the chain", id)
			}
		}
		sum := sha256.Sum256(signedUnit)
		message = append(message, sum[:]...)
	}
	for i, signature := range slices.Concat([][]byte{outer.SenderSignature}, outer.OtherSignatures) {
		if !verifies(l.at(signatories[i], l.round).GetPublicKey(), message, signature) {
			return nil, status.Errorf(codes.InvalidArgument, "the signature of %.60q is invalid", signatories[i])
		}
	}
	return tx, nil
}

func verifies(publicKey, message, signature []byte) bool {
	block, _ := pem.Decode(publicKey)
	if block == nil {
		return false
	}
	parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
	key, ok := parsed.(*ecdsa.PublicKey)
	sum := sha256.Sum256(message)
	return ok && ecdsa.VerifyASN1(key, sum[:], signature)
}

// world is the state within a round.
type world struct {
	ledger *Ledger
	// outer, if set, has the state that changed builds on.
	outer   *world
	changed map[string]*ledgerpb.Account
	events  []*ledgerpb.TransactionEvent
}

// account returns one that may be changed, or nil.
func (w *world) account(id string) *ledgerpb.Account {
	if w.changed[id] == nil {
		account := w.ledger.at(id, w.ledger.round)
		if w.outer != nil && w.outer.changed[id] != nil {
			account = w.outer.changed[id]
		}
		if account == nil {
			return nil
		}
		w.changed[id] = proto.CloneOf(account)
	}
	return w.changed[id]
}

// execute tries a transaction once, all or nothing.
func (w *world) execute(signed []byte, rules Rules) *ledgerpb.TransactionCertificate {
	tx, _, _ := parse(signed) // It was checked when it was submitted.
	effects := new(ledgerpb.TransactionEffects)
	trial := &world{ledger: w.ledger, outer: w, changed: map[string]*ledgerpb.Account{}}
	due := w.account(tx.SenderId).SequenceNumber == tx.SequenceNumber
	// A duplicate fails like anything else, so a client can read nothing from the code.
	err := status.Error(codes.FailedPrecondition, "the sequence number is not the sender's")
	if due {
		err = trial.apply(tx)
	}
	if err == nil {
		maps.Copy(w.changed, trial.changed)
		for _, id := range slices.Sorted(maps.Keys(trial.changed)) {
			effects.Effects = append(effects.Effects, &ledgerpb.TransactionEffect{Key: []byte(id), NewVal: []byte{1}})
		}
	} else {
		trial.events = nil
	}
	if err == nil || (due && rules.FailureSpends) {
		w.account(tx.SenderId).SequenceNumber++
		if err == nil || !rules.HidesSpending {
			spent := &ledgerpb.TransactionEffect{Key: []byte(tx.SenderId + "/sequence_number"), DeltaVal: 1}
			effects.Effects = append(effects.Effects, spent)
		}
	}
	outcome := status.Convert(err)
	effects.Status = &ledgerpb.TransactionStatus{Code: int32(outcome.Code()), Message: []byte(outcome.Message())}
	return &ledgerpb.TransactionCertificate{TransactionEffects: effects, Events: trial.events}
}

func (w *world) apply(tx *ledgerpb.ClientTransaction) error {
	switch mint, burn, transfer := tx.GetMintTransaction(), tx.GetBurnTransaction(), tx.GetTransferTransaction(); {
	case mint != nil:
		return w.move("mint", tx.SenderId, "", mint.BeneficiaryId, mint.MintAmount.GetValue())
	case burn != nil && !slices.Contains(tx.OtherSignatoryIds, burn.PayerId):
		return status.Error(codes.PermissionDenied, "the payer has not signed the burn")
	case burn != nil:
		return w.move("burn", tx.SenderId, burn.PayerId, "", burn.BurnAmount.GetValue())
	case transfer != nil:
		return w.move("transfer", tx.SenderId, tx.SenderId, transfer.BeneficiaryId, transfer.Amount.GetValue())
	case tx.GetChain() == nil:
		return status.Error(codes.Unimplemented, "this kind of transaction is not simulated")
	}
	for _, signed := range tx.GetChain().Units {
		unit, _, _ := parse(signed) // So was each unit.
		if err := w.apply(unit); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) move(kind, sender, from, to string, amount int64) error {
	if amount <= 0 {
		return status.Error(codes.InvalidArgument, "the amount is not positive")
	}
	if kind != "transfer" {
		if err := w.issue(sender, kind == "mint", amount); err != nil {
			return err
		}
	}
	event := &ledgerpb.TransactionEvent{Type: kind}
	note := func(key, value string) {
		event.Attributes = append(event.Attributes, &ledgerpb.TransactionEvent_EventAttribute{Key: key, Value: value})
	}
	if kind != "mint" {
		if err := w.credit(from, sender, ledgerpb.Role_ROLE_PAYER, -amount); err != nil {
			return err
		}
		note("payer_id", from)
	}
	if kind != "burn" {
		if err := w.credit(to, sender, ledgerpb.Role_ROLE_RECEIVER, amount); err != nil {
			return err
		}
		note("beneficiary_id", to)
	}
	note("amount", strconv.FormatInt(amount, 10))
	w.events = append(w.events, event)
	return nil
}

func (w *world) issue(id string, mints bool, amount int64) error {
	switch manager := w.account(id).GetTokenManagerDetails(); {
	case manager == nil:
		return status.Errorf(codes.PermissionDenied, "%s is no token manager", id)
	case !mints:
		manager.IssuedTokens.Value -= amount
	case amount > manager.IssuanceLimit.Value-manager.IssuedTokens.Value:
		return status.Error(codes.FailedPrecondition, "the issuance limit is reached")
	default:
		manager.IssuedTokens.Value += amount
	}
	return nil
}

func (w *world) credit(id, sender string, role ledgerpb.Role, amount int64) error {
	switch user := w.account(id).GetUserDetails(); {
	case user == nil:
		return status.Errorf(codes.NotFound, "%.60q is no user's account", id)
	case currency(id) != currency(sender):
		return status.Errorf(codes.FailedPrecondition, "%s is in another currency", id)
	case user.AccountStatus != ledgerpb.AccountStatus_ACCOUNT_STATUS_ACTIVE:
		return status.Errorf(codes.FailedPrecondition, "%s is inactive", id)
	case !slices.Contains(user.Roles, role):
		return status.Errorf(codes.PermissionDenied, "%s lacks %s", id, role)
	case user.Balance.Value+amount < 0:
		return status.Errorf(codes.FailedPrecondition, "the balance of %s is insufficient", id)
	default:
		user.Balance.Value += amount
		return nil
	}
}

// currency is the third part of an id.
func currency(id string) string { return strings.Split(id+"::", ":")[2] }
