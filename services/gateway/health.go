package gateway

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/txmesh/txmesh/internal/state/bus"
)

const watchHealthEvery = 250 * time.Millisecond

// healthService is gRPC's. It finds out only while someone asks, since that can take a write.
type healthService struct {
	*health.Server
	server *grpc.Server
	ready  func(context.Context) bool
	// watchedAt is the last period of watchHealthEvery in which a watch has asked.
	watchedAt atomic.Int64
}

func (h *healthService) refresh(ctx context.Context) {
	status := healthpb.HealthCheckResponse_NOT_SERVING
	if h.ready(ctx) {
		status = healthpb.HealthCheckResponse_SERVING
	}
	h.SetServingStatus("", status)
	for name := range h.server.GetServiceInfo() {
		h.SetServingStatus(name, status)
	}
}

func (h *healthService) Check(
	ctx context.Context, in *healthpb.HealthCheckRequest,
) (*healthpb.HealthCheckResponse, error) {
	h.refresh(ctx)
	return h.Server.Check(ctx, in)
}

func (h *healthService) List(
	ctx context.Context, in *healthpb.HealthListRequest,
) (*healthpb.HealthListResponse, error) {
	h.refresh(ctx)
	return h.Server.List(ctx, in)
}

func (h *healthService) Watch(in *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	ctx := stream.Context()
	h.refresh(ctx)
	go func() {
		for bus.Sleep(ctx, watchHealthEvery) {
			// One asks for all, so it must not be cut short with its own watch.
			period := time.Now().UnixNano() / int64(watchHealthEvery)
			if h.watchedAt.Swap(period) != period {
				asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), bus.Timeout)
				h.refresh(asking)
				cancel()
			}
		}
	}()
	return h.Server.Watch(in, stream)
}
