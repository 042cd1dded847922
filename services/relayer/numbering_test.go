package relayer

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/relay/protocol"
)

// repeating is a protocol whose events may repeat, and hold only their number.
type repeating struct{ protocol.Protocol }

func (repeating) Logs() protocol.Logs { return protocol.Logs{Repeats: true} }

func (repeating) Serial(log chain.Log, low, high uint64) (uint64, bool) {
	serial := uint64(log.Data[0])
	return serial, low <= serial && serial <= high
}

// numberingOf has a message's number for some blocks, and reads ten blocks to a page.
func numberingOf(serials map[uint64]byte, newest uint64) *numbering {
	page := func(_ context.Context, from, to uint64) (events []chain.Event, end uint64, _ error) {
		end = min(to, from+9)
		for _, height := range slices.Sorted(maps.Keys(serials)) {
			if from <= height && height <= end {
				log := chain.Log{Data: []byte{serials[height]}}
				events = append(events, chain.Event{Log: log, BlockNumber: hexutil.Uint64(height)})
			}
		}
		return events, end, nil
	}
	return &numbering{reader: &reader{protocol: repeating{}}, page: page, newest: newest}
}

func TestARepeatAfterARangeNeitherHidesMessagesNorCostsItsProof(t *testing.T) {
	// A node has shown the messages up to the fifth by block 100.
	const to, known = 100, 5
	for name, c := range map[string]struct {
		later            map[uint64]byte
		head, count, end uint64
	}{
		"the next message":                  {map[uint64]byte{101: 6, 102: 7}, 110, 7, 5},
		"the next message, far behind":      {map[uint64]byte{101: 6, 900: 7}, 1000, 7, 5},
		"repeats of old ones":               {map[uint64]byte{101: 2, 115: 5, 190: 6, 191: 1}, 200, 6, 5},
		"a hidden one, and the head":        {map[uint64]byte{101: 6}, 110, 8, 8},
		"hidden ones, and the head":         {map[uint64]byte{101: 6, 125: 7}, 130, 8, 8},
		"a hidden one, and a later message": {map[uint64]byte{101: 6, 135: 9}, 1000, 20, 8},
	} {
		n := numberingOf(c.later, c.count)
		if got := n.searchAhead(t.Context(), to, c.head, known, c.count, maxSearchCalls); got != c.end {
			t.Errorf("%s: the range ends with at most message %d, want %d", name, got, c.end)
		}
	}
}

func TestAHeadOnADeadForkBoundsNoCount(t *testing.T) {
	n := &numbering{reader: &reader{lineage: new(chain.Client).Lineage()}}
	final := &chain.Block{Number: 7, Hash: common.Hash{1}}
	for head, want := range map[*chain.Block]bool{
		final: true, {Number: 8, Hash: common.Hash{2}}: true, {Number: 7, Hash: common.Hash{3}}: false,
	} {
		if n.mayFollow(t.Context(), final, head) != want {
			t.Errorf("the head %d %s: want %v", head.Number, head.Hash, want)
		}
	}
}

func TestARepeatBeforeARangeDoesNotLowerItsFloor(t *testing.T) {
	n := numberingOf(map[uint64]byte{3: 5, 4: 2}, 9)
	n.searchBehind(t.Context(), 10, 20, maxSearchCalls)
	if !slices.Equal(n.floors, []floor{{height: 4, count: 5}}) {
		t.Error(n.floors)
	}
}
