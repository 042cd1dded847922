package marks_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/custody/marks"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

// payment is under a cap of 10.
func payment(nonce uint64, amount int64) marks.Payment {
	charge := policy.Charge{Counter: "USD", Rule: "cap", Amount: decimal.NewFromInt(amount), Limit: decimal.NewFromInt(10)}
	return marks.Payment{Lane: "lane", Nonce: nonce, Charges: []policy.Charge{charge}}
}

func TestEachNonceCountsOnceAndAClockCannotGoBack(t *testing.T) {
	folder := marks.Folder(t.TempDir())
	for i, step := range []struct {
		days     int
		payments []marks.Payment
		refused  string
	}{
		{0, []marks.Payment{payment(0, 4), payment(1, 4)}, "map[]"},
		{0, []marks.Payment{payment(0, 4), payment(1, 5)}, "map[]"},
		{0, []marks.Payment{payment(2, 1), payment(3, 1)}, "map[1:cap: it would make 11 today, and the limit is 10]"},
		{0, []marks.Payment{payment(3, 1)}, "map[]"},
		{1, []marks.Payment{payment(4, 10)}, "map[]"},
		{0, []marks.Payment{payment(5, 1)}, "map[0:cap: it would make 11 today, and the limit is 10]"},
	} {
		refusals, err := marks.In(folder).Count(t.Context(), step.payments, noon.AddDate(0, 0, step.days))
		if got := fmt.Sprint(refusals); err != nil || got != step.refused {
			t.Fatalf("step %d: got %s and %v, want %s", i, got, err, step.refused)
		}
	}
}

func TestReplicasShareOneCap(t *testing.T) {
	folder := marks.Folder(t.TempDir())
	var replicas sync.WaitGroup
	var counted atomic.Int32
	for nonce := range uint64(24) {
		replicas.Go(func() {
			refusals, err := marks.In(folder).Count(t.Context(), []marks.Payment{payment(nonce, 1)}, noon)
			if err == nil && len(refusals) == 0 {
				counted.Add(1)
			}
		})
	}
	replicas.Wait()
	if counted.Load() != 10 {
		t.Fatalf("%d were counted", counted.Load())
	}
}
