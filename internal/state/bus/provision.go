package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/txmesh/txmesh/internal/config"
)

// retriesAge drops the events of a webhook that is no longer in the settings.
const retriesAge = 30 * 24 * time.Hour

// deadBytes bounds the dead letters. The oldest give way.
const deadBytes = 256 << 20

// Provision makes the streams and buckets that are missing, and adds new chains and webhooks to the queues. It changes
// nothing else, so an operator's own limits stay.
func Provision(ctx context.Context, js jetstream.JetStream, settings *config.Config, chains []string) error {
	cfg := settings.NATS
	if !js.Conn().IsConnected() {
		return errors.Join(errors.New("no connection"), js.Conn().LastError())
	}
	renamed := func(from, to string) *jetstream.SubjectTransformConfig {
		return &jetstream.SubjectTransformConfig{Source: from + ">", Destination: to + ">"}
	}
	streams := []jetstream.StreamConfig{{
		Name:               RecordStream,
		Subjects:           []string{RecordWrite + ">"},
		SubjectTransform:   renamed(RecordWrite, RecordStored),
		MaxMsgsPerSubject:  1,
		AllowAtomicPublish: true,
		AllowDirect:        true,
		DenyDelete:         true,
		DenyPurge:          true,
		AllowMsgTTL:        settings.Archive.URL != "",
	}, {
		Name:             IndexStream,
		Subjects:         []string{IndexWrite + ">"},
		SubjectTransform: renamed(IndexWrite, IndexStored),
		AllowDirect:      true,
	}, {
		Name:     DeadStream,
		Subjects: []string{DeadPrefix + ">"},
		MaxBytes: deadBytes,
	}, {
		Name:             EventStream,
		Subjects:         []string{EventWrite},
		SubjectTransform: &jetstream.SubjectTransformConfig{Source: EventWrite, Destination: EventStored},
		MaxAge:           settings.Events.Keep,
	}}
	if len(settings.Webhooks) > 0 {
		retries := jetstream.StreamConfig{Name: RetryStream, Retention: jetstream.WorkQueuePolicy, MaxAge: retriesAge}
		for name := range settings.Webhooks {
			retries.Subjects = append(retries.Subjects, RetrySubject(name))
		}
		streams = append(streams, retries)
	}
	for _, queue := range Queues {
		// The subjects are exact, so nothing can be stored where no consumer looks.
		stream := jetstream.StreamConfig{Name: queue.Stream(), MaxAge: cfg.QueueAge}
		// Only a redriven dead letter has an id.
		stream.Duplicates = min(cmp.Or(cfg.QueueAge, time.Minute), time.Minute)
		// A lost prompt is made again, so it needs no sync. NATS offers that for one replica only.
		if cfg.Replicas == 1 {
			stream.PersistMode = jetstream.AsyncPersistMode
		}
		for _, chain := range chains {
			stream.Subjects = append(stream.Subjects, queue.Subject(chain))
		}
		streams = append(streams, stream)
	}
	for _, stream := range streams {
		stream.Replicas = cfg.Replicas
		if err := ensure(ctx, js, stream); err != nil {
			return fmt.Errorf("stream %s: %w", stream.Name, err)
		}
	}
	for _, bucket := range []string{LeaseBucket, CheckpointBucket} {
		_, err := js.KeyValue(ctx, bucket)
		if errors.Is(err, jetstream.ErrBucketNotFound) {
			_, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucket, Replicas: cfg.Replicas})
		}
		if err != nil {
			return fmt.Errorf("bucket %s: %w", bucket, err)
		}
	}
	return nil
}

func ensure(ctx context.Context, js jetstream.JetStream, wanted jetstream.StreamConfig) error {
	stream, err := js.Stream(ctx, wanted.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = js.CreateStream(ctx, wanted)
		return err
	}
	if err != nil {
		return err
	}
	current := stream.CachedInfo().Config
	missing := slices.DeleteFunc(wanted.Subjects, func(subject string) bool {
		return slices.Contains(current.Subjects, subject)
	})
	if len(missing) > 0 {
		current.Subjects = append(current.Subjects, missing...)
		_, err = js.UpdateStream(ctx, current)
	}
	return err
}
