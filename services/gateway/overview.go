package gateway

import (
	"cmp"
	"context"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/api/console"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// consoleService is the ConsoleService.
type consoleService struct {
	txmeshv1.UnsafeConsoleServiceServer
	*api
	meter *console.Meter
}

func (o consoleService) ListExplorers(
	context.Context, *txmeshv1.ListExplorersRequest,
) (*txmeshv1.ListExplorersResponse, error) {
	urls := map[string]string{}
	for name, client := range o.Chains {
		if client.Explorer != "" {
			urls[name] = strings.TrimRight(client.Explorer, "/")
		}
	}
	return &txmeshv1.ListExplorersResponse{Urls: urls}, nil
}

func (o consoleService) GetOverview(
	ctx context.Context, request *txmeshv1.GetOverviewRequest,
) (*txmeshv1.Overview, error) {
	names := o.Intake.Names()
	charted, err := o.Intake.Name(cmp.Or(request.Chain, cmp.Or(names...)))
	if err != nil {
		return nil, err
	}
	overview := &txmeshv1.Overview{
		Chain:           charted,
		IntervalSeconds: uint32(console.Step / time.Second),
		Chains:          make([]*txmeshv1.ChainStatus, len(names)),
	}
	var readers errgroup.Group
	for n, name := range names {
		readers.Go(func() (err error) { overview.Chains[n], err = o.chainStatus(ctx, name); return err })
	}
	readers.Go(func() (err error) { overview.DeadLetters, err = o.Queues.DeadCount(ctx); return err })
	readers.Go(func() (err error) {
		overview.Intervals, overview.CatchingUp, err = o.meter.Intervals(ctx, charted, o.Flow.Now())
		return err
	})
	return overview, readers.Wait()
}

func evmStatus(ctx context.Context, client *chain.Client) *txmeshv1.ChainStatus {
	status := new(txmeshv1.ChainStatus)
	// A pool learns of its endpoints only by being used, and a gateway seldom uses it.
	if head, err := client.Height(ctx); err != nil {
		status.ReadError = strings.ToValidUTF8(err.Error(), "?")
	} else {
		status.Head = &head
	}
	troubles := map[string]string{}
	lags := client.Transport.(*chain.Pool).Lags()
	for _, trouble := range client.Troubles() {
		troubles[trouble.Endpoint] = strings.ToValidUTF8(strings.TrimPrefix(trouble.Cause, trouble.Endpoint+": "), "?")
	}
	for _, e := range client.Endpoints {
		lag, known := lags[e.Name]
		status.Endpoints = append(status.Endpoints, &txmeshv1.EndpointStatus{
			Name:       e.Name,
			Region:     e.Region,
			Trouble:    cmp.Or(troubles[e.Name], status.ReadError),
			LagBlocks:  lag,
			LagUnknown: !known || status.Head == nil,
		})
	}
	return status
}

func (o consoleService) chainStatus(ctx context.Context, name string) (status *txmeshv1.ChainStatus, err error) {
	asking, cancel := context.WithTimeout(ctx, laneReadTimeout)
	defer cancel()
	if client := o.Intake.Ledgers[name]; client != nil {
		status = ledgerStatus(asking, client)
	} else {
		status = evmStatus(asking, o.Chains[name])
	}
	status.Name, status.Queues = name, map[string]uint64{}
	status.Steps = countSteps(o.Flow.View, name)
	census := o.Flow.View.Census(name)
	for state := lifecycle.Waiting; !lifecycle.Terminal(state); state++ {
		live := &txmeshv1.StateCount{State: state, Count: uint64(census[state].Count)}
		status.Live = append(status.Live, live)
		if live.Count > 0 {
			live.Since = timestamppb.New(census[state].Since)
		}
	}
	for _, q := range bus.Queues {
		if status.Queues[string(q)], err = o.Queues.Count(ctx, q, name); err != nil {
			return nil, err
		}
	}
	return status, nil
}

var stepNames = map[lifecycle.Stage]string{
	lifecycle.ToWait:    "wait",
	lifecycle.ToPlan:    "plan",
	lifecycle.ToSign:    "sign",
	lifecycle.ToSend:    "send",
	lifecycle.ToWatch:   "mine",
	lifecycle.ToReplace: "replace",
	lifecycle.ToSettle:  "settle",
}

// countSteps counts a chain's live transactions by the step that they wait for. Members wait for their pack's, also
// while that is unsigned and they are still queued.
func countSteps(view *store.View, chain string) map[string]uint64 {
	counts := map[string]uint64{"finalize": 0}
	for stage, name := range stepNames {
		counts[name] = uint64(view.CountOf(chain, func(class store.Class) bool { return class.Stage == stage }))
	}
	for _, lane := range view.Lanes(chain) {
		for _, record := range lane.Records {
			stage := lifecycle.Next(record.Record)
			name := stepNames[stage]
			if stage == lifecycle.ToWatch && record.Try.Inclusion != nil {
				name = "finalize"
			}
			members := uint64(len(record.Pack.GetMembers()))
			counts[name] += max(members, 1)
			if !lifecycle.IsSignedPack(record.Record) {
				counts["plan"] -= min(members, counts["plan"])
			}
		}
	}
	return counts
}
