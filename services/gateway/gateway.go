// Package gateway serves the API, as gRPC and as REST on one port: it authenticates, stores, answers and streams.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/test/bufconn"

	"github.com/txmesh/txmesh/internal/api/apikey"
	"github.com/txmesh/txmesh/internal/api/console"
	"github.com/txmesh/txmesh/internal/api/events"
	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/api/situation"
	"github.com/txmesh/txmesh/internal/bank"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/custody/marks"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	// maxPipedBytes is above any REST body as protobuf, where a number of 2 bytes takes 11.
	maxPipedBytes = 8 * maxBodyBytes
	// maxReplyBytes is above a batch's answer, which repeats each request beside its record.
	maxReplyBytes = 1 << 30
	// drainFor is how long a stop waits for the requests that are under way.
	drainFor = 3 * time.Second
)

// Deps is what the gateway uses.
type Deps struct {
	Flow    *flow.Flow
	Records *store.JetStream
	Books   *archive.Books
	Queues  *queue.Queues
	Intake  *intake.Intake
	Chains  chain.Set
	Relay   txmeshv1.RelayerServiceServer
	Events  events.Stream
	Ciphers bank.Ciphers
	Marks   *marks.Marks
	// Decoders read calls and the reverts of dry runs, by chain.
	Decoders map[string]*calldata.Decoder
	// MeshID is the same for every gateway on one store.
	MeshID string
	// Dev says that the chains hold nothing of value.
	Dev bool
	// Link signs in to the console. Only dev has one.
	Link *console.Link
	// Listener is bound already, so that a port which is taken stops the start.
	Listener net.Listener
	// TLS is nil for plain text.
	TLS *tls.Config
	// Ready reports whether requests will be served now.
	Ready func(context.Context) bool
}

// Run serves until ctx ends.
func Run(ctx context.Context, deps Deps) error {
	service := &api{
		Deps:     deps,
		keys:     apikey.NewGuard(deps.Flow, deps.Marks),
		submits:  newSubmitter(deps.Intake),
		feed:     events.Feed{Stream: deps.Events},
		bodies:   newBodyRoom(),
		work:     newWorkRoom(),
		streams:  newStreams(),
		unserved: crowd{limit: maxUnserved},
		idle:     crowd{limit: maxIdle},
		running:  ctx,
		situation: &situation.Reader{
			Flow:     deps.Flow,
			Chains:   deps.Chains,
			Ledgers:  deps.Intake.Ledgers,
			Decoders: deps.Decoders,
		},
	}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(maxPipedBytes), grpc.UnaryInterceptor(service.guardCall),
		grpc.StreamInterceptor(service.guardStream))
	defer server.Stop()
	txmeshv1.RegisterMeshServiceServer(server, service)
	txmeshv1.RegisterRelayerServiceServer(server, deps.Relay)
	txmeshv1.RegisterInspectServiceServer(server, inspectService{api: service})
	txmeshv1.RegisterBankServiceServer(server, bankService{api: service})
	txmeshv1.RegisterApprovalServiceServer(server, approvalService{api: service})
	txmeshv1.RegisterDepositServiceServer(server, depositService{api: service})
	txmeshv1.RegisterEventServiceServer(server, eventService{api: service})
	txmeshv1.RegisterConsoleServiceServer(server, consoleService{
		api:   service,
		meter: &console.Meter{Books: deps.Books},
	})
	reflection.Register(server)
	checks := &healthService{Server: health.NewServer(), server: server, ready: deps.Ready}
	grpc_health_v1.RegisterHealthServer(server, checks)

	// REST goes through the gRPC server, so the two cannot differ in what they allow.
	pipe := bufconn.Listen(1 << 20)
	conn, err := grpc.NewClient("passthrough:///gateway", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }),
		// A window that grew would let each watch that is not read keep 16 MiB.
		grpc.WithStaticStreamWindowSize(256<<10), grpc.WithStaticConnWindowSize(4*mebibyte),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)))
	if err != nil {
		return err
	}
	defer conn.Close()
	rest, err := service.rest(ctx, conn)
	if err != nil {
		return err
	}

	front := service.front(service.grpc(server), rest)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { service.keys.Run(ctx); return nil })
	group.Go(func() error { return server.Serve(pipe) })
	group.Go(func() error {
		if deps.TLS != nil {
			return front.ServeTLS(deps.Listener, "", "")
		}
		return front.Serve(deps.Listener)
	})
	<-ctx.Done()
	checks.Shutdown()
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainFor)
	defer cancel()
	_ = front.Shutdown(draining)
	server.Stop()
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}
