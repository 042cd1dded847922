package ledger

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/credentials/oauth"
	"google.golang.org/grpc/status"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/ledgerpb"
)

const (
	scope = "https://www.googleapis.com/auth/cloud-platform"
	// reconnectWithin lets a region that is back be used again soon. gRPC's own pauses grow to two minutes.
	reconnectWithin = 5 * time.Second
)

// Connections are a ledger's, each made at its first call. One with https has TLS and Google's default credentials.
// One with http has neither.
type Connections struct {
	Settings *config.Chain

	mu   sync.Mutex
	open map[int]*grpc.ClientConn
}

// Dial is a Dialer.
func (c *Connections) Dial(endpoint int) (ledgerpb.UniversalLedgerClient, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[endpoint] == nil {
		conn, err := connect(c.Settings.Endpoints[endpoint].URL, c.Settings.RPCTimeout)
		if err != nil {
			return nil, err
		}
		if c.open == nil {
			c.open = map[int]*grpc.ClientConn{}
		}
		c.open[endpoint] = conn
	}
	return ledgerpb.NewUniversalLedgerClient(c.open[endpoint]), nil
}

func connect(address string, timeout time.Duration) (*grpc.ClientConn, error) {
	parsed, _ := url.Parse(address) // The settings are checked.
	pauses := backoff.DefaultConfig
	pauses.MaxDelay = reconnectWithin
	reconnect := grpc.WithConnectParams(grpc.ConnectParams{Backoff: pauses, MinConnectTimeout: timeout})
	if parsed.Scheme == "http" {
		return grpc.NewClient("passthrough:///"+net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "80")),
			reconnect, grpc.WithTransportCredentials(insecure.NewCredentials()))
	}
	// A token is fetched outside any call's deadline.
	bounded := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: timeout})
	login, err := oauth.NewApplicationDefault(bounded, scope)
	if err != nil {
		return nil, status.Errorf(codes.Unauthenticated, "no default credentials of Google's can be used: %v", err)
	}
	return grpc.NewClient("passthrough:///"+net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "443")),
		reconnect, grpc.WithTransportCredentials(credentials.NewTLS(new(tls.Config))), grpc.WithPerRPCCredentials(login))
}

// Close ends them all.
func (c *Connections) Close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.open {
		err = errors.Join(err, conn.Close())
	}
	return err
}
