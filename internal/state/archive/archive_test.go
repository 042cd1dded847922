package archive_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
	"github.com/txmesh/txmesh/internal/testing/testtool"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// shelf is a mesh's store on real NATS, with an archive.
type shelf struct {
	*archive.Archiver
	t   *testing.T
	bus *bustest.Bus
}

func open(t *testing.T, url string) *archive.DB {
	db, err := archive.Open(&config.Config{DataDir: t.TempDir(), Archive: config.Archive{URL: url}})
	bustest.Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func newShelf(t *testing.T, mesh string, db *archive.DB) shelf {
	b := bustest.Start(t)
	s := b.Following()
	_, err := store.Meshes.Update(t.Context(), s, store.Only, func(m *recordpb.Mesh) bool { m.Id = mesh; return true })
	bustest.Check(t, err)
	return shelf{&archive.Archiver{
		Books:       archive.New(s, b.Records, db),
		Flow:        &flow.Flow{Store: s, Now: time.Now, Log: bustest.Log},
		Administers: true,
		Announced: func(context.Context) (func(store.Versioned) bool, error) {
			return func(store.Versioned) bool { return true }, nil
		},
	}, t, b}
}

// request is of the client acme or zeta, by its number. Its metadata has what SQL must take as text.
func request(n int) store.Versioned {
	record := bustest.Accepted(n, []string{"acme", "zeta"}[n%2], "alpha")
	record.Seal = []byte{1, 2, byte(n)}
	record.Transaction.IdempotencyKey = "'; DROP TABLE fees; --\x00?"
	record.Transaction.Request.Metadata = map[string]string{"third": fmt.Sprint(n % 3), "odd": "\x00'?\\"}
	return record
}

func (s shelf) commit(records ...store.Versioned) []store.Versioned {
	stored, err := s.Commit(s.t.Context(), time.Now(), records)
	bustest.Check(s.t, err)
	return stored
}

func cancelled(record store.Versioned) store.Versioned {
	record.Record = proto.CloneOf(record.Record)
	lifecycle.Cancel(record.Record, time.Now())
	return record
}

func (s shelf) end(n int) store.Versioned { return s.commit(cancelled(s.commit(request(n))[0]))[0] }

func (s shelf) inLog(n int) store.Message {
	messages, err := s.Log.Read(s.t.Context(), []string{store.RecordKey(bustest.ID(n))}, true)
	bustest.Check(s.t, err)
	return messages[0]
}

// depart has the archiver work until NATS has nothing left of a record.
func (s shelf) depart(n int) {
	bustest.Eventually(s.t, "the record has left", func() bool {
		if _, err := s.Step(s.t.Context()); !errors.Is(err, store.ErrRival) {
			bustest.Check(s.t, err)
		}
		return s.inLog(n).Revision == 0
	})
}

func (s shelf) lists(filter books.Filter, want ...int) {
	s.t.Helper()
	var got, ids []string
	for token := ""; ; {
		page, err := s.List(s.t.Context(), filter, 2, token)
		bustest.Check(s.t, err)
		for _, record := range page.Records {
			got = append(got, record.ID())
		}
		if token = page.Next; token == "" {
			break
		}
	}
	for _, n := range want {
		ids = append(ids, bustest.ID(n))
	}
	totals, err := s.Totals(s.t.Context(), filter)
	if !slices.Equal(got, ids) || err != nil || totals.Count != uint64(len(want)) {
		s.t.Fatalf("%+v lists %v and counts %v, %v; want %v", filter, got, totals, err, want)
	}
}

func TestBothDatabases(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]func(*testing.T) string{
		"SQLite":     func(*testing.T) string { return "" },
		"PostgreSQL": func(t *testing.T) string { return testtool.Postgres(t).URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := cmp.Or(url(t), "sqlite:"+filepath.Join(t.TempDir(), "a #?.db"))
			s := newShelf(t, "ours", open(t, url))
			first := s.end(1)
			for n := 2; n <= 6; n++ {
				s.end(n)
			}
			s.commit(request(7))
			s.depart(6)
			s.end(8)

			s.comesBackWhole(first)
			s.listsBothStores()
			s.withdrawsRepeats(first)
			s.takesALateChange()
			s.answersTheGuidesQuery(url)
			if _, err := newShelf(t, "theirs", s.DB).Check(t.Context()); !errors.Is(err, store.ErrWrongArchive) {
				t.Fatalf("another mesh takes the archive: %v", err)
			}
		})
	}
}

func (s shelf) comesBackWhole(want store.Versioned) {
	read, err := s.Read(s.t.Context(), []string{want.ID()}, true)
	if err != nil || !read[0].Archived || !proto.Equal(read[0].Record, want.Record) {
		s.t.Fatalf("got %v, %v; want %v", read, err, want)
	}
}

func (s shelf) listsBothStores() {
	third := func(value string) []books.Term { return []books.Term{books.Metadata("third").Of(value)} }
	s.lists(books.Filter{}, 8, 7, 6, 5, 4, 3, 2, 1)
	s.lists(books.Filter{Client: "zeta"}, 7, 5, 3, 1)
	s.lists(books.Filter{Client: "acme", Chain: "alpha", State: lifecycle.Cancelled}, 8, 6, 4, 2)
	s.lists(books.Filter{State: lifecycle.Succeeded})
	s.lists(books.Filter{State: lifecycle.Queued}, 7)
	s.lists(books.Filter{Terms: third("1")}, 7, 4, 1)
	s.lists(books.Filter{Terms: third("2"), Client: "acme", Ended: true}, 8, 2)
	s.lists(books.Filter{Chain: "beta"})
	s.lists(books.Filter{Before: time.Now().Add(-time.Hour)})
	s.lists(books.Filter{Ended: true, EndedAfter: time.Now().Add(-time.Hour)}, 8, 6, 5, 4, 3, 2, 1)
}

func (s shelf) withdrawsRepeats(first store.Versioned) {
	// A process that knows no archive stands for one that dies before it has asked.
	planted, err := s.bus.Store().Commit(s.t.Context(), time.Now(), []store.Versioned{request(1)})
	bustest.Check(s.t, err)
	for n, repeat := range map[int]store.Versioned{1: cancelled(planted[0]), 2: request(2)} {
		if s.commit(repeat)[0].Revision != 0 || !s.inLog(n).Departed() {
			s.t.Fatalf("the repeat of %d stands", n)
		}
	}
	s.comesBackWhole(first)
}

func (s shelf) takesALateChange() {
	read, err := s.Read(s.t.Context(), []string{bustest.ID(3)}, true)
	bustest.Check(s.t, err)
	stale := read[0]
	stale.Record = proto.CloneOf(stale.Record)
	read[0].Transaction.Request.Metadata["third"] = "late"
	changed := s.commit(read[0])[0]
	if changed.Revision == 0 || s.commit(stale)[0].Revision != 0 {
		s.t.Fatal("of two writers of an archived record, the first must win, and only that")
	}
	s.depart(3)
	if s.commit(stale)[0].Revision != 0 {
		s.t.Fatal("a stale writer wins once the record has left again")
	}
	s.comesBackWhole(changed)
	s.lists(books.Filter{Terms: []books.Term{books.Metadata("third").Of("late")}}, 3)
	s.lists(books.Filter{Terms: []books.Term{books.Metadata("third").Of("0")}}, 6)
}

func (s shelf) answersTheGuidesQuery(url string) {
	january := time.Date(2026, 1, 15, 0, 0, 0, 0, time.UTC)
	for n, amount := range map[int]string{10: "0.25", 11: "12"} {
		record := request(n)
		tx := record.Transaction
		tx.State, tx.CreatedAt, tx.UpdatedAt = lifecycle.Succeeded, timestamppb.New(january), timestamppb.New(january)
		tx.Request.Action = &txmeshv1.SubmitTransactionRequest_Issue{Issue: &txmeshv1.Issue{Token: "DEMO", Amount: amount}}
		bustest.Check(s.t, s.DB.Copy(s.t.Context(), s.Owner(), []store.Ended{{Versioned: record, Data: []byte{0}}}, 0, 0))
	}
	guide, err := os.ReadFile(filepath.Join(testtool.Root(), "docs", "guides", "books.md"))
	bustest.Check(s.t, err)
	driver := "pgx"
	if path, isFile := strings.CutPrefix(url, "sqlite:"); isFile {
		driver, url = "sqlite", "file:"+strings.NewReplacer("#", "%23", "?", "%3f").Replace(path)
	}
	db, err := sql.Open(driver, url)
	bustest.Check(s.t, err)
	defer db.Close()
	var chain, token, sum string
	query := regexp.MustCompile("(?s)```sql\n(.*?)```").FindSubmatch(guide)[1]
	bustest.Check(s.t, db.QueryRowContext(s.t.Context(), string(query)).Scan(&chain, &token, &sum))
	if got := chain + " " + token + " " + sum; got != "alpha DEMO 12.25" {
		s.t.Fatal(got)
	}
}

func TestNothingGoesOnWithoutTheRightArchive(t *testing.T) {
	t.Parallel()
	s := newShelf(t, "ours", open(t, ""))
	s.end(1)
	s.depart(1)
	live := s.commit(request(2))[0]
	s.end(3)
	older := open(t, "")
	behind := s.Owner()
	behind.Round--
	bustest.Check(t, older.Adopt(t.Context(), behind))
	for words, db := range map[string]*archive.DB{
		"it is empty":             open(t, ""),
		"older than NATS":         older,
		"connection refused":      open(t, "postgres://nobody:s3cret@"+testtool.FreeAddress()+"/none"),
		"archive.url: is missing": nil,
	} {
		other := *s.Archiver
		other.Books = archive.New(s.bus.Following(), s.Records, db)
		_, unread := other.Read(t.Context(), []string{bustest.ID(1)}, true)
		_, unwritten := other.Commit(t.Context(), time.Now(), []store.Versioned{cancelled(live)})
		_, unchecked := other.Check(t.Context())
		errs := []error{unread, unwritten, unchecked}
		if db != nil {
			_, unmoved := other.Step(t.Context())
			errs = append(errs, unmoved)
		}
		for _, err := range errs {
			if text := fmt.Sprint(err); !strings.Contains(text, words) || strings.Contains(text, "s3cret") {
				t.Errorf("got %v; want an error with %q", err, words)
			}
		}
	}
	if s.inLog(2).Revision != live.Revision || s.inLog(3).Departed() {
		t.Fatal("NATS has changed")
	}
}
