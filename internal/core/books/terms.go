package books

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
)

// Term is a digest of something that a transaction is found by. Archives store them, so they must never change.
type Term int64

// Kind is a sort of term.
type Kind string

// The kinds.
const (
	Address    Kind = "address"
	Hash       Kind = "hash"
	Token      Kind = "token"
	Action     Kind = "action"
	BankStatus Kind = "bank"
	Trace      Kind = "trace"
	Deposit    Kind = "deposit"
	Client     Kind = "client"
	Chain      Kind = "chain"
	State      Kind = "state"
)

// Metadata is the kind of the values that a key of metadata has.
func Metadata(key string) Kind { return Kind("metadata " + key) }

// Of returns the term of a value. Hex is the same with or without 0x, and it and tokens in any letter case.
func (k Kind) Of(value string) Term {
	if digits := HexDigits(value); (k == Address || k == Hash) && digits != "" {
		value = digits
	} else if k == Token {
		value = strings.ToLower(value)
	}
	text := binary.AppendUvarint(make([]byte, 0, 96), uint64(len(k)))
	digest := sha256.Sum256(append(append(text, k...), value...))
	return Term(binary.BigEndian.Uint64(digest[:]))
}

// The lengths of an address and of a hash, in hex digits.
const (
	AddressDigits = 40
	HashDigits    = 64
)

// HexDigits returns hex in lower case and without 0x, or "" for any other text.
func HexDigits(text string) string {
	digits := strings.TrimPrefix(strings.ToLower(text), "0x")
	if strings.Trim(digits, "0123456789abcdef") != "" {
		return ""
	}
	return digits
}

// Terms returns all that a record is found by, in order.
func Terms(r *lifecycle.Record) []Term {
	tx := r.Transaction
	terms := make([]Term, 0, 24)
	add := func(kind Kind, values ...string) {
		for _, value := range values {
			if value != "" {
				terms = append(terms, kind.Of(value))
			}
		}
	}
	add(Client, r.Client)
	add(Chain, tx.Chain)
	// Most succeed, so that would narrow no search.
	if tx.State != lifecycle.Succeeded {
		add(State, lifecycle.Name(tx.State))
	}
	add(Action, ActionOf(tx.Request))
	add(Address, tx.Request.GetSigner(), tx.Certificate.GetContractAddress())
	add(Hash, tx.Certificate.GetBlockHash())
	add(Deposit, tx.Request.GetRedeem().GetDeposit())
	for _, m := range Movements(r) {
		add(Action, m.Action)
		add(Token, m.Token)
		add(Address, m.From, m.To, m.Contract, m.payee)
	}
	for _, attempt := range tx.Attempts {
		add(Hash, attempt.Hash)
		add(Address, attempt.Signer)
	}
	for _, event := range tx.Certificate.GetEvents() {
		add(Address, event.Address)
		for _, value := range event.Args {
			if strings.HasPrefix(value, "0x") && len(value) == 2+AddressDigits {
				add(Address, value)
			} else if strings.HasPrefix(value, "0x") && len(value) == 2+HashDigits {
				add(Hash, value)
			}
		}
	}
	for key, value := range tx.Request.GetMetadata() {
		terms = append(terms, Metadata(key).Of(value))
	}
	if r.Leg != nil {
		add(BankStatus, BankStatusName(tx.Bank.Status))
		add(Trace, tx.Bank.TraceNumber, r.Leg.Main.GetTrace(), r.Leg.Refund.GetTrace())
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}

// Sketch has a few bits set for each term, so the sketch of a set has all the bits of any subset's.
func Sketch(terms []Term) (bits uint64) {
	for _, term := range terms {
		bits |= 1<<(term&63) | 1<<(term>>6&63) | 1<<(term>>12&63)
	}
	return bits
}
