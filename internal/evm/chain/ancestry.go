package chain

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

// blockhashReach is how far back the BLOCKHASH opcode sees.
const blockhashReach = 256

// historyContract holds the hashes of at least 8,191 blocks, on a chain that has EIP-2935.
var historyContract = common.HexToAddress("0x0000F90827F1C53a10cb7A02335B175320002935")

// The opcodes that ancestryCode uses.
const (
	opBlockhash  = 0x40
	opPop        = 0x50
	opMstore     = 0x52
	opGas        = 0x5a
	opPush1      = 0x60
	opPush8      = 0x67
	opPush20     = 0x73
	opReturn     = 0xf3
	opStaticcall = 0xfa
)

// ancestryCode is creation code that returns five words: a zero, since code may not start with 0xEF, the hashes at
// two heights by BLOCKHASH, and the same by the history contract. What is out of reach is zero.
func ancestryCode(heights [2]uint64) (code []byte) {
	const scratch = 5 * 32
	for i, height := range heights {
		push := binary.BigEndian.AppendUint64([]byte{opPush8}, height)
		byOpcode, byContract := byte(32*(1+i)), byte(32*(3+i))
		code = slices.Concat(code,
			push, []byte{opBlockhash, opPush1, byOpcode, opMstore},
			push, []byte{opPush1, scratch, opMstore},
			[]byte{opPush1, 32, opPush1, byContract, opPush1, 32, opPush1, scratch, opPush20}, historyContract[:],
			[]byte{opGas, opStaticcall, opPop})
	}
	return append(code, opPush1, scratch, opPush1, 0, opReturn)
}

// ancestorHash has the EVM name a block's ancestor at a height, in one call however far back that is. A block that is
// asked for by its number may come from a node on a dead fork. This answer cannot: the same execution must also name
// the block's own parent, so it counts at whichever block the node runs it.
func (c *Client) ancestorHash(ctx context.Context, block *Block, height uint64, at At) (common.Hash, bool) {
	words, err := c.Simulate(ctx, Message{Data: ancestryCode([2]uint64{block.Height() - 1, height})}, at)
	if err != nil || len(words) != 5*common.HashLength {
		return common.Hash{}, false
	}
	for pair := range slices.Chunk(words[common.HashLength:], 2*common.HashLength) {
		parent, ancestor := common.Hash(pair[:common.HashLength]), common.Hash(pair[common.HashLength:])
		if parent == block.Parent && ancestor != (common.Hash{}) {
			return ancestor, true
		}
	}
	return common.Hash{}, false
}
