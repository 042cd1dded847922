package e2e

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// BenchmarkBodies posts large batches to a new dev, and reports their statuses and its peak of resident memory.
func BenchmarkBodies(b *testing.B) {
	empty := func() string { return `{"transactions":` + jsonList("{}", 1_290_000) + `}` }
	issued := func() string { return numbersBatch(1000, 400) }
	for _, c := range []struct {
		name   string
		flags  []string
		body   func() string
		atOnce int
	}{
		{"empty items, read-only key", []string{"--scope", "read", "--rate", "1"}, empty, 10},
		{"empty items", nil, empty, 10},
		{"empty items, 100 at once", nil, empty, 100},
		{"400 numbers each", nil, issued, 1},
		{"400 numbers each, 10 at once", nil, issued, 10},
		{"2000 numbers each", nil, func() string { return numbersBatch(1000, 2000) }, 1},
	} {
		b.Run(c.name, func(b *testing.B) {
			dev := rig.StartDev(b, nil)
			dev.Command("chains", "pause", rig.Chain)
			caller := clientOf(b, dev.Mesh, "caller", c.flags...)
			bodies := make([]string, min(c.atOnce, 10))
			for i := range bodies {
				bodies[i] = c.body()
			}
			before, started, statuses := dev.Process.PeakMB(), time.Now(), make(chan int)
			for i := range c.atOnce {
				go func() { statuses <- statusOfPost(b, caller, bodies[i%len(bodies)]) }()
			}
			measured := figures{}
			for range c.atOnce {
				measured[strings.ReplaceAll(http.StatusText(<-statuses), " ", "-")]++
			}
			measured["s"] = time.Since(started).Seconds()
			measured["peak-before-MB"], measured["peak-MB"] = before, dev.Process.PeakMB()
			measured.report(b)
		})
	}
}

func statusOfPost(b *testing.B, m *rig.Mesh, body string) int {
	request, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, m.URL+batchPath, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+m.Key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		b.Error(err)
		return http.StatusBadGateway
	}
	defer response.Body.Close()
	if text, err := io.ReadAll(response.Body); err != nil || bytes.Contains(text, []byte(`"error":`)) {
		b.Errorf("%v: %.300s", err, text)
	}
	return response.StatusCode
}

// BenchmarkStalledBody times how long a POST whose body stops halfway stays open.
func BenchmarkStalledBody(b *testing.B) {
	dev := rig.StartDev(b, nil)
	measured := figures{}
	for unit, key := range map[string]string{"with-key-s": dev.Key, "without-key-s": ""} {
		started := time.Now()
		_, err := io.ReadAll(unfinished(b, dev.Mesh, requestStart("POST /v1/transactions", key, 100, "{")))
		rig.Must(b, err)
		measured[unit] = time.Since(started).Seconds()
	}
	measured.report(b)
}

// BenchmarkFollowers counts dev's CPU for 1,000 payments, until each follower of their client has heard every end. The
// idle ones follow a client that has no transactions.
func BenchmarkFollowers(b *testing.B) {
	const payments = 1000
	for _, c := range []struct {
		name  string
		count int
		idle  bool
		open  func(b *testing.B, m *rig.Mesh, ends int) (hear func() error)
	}{
		{"none", 0, false, nil},
		{"500 idle SSE", 500, true, openServerSent},
		{"500 idle gRPC", 500, true, openEvents},
		{"500 idle watches", 500, true, openWatch},
		{"250 SSE", 250, false, openServerSent},
		{"250 gRPC", 250, false, openEvents},
		{"250 watches", 250, false, openWatch},
	} {
		b.Run(c.name, func(b *testing.B) {
			median(b, func(b *testing.B) figures {
				node := rig.Geth(b)
				dev := rig.StartDev(b, node, append(rig.Sets(roomy), "--rpc", "alpha="+node.URL)...)
				key := dev.Key
				if c.idle {
					key = clientOf(b, dev.Mesh, "idle").Key
				}
				var followers errgroup.Group
				for range c.count {
					if hear := c.open(b, rig.Client(b, dev.URL, key), payments); !c.idle {
						followers.Go(hear)
					}
				}
				spent := dev.Process.CPU()
				settle(b, dev.Mesh, rig.Issues(rig.Fresh(), payments))
				rig.Must(b, followers.Wait())
				return figures{"CPU-s": (dev.Process.CPU() - spent).Seconds(), "peak-MB": dev.Process.PeakMB()}
			})
		})
	}
}

func openServerSent(b *testing.B, m *rig.Mesh, ends int) func() error {
	conn := unfinished(b, m, requestStart("GET /v1/events", m.Key, 0, ""))
	response, err := http.ReadResponse(bufio.NewReaderSize(conn, 64<<10), nil) //nolint:bodyclose // Its connection is.
	rig.Must(b, err)
	equal(b, "the status", response.StatusCode, http.StatusOK)
	return func() error {
		for lines := bufio.NewScanner(response.Body); ends > 0 && lines.Scan(); {
			if string(lines.Bytes()) == "event: transaction.succeeded" {
				ends--
			}
		}
		if ends > 0 {
			return net.ErrClosed
		}
		return nil
	}
}

func openEvents(b *testing.B, m *rig.Mesh, ends int) func() error {
	stream, err := followNow(m)
	rig.Must(b, err)
	return func() error {
		for ends > 0 {
			answer, err := stream.Recv()
			if err != nil {
				return err
			}
			for _, event := range answer.Events {
				if event.Type == "transaction.succeeded" {
					ends--
				}
			}
		}
		return nil
	}
}

func openWatch(b *testing.B, m *rig.Mesh, ends int) func() error {
	stream, err := m.API.WatchTransactions(m.Context(), new(txmeshv1.WatchTransactionsRequest))
	rig.Must(b, err)
	_, err = stream.Header()
	rig.Must(b, err)
	return func() error {
		for ends > 0 {
			tx, err := stream.Recv()
			if err != nil {
				return err
			}
			if rig.Ended(tx) {
				ends--
			}
		}
		return nil
	}
}
