// Package ledger asks the endpoints of a Universal Ledger, and checks what they answer.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/ledgerpb"
)

// Set is the mesh's ledgers, by name.
type Set map[string]*Client

// Names lists them in order.
func (s Set) Names() []string { return slices.Sorted(maps.Keys(s)) }

// Dialer returns the API of the endpoint with an index. It is called for each call.
type Dialer func(endpoint int) (ledgerpb.UniversalLedgerClient, error)

// Client is one ledger. A call goes to the endpoints in their order, those that failed last time at the end.
type Client struct {
	*config.Chain
	Currencies ledger.Currencies
	dial       Dialer

	mu sync.Mutex
	// troubles has, for each endpoint, why its last call got no answer.
	troubles []error
}

// New makes no call.
func New(settings *config.Chain, dial Dialer) *Client {
	return &Client{
		Chain:      settings,
		Currencies: settings.Currencies(),
		dial:       dial,
		troubles:   make([]error, len(settings.Endpoints)),
	}
}

// Error is an endpoint's failure.
type Error struct {
	Endpoint string
	Code     codes.Code
	Words    string
}

func (e *Error) Error() string { return fmt.Sprintf("%s answers %s: %s", e.Endpoint, e.Code, e.Words) }

// Refused reports whether an error is the ledger's word on the request itself, and no outage or missing login.
func Refused(err error) bool {
	answers := []codes.Code{
		codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition, codes.OutOfRange,
	}
	e, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(answers, e.Code)
}

func notFound(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == codes.NotFound
}

// order lists every endpoint, starting at one.
func (c *Client) order(first int) []int {
	c.mu.Lock()
	defer c.mu.Unlock()
	var healthy, troubled []int
	for n := range c.Endpoints {
		if i := (first + n) % len(c.Endpoints); c.troubles[i] == nil {
			healthy = append(healthy, i)
		} else {
			troubled = append(troubled, i)
		}
	}
	return append(healthy, troubled...)
}

// Elsewhere returns the next endpoint after one that is in another region, or just the next if none is.
func (c *Client) Elsewhere(endpoint int) int {
	for _, i := range c.order(endpoint + 1) {
		if c.Endpoints[i].Region != c.Endpoints[endpoint].Region {
			return i
		}
	}
	return (endpoint + 1) % len(c.Endpoints)
}

// Index finds an endpoint by its name. It is the first for a name that the settings lack.
func (c *Client) Index(name string) int {
	return max(slices.IndexFunc(c.Endpoints, func(e config.Endpoint) bool { return e.Name == name }), 0)
}

// call asks one endpoint, which is given its resource name.
func call[T any](
	ctx context.Context, c *Client, endpoint int, field string,
	ask func(context.Context, ledgerpb.UniversalLedgerClient, string) (T, error),
) (answer T, err error) {
	settings := c.Endpoints[endpoint]
	parsed, _ := url.Parse(settings.URL) // The settings are checked.
	resource := strings.TrimPrefix(parsed.Path, "/")
	api, err := c.dial(endpoint)
	if err == nil {
		limited, cancel := context.WithTimeout(ctx, c.RPCTimeout)
		defer cancel()
		routed := metadata.AppendToOutgoingContext(limited, "x-goog-request-params", field+"="+url.QueryEscape(resource))
		answer, err = ask(routed, api, resource)
	}
	if err != nil {
		words := strings.NewReplacer(resource, "[endpoint]", parsed.Host, "[host]").Replace(status.Convert(err).Message())
		err = &Error{settings.Name, status.Code(err), strings.ToValidUTF8(fmt.Sprintf("%.300s", words), "?")}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil || Refused(err) {
		c.troubles[endpoint] = nil
	} else if ctx.Err() == nil {
		c.troubles[endpoint] = err
	}
	return answer, err
}

// Probe fails unless an endpoint exists, and takes our credentials.
func (c *Client) Probe(ctx context.Context, endpoint int) error {
	_, err := call(ctx, c, endpoint, "name",
		func(ctx context.Context, api ledgerpb.UniversalLedgerClient, name string) (*ledgerpb.Endpoint, error) {
			return api.GetEndpoint(ctx, &ledgerpb.GetEndpointRequest{Name: name})
		})
	return err
}

// Submit hands stored bytes to the first endpoint that takes them, starting at one, and returns its name. A refusal
// does not prove that they cannot succeed: a validator that lags refuses what another takes.
func (c *Client) Submit(ctx context.Context, first int, signed []byte) (endpoint string, failure error) {
	for _, i := range c.order(first) {
		_, err := call(ctx, c, i, "endpoint", func(
			ctx context.Context, api ledgerpb.UniversalLedgerClient, name string,
		) (*ledgerpb.SubmitTransactionResponse, error) {
			return api.SubmitTransaction(ctx,
				&ledgerpb.SubmitTransactionRequest{Endpoint: name, SerializedSignedTransaction: signed})
		})
		if err == nil {
			return c.Endpoints[i].Name, nil
		}
		if !Refused(failure) {
			endpoint, failure = c.Endpoints[i].Name, err
		}
	}
	return endpoint, failure
}
