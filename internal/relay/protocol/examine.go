package protocol

import (
	"context"
	"fmt"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

// ProbeSignatureServices tells report of each of a Teleporter source's, with an error if it does not work.
func ProbeSignatureServices(ctx context.Context, source *config.Source, report func(name string, err error)) {
	for _, service := range newSignatureServices(source).all {
		report(service.name, service.probe(ctx))
	}
}

// DescribeQuorum says whose signatures a Teleporter source's messages need on a route.
func DescribeQuorum(ctx context.Context, source *config.Source, origin *chain.Client, route Route) (string, error) {
	id, err := blockchainOf(ctx, origin)
	if err != nil {
		return "", err
	}
	q, err := newQuorums(source).get(ctx, id, route)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("it needs %d%% of the stake of the subnet %s, which has %d signers", q.percent, q.subnet,
		q.validators.Len()), nil
}
