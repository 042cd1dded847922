package chain

import (
	"context"

	"github.com/ethereum/go-ethereum/common/hexutil"
)

// Extras are what to ask for in the same round trip as the head.
type Extras struct {
	// Final asks for the block with the finality tag.
	Final bool
	// ReceiptsAt, unless zero, asks for the receipts of a block that may not exist yet.
	ReceiptsAt uint64
}

// View is the head, and those of the extras that the node gave.
type View struct {
	Head, Final *Block
	// Receipts may be of any fork.
	Receipts []Receipt
}

// Look reads the head and the extras in one round trip.
func (c *Client) Look(ctx context.Context, extras Extras) (view View, err error) {
	var b batch
	var receipts *promise[[]Receipt]
	var final *promise[Block]
	// The head comes last, so that it is no older than the rest.
	if extras.ReceiptsAt != 0 {
		receipts = enqueue[[]Receipt](&b, "eth_getBlockReceipts", hexutil.Uint64(extras.ReceiptsAt))
		receipts.Optional = true
	}
	if extras.Final && c.Finality.Tag != "" {
		final = enqueue[Block](&b, "eth_getBlockByNumber", c.Finality.Tag, false)
	}
	head := enqueue[Block](&b, "eth_getBlockByNumber", Latest, false)
	b.send(ctx, c)
	view.Receipts, _ = receipts.get()
	view.Final, _ = usable(final.get())
	view.Head, err = usable(head.get())
	return view, err
}
