package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	deadPage = 50
	// shownBytes is how much of a dead letter is listed.
	shownBytes = 1024
)

// ownQueues are those that the gateway's NATS user may write. A letter from another goes to the orchestrator,
// which dead-letters it again if it is still bad, and whose sweep prompts the service that a live record needs.
var ownQueues = []bus.Queue{bus.Accepted, bus.Send, bus.Replace}

func excerpt(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), shownBytes)], "\ufffd")
}

func (o consoleService) ListDeadLetters(
	ctx context.Context, request *txmeshv1.ListDeadLettersRequest,
) (*txmeshv1.ListDeadLettersResponse, error) {
	first, err := strconv.ParseUint(cmp.Or(request.PageToken, "1"), 10, 63)
	if err != nil {
		return nil, fault.In("page_token", store.ErrPageToken)
	}
	page := new(txmeshv1.ListDeadLettersResponse)
	for letter, err := range o.Queues.DeadLettersFrom(ctx, first) {
		if err != nil {
			return nil, err
		}
		if len(page.DeadLetters) == deadPage {
			page.NextPageToken = strconv.FormatUint(letter.Sequence, 10)
			break
		}
		_, _, queued := letter.Queue()
		page.DeadLetters = append(page.DeadLetters, &txmeshv1.DeadLetter{
			Sequence:   letter.Sequence,
			At:         timestamppb.New(letter.At),
			Subject:    excerpt(letter.Subject),
			Cause:      excerpt(letter.Cause),
			Data:       excerpt(string(letter.Data)),
			SizeBytes:  uint32(len(letter.Data)),
			Redrivable: queued,
		})
	}
	page.Total, err = o.Queues.DeadCount(ctx)
	return page, err
}

func (o consoleService) RedriveDeadLetter(
	ctx context.Context, request *txmeshv1.RedriveDeadLetterRequest,
) (*txmeshv1.RedriveDeadLetterResponse, error) {
	for letter, err := range o.Queues.DeadLettersFrom(ctx, request.Sequence) {
		if err != nil {
			return nil, err
		}
		if letter.Sequence != request.Sequence {
			break
		}
		subject := letter.Subject
		if from, chain, queued := letter.Queue(); queued && !slices.Contains(ownQueues, from) {
			subject = bus.Accepted.Subject(chain)
		}
		moved, err := o.Queues.RedriveOnto(ctx, letter, subject)
		if errors.Is(err, queue.ErrRedriven) {
			break
		}
		if moved || err != nil {
			return &txmeshv1.RedriveDeadLetterResponse{Subject: subject}, err
		}
		return nil, fault.New(fault.Precondition, "sequence",
			"that dead letter came from no queue, so it has none to go back to")
	}
	return nil, fault.New(fault.NotFound, "sequence", "no dead letter has it; it may have been redriven already")
}
