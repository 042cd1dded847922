// Package webhook posts events to the receivers that the settings name, as Standard Webhooks has it. Each receiver
// has consumers and goroutines of its own, which all replicas share.
package webhook

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/txmesh/txmesh/internal/api/events"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
)

// postWithin bounds one request to a receiver.
const postWithin = 15 * time.Second

// Receiver is one webhook.
type Receiver struct {
	*config.Webhook
	Flow   *flow.Flow
	Events events.Stream
	Queues *queue.Queues

	signer *standard.Webhook
	client *http.Client
}

// Open checks the secret, which only the processes that post need.
func (r *Receiver) Open() error {
	secret, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(r.Secret, "whsec_"))
	if err != nil || len(secret) < 24 {
		return fmt.Errorf("webhooks.%s.secret: must be whsec_ and at least 24 bytes in base64; make one with: "+
			"txmesh webhooks secret", r.Name)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 2 * posters
	// A redirect would lead to a URL that no admin has named.
	r.client = &http.Client{
		Transport:     transport,
		Timeout:       postWithin,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	r.signer, err = standard.NewWebhookRaw(secret)
	return err
}

// Wants reports whether the receiver gets an event.
func (r *Receiver) Wants(event *recordpb.Event) bool {
	kind := events.Type(event)
	family, _, _ := strings.Cut(kind, ".")
	return (slices.Contains(r.Clients, event.Client) || slices.Contains(r.Clients, "*")) &&
		(len(r.Types) == 0 || slices.Contains(r.Types, kind) || slices.Contains(r.Types, family))
}

// post's errors have neither the URL nor the receiver's words.
func (r *Receiver) post(ctx context.Context, event *recordpb.Event) error {
	shown, err := r.Events.Show(ctx, []*recordpb.Event{event})
	if err != nil {
		return err
	}
	// The clients' Wait submits a lost transaction again as its caller's own, unless it names a client.
	if tx := shown[0].Transaction; tx != nil && !slices.Equal(r.Clients, []string{event.Client}) {
		tx.Client = event.Client
	}
	data, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(shown[0])
	if err != nil {
		return err
	}
	now, id := time.Now(), shown[0].Id
	body, _ := json.Marshal(map[string]any{
		"type":      shown[0].Type,
		"timestamp": event.At.AsTime(),
		"client":    event.Client,
		"data":      json.RawMessage(data),
	})
	signature, err := r.signer.Sign(id, now, body)
	if err != nil {
		return err
	}
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, r.URL,
		bytes.NewReader(body)) // Config.Check has parsed it.
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", strconv.FormatInt(now.Unix(), 10))
	request.Header.Set("Webhook-Signature", signature)
	response, err := r.client.Do(request)
	if err != nil {
		return errors.New("it " + chain.Describe(err))
	}
	_, _ = io.CopyN(io.Discard, response.Body, 1<<16)
	_ = response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answers HTTP %d", response.StatusCode)
	}
	return nil
}
