package ledger

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/txmesh/txmesh/internal/core/ledgerpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// These keep a certificate within a record.
const (
	maxPath       = 64
	maxEventBytes = 32 << 10
	maxText       = 500
	maxSignatures = 16
)

// Execution is one final attempt of some signed bytes, whose proof of inclusion holds.
type Execution struct {
	Certificate *txmeshv1.Certificate
	// HasEffects means that it changed the ledger's state. All that a failure can change is a sequence number.
	HasEffects bool
}

// Succeeded reports whether its status is OK.
func (e Execution) Succeeded() bool { return e.Certificate.Status == 1 }

// Certify checks a proof of inclusion for the bytes with a hash.
func Certify(hash string, proof *ledgerpb.ProofOfInclusion) (Execution, error) {
	tx, round := proof.GetTransactionCertificate(), proof.GetRoundCertificate()
	shown := &txmeshv1.LedgerCertificate{
		RoundId:                       uint64(tx.GetRoundId()),
		TransactionDigestHex:          digestOf(tx.GetTransactionDigestHex()),
		CertificationResultsDigestHex: digestOf(tx.GetCertificationResultsDigestHex()),
		//nolint:staticcheck // A validator may still fill in the older field.
		RootDigestHex: digestOf(cmp.Or(round.GetMerkleTree().GetRootDigestHex(), round.GetMerkleTree().GetRootHashHex())),
		ValidatorId:   text(round.GetValidatorId()),
	}
	switch {
	case "0x"+shown.TransactionDigestHex != hash:
		return Execution{}, errors.New("it is for another transaction")
	case tx.RoundId < 1 || tx.RoundId != round.GetRoundId():
		return Execution{}, fmt.Errorf("it names the rounds %d and %d", tx.RoundId, round.GetRoundId())
	case !round.IsFinalized:
		return Execution{}, errors.New("its round is not final")
	case tx.TransactionEffects == nil:
		return Execution{}, errors.New("it does not say how the transaction ended")
	case len(proof.PathToRoundRoot) > maxPath:
		return Execution{}, errors.New("its path is longer than any tree is deep")
	}
	for _, node := range proof.PathToRoundRoot {
		left := cmp.Or(node.LeftChildDigestHex, node.LeftChildHashHex)    //nolint:staticcheck // As above.
		right := cmp.Or(node.RightChildDigestHex, node.RightChildHashHex) //nolint:staticcheck // As above.
		shown.PathToRoundRoot = append(shown.PathToRoundRoot,
			&txmeshv1.MerkleNode{Left: digestOf(left), Right: digestOf(right)})
	}
	if !leadsToRoot(shown) {
		return Execution{}, errors.New("its path does not lead to the round's root")
	}
	for _, signature := range round.ValidatorSignatures[:min(len(round.ValidatorSignatures), maxSignatures)] {
		shown.ValidatorSignatures = append(shown.ValidatorSignatures,
			hex.EncodeToString(signature[:min(len(signature), maxText)]))
	}
	status := tx.TransactionEffects.Status
	shown.Status = codes.Code(status.GetCode()).String()
	shown.StatusMessage = text(string(status.GetMessage()))
	certificate := &txmeshv1.Certificate{
		Hash:        hash,
		BlockNumber: shown.RoundId,
		BlockHash:   "0x" + shown.RootDigestHex,
		Ledger:      shown,
	}
	if status.GetCode() == 0 {
		certificate.Status = 1
	}
	addEvents(certificate, tx.Events)
	return Execution{Certificate: certificate, HasEffects: len(tx.TransactionEffects.Effects) > 0}, nil
}

func text(given string) string { return strings.ToValidUTF8(given[:min(len(given), maxText)], "?") }

// digestOf is empty for anything but 32 bytes of hex.
func digestOf(given string) string {
	digest, err := hex.DecodeString(given)
	if err != nil || len(digest) != sha256.Size {
		return ""
	}
	return hex.EncodeToString(digest)
}

// leadsToRoot takes each reading of the protos. They give both digests as the leaf, and do not say whether a node
// hashes its children's bytes or their hex.
func leadsToRoot(c *txmeshv1.LedgerCertificate) bool {
	for _, asHex := range []bool{false, true} {
		reached := []string{c.TransactionDigestHex, cmp.Or(c.CertificationResultsDigestHex, c.TransactionDigestHex)}
		for _, node := range c.PathToRoundRoot {
			if !slices.Contains(reached, node.Left) && !slices.Contains(reached, node.Right) {
				reached = nil
				break
			}
			children := []byte(node.Left + node.Right)
			if !asHex {
				children, _ = hex.DecodeString(node.Left + node.Right) // Both are hex by now.
			}
			parent := sha256.Sum256(children)
			reached = []string{hex.EncodeToString(parent[:])}
		}
		if slices.Contains(reached, c.RootDigestHex) {
			return true
		}
	}
	return false
}

func addEvents(certificate *txmeshv1.Certificate, events []*ledgerpb.TransactionEvent) {
	size := 0
	for i, event := range events {
		shown := &txmeshv1.Event{Name: event.Type, Args: map[string]string{}, LogIndex: uint32(i)}
		size += len(event.Type) + 16
		for _, attribute := range event.Attributes {
			shown.Args[attribute.Key] = attribute.Value
			size += len(attribute.Key) + len(attribute.Value) + 8
		}
		if size > maxEventBytes {
			certificate.EventsOmitted = uint32(len(events) - i)
			return
		}
		certificate.Events = append(certificate.Events, shown)
	}
}
