package gateway

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/api/events"
	"github.com/txmesh/txmesh/internal/api/intake"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// answerBytes is where an answer of events ends. With one more whole transaction, it is under gRPC's usual limit.
const answerBytes = mebibyte

// eventService is the EventService.
type eventService struct {
	txmeshv1.UnimplementedEventServiceServer
	*api
}

func (s eventService) FollowEvents(
	request *txmeshv1.FollowEventsRequest, stream grpc.ServerStreamingServer[txmeshv1.FollowEventsResponse],
) error {
	return s.follow(stream.Context(), request, asAnswers, func(encoded []byte) error {
		// Unknown fields are written out as they are, so the answer is not encoded again for each stream.
		answer := new(txmeshv1.FollowEventsResponse)
		answer.ProtoReflect().SetUnknown(encoded)
		return stream.Send(answer)
	})
}

func (a *api) follow(
	ctx context.Context, request *txmeshv1.FollowEventsRequest, format *events.Format, send func([]byte) error,
) error {
	cursor, err := a.Events.Locate(ctx, strings.TrimSpace(request.Cursor))
	if err := cmp.Or(intake.Known(request), err); err != nil {
		return err
	}
	return a.feed.Follow(ctx, clientOf(ctx), cursor, format, send)
}

var asAnswers = &events.Format{Encode: encodeAnswers}

func encodeAnswers(shown []*txmeshv1.TransactionEvent, cursor string) (messages [][]byte, err error) {
	answers, size := []*txmeshv1.FollowEventsResponse{{Cursor: cursor}}, 0
	for _, event := range shown {
		if size >= answerBytes {
			answers, size = append(answers, new(txmeshv1.FollowEventsResponse)), 0
		}
		last := answers[len(answers)-1]
		last.Events = append(last.Events, event)
		last.Cursor = event.Cursor
		size += proto.Size(event)
	}
	for _, answer := range answers {
		message, err := proto.Marshal(answer)
		if err != nil {
			return nil, err
		}
		messages = append(messages, message)
	}
	return messages, nil
}
