package dev

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/relay/protocol"
	"github.com/txmesh/txmesh/internal/state/bus"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// addRoutes has each chain relay to each, through gateways that are not deployed yet.
func addRoutes(cfg *config.Config, names []string) {
	cfg.Relayer.PollInterval = 500 * time.Millisecond
	cfg.Relayer.RetryAfter = []time.Duration{time.Second, 2 * time.Second}
	for _, name := range names {
		source := cfg.Relayer.AddSource(name)
		source.Messenger = undeployedAddr
		for _, other := range names {
			source.AddDestination(other).Messenger = undeployedAddr
		}
	}
}

// placeGateways puts the gateways' addresses wherever the user has named no other messenger.
func placeGateways(cfg *config.Config, info *Info) {
	place := func(messenger *string, chain string) {
		if *messenger == undeployedAddr {
			*messenger = info.Chains[chain].Messenger
		}
	}
	for _, source := range cfg.Relayer.Sources {
		place(&source.Messenger, source.Chain)
		for name, route := range source.Destinations {
			place(&route.Messenger, name)
		}
	}
}

// relay sends a message from the tour's chain to a new inbox on the next, and waits until it is delivered.
func (t tour) relay(ctx context.Context, api txmeshv1.RelayerServiceClient, cfg *config.Config, info *Info) error {
	names := slices.Sorted(maps.Keys(cfg.Chains))
	source := cfg.Relayer.Sources[t.chain]
	far := tour{out: t.out, api: t.api, chain: names[1%len(names)]}
	if !slices.Contains(source.Senders, config.Wildcard) || source.Messenger != info.Chains[t.chain].Messenger {
		fmt.Fprint(t.out, "No message is relayed, since the settings name other senders or another messenger.\n\n")
		return nil
	}
	call := func(to string, data []byte) *request {
		return &request{
			Action: &txmeshv1.SubmitTransactionRequest_Call{Call: &txmeshv1.Call{To: to, Data: hexutil.Encode(data)}},
		}
	}
	code, err := contracts.Inbox().Deploy(common.HexToAddress(info.Chains[far.chain].Messenger))
	if err != nil {
		return err
	}
	deployed, err := far.show(ctx, "Deploy an inbox on "+far.chain, call("", code), nil)
	if err != nil {
		return err
	}
	inbox := protocol.Interoperable(cfg.Chains[far.chain].ID, common.HexToAddress(deployed.Certificate.ContractAddress))
	data, err := contracts.Gateway().ABI.Pack("sendMessage", inbox, []byte("hello from "+t.chain), [][]byte{})
	if err != nil {
		return err
	}
	sent, err := t.show(ctx, "Send it a message through the gateway on "+t.chain, call(source.Messenger, data), nil)
	for err == nil && bus.Sleep(ctx, 50*time.Millisecond) {
		var found *txmeshv1.ListMessagesResponse
		found, err = api.ListMessages(ctx, &txmeshv1.ListMessagesRequest{SourceTransaction: sent.Certificate.Hash})
		if len(found.GetMessages()) == 0 {
			continue
		}
		switch message := found.Messages[0]; message.State {
		case lifecycle.MessageParked:
			return fmt.Errorf("message %s is parked: %s", message.Id, message.Cause)
		case lifecycle.MessageDelivered:
			certificate := message.Delivery.GetCertificate()
			fmt.Fprintf(t.out, "Relayed from %s to %s\n  message    %s\n  delivered  %s, block %d\n", t.chain,
				far.chain, message.Id, certificate.GetHash(), certificate.GetBlockNumber())
			for _, event := range certificate.GetEvents() {
				if event.Name == "Received" {
					fmt.Fprintf(t.out, "  received   %q\n", event.Args["text"])
				}
			}
			fmt.Fprintln(t.out)
			return nil
		default:
		}
	}
	return cmp.Or(err, ctx.Err())
}
