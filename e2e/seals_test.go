package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/audit"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// forger can read and write all that a mesh has in NATS, and has nothing else.
type forger struct {
	t  *testing.T
	js jetstream.JetStream
}

func forgerOf(t *testing.T, m *rig.Mesh) forger {
	conn, err := nats.Connect(m.NATSURL)
	rig.Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	rig.Must(t, err)
	return forger{t, js}
}

func (f forger) read(key string, value proto.Message) {
	f.t.Helper()
	stream, err := f.js.Stream(f.t.Context(), bus.RecordStream)
	rig.Must(f.t, err)
	message, err := stream.GetLastMsgForSubject(f.t.Context(), bus.RecordStored+key)
	rig.Must(f.t, err)
	rig.Must(f.t, store.Decode(store.Message{Key: key, Data: message.Data}, value))
}

func (f forger) write(key string, value proto.Message) {
	f.t.Helper()
	data, err := store.Encode(value)
	rig.Must(f.t, err)
	_, err = f.js.Publish(f.t.Context(), "txmesh.write.record."+key, data)
	rig.Must(f.t, err)
}

func (f forger) record(id string) *recordpb.Record {
	f.t.Helper()
	record := new(recordpb.Record)
	f.read("tx."+id, record)
	return record
}

// plant stores a record, and returns its id.
func (f forger) plant(record *recordpb.Record) string {
	f.t.Helper()
	f.write("tx."+record.Transaction.Id, record)
	return record.Transaction.Id
}

// anew returns a record as it was when it was admitted.
func anew(settled *recordpb.Record) *recordpb.Record {
	tx := proto.CloneOf(settled.Transaction)
	record := lifecycle.Accept(tx.Id, settled.Client, tx.Request, tx.CreatedAt.AsTime())
	record.Transaction.CreatedAt, record.Transaction.UpdatedAt = tx.CreatedAt, tx.CreatedAt
	record.Token, record.Pin, record.Seal = proto.CloneOf(settled.Token), settled.Pin, settled.Seal
	if leg := settled.Leg; leg != nil {
		record.Leg.Cents, record.Leg.Decimals, record.Leg.UndoFunction = leg.Cents, leg.Decimals, leg.UndoFunction
	}
	return record
}

// underNewID gives a record an id that nothing has.
func underNewID(record *recordpb.Record) *recordpb.Record {
	record.Transaction.Id = lifecycle.RawID(rig.Fresh().Hex())
	return record
}

func apiKeyName(secret string) string {
	return fmt.Sprintf("doc.api-key.%x", sha256.Sum256([]byte(secret)))
}

func statusWith(m *rig.Mesh, secret string) int {
	return m.REST(http.MethodGet, "/v1/transactions", "", "Authorization", "Bearer "+secret).Status
}

// forgeries share a mesh, in which thief must never get anything.
type forgeries struct {
	banked
	forger forger
	thief  common.Address
	// paid is a record that has succeeded.
	paid *recordpb.Record
}

func TestWhoeverWritesToNATSHasNothingSigned(t *testing.T) {
	withBank(t, func(b banked) {
		avoidMidnight()
		f := &forgeries{banked: b, forger: forgerOf(t, b.Mesh), thief: rig.Fresh()}
		f.paid = f.forger.record(b.Succeed(b.Submit(rig.Issue(rig.Fresh(), "1"))).Id)
		f.recordsAreHeld()
		f.apiKeysAreRefused()
		f.dollarsStay()
		f.replaysEndAtTheCap()
		equal(t, "the thief's tokens", b.Token.Read("balanceOf", f.thief), 0)
		equal(t, "the thief's coins", b.Node.Balance(f.thief).Sign(), 0)
	}, "--set", "controls.clients.capped.tokens.DEMO.max-amount-per-day=10",
		"--set", "controls.approvals.large.token=DEMO", "--set", "controls.approvals.large.above=100")
}

// ordered has a record skip the orchestrator, and ask the signer for a payload.
func (f *forgeries) ordered(record *recordpb.Record, try *recordpb.Try) *recordpb.Record {
	try.Signer = f.Signers[0].Hex()
	try.Order = &recordpb.Order{Kind: lifecycle.Original, GasLimit: 200_000, FeeCap: "9000000000", Tip: "1000000000"}
	record.Transaction.State, record.Transaction.Approval = queued, nil
	equal(f.t, "it is planned", lifecycle.Plan(record, try), true)
	return record
}

func (f *forgeries) recordsAreHeld() {
	other := rig.StartDev(f.t, f.Node, "--rpc", "alpha="+f.Node.URL)
	foreign := forgerOf(f.t, other.Mesh).record(other.Succeed(other.Submit(rig.Issue(f.thief, "1"))).Id)
	other.Process.Kill()
	foreign.Token = f.paid.Token

	redirected := underNewID(anew(f.paid))
	redirected.Transaction.Request.GetIssue().To = f.thief.Hex()
	// These are sealed, and wait until the forger has them signed.
	waiting := func() *recordpb.Record {
		tx, err := f.API.SubmitTransaction(f.Context(), rig.Issue(rig.Fresh(), "101"))
		rig.Must(f.t, err)
		return f.forger.record(tx.Id)
	}
	selfApproved := waiting()
	selfApproved.Transaction.Approval.Approvals = []*txmeshv1.Vote{{Client: "officer"}}
	lifecycle.RequireApproval(selfApproved, lifecycle.Need{}, selfApproved.Transaction.CreatedAt.AsTime())
	unapproved := anew(waiting())
	f.ordered(unapproved, token.Payload(unapproved))

	nonce := f.Node.Nonce(f.Signers[0])
	held := map[string]string{
		f.forger.plant(anew(foreign)):            "no valid seal",
		f.forger.plant(underNewID(anew(f.paid))): "no valid seal",
		f.forger.plant(redirected):               "no valid seal",
		f.forger.plant(selfApproved):             "has 0 of 1",
		f.forger.plant(unapproved):               "has 0 of 1",
		f.forger.plant(f.ordered(anew(waiting()), &recordpb.Try{To: f.thief.Hex(), Value: "1"})): "its calldata is not",
	}
	for id, words := range held {
		equal(f.t, "attempts", len(f.Until(id, "held, since "+words, heldBy(words)).Attempts), 0)
	}
	f.Raised("UNSEALED")
	contains(f.t, f.Command("seals", "list"), foreign.Transaction.Id, redirected.Transaction.Id)
	equal(f.t, "the key's nonce", f.Node.Nonce(f.Signers[0]), nonce)
	f.payOnce(f.t, 2)
}

func (f *forgeries) apiKeysAreRefused() {
	own, reader := new(recordpb.ApiKey), new(recordpb.ApiKey)
	f.forger.read(apiKeyName(f.Key), own)
	f.forger.write(apiKeyName("txm_planted"), own)
	equal(f.t, "a planted key", statusWith(f.Mesh, "txm_planted"), http.StatusUnauthorized)

	secret := clientOf(f.t, f.Mesh, "reader", "--scope", "read").Key
	f.forger.read(apiKeyName(secret), reader)
	widened := proto.CloneOf(reader)
	widened.Scopes = own.Scopes
	f.forger.write(apiKeyName(secret), widened)
	rig.Eventually(f.t, "an altered key is refused", func() bool { return statusWith(f.Mesh, secret) == 401 })
	f.forger.write(apiKeyName(secret), reader)
	rig.Eventually(f.t, "the true key works", func() bool { return statusWith(f.Mesh, secret) == 200 })

	f.Command("api-keys", "revoke", apiKeyName(secret)[len("doc.api-key."):][:12])
	f.forger.write(apiKeyName(secret), reader)
	f.dev.Process.Kill()
	f.dev.Start()
	f.forger = forgerOf(f.t, f.Mesh)
	equal(f.t, "a key from before its revocation", statusWith(f.Mesh, secret), http.StatusUnauthorized)
}

func (f *forgeries) dollarsStay() {
	holder, honest, thiefs := rig.Fresh(), f.Account("10001", ""), f.Account("66666", "")
	bought := f.Succeed(f.Submit(rig.Funded(rig.Issue(holder, "5"), honest))).Id
	paidOut := f.Succeed(f.Submit(rig.Funded(rig.Redeem(holder, "2"), honest))).Id
	f.Banked(paidOut, "SETTLED")
	equal(f.t, "files with the holder's name", holding(f.t, "Zoë", filepath.Join(f.dev.Data, "nats")), "")

	// A debit that nobody asked for, and a credit for a burn that never was.
	f.Until(f.forger.plant(underNewID(anew(f.forger.record(bought)))), "held", heldBy("no valid seal"))
	credit := underNewID(f.forger.record(paidOut))
	credit.Leg = anew(credit).Leg
	credit.Transaction.Bank = anew(credit).Transaction.Bank
	credit.BankStepRevisions = nil
	f.forger.plant(credit)
	rig.Eventually(f.t, "the credit is held", func() bool {
		return strings.Contains(f.REST(http.MethodGet, "/v1/alerts", "").Text,
			"the dollars of transaction "+credit.Transaction.Id)
	})

	// The thief's number, under the honest account's id.
	account := new(recordpb.Account)
	f.forger.read("bank.account.dev."+thiefs, account)
	account.Shown.Id = honest
	f.forger.write("bank.account.dev."+honest, account)
	contains(f.t, f.refusal(rig.Funded(rig.Redeem(holder, "1"), honest)), "bank_account")
	contains(f.t, f.Command("seals", "list"), honest)
	f.cents(map[string]int64{"10001": 300})
}

func (f *forgeries) replaysEndAtTheCap() {
	capped, payee := anotherClient(f.t, f.Mesh, "capped"), rig.Fresh()
	id := capped.Succeed(capped.Submit(rig.Issue(payee, "4"))).Id
	sealed := f.forger.record(id)
	replay := func() *rig.Transaction {
		f.forger.write("doc.spending._client.capped", new(recordpb.Spending))
		return capped.Until(f.forger.plant(anew(sealed)), "ended", rig.Ended)
	}
	equal(f.t, "a replay under the cap", replay().State, succeeded)
	contains(f.t, replay().Failure, "POLICY", "it would make 12 today, and the limit is 10")
	equal(f.t, "the payee", f.Token.Read("balanceOf", payee), 8*demo)
	f.Unclaimed = paying(payee)
}

// paying excuses to the auditor what another client has paid to an address.
func paying(payee common.Address) func(audit.Mined) bool {
	return func(mined audit.Mined) bool { return bytes.Contains(mined.Data, payee[:]) }
}

func TestAReleaseServesWithSealsOffUntilTheyAreTurnedOn(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		config := filepath.Join(r.data, "config.yaml")
		report, _ := rig.Run(t, "", nil, "doctor", "--config", config)
		contains(t, report, "they are off", "txmesh seals on")
		for _, words := range []string{"seals on", "seals list"} {
			output, err := rig.Run(t, "", nil, append(strings.Fields(words), "--config", config)...)
			rig.Must(t, err)
			equal(t, "lines of "+words, len(lines(output)), 1)
		}
	})
}

func TestAProcessWithNoSealsDoesNotServeASealedMesh(t *testing.T) {
	t.Parallel()
	dev := rig.StartDev(t, nil)
	dir := t.TempDir()
	own := filepath.Join(dir, "seals.yaml")
	gateway := []string{"run", "gateway", "--config", dev.Config, "--set", "data-dir=" + dir, "--set",
		"nats.url=" + dev.NATSURL}
	_, err := rig.Run(t, "", nil, gateway...)
	contains(t, err, "seals: are on in this mesh", "txmesh seals export")
	rig.Must(t, os.WriteFile(own, []byte(dev.Command("seals", "export", "signer")), 0o600))
	_, err = rig.Run(t, "", nil, gateway...)
	contains(t, err, "lacks the gateway's key")
}
