package chain

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/txmesh/txmesh/internal/config"
)

const providerKey = "s3cr3tproviderkey"

// parrot is a node that gives one reply to every request. It opens no socket.
type parrot struct {
	t    *testing.T
	body string
}

func (p parrot) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(p.body))}, nil
}

func (parrot) Demote(string)       {}
func (parrot) Troubles() []Trouble { return nil }

// Do also checks that each error is fit for a record, a log and a reply.
func (p parrot) Do(ctx context.Context, calls ...*Call) {
	const url = "http://127.0.0.1/" + providerKey
	w := &wire{url: url, client: &http.Client{Transport: p}, scrubber: newScrubber(url)}
	failure := w.exchange(ctx, calls)
	for _, call := range calls {
		if failure != nil {
			call.Err = failure
		}
		if call.Err == nil {
			continue
		}
		words := call.Err.Error()
		printable := utf8.ValidString(words) && !strings.ContainsFunc(words, unicode.IsControl)
		if !printable || len(words) > maxMessageBytes || strings.Contains(words, providerKey) {
			p.t.Fatalf("the error is %q", words)
		}
	}
}

// Whatever a node replies, the client reports nothing as proof that is not whole and about what it asked.
func FuzzReply(f *testing.F) {
	block, tx := common.Hash{1}, common.Hash{2}
	fill := strings.NewReplacer("$B", block.Hex(), "$T", tx.Hex(), "$A", common.Address{3}.Hex(), "$K", providerKey)
	for _, result := range []string{
		`null`, `"0x10"`, `"0x"`, `"0x010"`, `16`,
		`{"number":5,"hash":"$B","gasLimit":null,"gasUsed":"0x01","transactions":[{"hash":"$T"}]}`,
		`{"transactionHash":"$T","blockHash":"$B","status":true,"contractAddress":"","logs":null}`,
		`{"number":"0x5","hash":"$B","parentHash":"$T","gasUsed":"0x1","baseFeePerGas":"0x7","transactions":["$T"]}`,
		`{"number":"0x5","hash":"$B","transactions":[{"hash":"$T","from":"$A","nonce":"0x1","input":"0x"}]}`,
		`{"transactionHash":"$T","blockHash":"$B","status":"0x1","gasUsed":"0x1","l1Fee":"0x2","logs":[]}`,
		`[{"transactionHash":"$T","blockHash":"$B","status":"0x0","logs":[{"address":"$A","topics":["$T"]}]}]`,
		`[{"address":"$A","topics":["$T"],"blockNumber":"0x5","data":"0x01"}]`,
		`{"baseFeePerGas":["0x1"],"gasUsedRatio":[1,1,1],"reward":[["0x1","0x2","0x3"],["0x1","0x2","0x3"],["0x3","0x2","0x1"]]}`,
	} {
		f.Add(`{"id":1,"result":` + result + `}`)
	}
	f.Add(`[{"id":2,"error":{"code":-32000,"message":"nonce too low"}},{"id":1,"result":"0x1"}]`)
	f.Add(`[{"id":1,"result":"0x1"},{"id":2,"result":"$T"}]`)
	f.Add(`{"id":null,"error":{"code":3,"message":"no such key:\n$K","data":"0x08c379a0"}}`)
	f.Add(`<html>Bad Gateway</html>`)

	f.Fuzz(func(t *testing.T, body string) {
		body = fill.Replace(body)
		ctx := t.Context()
		client := &Client{Chain: config.Default().AddChain("base"), Transport: parrot{t, body}}

		if got, err := client.BlockByHash(ctx, block); err == nil {
			unlisted := got.Transactions == nil || (got.GasUsed > 0 && len(got.Transactions) == 0)
			if got.Hash != block || (unlisted && !got.Opaque() && !strings.Contains(body, types.EmptyTxsHash.Hex())) {
				t.Fatalf("it takes the block %+v", got)
			}
		}
		ancestors, _ := client.Ancestors(ctx, 6, block, 3)
		parent := block
		for _, ancestor := range ancestors {
			if ancestor.Hash != parent {
				t.Fatalf("%s passes for %s", ancestor.Hash, parent)
			}
			parent = ancestor.Parent
		}
		bodies, err := client.Bodies(ctx, 5, block, func(common.Address) bool { return true })
		if err == nil && bodies[0].Hash != block {
			t.Fatalf("the body of %s passes for that of %s", bodies[0].Hash, block)
		}
		for hash, receipt := range client.ReceiptsIn(ctx, map[common.Hash]common.Hash{tx: block}, []common.Hash{tx}) {
			_, paid := receipt.Fee(common.Big1)
			ours := hash == tx && receipt.Hash == tx && receipt.BlockHash == block
			whole := receipt.Status != nil && (receipt.Logs != nil || *receipt.Status == 0 || bool(receipt.Silent))
			if !ours || !whole || paid.Sign() < 0 {
				t.Fatalf("it takes the receipt %+v", receipt)
			}
		}
		filter := Filter{Address: common.Address{3}, Topic: tx}
		events, _, _ := client.LogReader(filter).Read(ctx, 5, 6)
		for _, event := range events {
			inRange := event.BlockNumber == 5 || event.BlockNumber == 6
			if event.Address != filter.Address || event.Topics[0] != filter.Topic || !inRange || event.Removed {
				t.Fatalf("it takes the event %+v", event)
			}
		}
		if market, err := client.Market(ctx, new(Block)); err == nil {
			for _, tip := range market.Tips {
				if tip.Sign() < 0 {
					t.Fatalf("it tips %s", tip)
				}
			}
		}
		if _, sent, err := client.Send(ctx, [][]byte{{1}}); err == nil && sent[0].Err == nil && !hasResult(body, 2) {
			t.Fatal("a transaction counts as sent, and no result says so")
		}
	})
}

func hasResult(batch string, id int64) bool {
	var replies []struct {
		ID     looseInt
		Result json.RawMessage
	}
	_ = json.Unmarshal([]byte(batch), &replies)
	for _, r := range replies {
		if int64(r.ID) == id && r.Result != nil {
			return true
		}
	}
	return false
}
