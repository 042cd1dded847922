package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/store"
)

// A copy of a stream that is being written is always a little behind.
const (
	behindAfter = 1000
	silentAfter = 10 * time.Second
)

func (r *Report) nats(ctx context.Context, m *mesh.Mesh) {
	settings := m.Config.NATS
	// A stream that has met a full disk still answers reads. A service's user may not make this write.
	if !slices.Contains(mesh.Services, settings.User) {
		rewrite := func(*recordpb.Mesh) bool { return true }
		if _, err := store.Meshes.Update(ctx, m.Store, store.Only, rewrite); err != nil {
			r.fail("NATS", "it takes no write: "+err.Error(),
				"make room on its disk and under max_file_store, and then restart it")
			return
		}
	}
	if settings.URL == "" {
		r.ok("NATS", "it is embedded, and syncs every write")
		return
	}
	js, before := m.JetStream(), r.Failures+r.warnings
	names := []string{
		bus.RecordStream, bus.IndexStream, bus.DeadStream, bus.EventStream, "KV_" + bus.LeaseBucket,
		"KV_" + bus.CheckpointBucket,
	}
	if len(m.Config.Webhooks) > 0 {
		names = append(names, bus.RetryStream)
	}
	for _, queue := range bus.Queues {
		names = append(names, queue.Stream())
	}
	for _, name := range names {
		if stream, err := js.Stream(ctx, name); err != nil {
			r.fail("NATS stream "+name, err.Error(), "bring most of the cluster's nodes back")
		} else {
			r.stream(stream.CachedInfo(), settings.Replicas)
		}
	}
	switch {
	case r.Failures+r.warnings > before:
	case settings.Replicas == 1:
		r.warn("NATS", "each stream has one copy, so a lost disk loses what no backup has",
			"run three nodes, with nats.replicas: 3")
	default:
		r.ok("NATS", fmt.Sprintf("each stream has %d copies, all in step", settings.Replicas))
	}
	if len(settings.Monitors) < settings.Replicas {
		r.warn("NATS", "clients cannot see whether a node syncs every write",
			"give each node an http port, and list them all under nats.monitors")
	}
	for i, monitor := range settings.Monitors {
		r.node(ctx, fmt.Sprintf("nats.monitors[%d]", i), monitor)
	}
}

func (r *Report) stream(info *jetstream.StreamInfo, replicas int) {
	name := info.Config.Name
	if info.Config.Replicas != replicas {
		remedy := fmt.Sprintf("run: nats stream edit %s --replicas %d", name, replicas)
		if info.Config.PersistMode == jetstream.AsyncPersistMode {
			remedy = "it has only prompts, so run: nats stream rm " + name + "; and then as the operator: txmesh keys list"
		}
		r.fail("NATS stream "+name, fmt.Sprintf("it has %d copies, and nats.replicas is %d", info.Config.Replicas,
			replicas), remedy)
	}
	if info.Config.Storage != jetstream.FileStorage {
		r.fail("NATS stream "+name, "it is kept in memory",
			"take a backup, and restore it into streams that txmesh has made")
	}
	bounded := info.Config.MaxMsgs > 0 || info.Config.MaxBytes > 0
	dropsOld := info.Config.MaxAge > 0 || (bounded && info.Config.Discard == jetstream.DiscardOld)
	if name == bus.RecordStream && dropsOld {
		r.fail("NATS stream "+name, "its limits drop old records, whose requests would be paid again",
			"run: nats stream edit "+name+" --max-age 0 --max-msgs=-1 --max-bytes=-1")
	}
	if info.Cluster != nil {
		behind := func(peer *jetstream.PeerInfo) bool {
			return peer.Offline || peer.Lag > behindAfter || peer.Active > silentAfter
		}
		if i := slices.IndexFunc(info.Cluster.Replicas, behind); i >= 0 {
			r.warn("NATS stream "+name, "its copy on "+info.Cluster.Replicas[i].Name+" is behind or offline",
				"bring that node back, or wait for it")
		}
	}
}

// node asks a server's monitoring port, which alone tells how it syncs.
func (r *Report) node(ctx context.Context, subject, monitor string) {
	var server struct {
		JetStream struct {
			Config struct {
				SyncAlways bool  `json:"sync_always"`
				MaxStorage int64 `json:"max_storage"`
			}
			Stats struct{ Storage int64 }
		}
	}
	ctx, cancel := context.WithTimeout(ctx, bus.Timeout)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(monitor, "/")+"/varz",
		nil) // Config.Check has parsed it.
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		err = errors.Join(json.NewDecoder(response.Body).Decode(&server), response.Body.Close())
	}
	switch limit, used := server.JetStream.Config.MaxStorage, server.JetStream.Stats.Storage; {
	case err != nil || limit == 0:
		r.fail(subject, "no NATS server with JetStream answers there",
			"start the node with an http port, and check the URL")
	case !server.JetStream.Config.SyncAlways:
		r.fail(subject, "the node acknowledges writes before it syncs them",
			"put sync_interval: always in its jetstream block, and restart it")
	case used > limit/5*4:
		r.warn(subject, fmt.Sprintf("the node has used %d of its %d MB", used/1e6, limit/1e6),
			"give it more disk, and raise max_file_store")
	default:
		r.ok(subject, "the node syncs every write, and has room")
	}
}
