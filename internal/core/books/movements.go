package books

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Movement is what one action asks for. It has happened only if its transaction has succeeded.
type Movement struct {
	Action, From, To string
	// These are set for issue, redeem and transfer. Amount is in whole tokens.
	Token, Contract, Amount, BaseUnits string
	// ValueWei is set for call and raw.
	ValueWei string

	// payee is whom calldata that looks like a token's transfer names.
	payee string
}

// Actions names all that a request can be.
var Actions = []string{"issue", "redeem", "transfer", "call", "raw", "sequence"}

// ActionOf names a request's action.
func ActionOf(request *txmeshv1.SubmitTransactionRequest) string {
	switch action, _ := lifecycle.TokenOf(request); {
	case action != "":
		return action
	case request.GetRaw() != nil:
		return "raw"
	case request.GetSequence() != nil:
		return "sequence"
	}
	return "call"
}

// BankStatusName is a status in the words of filters and exports, such as "returned".
func BankStatusName(status txmeshv1.BankStatus) string {
	return strings.ToLower(strings.TrimPrefix(status.String(), "BANK_STATUS_"))
}

// Signer returns the key of a transaction's last attempt, or "".
func Signer(tx *txmeshv1.Transaction) string {
	if len(tx.Attempts) == 0 {
		return ""
	}
	return tx.Attempts[len(tx.Attempts)-1].Signer
}

// Movements returns one for each step of a sequence, and one for any other request.
func Movements(r *lifecycle.Record) (movements []Movement) {
	signer := cmp.Or(Signer(r.Transaction), r.Pin)
	for _, part := range token.Split(r) {
		request := part.Transaction.Request
		issue, redeem, transfer := request.GetIssue(), request.GetRedeem(), request.GetTransfer()
		m := Movement{
			Action:    ActionOf(request),
			From:      cmp.Or(redeem.GetFrom(), transfer.GetFrom()),
			To:        cmp.Or(issue.GetTo(), transfer.GetTo()),
			Token:     cmp.Or(issue.GetToken(), redeem.GetToken(), transfer.GetToken()),
			Amount:    cmp.Or(issue.GetAmount(), redeem.GetAmount(), transfer.GetAmount()),
			Contract:  part.Token.GetContract(),
			BaseUnits: part.Token.GetAmount(),
		}
		switch call := request.GetCall(); {
		case transfer != nil:
			m.From = cmp.Or(m.From, signer)
		case call != nil:
			m.From = cmp.Or(r.Sequence.GetExecutor(), signer)
			m.To = call.To
			m.ValueWei = cmp.Or(call.Value, "0")
			m.payee = payee(common.FromHex(call.Data))
		case request.GetRaw() != nil:
			m.From = signer
			m.readRaw(request.GetRaw().Data)
		}
		movements = append(movements, m)
	}
	return movements
}

func (m *Movement) readRaw(data string) {
	signed := new(types.Transaction)
	if signed.UnmarshalBinary(common.FromHex(data)) != nil {
		return
	}
	if signed.To() != nil {
		m.To = signed.To().Hex()
	}
	m.ValueWei = signed.Value().String()
	m.payee = payee(signed.Data())
}

var transferSelector = []byte{0xa9, 0x05, 0x9c, 0xbb}

func payee(data []byte) string {
	if len(data) != 4+32+32 || !bytes.HasPrefix(data, transferSelector) {
		return ""
	}
	return common.BytesToAddress(data[4:36]).Hex()
}
