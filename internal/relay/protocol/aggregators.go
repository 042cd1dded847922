package protocol

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/warp"
)

const (
	aggregatePath = "/aggregate-signatures"
	// signTimeout outlasts an aggregator's own wait for validators, so that its error is heard.
	signTimeout = 15 * time.Second
	// maxSignedReply is several times the hex of the largest message that a transaction can carry.
	maxSignedReply = 1 << 20
	// spareStake is the percentage beyond the quorum that an aggregator is to try for, in case weights change.
	spareStake = 3
)

// signatureServices are those that collect validators' signatures for a source. None of them is trusted.
type signatureServices struct{ all []*signatureService }

type signatureService struct {
	remote
	// node says that it is a node's Warp API, and not an aggregator.
	node bool
}

func newSignatureServices(source *config.Source) *signatureServices {
	s := new(signatureServices)
	add := func(address, name string, node bool) {
		s.all = append(s.all, &signatureService{
			remote: remote{url: address, name: name, timeout: signTimeout, maxBytes: maxSignedReply},
			node:   node,
		})
	}
	for i, address := range source.Aggregators {
		add(withPath(address, aggregatePath, aggregatePath), fmt.Sprintf("signature-aggregators[%d]", i), false)
	}
	for i, address := range source.WarpAPIs {
		add(address, fmt.Sprintf("warp-api-endpoints[%d]", i), true)
	}
	return s
}

// withPath adds a path to a checked URL, unless a mark in its own shows that it has one.
func withPath(address, mark, path string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return address
	}
	if strings.Contains(parsed.Path, mark) {
		path = ""
	}
	return parsed.JoinPath(path).String()
}

// sign returns the first answer that meets a quorum. If no service answers at all, that is an outage.
func (s *signatureServices) sign(ctx context.Context, message warp.Message, q *warpQuorum) ([]byte, error) {
	failures := map[*signatureService]error{}
	for _, service := range inOrder(s.all) {
		signed, err := service.ask(ctx, message, q)
		if err == nil {
			err = q.validators.Verify(message, signed, q.percent)
		}
		if err == nil {
			return signed, nil
		}
		failures[service] = err
	}
	cause, answered := "it lacks the validators' signatures", false
	for _, service := range s.all {
		cause += fmt.Sprintf("; %s %v", service.name, failures[service])
		answered = answered || !isSilence(failures[service])
	}
	if !answered {
		return nil, Outage(cause)
	}
	return nil, NotReady(cause)
}

func (s *signatureService) ask(ctx context.Context, message warp.Message, q *warpQuorum) (signed []byte, err error) {
	var text string
	if s.node {
		// A node that stops at the quorum leaves its handlers of the later answers blocked for good, and soon signs no
		// more. Asked for all the stake, it hears every validator out, and gives what it has.
		params := []any{message.ID(), 100, q.subnet}
		text, err = call[string](ctx, &s.remote, "warp_getMessageAggregateSignature", params)
	} else {
		var reply struct {
			Signed string `json:"signed-message"`
		}
		err = s.post(ctx, map[string]any{
			"message":                  hex.EncodeToString(message.Unsigned),
			"signing-subnet-id":        q.subnet,
			"quorum-percentage":        q.percent,
			"quorum-percentage-buffer": min(spareStake, 100-q.percent),
			"pchain-height":            q.height,
		}, &reply)
		text = reply.Signed
	}
	if err != nil {
		return nil, err
	}
	signed, err = hex.DecodeString(strings.TrimPrefix(text, "0x"))
	if err != nil || len(signed) == 0 {
		return nil, silence("answers with no signed message")
	}
	return signed, nil
}

// probe asks for nothing, which a service that works refuses in its own words.
func (s *signatureService) probe(ctx context.Context) error {
	var err error
	if s.node {
		_, err = call[string](ctx, &s.remote, "warp_getMessage", []any{warp.ID{}})
	} else {
		err = s.post(ctx, struct{}{}, new(struct{}))
	}
	words, refused := errors.AsType[refusal](err)
	switch {
	case err == nil:
		return errors.New("answers as no signature service does")
	case !refused, s.node && !strings.Contains(string(words), warp.ID{}.String()):
		return err
	}
	return nil
}
