package relayer

import (
	"context"
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/protocol"
)

// maxWitnesses bounds what is remembered of messages that another instance has since ended.
const maxWitnesses = 100_000

// deliveryCheck asks a destination's messenger which messages are delivered. A delivery's own status does not tell.
type deliveryCheck struct {
	chain    *chain.Client
	lineage  *chain.Lineage
	protocol protocol.Protocol
	// witnesses holds a block at which each message was delivered. A node may have no state as old as the final
	// block's, and the witness then stands in once it is final itself.
	witnesses map[string]*chain.Block
}

type verdict struct {
	// delivered is as of the head, and final as of a final block.
	delivered, final bool
	// unexecuted says that, as of the head, its recipient has failed.
	unexecuted bool
	err        error
}

// ask returns a verdict for each delivery, and the head that they are as of.
func (c *deliveryCheck) ask(ctx context.Context, deliveries []*delivery) ([]verdict, *chain.Block, error) {
	if len(deliveries) == 0 {
		return nil, nil, nil
	}
	head, err := c.chain.Block(ctx, chain.Latest)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the head of %s: %w", c.chain.Name, err)
	}
	verdicts := c.delivered(ctx, head, deliveries)
	var delivered []*delivery
	var places []int
	for i, v := range verdicts {
		if v.delivered {
			delivered = append(delivered, deliveries[i])
			places = append(places, i)
		}
	}
	if len(delivered) == 0 {
		return verdicts, head, nil
	}
	final, err := c.lineage.Final(ctx)
	if err != nil {
		return nil, nil, err
	}
	if len(c.witnesses) > maxWitnesses {
		clear(c.witnesses)
	}
	for i, v := range c.delivered(ctx, final, delivered) {
		id := delivered[i].Message.Id
		if v.err != nil {
			v.delivered, v.err = c.witnessed(ctx, id, head, final)
		}
		verdicts[places[i]].final = v.delivered
		verdicts[places[i]].err = v.err
		if v.delivered {
			delete(c.witnesses, id)
		}
	}
	c.addExecutions(ctx, head, deliveries, verdicts)
	return verdicts, head, nil
}

func (c *deliveryCheck) delivered(ctx context.Context, block *chain.Block, deliveries []*delivery) []verdict {
	calls := make([]chain.Message, len(deliveries))
	for i, item := range deliveries {
		calls[i] = chain.Message{To: item.exit, Data: c.protocol.Delivered(item.envelope.ID)}
	}
	verdicts := make([]verdict, len(deliveries))
	for i, answer := range c.flags(ctx, block, calls) {
		verdicts[i] = verdict{delivered: answer.Value, err: answer.Err}
	}
	return verdicts
}

// addExecutions asks what became of the messages that are delivered for good.
func (c *deliveryCheck) addExecutions(
	ctx context.Context, head *chain.Block, deliveries []*delivery, verdicts []verdict,
) {
	var calls []chain.Message
	var asked []*verdict
	for i, item := range deliveries {
		if data := c.protocol.Failed(item.envelope.ID); data != nil && verdicts[i].final {
			calls = append(calls, chain.Message{To: item.exit, Data: data})
			asked = append(asked, &verdicts[i])
		}
	}
	for i, answer := range c.flags(ctx, head, calls) {
		asked[i].unexecuted = answer.Value
		asked[i].err = answer.Err
	}
}

// flags makes calls to messengers that each return a word, and says which are not zero.
func (c *deliveryCheck) flags(ctx context.Context, block *chain.Block, calls []chain.Message) []chain.Answer[bool] {
	flags := make([]chain.Answer[bool], len(calls))
	for i, answer := range c.chain.SimulateEach(ctx, calls, chain.AtHash(block.Hash)) {
		switch {
		case answer.Err != nil && chain.ClassOf(answer.Err) != chain.Reverted:
			flags[i].Err = fmt.Errorf("asking %s what is delivered: %w", c.chain.Name, answer.Err)
		case len(answer.Value) != common.HashLength:
			flags[i].Err = protocol.NotReady(fmt.Sprintf("no messenger answers at %s on %s", calls[i].To, c.chain.Name))
		default:
			flags[i].Value = common.Hash(answer.Value) != common.Hash{}
		}
	}
	return flags
}

func (c *deliveryCheck) witnessed(ctx context.Context, id string, head, final *chain.Block) (bool, error) {
	witness := c.witnesses[id]
	if witness != nil && witness.Height() > final.Height() {
		return false, nil
	}
	if witness != nil {
		if canonical, err := c.lineage.At(ctx, final, witness.Height()); err != nil || canonical.Hash == witness.Hash {
			return err == nil, err
		}
	}
	c.witnesses[id] = &chain.Block{Number: head.Number, Hash: head.Hash}
	return false, nil
}
