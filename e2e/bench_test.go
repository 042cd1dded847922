package e2e

import (
	"flag"
	"fmt"
	"math/big"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

var transactions = flag.Int("transactions", 20_000, "token transfers in the benchmark, and in its baseline")

// BenchmarkThroughput sends token transfers to fresh addresses from one key, on geth --dev in its own process.
func BenchmarkThroughput(b *testing.B) {
	node := rig.Geth(b)
	dev := rig.StartDev(b, node, append(rig.Sets("max-in-flight=8192"), "--rpc", "alpha="+node.URL)...)
	baseline := sendPresigned(b, dev.Mesh)

	dev.Succeed(dev.Submit(rig.Issue(dev.Signers[0], fmt.Sprint(*transactions))))
	requests := make([]*rig.Request, *transactions)
	for i := range requests {
		requests[i] = rig.Transfer(dev.Signers[0], rig.Fresh(), "1")
	}
	ended, err := dev.API.WatchTransactions(dev.Context(), &txmeshv1.WatchTransactionsRequest{EndedOnly: true})
	rig.Must(b, err)
	_, err = ended.Header()
	rig.Must(b, err)
	started, done := time.Now(), make(chan error)
	go func() {
		var err error
		for count := 0; count < len(requests) && err == nil; count++ {
			_, err = ended.Recv()
		}
		done <- err
	}()
	dev.SubmitAll(requests)
	rig.Must(b, <-done)
	settled := float64(len(requests)) / time.Since(started).Seconds()

	equal(b, "succeeded", dev.Audit().Succeeded, len(requests)+2)
	peak := dev.Process.PeakMB()
	usage := dev.Process.End(syscall.SIGTERM)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(settled, "settled/s")
	b.ReportMetric(baseline, "baseline/s")
	b.ReportMetric(settled/baseline, "of-baseline")
	b.ReportMetric(peak, "peak-MB")
	b.ReportMetric(float64((usage.UserTime()+usage.SystemTime()).Microseconds())/1000/float64(len(requests)), "CPU-ms/tx")
}

// BenchmarkCatchUp starts dev 10,000 blocks behind a source on anvil. Every other block holds a message.
func BenchmarkCatchUp(b *testing.B) {
	const blocks = 10_000
	r := startRoute(b)
	r.dev.Process.End(syscall.SIGTERM)
	r.alpha.Pause()
	for i := range int64(blocks / 2) {
		data := r.gateway.Data("sendMessage", r.recipient(), number(i), [][]byte{})
		r.alpha.Send(rig.Object{"from": r.senders[0], "to": r.gateway.Address, "data": data, "gas": "0x30000"})
		r.alpha.Mine(2)
	}
	head, started := r.alpha.Head(), time.Now()
	r.dev.Start()
	rig.Eventually(b, "all are stored", func() bool { time.Sleep(100 * time.Millisecond); return r.relayer(wildcard).Checkpoint >= head })
	stored := time.Since(started)
	rig.Eventually(b, "all are delivered", func() bool { time.Sleep(100 * time.Millisecond); return r.tally.Read("count") >= blocks/2 })
	delivered := time.Since(started)
	r.settled(blocks / 2)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(stored.Seconds(), "s-until-stored")
	b.ReportMetric(delivered.Seconds(), "s-until-delivered")
	b.ReportMetric(r.dev.Process.PeakMB(), "peak-MB")
}

// sendPresigned returns the transfers per second that the node takes by itself, from first send to last mined.
func sendPresigned(b *testing.B, m *rig.Mesh) float64 {
	key, err := crypto.GenerateKey()
	rig.Must(b, err)
	from, chainID := crypto.PubkeyToAddress(key.PublicKey), rig.Ask[*hexutil.Big](m.Node, "eth_chainId").ToInt()
	m.Node.Fund(from, rig.Ether(10_000))
	m.Succeed(m.Submit(rig.Issue(from, fmt.Sprint(*transactions))))
	transfer := func(to common.Address) hexutil.Bytes { return m.Token.Data("transfer", to, big.NewInt(demo)) }
	gas := rig.Ask[hexutil.Uint64](m.Node, "eth_estimateGas", rig.Object{"from": from, "to": m.Token.Address, "data": transfer(rig.Fresh())})
	calls := make([]rpc.BatchElem, *transactions)
	for i := range calls {
		tx, err := types.SignNewTx(key, types.LatestSignerForChainID(chainID), &types.DynamicFeeTx{
			ChainID: chainID, Nonce: uint64(i), To: &m.Token.Address, Data: transfer(rig.Fresh()), Gas: uint64(gas) * 6 / 5, GasFeeCap: big.NewInt(100e9), GasTipCap: big.NewInt(1e9),
		})
		rig.Must(b, err)
		data, err := tx.MarshalBinary()
		rig.Must(b, err)
		calls[i] = rpc.BatchElem{Method: "eth_sendRawTransaction", Args: []any{hexutil.Bytes(data)}, Result: new(common.Hash)}
	}
	started := time.Now()
	for batch := range slices.Chunk(calls, 500) {
		rig.Must(b, m.Node.RPC.BatchCall(batch))
	}
	rig.Eventually(b, "the baseline is mined", func() bool { return m.Node.Nonce(from) == uint64(len(calls)) })
	elapsed := time.Since(started)
	equal(b, "the baseline's tokens left", m.Token.Read("balanceOf", from), 0)
	return float64(len(calls)) / elapsed.Seconds()
}
