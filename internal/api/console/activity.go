package console

import (
	"context"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	// Step is the length of an interval.
	Step   = 10 * time.Second
	window = 60 * Step
	// maxSamples bounds the records that are read for an interval.
	maxSamples = 32
	// maxBatches bounds what one call reads of the index.
	maxBatches = 32
)

// Meter counts the recent transactions for the console's charts. It is safe for concurrent use.
type Meter struct {
	Books *archive.Books

	mu      sync.Mutex
	tallies map[slot]*tally
	// counted is the last sequence of the index that the tallies hold.
	counted uint64
	askedAt time.Time
}

type slot struct {
	chain     string
	startUnix int64
}

type tally struct {
	accepted, succeeded, unsuccessful uint32
	samples                           []sample
}

type sample struct {
	id      string
	seconds float64
	// feeWei is nil until the record is read.
	feeWei *big.Int
}

// Intervals returns a chain's window, oldest first, and whether the index has more than was counted.
func (m *Meter) Intervals(
	ctx context.Context, chain string, now time.Time,
) (intervals []*txmeshv1.Interval, behind bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first := now.Truncate(Step).Add(Step - window)
	if behind, err = m.count(ctx, first, now); err != nil {
		return nil, false, err
	}
	if err := m.measure(ctx, chain); err != nil {
		return nil, false, err
	}
	for start := first; !start.After(now); start = start.Add(Step) {
		interval := &txmeshv1.Interval{Start: timestamppb.New(start)}
		if t := m.tallies[slot{chain, start.Unix()}]; t != nil {
			t.describe(interval)
		}
		intervals = append(intervals, interval)
	}
	return intervals, behind, nil
}

func (m *Meter) count(ctx context.Context, first, now time.Time) (more bool, err error) {
	if m.askedAt.Before(first) {
		m.tallies, m.counted, m.askedAt = map[slot]*tally{}, 0, first
	}
	defer maps.DeleteFunc(m.tallies, func(at slot, _ *tally) bool { return at.startUnix < first.Unix() })
	if m.Books.Marked() {
		return false, m.recount(ctx, now)
	}
	m.askedAt, more = now, true
	for batch := 0; batch < maxBatches && more && err == nil; batch++ {
		var entries []store.Listed
		entries, m.counted, more, err = m.Books.Records.IndexAfter(ctx, m.counted, first)
		for _, entry := range entries {
			m.add(entry)
		}
	}
	return more, err
}

// recount asks the archive for the intervals that can have changed since the last call.
func (m *Meter) recount(ctx context.Context, now time.Time) error {
	since := m.askedAt.Add(-Step / 2).Truncate(Step)
	maps.DeleteFunc(m.tallies, func(at slot, _ *tally) bool { return at.startUnix >= since.Unix() })
	if err := m.Books.Activity(ctx, since, m.add); err != nil {
		return err
	}
	m.askedAt = now
	return nil
}

func (m *Meter) add(entry store.Listed) {
	at := slot{entry.Chain, entry.At.AsTime().Truncate(Step).Unix()}
	if m.tallies[at] == nil {
		m.tallies[at] = new(tally)
	}
	m.tallies[at].add(entry)
}

func (t *tally) add(entry store.Listed) {
	switch {
	case !lifecycle.Terminal(entry.State):
		t.accepted += uint32(len(entry.Ids))
	case entry.State != lifecycle.Succeeded:
		t.unsuccessful += uint32(len(entry.Ids))
	default:
		// Reservoir sampling gives each the same chance.
		for _, id := range entry.Ids {
			t.succeeded++
			if len(t.samples) < maxSamples {
				t.samples = append(t.samples, sample{id: id})
			} else if place := rand.N(t.succeeded); place < maxSamples {
				t.samples[place] = sample{id: id}
			}
		}
	}
}

// measure reads the samples that are new. The index comes before the record, so one may have to wait for the next call.
func (m *Meter) measure(ctx context.Context, chain string) error {
	var unread []*sample
	var ids []string
	for at, t := range m.tallies {
		for i, s := range t.samples {
			if at.chain == chain && s.feeWei == nil {
				unread = append(unread, &t.samples[i])
				ids = append(ids, s.id)
			}
		}
	}
	records, err := m.Books.Read(ctx, ids, false)
	for i, record := range records {
		if tx := record.GetTransaction(); tx.GetState() == lifecycle.Succeeded {
			unread[i].seconds = tx.UpdatedAt.AsTime().Sub(tx.CreatedAt.AsTime()).Seconds()
			unread[i].feeWei = units.Stored(tx.TotalFeePaid)
		}
	}
	return err
}

func (t *tally) describe(interval *txmeshv1.Interval) {
	interval.Accepted = t.accepted
	interval.Succeeded = t.succeeded
	interval.Unsuccessful = t.unsuccessful
	var seconds []float64
	var fees []*big.Int
	for _, s := range t.samples {
		if s.feeWei != nil {
			seconds = append(seconds, s.seconds)
			fees = append(fees, s.feeWei)
		}
	}
	if n := len(fees); n > 0 {
		slices.Sort(seconds)
		slices.SortFunc(fees, (*big.Int).Cmp)
		interval.Sampled = uint32(n)
		interval.MedianSeconds = seconds[n/2]
		interval.SlowestSeconds = seconds[n-1]
		interval.MedianFee = fees[n/2].String()
		interval.HighestFee = fees[n-1].String()
	}
}
