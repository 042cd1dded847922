// Package telemetry tells on-call what a process is doing: its health, metrics, logs of transactions, and traces.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/txmesh/txmesh/internal/config"
)

// askWithin bounds the questions that one probe or scrape puts to other servers.
const askWithin = 3 * time.Second

// Telemetry is one process's.
type Telemetry struct {
	// URL is where it serves.
	URL      string
	registry *prometheus.Registry
	steps    *steps
	server   *http.Server
	ready    atomic.Pointer[func(context.Context) error]
}

// Start serves /healthz, /readyz and /metrics. The process is not ready before SetReady.
func Start(ctx context.Context, cfg *config.Config, services []string, log *slog.Logger) (*Telemetry, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cfg.Telemetry.Listen)
	if err != nil {
		return nil, fmt.Errorf("telemetry.listen: %w", err)
	}
	traces, err := newTraces(ctx, cfg.Telemetry, services, log)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	t := &Telemetry{URL: "http://" + listener.Addr().String(), registry: prometheus.NewRegistry()}
	t.steps = newSteps(promauto.With(t.registry), cfg.AllChains(), traces, log)
	t.SetReady(func(context.Context) error { return errors.New("waiting for NATS") })
	t.registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	t.collect(func(ctx context.Context, set setter) error {
		ready := (*t.ready.Load())(ctx) == nil
		for _, service := range services {
			set(serviceReady, truth(ready), service)
		}
		return nil
	})

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", t.readyz)
	mux.Handle("GET /metrics", promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	if cfg.Telemetry.Profiles {
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.Handle("GET /debug/pprof/heap", pprof.Handler("heap"))
	}
	t.server = &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() { _ = t.server.Serve(listener) }() // It ends only by Close.
	return t, nil
}

// SetReady gives /readyz its check, whose error says what the process waits for.
func (t *Telemetry) SetReady(check func(context.Context) error) { t.ready.Store(&check) }

func (t *Telemetry) readyz(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), askWithin)
	defer cancel()
	if err := (*t.ready.Load())(ctx); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// Close sends the spans that are waiting, and stops serving.
func (t *Telemetry) Close() error {
	t.steps.traces.close()
	return t.server.Close()
}
