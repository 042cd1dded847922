package relayer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/messages"
	"github.com/txmesh/txmesh/internal/relay/protocol"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/state/queue"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	lookEvery = 100 * time.Millisecond
	// A message that can only wait is looked at again after a pause that doubles from firstWait to longestWait.
	firstWait   = 500 * time.Millisecond
	longestWait = 10 * time.Second
	// preparers bounds the messages that are prepared at once.
	preparers = 32
)

// deliverer takes the stored messages of one route to their end. The one without a route parks the rest.
type deliverer struct {
	*source
	route *config.Destination
	// patient is set for the worker of the messages that wait for something, so that they hold up no others.
	patient bool
	trouble failures
	chain   *chain.Client
	check   *deliveryCheck
	// routed holds the destinations that this instance has a route to.
	routed map[uint64]*config.Destination
	// waits spares asking, over and over, about what cannot go yet. Losing it costs calls only.
	waits map[string]wait
}

type wait struct {
	revision     uint64
	pauses       backoff.ExponentialBackOff
	since, until time.Time
}

// delivery is one message in one step.
type delivery struct {
	messages.Versioned
	envelope protocol.Envelope
	// transaction is that of its current generation, if that exists.
	transaction *txmeshv1.Transaction
	// exit is the messenger to ask about it.
	exit    string
	request *intake.Request
	// err is an outage, which changes nothing.
	err error
}

func newDeliverer(s *source, route *config.Destination, patient bool) *deliverer {
	d := &deliverer{
		source:  s,
		route:   route,
		patient: patient,
		routed:  map[uint64]*config.Destination{},
		waits:   map[string]wait{},
	}
	for name, other := range s.settings.Destinations {
		d.routed[other.Number(s.Chains[name].Chain)] = other
	}
	if route != nil {
		d.chain = s.Chains[route.Name]
		d.check = &deliveryCheck{
			chain:     d.chain,
			lineage:   d.chain.Lineage(),
			protocol:  s.protocol,
			witnesses: map[string]*chain.Block{},
		}
	}
	return d
}

func (d *deliverer) step(ctx context.Context) (time.Duration, error) {
	keys := d.due()
	defer func() { d.member.report(d, d.trouble.lasting(d.patience())) }()
	stopped := !d.Flow.May(lifecycle.RelayFrom, d.Chain) ||
		(d.route != nil && !d.Flow.May(lifecycle.RelayTo, d.route.Name))
	if stopped || len(keys) == 0 {
		return lookEvery, nil
	}
	return 0, d.trouble.note(d.handle(ctx, keys))
}

func (d *deliverer) handle(ctx context.Context, keys []string) error {
	found, err := messages.Read(ctx, d.Flow.Store, keys, false)
	if err != nil {
		return err
	}
	var deliveries []*delivery
	var before []*lifecycle.MessageRecord
	for _, stored := range found {
		if state := stored.Message.State; state == lifecycle.MessageDelivered || state == lifecycle.MessageParked {
			continue
		}
		before = append(before, stored.MessageRecord)
		stored.MessageRecord = proto.CloneOf(stored.MessageRecord)
		deliveries = append(deliveries, &delivery{Versioned: stored})
	}
	if err := d.decide(ctx, deliveries); err != nil {
		return err
	}
	// A delivered message is in no list, so this comes before that is stored.
	if err := d.alertUnexecuted(ctx, deliveries); err != nil {
		return err
	}
	var changed []messages.Versioned
	var outage error
	for i, item := range deliveries {
		outage = cmp.Or(outage, item.err)
		if !proto.Equal(before[i], item.MessageRecord) {
			changed = append(changed, item.Versioned)
		}
	}
	if err := messages.Put(ctx, d.Flow.Store, d.Flow.Now(), changed); err != nil || len(changed) == 0 {
		return errors.Join(outage, err)
	}
	return errors.Join(outage, d.Records.Sync(ctx, d.Flow.View))
}

func (d *deliverer) alertUnexecuted(ctx context.Context, deliveries []*delivery) error {
	for _, item := range deliveries {
		if !item.Message.ExecutionFailed {
			continue
		}
		cause := fmt.Sprintf("%s received the message %s, and its execution failed", d.route.Name, item.Message.Id)
		trouble := alert.Trouble{Kind: alert.ExecutionFailed, Subject: d.Messenger, Cause: cause}
		if err := alert.Raise(ctx, d.Flow, d.Chain, trouble); err != nil {
			return err
		}
	}
	return nil
}

// due returns the keys of the messages to look at now, those that have not had to wait first.
func (d *deliverer) due() []string {
	roster, _ := d.member.standing()
	type way struct {
		sender      string
		destination uint64
	}
	now, mine := d.Flow.Now(), map[way]bool{}
	open := d.open(func(o *messages.Summary) bool {
		return o.State != lifecycle.MessageParked && d.routed[o.Destination] == d.route &&
			(o.Held == d.patient || d.route == nil)
	})
	if len(d.waits) > 2*len(open) {
		maps.DeleteFunc(d.waits, func(_ string, w wait) bool { return now.Sub(w.until) > longestWait })
	}
	open = slices.DeleteFunc(open, func(o *messages.Summary) bool {
		w := way{o.Sender, o.Destination}
		if _, known := mine[w]; !known {
			mine[w] = roster.Deliverer(o.Sender, o.Destination) == d.member.id
		}
		if d.waits[o.Key].revision != o.Revision {
			delete(d.waits, o.Key)
		}
		underWay := o.State == lifecycle.MessageDelivering && d.Flow.View.Live(o.DeliveryID)
		return !mine[w] || underWay || now.Before(o.NotBefore) || now.Before(d.waits[o.Key].until)
	})
	slices.SortStableFunc(open, func(a, b *messages.Summary) int {
		return d.waits[a.Key].until.Compare(d.waits[b.Key].until)
	})
	var keys []string
	most := queue.MaxBatch
	if d.patient {
		most = preparers
	}
	for _, o := range open[:min(len(open), most)] {
		w, waited := d.waits[o.Key]
		if !waited {
			w.since = now
			w.pauses = backoff.ExponentialBackOff{InitialInterval: firstWait, Multiplier: 2, MaxInterval: longestWait}
		}
		w.revision = o.Revision
		w.until = now.Add(w.pauses.NextBackOff())
		d.waits[o.Key] = w
		keys = append(keys, o.Key)
	}
	return keys
}

// decide changes each delivery's message to what follows for it, and submits the deliveries that are ready.
func (d *deliverer) decide(ctx context.Context, deliveries []*delivery) error {
	deliveries = slices.DeleteFunc(slices.Clone(deliveries), func(item *delivery) bool { return !d.admissible(item) })
	if len(deliveries) == 0 {
		return nil
	}
	ids := make([]string, len(deliveries))
	for i, item := range deliveries {
		ids[i] = lifecycle.DeliveryID(item.Message)
	}
	// The transactions are read before the chain, so one that has ended is judged by a later block.
	records, err := d.Flow.Read(ctx, ids, false)
	if err != nil {
		return err
	}
	for i, item := range deliveries {
		if records[i].SetAside() {
			lifecycle.AbandonDelivery(item.MessageRecord)
		}
		item.transaction = records[i].GetTransaction()
		if item.transaction != nil && !lifecycle.Terminal(item.transaction.State) {
			lifecycle.Dispatch(item.MessageRecord)
		}
		item.exit = cmp.Or(item.transaction.GetRequest().GetCall().GetTo(), item.Exit, d.route.Messenger)
	}
	deliveries = slices.DeleteFunc(deliveries, func(item *delivery) bool {
		return !lifecycle.Terminal(item.transaction.GetState()) && item.Message.State == lifecycle.MessageDelivering
	})
	verdicts, head, err := d.check.ask(ctx, deliveries)
	if err != nil {
		return err
	}
	var preparing errgroup.Group
	preparing.SetLimit(preparers)
	for i, item := range deliveries {
		if d.settle(item, verdicts[i], head) {
			preparing.Go(func() error { d.prepare(ctx, item, head); return nil })
		}
	}
	_ = preparing.Wait()
	d.submit(ctx, slices.DeleteFunc(deliveries, func(item *delivery) bool { return item.request == nil }))
	return nil
}

// admissible parks a message that no state of the destination could help.
func (d *deliverer) admissible(item *delivery) bool {
	var err error
	var cause string
	item.envelope, err = d.protocol.Decode(item.Topics, item.Data)
	switch {
	case !d.Flow.Seals.TrustsMessage(item.MessageRecord):
		cause = "it has no valid seal, so no relayer of this mesh may have read it; see txmesh seals list"
	case len(item.Data) == 0:
		cause = "its log is empty, or larger than the 120 KiB that a transaction can carry"
	case err != nil:
		cause = "it is malformed: " + err.Error()
	case d.route == nil && item.Message.State == lifecycle.MessageDelivering:
		return false
	case d.route == nil && !d.member.serves(item.Message.Sender):
		// The instance that stored it may only be starting again.
		lifecycle.Await(item.MessageRecord,
			"no running instance has a route to its destination "+lifecycle.DestinationName(item.Message))
		return false
	case d.route == nil:
		cause = fmt.Sprintf("its destination %s is not under relayer.sources.%s.destinations",
			lifecycle.DestinationName(item.Message), d.settings.Name)
	default:
		return true
	}
	lifecycle.Park(item.MessageRecord, cause)
	return false
}

// awaitFinality has a message looked at less often the longer it has waited, since that may take hours.
func (d *deliverer) awaitFinality(item *delivery) {
	key, now := item.Key(), d.Flow.Now()
	if w, waited := d.waits[key]; waited {
		w.until = now.Add(min(max(now.Sub(w.since), firstWait), longestRest))
		d.waits[key] = w
	}
}

// settle acts on what the protocol says of a message, and reports whether that needs a new delivery.
func (d *deliverer) settle(item *delivery, v verdict, head *chain.Block) bool {
	r, pauses := item.MessageRecord, d.Settings.RetryAfter
	switch {
	case v.err != nil:
		item.hold(v.err)
	case v.final && v.unexecuted:
		lifecycle.DeliverUnexecuted(r, item.transaction)
	case v.final:
		lifecycle.Deliver(r, item.transaction)
	case v.delivered && item.transaction == nil:
		lifecycle.Await(r, "it is delivered in a block that is not final yet")
		d.awaitFinality(item)
	case v.delivered, item.transaction.GetCertificate().GetBlockNumber() > head.Height():
	case item.transaction.GetState() == lifecycle.Succeeded:
		const cause = "its delivery had status 1, and the protocol does not call it delivered"
		lifecycle.FailDelivery(r, item.transaction, cause, pauses, d.Flow.Now())
	case item.transaction != nil:
		cause := "its delivery failed: " + item.transaction.Failure.GetDetail()
		lifecycle.FailDelivery(r, item.transaction, cause, pauses, d.Flow.Now())
	case item.exit != d.route.Messenger:
		const format = "it was sent to the messenger %s, and the route's is now %s; a retry sends it there"
		lifecycle.Park(r, fmt.Sprintf(format, item.exit, d.route.Messenger))
	case lifecycle.Spent(r, pauses):
		lifecycle.Park(r, r.Message.Cause)
	default:
		return true
	}
	return false
}
