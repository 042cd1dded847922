package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/audit"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// hasty has settled records leave NATS at once.
var hasty = []string{"--set", "archive.after=1ms"}

// asClient runs a client's command, which must work.
func (b banked) asClient(args ...string) string {
	b.t.Helper()
	output, err := rig.Run(b.t, "", []string{"TXMESH_URL=" + b.URL, "TXMESH_API_KEY=" + b.Key}, args...)
	rig.Must(b.t, err)
	return output
}

// finds checks the ids that a path lists.
func finds(t *testing.T, m *rig.Mesh, path string, want ...string) {
	t.Helper()
	response := m.REST(http.MethodGet, "/v1/transactions"+path, "")
	equal(t, response.Text, response.Status, http.StatusOK)
	var ids []string
	for _, tx := range response.JSON["transactions"].([]any) {
		ids = append(ids, tx.(rig.Object)["id"].(string))
	}
	equal(t, path, fmt.Sprint(ids), fmt.Sprint(want))
}

// readCSV returns each row by the names of the columns.
func readCSV(t *testing.T, text string) (rows []map[string]string) {
	lines, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(text, "\ufeff"))).ReadAll()
	rig.Must(t, err)
	for _, line := range lines[1:] {
		row := map[string]string{}
		for i, name := range lines[0] {
			row[name] = line[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func (b banked) keysHold() *big.Int {
	sum := new(big.Int)
	for _, signer := range b.Signers {
		sum.Add(sum, b.Node.Balance(signer))
	}
	return sum
}

// revertOnce has a request's first attempt revert on chain, and a later one succeed.
func (b banked) revertOnce(request *rig.Request) *rig.Transaction {
	b.Node.Pause()
	id := b.Reach(b.Submit(request), pending).Id
	code := rig.Ask[hexutil.Bytes](b.Node, "eth_getCode", b.Token.Address, "latest")
	b.Node.Do("anvil_setCode", b.Token.Address, "0x60006000fd")
	b.Node.Mine(1)
	b.Node.Do("anvil_setCode", b.Token.Address, code)
	b.Node.Resume()
	return b.Succeed(id)
}

func TestAMonthIsClosedFromTheArchive(t *testing.T) {
	withBank(t, func(b banked) {
		since, before := time.Now().UTC().Format(time.RFC3339Nano), b.keysHold()
		alice, bob, carol := rig.Fresh(), rig.Fresh(), rig.Fresh()
		first := rig.Funded(rig.Issue(alice, "12.50"), b.Account("10001", ""))
		first.Metadata = map[string]string{"invoice": "=1+1", "order": "007"}
		funded := b.Succeed(b.Submit(first))
		retried := b.revertOnce(rig.Issue(bob, "3.000001"))
		equal(t, "the revert's fee is counted", retried.TotalFeePaid != retried.Certificate.FeePaid, true)
		b.holdBack(hasData)
		dropped := b.Reach(b.Submit(rig.Issue(bob, "100")), pending).Id
		b.REST(http.MethodPost, "/v1/transactions/"+dropped+":cancel", "")
		b.Reach(dropped, cancelled)
		b.proxy.Heal()
		signed := b.Succeed(b.Submit(raw(newWallet(t, b.Node).pay(0, carol)))).Id
		b.Banked(funded.Id, "SETTLED")
		b.Depart(funded.Id, retried.Id, dropped, signed)

		equal(t, "a repeat", b.Get(b.Submit(first)).Certificate.Hash, funded.Certificate.Hash)
		follower := b.Succeed(b.Submit(after(rig.Redeem(bob, "1"), retried.Id))).Id
		for path, want := range map[string][]string{
			"?address=" + bob.Hex()[2:]:                     {follower, dropped, retried.Id},
			"?hash=" + retried.Attempts[0].Hash:             {retried.Id},
			"?token=demo&action=redeem":                     {follower},
			"?metadata.order=007&bank_status=settled":       {funded.Id},
			"?metadata.order=7":                             nil,
			":search?query=" + carol.Hex()[2:]:              {signed},
			":search?query=" + funded.Bank.TraceNumber:      {funded.Id},
			":search?query=" + retried.Certificate.Hash[2:]: {retried.Id},
		} {
			finds(t, b.Mesh, path, want...)
		}
		contains(t, strings.Fields(b.asClient("list", "--totals", "--action", "issue")), "transactions 3", "15.500001 DEMO")

		b.sendBack("10001", true, "R10")
		burn := b.Linked(funded.Id, rig.Redeem(alice, "12.5"))
		equal(t, "the linked transaction's metadata", burn.Request.Metadata["order"], "007")
		b.Depart(funded.Id, burn.Id)
		finds(t, b.Mesh, "?bank_status=returned", funded.Id)
		b.reconciled("dollars in 0.00")

		b.paysOutWithMetadata()
		b.exportsWhatWasLost(since, before.Sub(before, b.keysHold()), funded)
		b.readsAll(funded.Id)
	}, hasty...)
}

func (b banked) paysOutWithMetadata() {
	payee, file := rig.Fresh(), filepath.Join(b.t.TempDir(), "pay.csv")
	rig.Must(b.t, os.WriteFile(file, []byte("address;amount;Cost Centre\n"+payee.Hex()+";2;Zürich\n"), 0o600))
	payout := []string{"payout", file, "--chain", rig.Chain, "--token", "DEMO", "--action", "issue", "--yes"}
	b.asClient(append(payout, "--metadata-columns", "cost centre")...)
	b.asClient(payout...)
	results, err := os.ReadFile(strings.TrimSuffix(file, "csv") + "results.csv")
	rig.Must(b.t, err)
	row := readCSV(b.t, string(results))[0]
	paid := b.Get(row["transaction_id"])
	b.Claim(rig.Issue(payee, "2"), paid.Id)
	equal(b.t, "the row", fmt.Sprint(row["status"], row["fee_wei"], paid.Request.Metadata["cost centre"]),
		fmt.Sprint("paid before", paid.TotalFeePaid, "Zürich"))
}

func (b banked) exportsWhatWasLost(since string, lost *big.Int, funded *rig.Transaction) {
	export := []string{"export", "--since", since, "--chain", rig.Chain}
	rows := readCSV(b.t, b.asClient(append(export, "--metadata-columns", "invoice,order")...))
	equal(b.t, "movements", len(rows), 7)
	fees := new(big.Int)
	for _, row := range rows {
		fee, _ := new(big.Int).SetString(row["mesh_fee_paid"], 10)
		fees.Add(fees, fee)
	}
	equal(b.t, "the period's fees", fees.String(), lost.String())
	oldest := rows[len(rows)-1]
	for column, want := range map[string]string{
		"id": funded.Id, "amount": "12.5", "base_units": "12500000", "bank_dollars": "12.50", "bank_status": "returned",
		"bank_return_code": "R10", "metadata.invoice": "'=1+1", "metadata.order": "'007",
	} {
		equal(b.t, column, oldest[column], want)
	}
	lines := strings.Split(b.asClient(append(export, "--format", "jsonl")...), "\n")
	var line struct{ Metadata map[string]string }
	rig.Must(b.t, json.Unmarshal([]byte(lines[len(rows)-1]), &line))
	equal(b.t, "metadata in JSON", line.Metadata["invoice"], "=1+1")
}

func (b banked) readsAll(id string) {
	as := func(client, scope string) *rig.Mesh {
		return rig.Client(b.t, b.URL, b.Command("api-keys", "create", "--client", client, "--scope", scope))
	}
	finance, stranger := as("finance", "read-all"), as("stranger", "read,submit,admin")
	finds(b.t, finance, "?bank_status=returned", id)
	equal(b.t, "whose it is", finance.Get(id).Client, "dev")
	equal(b.t, "a cancel by finance", finance.REST(http.MethodPost, "/v1/transactions/"+id+":cancel", "").Status,
		http.StatusForbidden)
	finds(b.t, stranger, "?bank_status=returned")
	for path, status := range map[string]int{
		"/" + id: http.StatusNotFound, "/" + id + "?client=dev": http.StatusForbidden, "?client=*": http.StatusForbidden,
		":export?client=dev": http.StatusForbidden, ":search?client=*": http.StatusForbidden,
		"?hash=12": http.StatusBadRequest, ":export?format=xlsx": http.StatusBadRequest,
	} {
		equal(b.t, path, stranger.REST(http.MethodGet, "/v1/transactions"+path, "").Status, status)
	}
	equal(b.t, "lines in a stranger's export",
		strings.Count(stranger.REST(http.MethodGet, "/v1/transactions:export", "").JSON["text"].(string), "\n"), 1)
}

// loseArchive removes the archive of a dev that has ended.
func loseArchive(t *testing.T, dev *rig.Dev) {
	files, _ := filepath.Glob(filepath.Join(dev.Data, "archive.db*"))
	for _, file := range files {
		rig.Must(t, os.Remove(file))
	}
}

func TestABackupHasBothStores(t *testing.T) {
	t.Parallel()
	s, dev := devBehindProxy(t, hasty...)
	s.Unclaimed = func(mined audit.Mined) bool { return string(mined.Data) == "txmesh recover" }
	r := restored{s, dev, t, filepath.Join(t.TempDir(), "backup")}
	alice := rig.Fresh()
	requests := []*rig.Request{rig.Issue(alice, "1"), rig.Issue(alice, "2"), rig.Issue(alice, "4")}
	comeBack := func() {
		r.Command("restore", r.file)
		dev.Start()
		contains(t, r.Command("recover", "--fence", "2"), "alpha: 0 doubtful")
		r.Command("bank", "resume", "--nothing-sent")
		r.Command("chains", "resume", rig.Chain)
	}
	r.Depart(r.Succeed(r.Submit(requests[0])).Id)
	r.Command("backup", r.file)
	r.Depart(r.Succeed(r.Submit(requests[1])).Id)

	// The archive outlives NATS, and knows what was paid after the backup.
	r.loseNATS()
	comeBack()
	r.Depart(r.Succeed(r.SubmitAll(requests)...).Id)
	r.Command("recover", "close")
	r.Command("backup", r.file+"2")
	r.file += "2"

	dev.Process.End(syscall.SIGTERM)
	loseArchive(t, dev)
	r.refused("--forget-what-is-lost", "archive", "accept")
	_, err := rig.Run(t, "", nil, dev.Process.Args...)
	contains(t, err, "it is empty")

	r.lose()
	comeBack()
	r.Succeed(r.SubmitAll(append(requests, rig.Issue(alice, "8")))...)
	equal(t, "alice", r.Token.Read("balanceOf", alice), 15*demo)
	equal(t, "what is listed", len(r.List(&txmeshv1.ListTransactionsRequest{Address: alice.Hex()})), 4)
	r.Audit()
}
