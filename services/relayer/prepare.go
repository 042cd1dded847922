package relayer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/accesslist"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/protocol"
	"github.com/txmesh/txmesh/internal/state/alert"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// prepare sets a delivery's request, or says in its message why there is none.
func (d *deliverer) prepare(ctx context.Context, item *delivery, head *chain.Block) {
	delivery, err := d.delivery(ctx, item)
	if err != nil {
		item.hold(err)
		return
	}
	funded := slices.DeleteFunc(slices.Clone(delivery.Keys), func(key string) bool {
		low := alert.Raised(d.Flow.Store, d.route.Name, alert.Trouble{Kind: alert.LowBalance, Subject: key})
		return low || d.Flow.Paused(key) || alert.KeyFault(d.Flow.Store, d.route.Name, key) != ""
	})
	if len(funded) == 0 {
		funded = delivery.Keys
	}
	signer := funded[int(item.envelope.ID[0])%len(funded)]
	call := chain.Message{From: signer, To: d.route.Messenger, Data: delivery.Data, AccessList: delivery.AccessList}
	estimate := d.chain.Estimate(ctx, call)[0]
	switch gas, most := uint64(estimate.Value)+delivery.Headroom, min(d.route.MaxGas, uint64(head.GasLimit)); {
	case slices.Contains([]chain.Class{chain.Reverted, chain.Invalid, chain.GasTooLow}, chain.ClassOf(estimate.Err)):
		reason := chain.Revert(d.Decoders[d.route.Name], estimate.Err).Detail
		lifecycle.FailDelivery(item.MessageRecord, nil, "its delivery reverts: "+reason, d.Settings.RetryAfter,
			d.Flow.Now())
	case estimate.Err != nil:
		item.hold(fmt.Errorf("simulating a delivery: %w", estimate.Err))
	case gas > most:
		item.hold(d.tooMuchGas("needs", gas))
	default:
		gas = min(d.chain.Margin().Limit(gas, 0, most), most)
		if item.Starved {
			gas = most
		}
		// A revert comes back here, since it may mean that another relayer was first.
		item.request = &intake.Request{
			Chain:          d.route.Name,
			IdempotencyKey: lifecycle.DeliveryKey(item.Message),
			Signer:         signer,
			GasLimit:       gas,
			MaxRetries:     new(uint32(0)),
			Action: &txmeshv1.SubmitTransactionRequest_Call{
				Call: &txmeshv1.Call{
					To:         d.route.Messenger,
					Data:       hexutil.Encode(delivery.Data),
					AccessList: accesslist.ToEntries(delivery.AccessList),
				},
			},
		}
	}
}

func (d *deliverer) tooMuchGas(verb string, gas uint64) error {
	return protocol.Undeliverable(fmt.Sprintf("it %s %d gas, and the route's max-gas is %d", verb, gas, d.route.MaxGas))
}

// delivery offers the protocol the relayer keys, and the keys that serve clients only if it takes none of those.
func (d *deliverer) delivery(ctx context.Context, item *delivery) (delivery protocol.Delivery, err error) {
	if item.envelope.Gas > d.route.MaxGas {
		return delivery, d.tooMuchGas("asks for", item.envelope.Gas)
	}
	var relayers, serving []string
	for _, key := range d.Flow.KeysOf(d.route.Name) {
		if lifecycle.Serves(key) {
			serving = append(serving, key.Address)
		} else if lifecycle.Relays(key) {
			relayers = append(relayers, key.Address)
		}
	}
	err = protocol.NotReady(d.route.Name + " has no signing key; run: txmesh keys create --relayer")
	for _, keys := range [][]string{relayers, serving} {
		if len(keys) == 0 {
			continue
		}
		delivery, err = d.protocol.Prepare(ctx, item.MessageRecord, protocol.Route{
			Destination: d.route,
			Chain:       d.chain,
			Keys:        keys,
			Patient:     d.patient,
		})
		if !errors.Is(err, protocol.ErrUntrusted) {
			break
		}
	}
	return delivery, err
}

// hold notes why a delivery goes no further in this step.
func (item *delivery) hold(err error) {
	_, never := errors.AsType[protocol.Undeliverable](err)
	_, notReady := errors.AsType[protocol.NotReady](err)
	later := notReady || errors.Is(err, protocol.ErrUntrusted)
	switch {
	case never:
		lifecycle.Park(item.MessageRecord, err.Error())
	case later && item.transaction == nil:
		lifecycle.Await(item.MessageRecord, err.Error())
	default:
		item.err = err
	}
	// A node that refuses this one message must not slow its route, so it joins those that wait.
	_, outside := errors.AsType[protocol.Outage](err)
	if item.err != nil && (outside || !chain.IsOutage(err)) && item.transaction == nil {
		lifecycle.Await(item.MessageRecord, err.Error())
	}
}

func (d *deliverer) submit(ctx context.Context, deliveries []*delivery) {
	requests := make([]*intake.Request, len(deliveries))
	for i, item := range deliveries {
		requests[i] = item.request
	}
	for i, result := range d.Intake.Submit(ctx, lifecycle.RelayerClient, requests...) {
		switch item := deliveries[i]; {
		// A conflict is this generation's transaction, as another instance prepared it.
		case result.Err == nil, fault.Is(result.Err, fault.Conflict):
			lifecycle.Dispatch(item.MessageRecord)
		case fault.Is(result.Err, fault.Invalid):
			lifecycle.Park(item.MessageRecord, "its delivery is refused: "+result.Err.Error())
		default:
			item.err = result.Err
		}
	}
}
