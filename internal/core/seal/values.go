package seal

import (
	"encoding/hex"
	"strings"

	"github.com/txmesh/txmesh/internal/core/recordpb"
)

func list(items []string) string { return strings.Join(items, ",") }

func apiKey(hash string, key *recordpb.ApiKey) statement {
	return statement{"api key", hash, key.Client, list(key.Scopes), key.Rate, key.RevokedAt != nil}
}

// SealAPIKey seals the key that is stored under a hash.
func (r *Ring) SealAPIKey(hash string, key *recordpb.ApiKey) { key.Seal = r.seal(apiKey(hash, key)) }

// TrustsAPIKey reports whether the operator made the key as it is.
func (r *Ring) TrustsAPIKey(hash string, key *recordpb.ApiKey) bool {
	return r.holdsOften(apiKey(hash, key), key.Seal)
}

// signingKey leaves out where the key is kept, since what opens must have the key's address.
func signingKey(key *recordpb.Key) statement {
	return statement{"signing key", key.Address, list(key.Chains), key.Treasury, key.Relayer, key.SweepTo}
}

// SealKey seals a signing key.
func (r *Ring) SealKey(key *recordpb.Key) { key.Seal = r.seal(signingKey(key)) }

// TrustsKey reports whether the operator gave a signing key its role, and the address that it is swept to.
func (r *Ring) TrustsKey(key *recordpb.Key) bool { return r.holdsOften(signingKey(key), key.Seal) }

func account(client, id string, a *recordpb.Account) statement {
	shown := a.GetShown()
	return statement{
		"bank account", client, id, shown.GetId(), shown.GetRoutingNumber(), a.GetSealed(), shown.GetLastFour(),
		a.GetEncryptedHolder(), shown.GetHolder(), shown.GetType(), shown.GetHolderType(), shown.GetAuthorization(),
		shown.GetClosedAt() != nil, shown.GetReturnCode(), a.GetErased(),
	}
}

// SealAccount seals a client's bank account.
func (r *Ring) SealAccount(client string, a *recordpb.Account) {
	a.Seal = r.seal(account(client, a.Shown.GetId(), a))
}

// TrustsAccount reports whether an account, or an entry's copy of it, is the client's with this id.
func (r *Ring) TrustsAccount(client, id string, a *recordpb.Account) bool {
	return r.holds(account(client, id, a), a.GetSeal(), Gateway, Orchestrator)
}

func message(m *recordpb.MessageRecord) statement {
	shown := m.Message
	s := statement{"message", shown.Id, shown.Chain, shown.Messenger, shown.Sender, hex.EncodeToString(m.Data)}
	for _, topic := range m.Topics {
		s = append(s, hex.EncodeToString(topic))
	}
	return s
}

// SealMessage seals a cross-chain message.
func (r *Ring) SealMessage(m *recordpb.MessageRecord) { m.Seal = r.seal(message(m)) }

// TrustsMessage reports whether a relayer has read a message on its source.
func (r *Ring) TrustsMessage(m *recordpb.MessageRecord) bool {
	return r.holds(message(m), m.Seal, Relayer)
}

func approval(record *recordpb.Record, approver string) statement {
	return statement{"approval", Digest(record), approver}
}

// SealApproval seals a client's approval of a record's exact request.
func (r *Ring) SealApproval(record *recordpb.Record, approver string) []byte {
	return r.seal(approval(record, approver))
}

// TrustsApproval reports whether a gateway has seen a client approve the record's request.
func (r *Ring) TrustsApproval(record *recordpb.Record, approver string) bool {
	return r.holds(approval(record, approver), record.ApprovalSeals[approver], Gateway)
}

func screening(record *recordpb.Record, try *recordpb.Try) statement {
	s := try.GetScreening()
	return statement{"screening", Digest(record), try.Signer, s.GetOracle(), s.GetAt().GetSeconds(), list(s.GetListed())}
}

// SealScreening seals the oracle's answer that a record's new try has.
func (r *Ring) SealScreening(record *recordpb.Record, try *recordpb.Try) {
	try.Screening.Seal = r.seal(screening(record, try))
}

// TrustsScreening reports whether an orchestrator got the answer that the record's try has.
func (r *Ring) TrustsScreening(record *recordpb.Record) bool {
	return r.holds(screening(record, record.Try), record.Try.GetScreening().GetSeal(), Orchestrator)
}

func deposit(record *recordpb.DepositRecord) statement {
	d := record.Deposit
	return statement{
		"deposit", d.Id, d.Watch, d.Chain, d.Token, d.Contract, d.From, d.To, d.Amount, d.BaseUnits, record.Decimals,
		d.Hash, d.LogIndex, d.BlockNumber, d.BlockHash, d.MinedAt.GetSeconds(), d.Own,
	}
}

// SealDeposit seals a deposit.
func (r *Ring) SealDeposit(record *recordpb.DepositRecord) { record.Seal = r.seal(deposit(record)) }

// TrustsDeposit reports whether a relayer has read a deposit in a final block.
func (r *Ring) TrustsDeposit(record *recordpb.DepositRecord) bool {
	return r.holds(deposit(record), record.Seal, Relayer)
}
