package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
	"golang.org/x/sync/errgroup"

	"github.com/txmesh/txmesh/internal/bus"
)

const (
	// A batch stays well inside the server's limits on messages in an atomic batch and on bytes in flight.
	batchMessages = 500
	batchBytes    = 8 << 20
	// fewWrites is the most that are cheaper synced one by one than in a batch, which has syncs of its own.
	fewWrites = 12
	// inFlight bounds the single requests that wait at once.
	inFlight = 32

	codeTooManyBatches = 10210
)

// JetStream is the Log on NATS.
type JetStream struct{ js jetstream.JetStream }

// NewJetStream uses the streams that bus.Provision makes.
func NewJetStream(js jetstream.JetStream) *JetStream { return &JetStream{js: js} }

// Write commits in groups, so that many records share one disk sync.
func (l *JetStream) Write(ctx context.Context, messages []Message, atomic bool) ([]uint64, error) {
	revisions := make([]uint64, len(messages))
	if atomic && len(messages) > 1 {
		_, err := l.writeBatch(ctx, messages, revisions)
		return revisions, err
	}
	for start := 0; start < len(messages); {
		end, size := start, 0
		for ; end < len(messages) && end-start < batchMessages && size < batchBytes; end++ {
			size += len(messages[end].Data)
		}
		if err := l.writeGroup(ctx, messages[start:end], revisions[start:end]); err != nil {
			return nil, err
		}
		start = end
	}
	return revisions, nil
}

func (l *JetStream) writeGroup(ctx context.Context, messages []Message, revisions []uint64) error {
	if len(messages) > fewWrites {
		// One loser rejects a whole batch, and the server does not say which it was.
		if won, err := l.writeBatch(ctx, messages, revisions); won || (err != nil && !hasCode(err, codeTooManyBatches)) {
			return err
		}
	}
	singles := make([]*nats.Msg, len(messages))
	for i, message := range messages {
		singles[i] = conditional(message)
	}
	return l.publishInOrder(ctx, singles, revisions)
}

// publishInOrder lets the requests of one batch join the backlog as they were given.
func (l *JetStream) publishInOrder(ctx context.Context, messages []*nats.Msg, revisions []uint64) (err error) {
	acks := make([]jetstream.PubAckFuture, len(messages))
	for i := 0; i < len(messages) && err == nil; i++ {
		acks[i], err = l.js.PublishMsgAsync(messages[i])
	}
	for i := 0; i < len(acks) && err == nil; i++ {
		select {
		case ack := <-acks[i].Ok():
			revisions[i] = ack.Sequence
		case failure := <-acks[i].Err():
			err = unlessLost(failure)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (l *JetStream) writeBatch(ctx context.Context, messages []Message, revisions []uint64) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.Timeout)
	defer cancel()
	batch := make([]*nats.Msg, len(messages))
	for i, message := range messages {
		batch[i] = conditional(message)
	}
	// Waiting for the server to take the first message spares sending many in vain, and only slows a few.
	ack, err := jetstreamext.PublishMsgBatch(ctx, l.js, batch, jetstreamext.BatchFlowControl{AckFirst: len(batch) > fewWrites, AckTimeout: bus.Timeout})
	if err != nil {
		return false, unlessLost(err)
	}
	for i := range revisions {
		revisions[i] = ack.Sequence - uint64(len(revisions)-1-i)
	}
	return true, nil
}

func conditional(message Message) *nats.Msg {
	return &nats.Msg{
		Subject: bus.RecordWrite + message.Key, Data: message.Data,
		Header: nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(message.Revision, 10)}},
	}
}

func hasCode(err error, code jetstream.ErrorCode) bool {
	e, ok := errors.AsType[*jetstream.APIError](err)
	return ok && e.ErrorCode == code
}

func unlessLost(err error) error {
	if bus.Lost(err) {
		return nil
	}
	return err
}

// each runs count requests, several at a time.
func each(ctx context.Context, count int, request func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for i := range count {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, bus.Timeout)
			defer cancel()
			return request(ctx, i)
		})
	}
	return group.Wait()
}

// Append stores index entries.
func (l *JetStream) Append(ctx context.Context, entries []Message) error {
	return each(ctx, len(entries), func(ctx context.Context, i int) error {
		_, err := l.js.Publish(ctx, bus.IndexWrite+entries[i].Key, entries[i].Data)
		return err
	})
}

// Read asks the stream's leader for each key if fresh, and otherwise any replica for many at once.
func (l *JetStream) Read(ctx context.Context, keys []string, fresh bool) ([]Message, error) {
	messages := make([]Message, len(keys))
	if fresh || len(keys) == 1 {
		return messages, each(ctx, len(keys), func(ctx context.Context, i int) (err error) {
			messages[i], err = l.askLeader(ctx, query{LastFor: bus.RecordStored + keys[i]})
			messages[i].Key = keys[i]
			return err
		})
	}
	found := make(map[string]Message, len(keys))
	for chunk := range slices.Chunk(keys, batchMessages) {
		ask := query{MaxBytes: batchBytes}
		for _, key := range chunk {
			ask.MultiLastFor = append(ask.MultiLastFor, bus.RecordStored+key)
		}
		for more := true; more; {
			var batch []Message
			var err error
			if batch, more, err = l.askAny(ctx, bus.RecordStream, ask); err != nil {
				return nil, err
			}
			for _, message := range batch {
				found[strings.TrimPrefix(message.Key, bus.RecordStored)], ask.Sequence = message, message.Revision+1
			}
		}
	}
	for i, key := range keys {
		messages[i] = Message{Key: key, Revision: found[key].Revision, Data: found[key].Data}
	}
	return messages, nil
}

// query is the server's request for stored messages. The client library offers no way to insist on the
// leader, and none to bound a batch of last messages by bytes.
type query struct {
	Sequence     uint64     `json:"seq,omitempty"`
	LastFor      string     `json:"last_by_subj,omitempty"`
	NextFor      string     `json:"next_by_subj,omitempty"`
	MultiLastFor []string   `json:"multi_last,omitempty"`
	StartTime    *time.Time `json:"start_time,omitempty"`
	Batch        int        `json:"batch,omitempty"`
	MaxBytes     int        `json:"max_bytes,omitempty"`
}

// askLeader returns one message of the record stream, or revision 0 if none matches.
func (l *JetStream) askLeader(ctx context.Context, ask query) (Message, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.Timeout)
	defer cancel()
	body, err := json.Marshal(ask)
	if err != nil {
		return Message{}, err
	}
	reply, err := l.js.Conn().RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.MSG.GET."+bus.RecordStream, body)
	if err != nil {
		return Message{}, fmt.Errorf("reading from NATS: %w", err)
	}
	var answer struct {
		Error   *jetstream.APIError `json:"error"`
		Message struct {
			Subject  string `json:"subject"`
			Sequence uint64 `json:"seq"`
			Data     []byte `json:"data"`
		} `json:"message"`
	}
	if err := json.Unmarshal(reply.Data, &answer); err != nil {
		return Message{}, err
	}
	if answer.Error != nil && answer.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound {
		return Message{}, answer.Error
	}
	stored := answer.Message
	return Message{Key: strings.TrimPrefix(stored.Subject, bus.RecordStored), Revision: stored.Sequence, Data: stored.Data}, nil
}

// askAny returns a batch from any replica, keyed by whole subjects, and whether more messages match.
func (l *JetStream) askAny(ctx context.Context, stream string, ask query) (messages []Message, more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, bus.Timeout)
	defer cancel()
	body, err := json.Marshal(ask)
	if err != nil {
		return nil, false, err
	}
	conn := l.js.Conn()
	inbox, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = inbox.Unsubscribe() }()
	if err := conn.PublishRequest(jetstream.DefaultAPIPrefix+"DIRECT.GET."+stream, inbox.Subject, body); err != nil {
		return nil, false, err
	}
	for {
		reply, err := inbox.NextMsgWithContext(ctx)
		if err != nil {
			return nil, false, fmt.Errorf("reading from NATS: %w", err)
		}
		switch status := reply.Header.Get("Status"); status {
		case "":
			revision, _ := strconv.ParseUint(reply.Header.Get(jetstream.SequenceHeader), 10, 64)
			messages = append(messages, Message{Key: reply.Header.Get(jetstream.SubjectHeader), Revision: revision, Data: reply.Data})
		case "204":
			return messages, len(messages) > 0 && reply.Header.Get("Nats-Num-Pending") != "0", nil
		case "404":
			return messages, false, nil
		default:
			return nil, false, fmt.Errorf("reading from NATS: status %s %s", status, reply.Header.Get("Description"))
		}
	}
}

// Check fails unless the record stream has a leader.
func (l *JetStream) Check(ctx context.Context) error {
	if !l.js.Conn().IsConnected() {
		return errors.New("no connection")
	}
	_, err := l.askLeader(ctx, query{LastFor: bus.RecordStored + Meshes.key(Only)})
	return err
}

// lastRevision asks a stream's leader where the stream ends.
func (l *JetStream) lastRevision(ctx context.Context, name string) (uint64, error) {
	stream, err := l.js.Stream(ctx, name)
	if err != nil {
		return 0, err
	}
	return stream.CachedInfo().State.LastSeq, nil
}
