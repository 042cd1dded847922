package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

var (
	stored   = flag.Int("stored", 5_000_000, "settled records in the benchmark of a large store")
	storedIn = flag.String("stored-in", "", "a folder that keeps those records, so that a later run need not make them")
)

// history stands for a mesh's past. Its records are copies of one that was really settled, one for each second. Each
// has its own id, hash, recipient and invoice, a hundred share a block, and one in a thousand is made a failure.
type history struct {
	model *lifecycle.Record
	start time.Time
	count int
}

func (h *history) id(n int) string   { return lifecycle.KeyID("dev", fmt.Sprint("past-", n)) }
func (h *history) hash(n int) string { return crypto.Keccak256Hash(fmt.Append(nil, n)).Hex() }
func (h *history) payee(n int) string {
	return common.HexToAddress(h.hash(n)).Hex()
}

func (h *history) record(b *testing.B, n int) store.Ended {
	r := proto.CloneOf(h.model)
	tx, at := r.Transaction, timestamppb.New(h.start.Add(time.Duration(n)*time.Second))
	tx.Id, tx.IdempotencyKey = h.id(n), fmt.Sprint("past-", n)
	tx.CreatedAt, tx.UpdatedAt = at, at
	tx.Request.IdempotencyKey = tx.IdempotencyKey
	tx.Request.Metadata = map[string]string{"invoice": strconv.Itoa(n)}
	tx.Request.GetIssue().To = h.payee(n)
	tx.Certificate.Events[0].Args["to"] = tx.Request.GetIssue().To
	tx.Certificate.Hash, tx.Certificate.BlockHash = h.hash(n), h.hash(-1-n/100)
	tx.Attempts[0].Hash = tx.Certificate.Hash
	if n%1000 == 0 {
		tx.State, tx.History[len(tx.History)-1].State = failed, failed
	}
	data, err := store.Encode(r)
	rig.Must(b, err)
	return store.Ended{Versioned: store.Versioned{Record: r, Revision: 1}, Data: data}
}

// seeded returns a dev that has ended, and whose archive has so many records. They are put there by the way that the
// orchestrator copies them. A run that was cut short goes on where it was.
func seeded(b *testing.B, binary, data string, count int) (*rig.Dev, *history) {
	rig.Must(b, os.MkdirAll(data, 0o700))
	dev := rig.StartDevFrom(b, binary, data, nil, "--set", "archive.after=1s")
	request := rig.Issue(common.Address{1}, "1")
	request.IdempotencyKey = "model"
	id := dev.Succeed(dev.Submit(request)).Id
	dev.Depart(id)
	dev.Process.End(syscall.SIGTERM)
	db, err := archive.Open(&config.Config{DataDir: data})
	rig.Must(b, err)
	defer db.Close()
	status, err := db.Status(b.Context())
	rig.Must(b, err)
	find := func(id string) store.Message {
		found, err := db.Find(b.Context(), status.Owner, []string{id})
		rig.Must(b, err)
		return found[id]
	}
	model, err := store.FromArchive(id, find(id))
	rig.Must(b, err)
	h := &history{model: model.Record, start: time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC), count: count}
	for from := 0; from < count; from += seedBatch {
		records := make([]store.Ended, min(seedBatch, count-from))
		if find(h.id(from)).Revision != 0 {
			continue
		}
		for i := range records {
			records[i] = h.record(b, from+i)
		}
		rig.Must(b, db.Copy(b.Context(), status.Owner, records, 0, 0))
		fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), "archived", from+len(records))
	}
	return dev, h
}

const seedBatch = 100_000

// BenchmarkLargeStore starts a dev with -stored records in its archive, and one with a hundredth of that. Each makes
// 1,000 payments, and is read through the API.
func BenchmarkLargeStore(b *testing.B) {
	// It runs for long, and must end with the build that it began with.
	program, err := os.ReadFile(rig.Binary(b))
	rig.Must(b, err)
	binary := filepath.Join(b.TempDir(), "txmesh")
	rig.Must(b, os.WriteFile(binary, program, 0o700))
	measured := figures{}
	for _, count := range []int{*stored, *stored / 100} {
		dev, past := seeded(b, binary, filepath.Join(cmp.Or(*storedIn, b.TempDir()), strconv.Itoa(count), "data"), count)
		for unit, value := range past.measure(b, dev) {
			measured[fmt.Sprint(count, "-", unit)] = value
		}
		dev.Process.End(syscall.SIGTERM)
		file, err := os.Stat(filepath.Join(dev.Data, "archive.db"))
		rig.Must(b, err)
		measured[fmt.Sprint(count, "-archive-MB")] = float64(file.Size()) / 1e6
	}
	measured.report(b)
}

func (h *history) measure(b *testing.B, dev *rig.Dev) figures {
	measured := figures{}
	timed := func(unit string, times int, call func(n int)) {
		var took []float64
		for turn := range times {
			started := time.Now()
			call((turn + 1) * 104_729 % h.count)
			took = append(took, time.Since(started).Seconds()*1000)
		}
		measured[unit+"-p50-ms"] = percentile(took, 50)
		measured[unit+"-p95-ms"] = percentile(took, 95)
	}
	started := time.Now()
	dev.Start()
	measured["start-s"] = time.Since(started).Seconds()
	dev.Reconnect(dev.URL)
	ids := dev.SubmitAll(rig.Issues(rig.Fresh(), 1000))
	dev.Succeed(ids...)
	dev.Depart(ids[len(ids)-1])
	timed("get", 301, func(n int) { dev.Get(h.id(n)) })
	timed("search", 101, func(n int) {
		query := []string{h.hash(n), h.payee(n)}[n%2]
		found := dev.REST("GET", "/v1/transactions:search?query="+query[2:], "").JSON["transactions"].([]any)
		equal(b, "what a search finds", len(found), 1)
	})
	type list = txmeshv1.ListTransactionsRequest
	for unit, request := range map[string]func(n int) *list{
		"list":           func(int) *list { return &list{} },
		"list-succeeded": func(int) *list { return &list{State: "succeeded", Chain: rig.Chain} },
		"list-failed":    func(int) *list { return &list{State: "failed"} },
		"list-token":     func(int) *list { return &list{Token: "DEMO", Action: "issue", Client: "*"} },
		"list-metadata":  func(n int) *list { return &list{Metadata: map[string]string{"invoice": strconv.Itoa(n)}} },
		"list-before": func(n int) *list {
			return &list{CreatedBefore: timestamppb.New(h.start.Add(time.Duration(n+1) * time.Second))}
		},
	} {
		timed(unit, 41, func(n int) {
			page, err := dev.API.ListTransactions(dev.Context(), request(n))
			rig.Must(b, err)
			equal(b, unit+" has a transaction", len(page.Transactions) > 0, true)
		})
	}
	measured["peak-MB"] = dev.Process.PeakMB()
	return measured
}
