package chain

import (
	"context"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/contracts"
)

const (
	// One call simulates from minBulk to maxBulk messages, within bulkGas. That is under EIP-7825's limit, above which
	// some of a call's gas is hidden from the code that measures it.
	minBulk, maxBulk = 8, 100
	bulkGas          = 16_000_000
)

// bulk is some messages of one sender, which one call simulates. The node estimates the first of them by itself too,
// which shows what it adds to the gas that a call takes: an envelope costs more on some chains than on others.
type bulk struct {
	places []int
	answer *promise[hexutil.Bytes]
}

// estimates is the simulation of a survey's messages.
type estimates struct {
	messages []Message
	// singles is nil at the places that only a bulk has.
	singles []*promise[hexutil.Uint64]
	bulks   []bulk
}

func enqueueEstimates(b *batch, messages []Message, inBulk []bool) *estimates {
	e := &estimates{messages: messages, singles: make([]*promise[hexutil.Uint64], len(messages))}
	covered := make([]bool, len(messages))
	for _, places := range bulksOf(messages, inBulk) {
		calls := make([][]byte, len(places))
		for i, place := range places {
			calls[i] = slices.Concat(common.HexToAddress(messages[place].To).Bytes(), messages[place].Data)
			covered[place] = i > 0
		}
		data, _ := contracts.Rehearsal().ABI.Pack("rehearse", calls) // Bytes always pack.
		from := messages[places[0]].From
		code := map[string]map[string]hexutil.Bytes{from: {"code": contracts.Rehearsal().Bytecode}}
		call := Message{From: from, To: from, Data: data, Gas: bulkGas}
		e.bulks = append(e.bulks, bulk{places, enqueue[hexutil.Bytes](b, "eth_call", call, Latest, code)})
	}
	for place, message := range messages {
		if !covered[place] {
			e.singles[place] = enqueue[hexutil.Uint64](b, "eth_estimateGas", message, Latest)
		}
	}
	return e
}

// bulksOf groups the places of the messages that may go in bulk.
func bulksOf(messages []Message, inBulk []bool) (groups [][]int) {
	open := map[string]int{}
	for place, allowed := range inBulk {
		if !allowed {
			continue
		}
		group, known := open[messages[place].From]
		if !known || len(groups[group]) == maxBulk {
			group, groups = len(groups), append(groups, nil)
			open[messages[place].From] = group
		}
		groups[group] = append(groups[group], place)
	}
	return slices.DeleteFunc(groups, func(places []int) bool { return len(places) < minBulk })
}

// get asks the node alone about each message that its bulk has not passed, which also gives its error. It reports
// whether a bulk was refused.
func (e *estimates) get(ctx context.Context, c *Client) (answers []Answer[hexutil.Uint64], refused bool) {
	answers = make([]Answer[hexutil.Uint64], len(e.messages))
	var again batch
	for _, group := range e.bulks {
		sample, sampleErr := e.singles[group.places[0]].get()
		returned, err := group.answer.get()
		used := gasesIn(returned, len(group.places))
		refused = refused || (used == nil && !IsOutage(err))
		for i, place := range group.places {
			switch {
			case i == 0:
			case IsOutage(err) && IsOutage(sampleErr):
				answers[place].Err = err
			case used != nil && sampleErr == nil && used[0] > 0 && used[i] > 0:
				answers[place].Value = hexutil.Uint64(used[i] + max(uint64(sample), used[0]) - used[0])
			default:
				e.singles[place] = enqueue[hexutil.Uint64](&again, "eth_estimateGas", e.messages[place], Latest)
			}
		}
	}
	again.send(ctx, c)
	for place, single := range e.singles {
		if single != nil {
			answers[place].Value, answers[place].Err = single.get()
		}
	}
	return answers, refused
}

// gasesIn returns nil unless the data is a list of so many numbers.
func gasesIn(returned []byte, count int) (gases []uint64) {
	if len(returned) != 32*(2+count) {
		return nil
	}
	for word := range slices.Chunk(returned[64:], 32) {
		gases = append(gases, new(big.Int).SetBytes(word).Uint64())
	}
	return gases
}
