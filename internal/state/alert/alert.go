// Package alert stores what needs an operator's attention, and clears it when the cause is gone.
package alert

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Kind is a sort of trouble.
type Kind string

// The kinds.
const (
	EndpointDown      Kind = "ENDPOINT_DOWN"
	WrongChain        Kind = "WRONG_CHAIN"
	Failover          Kind = "FAILOVER"
	LowBalance        Kind = "LOW_BALANCE"
	NoFunds           Kind = "NO_FUNDS"
	TokenWait         Kind = "TOKEN_WAIT"
	FeeCeiling        Kind = "FEE_CEILING"
	KeyUsedElsewhere  Kind = "KEY_USED_ELSEWHERE"
	KeyUnavailable    Kind = "KEY_UNAVAILABLE"
	Unsealed          Kind = "UNSEALED"
	PolicyRefusal     Kind = "POLICY_REFUSAL"
	OracleDown        Kind = "ORACLE_DOWN"
	RulesInvalid      Kind = "RULES_INVALID"
	MarksUnavailable  Kind = "MARKS_UNAVAILABLE"
	RedisDown         Kind = "REDIS_DOWN"
	DepositsStalled   Kind = "DEPOSITS_STALLED"
	ArchiveDown       Kind = "ARCHIVE_DOWN"
	ArchiveWrong      Kind = "ARCHIVE_WRONG"
	SetAside          Kind = "SET_ASIDE"
	RecordTooLarge    Kind = "RECORD_TOO_LARGE"
	SendRefused       Kind = "SEND_REFUSED"
	NoProof           Kind = "NO_PROOF"
	EffectUnconfirmed Kind = "EFFECT_UNCONFIRMED"
	LedgerStalled     Kind = "LEDGER_STALLED"
	LedgerUnproven    Kind = "LEDGER_UNPROVEN"
	DeepReorg         Kind = "DEEP_REORG"
	Treasury          Kind = "TREASURY"
	Paused            Kind = "PAUSED"
	Restored          Kind = "RESTORED"
	Doubtful          Kind = "DOUBTFUL"
	BankStalled       Kind = "BANK_STALLED"
	BankFileUnknown   Kind = "BANK_FILE_UNKNOWN"
	BankFileWaiting   Kind = "BANK_FILE_WAITING"
	BankReturnRate    Kind = "BANK_RETURN_RATE"
	BankInbox         Kind = "BANK_INBOX"
	BankShortfall     Kind = "BANK_SHORTFALL"
	WebhookFailing    Kind = "WEBHOOK_FAILING"
	RelayStalled      Kind = "RELAY_STALLED"
	MessageParked     Kind = "MESSAGE_PARKED"
	BlocksSkipped     Kind = "BLOCKS_SKIPPED"
	ExecutionFailed   Kind = "EXECUTION_FAILED"
)

var remedies = map[Kind]string{
	EndpointDown: "Check the node or its provider. It is used again as soon as it is healthy.",
	WrongChain:   "Correct the endpoint's URL or the chain's id.",
	Failover: "If this repeats for one endpoint, it is not passing transactions on: move it down the list " +
		"or replace it.",
	LowBalance: "Send native coins to the key, or set top-up and fund a treasury key.",
	NoFunds:    "Send native coins to the key. The transactions go on by themselves.",
	TokenWait: "Send tokens to the key, raise the allowance, or have the token unpaused. The transactions go on by " +
		"themselves, and fail once wait-for has passed.",
	FeeCeiling: "Wait for fees to fall, raise the limit that the cause names, or cancel the transaction.",
	KeyUsedElsewhere: "Find what else signs with this key and stop it. If you know of nothing, the key has leaked: " +
		"retire it. This clears after an hour without another.",
	KeyUnavailable: "Put the key's file back, or mend what the cause names. Its transactions go on by themselves.",
	Unsealed: "If you do not know the request, someone can write to NATS: change its passwords. If you do, give every " +
		"service the same seals, or run: txmesh seals adopt ID",
	PolicyRefusal: "Find out why the client asked for it, and run: txmesh alerts clear ID",
	OracleDown: "Check the oracle's address, in the settings of the orchestrator and the signer, and the chain's " +
		"endpoints. The transactions go on by themselves.",
	RulesInvalid:     "Mend the file that the cause names. The earlier rules stay in force meanwhile.",
	MarksUnavailable: "Mend Vault or the data folder, as the cause says. What has a daily cap goes on by itself.",
	RedisDown:        "Bring Redis back, with or without its data. Payments go on meanwhile.",
	DepositsStalled:  "Mend what the cause names. The watch then goes on where it stopped, and misses nothing.",
	ArchiveDown: "Mend what the cause names. Nothing leaves NATS meanwhile, and no request is accepted that may be a " +
		"repeat.",
	ArchiveWrong: "Correct archive.url, or bring back the newest copy of the archive. No new request is paid " +
		"meanwhile. If its records are lost for good, see: txmesh archive accept --help",
	SetAside: "If it is a transaction, look on the chain for its payment. If it is a pause, a halt or a recovery, " +
		"it counts as in force until you end it. Then run: txmesh alerts clear ID",
	RecordTooLarge: "Raise max_payload on every NATS server, or cancel the transaction.",
	SendRefused:    "Read the node's words in the cause. The mesh keeps trying.",
	NoProof: "Give the chain an endpoint that serves these blocks and receipts, or wait for the chain to " +
		"finalize. Do not submit the transaction again: it may have been paid.",
	EffectUnconfirmed: "Compare the certificate with the balances, correct the token's settings, and run: txmesh " +
		"alerts clear ID",
	LedgerStalled: "Send Google Cloud's support what the cause lists, with your project and the ledger's network. Do " +
		"not submit the transaction again: it may have been paid.",
	LedgerUnproven: "Ask Google Cloud's support how the digest ended. If it was paid, run: txmesh recover settle ID. " +
		"If not: txmesh recover release ID",
	DeepReorg: "Check the recently settled transactions against the chain, raise finality, and run: txmesh " +
		"chains resume CHAIN",
	Treasury: "Do what the cause says, or move the funds by hand.",
	Paused: "txmesh audit shows who paused it. To go on, run: txmesh chains resume CHAIN, or txmesh keys " +
		"resume ADDRESS",
	Restored: "Make sure that nothing of the old mesh runs, and run: txmesh recover",
	Doubtful: "See them with: txmesh recover. For one that was paid, run: txmesh recover settle ID. For " +
		"one that was not: txmesh recover release ID",
	BankStalled: "Mend what the cause names. No hold ends while the inbox cannot be read. If the bank is " +
		"paused, run: txmesh bank resume",
	BankFileUnknown: "Ask the bank whether it has the file. If so, run: txmesh bank confirm NAME. If not: txmesh " +
		"bank resend NAME",
	BankFileWaiting: "Ask the bank. If it has the file, run: txmesh bank confirm NAME. If it will not process it: " +
		"txmesh bank reject NAME",
	BankReturnRate: "See txmesh bank returns, and talk to your bank, which must answer to Nacha for these rates.",
	BankInbox: "Read the file, which is kept, and take it up with the bank. Put a sound copy in the inbox, " +
		"or make sure that it hides no return. Then let the holds end with: txmesh alerts clear ID",
	BankShortfall: "Settle it with the account's holder, and run: txmesh alerts clear ID",
	WebhookFailing: "Mend the receiver. Its events are retried meanwhile, and txmesh webhooks redeliver " +
		"sends any again.",
	RelayStalled: "Mend what the cause names; txmesh relayer rewind sets a checkpoint anew. No message is " +
		"lost meanwhile.",
	MessageParked: "Read the causes with: txmesh messages list --state parked. Once one is mended, run: txmesh " +
		"messages retry ID",
	ExecutionFailed: "Tell the recipient's owner. Anyone can call the messenger's retryMessageExecution, with more " +
		"gas. Then run: txmesh alerts clear ID",
	BlocksSkipped: "See the ranges with: txmesh relayer list. Relay their messages with: txmesh relayer " +
		"backfill --chain CHAIN. To leave them, run: txmesh alerts clear ID",
}

// Kinds lists them all.
func Kinds() []Kind { return slices.Sorted(maps.Keys(remedies)) }

// Trouble is a cause that is present now.
type Trouble struct {
	Kind    Kind
	Subject string
	Cause   string
}

func (t Trouble) id(chain string) string {
	digest := sha256.Sum256([]byte(chain + " " + string(t.Kind) + " " + t.Subject))
	return hex.EncodeToString(digest[:6])
}

// isOpen reports whether an alert is raised and not cleared.
func isOpen(a *txmeshv1.Alert) bool { return a.RaisedAt != nil && a.ClearedAt == nil }

// Raised reports whether the alert of a trouble's kind and subject is open.
func Raised(s *store.Store, chain string, trouble Trouble) bool {
	return isOpen(store.Alerts.Get(s, trouble.id(chain)).Value)
}

// KeyFault says why the signers cannot open a key. It is empty unless they have said so.
func KeyFault(s *store.Store, chain, address string) string {
	return Cause(s, chain, KeyUnavailable, address)
}

// Cause is that of an alert, or empty unless the alert is open.
func Cause(s *store.Store, chain string, kind Kind, subject string) string {
	a := store.Alerts.Get(s, Trouble{Kind: kind, Subject: subject}.id(chain)).Value
	if !isOpen(a) {
		return ""
	}
	return a.Cause
}

// RaiseOnce is Raise for a cause that comes up again at each start, and must stay cleared once it is.
func RaiseOnce(ctx context.Context, f *flow.Flow, chain string, trouble Trouble) error {
	if store.Alerts.Get(f.Store, trouble.id(chain)).Value.Cause == trouble.Cause {
		return nil
	}
	return Raise(ctx, f, chain, trouble)
}

// RaiseSeldom is Raise for what a client can make happen at will. An open alert takes a new cause once a minute.
func RaiseSeldom(ctx context.Context, f *flow.Flow, chain string, trouble Trouble) error {
	a := store.Alerts.Get(f.Store, trouble.id(chain)).Value
	if isOpen(a) && (a.Cause == trouble.Cause || f.Now().Sub(a.RaisedAt.AsTime()) < time.Minute) {
		return nil
	}
	return Raise(ctx, f, chain, trouble)
}

// List returns the alerts that the view has, most recently raised first.
func List(s *store.Store, cleared bool) []*txmeshv1.Alert {
	alerts := slices.DeleteFunc(store.Alerts.All(s), func(a *txmeshv1.Alert) bool { return !cleared && !isOpen(a) })
	slices.SortStableFunc(alerts, func(a, b *txmeshv1.Alert) int {
		return b.RaisedAt.AsTime().Compare(a.RaisedAt.AsTime())
	})
	return alerts
}

// Raise notes that something happened. If its alert is open, that takes the new cause.
func Raise(ctx context.Context, f *flow.Flow, chain string, trouble Trouble) error {
	f.Log.Warn("alert", "kind", trouble.Kind, "chain", chain, "subject", trouble.Subject, "cause", trouble.Cause)
	_, err := store.Alerts.Update(ctx, f.Store, trouble.id(chain), func(a *txmeshv1.Alert) bool {
		if isOpen(a) && a.Cause == trouble.Cause {
			return false
		}
		a.Id = trouble.id(chain)
		a.Kind = string(trouble.Kind)
		a.Chain = chain
		a.Subject = trouble.Subject
		a.Cause, a.Remedy = trouble.Cause, remedies[trouble.Kind]
		a.RaisedAt, a.ClearedAt = timestamppb.New(f.Now()), nil
		a.UpdatedAt = nil
		a.Count++
		return true
	})
	return err
}

// Clear closes an alert, and reports whether it was open.
func Clear(ctx context.Context, f *flow.Flow, id string) (bool, error) {
	var open bool
	cleared, err := store.Alerts.Update(ctx, f.Store, id, func(a *txmeshv1.Alert) bool {
		open, a.ClearedAt = isOpen(a), timestamppb.New(f.Now())
		return open
	})
	if open && err == nil {
		f.Log.Info("alert cleared", "kind", cleared.Kind, "chain", cleared.Chain, "subject", cleared.Subject)
	}
	return open, err
}

// Set keeps one alert open while its trouble has a cause, and clears it once that is empty.
func Set(ctx context.Context, f *flow.Flow, chain string, trouble Trouble) (err error) {
	switch {
	case trouble.Cause != "":
		err = keep(ctx, f, chain, trouble)
	case Raised(f.Store, chain, trouble):
		_, err = Clear(ctx, f, trouble.id(chain))
	}
	return err
}

// rewordAfter bounds the writes of an alert whose cause has a figure that keeps changing.
const rewordAfter = 5 * time.Second

// keep raises a trouble's alert, or brings the cause of an open one up to date. That is no new alert.
func keep(ctx context.Context, f *flow.Flow, chain string, trouble Trouble) error {
	known := store.Alerts.Get(f.Store, trouble.id(chain)).Value
	if !isOpen(known) {
		return Raise(ctx, f, chain, trouble)
	}
	if known.Cause == trouble.Cause || f.Now().Sub(cmp.Or(known.UpdatedAt, known.RaisedAt).AsTime()) < rewordAfter {
		return nil
	}
	_, err := store.Alerts.Update(ctx, f.Store, known.Id, func(a *txmeshv1.Alert) bool {
		a.Cause, a.UpdatedAt = trouble.Cause, timestamppb.New(f.Now())
		return isOpen(a)
	})
	return err
}

// Reconcile makes a chain's open alerts of these kinds match the troubles that are present.
func Reconcile(ctx context.Context, f *flow.Flow, chain string, troubles []Trouble, kinds ...Kind) error {
	present := map[string]bool{}
	for _, trouble := range troubles {
		id := trouble.id(chain)
		if present[id] {
			continue
		}
		present[id] = true
		if err := keep(ctx, f, chain, trouble); err != nil {
			return err
		}
	}
	for _, a := range List(f.Store, false) {
		if a.Chain == chain && slices.Contains(kinds, Kind(a.Kind)) && !present[a.Id] {
			if _, err := Clear(ctx, f, a.Id); err != nil {
				return err
			}
		}
	}
	return nil
}
