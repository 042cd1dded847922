package ledger

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/hex"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/ledgerpb"
)

// SignFunc has an account's key sign a SHA-256 digest, and returns the signature in DER.
type SignFunc func(account string, digest [32]byte) ([]byte, error)

// Hash returns the id of a serialized SignedTransaction, as an attempt has it: with 0x, which the ledger leaves out.
func Hash(signed []byte) string {
	digest := sha256.Sum256(signed)
	return "0x" + hex.EncodeToString(digest[:])
}

// SignOne returns the serialized SignedTransaction of one move.
func SignOne(move Move, number uint64, sign SignFunc) ([]byte, error) {
	tx := clientTransaction(move)
	tx.SequenceNumber = int64(number)
	return signed(tx, sign)
}

// SignChain returns that of a transaction chain. One with no moves does nothing but spend its number.
func SignChain(sender string, moves []Move, number uint64, sign SignFunc) ([]byte, error) {
	chain := new(ledgerpb.TransactionChain)
	for _, move := range moves {
		tx := clientTransaction(move)
		tx.ChainedUnit = true
		unit, err := signed(tx, sign)
		if err != nil {
			return nil, err
		}
		chain.Units = append(chain.Units, unit)
	}
	return signed(&ledgerpb.ClientTransaction{
		Kind:              &ledgerpb.ClientTransaction_Chain{Chain: chain},
		SenderId:          sender,
		OtherSignatoryIds: Signers(sender, moves)[1:],
		SequenceNumber:    int64(number),
	}, sign)
}

func clientTransaction(move Move) *ledgerpb.ClientTransaction {
	tx := &ledgerpb.ClientTransaction{SenderId: move.Sender}
	amount := &ledgerpb.CurrencyValue{Value: move.Amount}
	switch move.Function {
	case Mint:
		mint := &ledgerpb.Mint{MintAmount: amount, BeneficiaryId: move.To}
		tx.Kind = &ledgerpb.ClientTransaction_MintTransaction{MintTransaction: mint}
	case Burn:
		burn := &ledgerpb.Burn{BurnAmount: amount, PayerId: move.From}
		tx.Kind = &ledgerpb.ClientTransaction_BurnTransaction{BurnTransaction: burn}
		tx.OtherSignatoryIds = []string{move.From}
	default:
		transfer := &ledgerpb.Transfer{Amount: amount, BeneficiaryId: move.To}
		tx.Kind = &ledgerpb.ClientTransaction_TransferTransaction{TransferTransaction: transfer}
	}
	return tx
}

func signed(tx *ledgerpb.ClientTransaction, sign SignFunc) ([]byte, error) {
	serialized, err := proto.Marshal(tx)
	if err != nil {
		return nil, err
	}
	digest := signingDigest(tx, serialized)
	result := &ledgerpb.SignedTransaction{SerializedClientTransaction: serialized}
	if result.SenderSignature, err = sign(tx.SenderId, digest); err != nil {
		return nil, err
	}
	for _, account := range tx.OtherSignatoryIds {
		signature, err := sign(account, digest)
		if err != nil {
			return nil, err
		}
		result.OtherSignatures = append(result.OtherSignatures, signature)
	}
	return proto.Marshal(result)
}

// signingDigest is that of the serialized transaction. A chain's signatories sign its own digest, followed by that of
// each unit.
func signingDigest(tx *ledgerpb.ClientTransaction, serialized []byte) [32]byte {
	digest := sha256.Sum256(serialized)
	if tx.GetChain() == nil {
		return digest
	}
	message := digest[:]
	for _, unit := range tx.GetChain().Units {
		unitDigest := sha256.Sum256(unit)
		message = append(message, unitDigest[:]...)
	}
	return sha256.Sum256(message)
}

// SignedBy reports whether some bytes are a transaction that a key has signed, as a sender's with a sequence number.
func SignedBy(signed []byte, sender string, number uint64, key *ecdsa.PublicKey) bool {
	outer, tx := new(ledgerpb.SignedTransaction), new(ledgerpb.ClientTransaction)
	if proto.Unmarshal(signed, outer) != nil || proto.Unmarshal(outer.SerializedClientTransaction, tx) != nil {
		return false
	}
	digest := signingDigest(tx, outer.SerializedClientTransaction)
	return !tx.ChainedUnit && tx.SenderId == sender && uint64(tx.SequenceNumber) == number &&
		ecdsa.VerifyASN1(key, digest[:], outer.SenderSignature)
}
