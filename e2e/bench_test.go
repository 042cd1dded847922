package e2e

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/big"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rpc"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/testing/testtool"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

var (
	transactions = flag.Int("transactions", 20_000, "token transfers in the benchmark, and in its baseline")
	earlier      = flag.String("release", "", "the binary of an earlier release, to measure beside this build")
	runs         = flag.Int("runs", 3,
		"runs of each benchmark of throughput and latency, of which the median is reported")
)

// figures are one run's, by their unit.
type figures map[string]float64

func (f figures) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range f {
		b.ReportMetric(value, unit)
	}
}

// contender is a way to get a benchmark's figures.
type contender struct {
	name string
	run  func(*testing.B) figures
}

// medians gives each run servers of its own. The contenders take turns, so that all meet the machine's slow spells.
func medians(b *testing.B, contenders ...contender) {
	all := map[string][]figures{}
	for range *runs {
		for _, c := range contenders {
			b.Run(c.name, func(b *testing.B) {
				measured := c.run(b)
				measured.report(b)
				all[c.name] = append(all[c.name], measured)
			})
		}
	}
	for _, c := range contenders {
		b.Run("median-of-"+c.name, middleOf(all[c.name]).report)
	}
}

func median(b *testing.B, run func(*testing.B) figures) { medians(b, contender{"run", run}) }

func middleOf(runs []figures) figures {
	values := map[string][]float64{}
	for _, run := range runs {
		for unit, value := range run {
			values[unit] = append(values[unit], value)
		}
	}
	middle := figures{}
	for unit := range values {
		middle[unit] = percentile(values[unit], 50)
	}
	return middle
}

func percentile(values []float64, percent int) float64 {
	return slices.Sorted(slices.Values(values))[min(len(values)*percent/100, len(values)-1)]
}

const roomy = "max-in-flight=2048"

// BenchmarkOneProcess sends token transfers to fresh addresses from one key, alone and in packs, on geth --dev.
func BenchmarkOneProcess(b *testing.B) {
	alone := func(b *testing.B, binary string) figures { return inOneProcess(b, binary, *transactions) }
	packed := func(b *testing.B) figures { return inOneProcess(b, rig.Binary(b), *transactions, "pack=256") }
	medians(b, append(builds(alone), contender{"packed", packed})...)
}

// builds are the release, if one is given, and this build.
func builds(measure func(b *testing.B, binary string) figures) []contender {
	build := contender{"build", func(b *testing.B) figures { return measure(b, rig.Binary(b)) }}
	if *earlier == "" {
		return []contender{build}
	}
	return []contender{{"release", func(b *testing.B) figures { return measure(b, *earlier) }}, build}
}

func devOf(b *testing.B, binary string, node *rig.Node, args ...string) *rig.Dev {
	return rig.StartDevFrom(b, binary, filepath.Join(b.TempDir(), "data"), node,
		append(args, "--rpc", "alpha="+node.URL)...)
}

// BenchmarkSixteenSlots issues to new holders with one key, as a public chain's pool and blocks allow.
func BenchmarkSixteenSlots(b *testing.B) {
	const blocks, blockTime = 6, 12 * time.Second
	node := rig.Anvil(b, tick)
	dev := devOf(b, rig.Binary(b), node, rig.Sets("pack=256", "max-in-flight=16")...)
	dev.Succeed(dev.Submit(rig.Issue(rig.Fresh(), "1")))
	lone := dev.Succeed(dev.Submit(rig.Issue(rig.Fresh(), "1"))).Certificate.GasUsed
	node.Pause()
	node.Do("evm_setBlockGasLimit", hexutil.Uint64(15_000_000))
	node.Mine(1)
	// A reading of the chain is reused for a few seconds.
	time.Sleep(4 * time.Second)
	first := node.Head() + 1
	ids := dev.SubmitAll(freshIssues(600 * blocks))
	for range blocks {
		time.Sleep(blockTime)
		node.Mine(1)
	}
	node.Resume()
	var paid, gas float64
	for _, id := range ids {
		if certificate := dev.Succeed(id).Certificate; certificate.BlockNumber < first+blocks {
			paid, gas = paid+1, gas+float64(certificate.GasUsed)
		}
	}
	dev.Audit()
	figures{"paid/s": paid / (blocks * blockTime).Seconds(), "gas/tx": gas / paid,
		"of-lone-gas": gas / paid / float64(lone)}.report(b)
}

// BenchmarkTenTimesAsMany is one run, to be held against BenchmarkOneProcess.
func BenchmarkTenTimesAsMany(b *testing.B) {
	tenTimes := func(b *testing.B, binary string) figures { return inOneProcess(b, binary, 10**transactions) }
	for _, build := range builds(tenTimes) {
		b.Run(build.name, func(b *testing.B) { build.run(b).report(b) })
	}
}

func inOneProcess(b *testing.B, binary string, count int, settings ...string) figures {
	node := rig.Geth(b)
	dev := devOf(b, binary, node, append(rig.Sets(append(settings, roomy)...), "--set", "telemetry.profiles=true")...)
	stop := profile(b, dev)
	measured := throughput(b, dev.Mesh, count)
	stop()
	measured["peak-MB"] = dev.Process.PeakMB()

	// Prompts and events age out, which a purge stands in for.
	conn, err := nats.Connect(dev.NATSURL)
	rig.Must(b, err)
	defer conn.Close()
	js, _ := jetstream.New(conn)
	for _, queue := range bus.Queues {
		stream, err := js.Stream(b.Context(), queue.Stream())
		rig.Must(b, errors.Join(err, stream.Purge(b.Context())))
	}
	dev.Process.End(syscall.SIGTERM)
	rig.Must(b, filepath.Walk(filepath.Join(dev.Data, "nats"), func(path string, info fs.FileInfo, err error) error {
		unit := "disk-KB/tx"
		if strings.Contains(path, bus.EventStream) {
			unit = "events-KB/tx"
		}
		if err == nil {
			measured[unit] += float64(info.Size()) / 1000 / float64(count)
		}
		return err
	}))
	return measured
}

func cpu(processes []*testtool.Process) (sum time.Duration) {
	for _, process := range processes {
		sum += process.CPU()
	}
	return sum
}

// throughput settles token transfers after their baseline, and has the auditor check the result.
func throughput(b *testing.B, m *rig.Mesh, count int) figures {
	baseline := sendPresigned(b, m)
	m.Node.Fund(m.Signers[0], rig.Ether(10_000))
	m.Succeed(m.Submit(rig.Issue(m.Signers[0], fmt.Sprint(count))))
	requests := make([]*rig.Request, count)
	for i := range requests {
		requests[i] = rig.Transfer(m.Signers[0], rig.Fresh(), "1")
	}
	measured := settle(b, m, requests)
	measured["baseline/s"], measured["of-baseline"] = baseline, measured["settled/s"]/baseline
	equal(b, "succeeded", m.Audit().Succeeded, count+2)
	return measured
}

// settle times requests from the first submit to the last end reported.
func settle(b *testing.B, m *rig.Mesh, requests []*rig.Request) figures {
	ended, err := m.API.WatchTransactions(m.Context(), &txmeshv1.WatchTransactionsRequest{EndedOnly: true})
	rig.Must(b, err)
	_, err = ended.Header()
	rig.Must(b, err)
	calls := m.Node.Calls()
	spent := cpu(m.Processes)
	nodeSpent := m.Node.Process.CPU()
	started := time.Now()
	done := make(chan error)
	go func() {
		var err error
		for seen := 0; seen < len(requests) && err == nil; seen++ {
			_, err = ended.Recv()
		}
		done <- err
	}()
	m.SubmitAll(requests)
	rig.Must(b, <-done)
	count := float64(len(requests))
	return figures{
		"settled/s": count / time.Since(started).Seconds(), "calls/tx": float64(m.Node.Calls()-calls) / count,
		"CPU-ms/tx":      (cpu(m.Processes) - spent).Seconds() * 1000 / count,
		"node-CPU-ms/tx": (m.Node.Process.CPU() - nodeSpent).Seconds() * 1000 / count,
	}
}

// sendPresigned returns the transfers per second that the node takes by itself, from first send to last mined.
func sendPresigned(b *testing.B, m *rig.Mesh) float64 {
	from, signed := presign(b, m, *transactions)
	calls := make([]rpc.BatchElem, len(signed))
	for i, data := range signed {
		calls[i] = rpc.BatchElem{Method: "eth_sendRawTransaction", Args: []any{data}, Result: new(common.Hash)}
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

// presign funds a new account, and signs transfers of all its tokens to fresh addresses.
func presign(b *testing.B, m *rig.Mesh, count int) (from common.Address, signed []hexutil.Bytes) {
	key, err := crypto.GenerateKey()
	rig.Must(b, err)
	from, chainID := crypto.PubkeyToAddress(key.PublicKey), rig.Ask[*hexutil.Big](m.Node, "eth_chainId").ToInt()
	m.Node.Fund(from, rig.Ether(10_000))
	m.Succeed(m.Submit(rig.Issue(from, fmt.Sprint(count))))
	gas := rig.Ask[hexutil.Uint64](m.Node, "eth_estimateGas", rig.Object{
		"from": from, "to": m.Token.Address, "data": transferData(m),
	})
	for nonce := range uint64(count) {
		tx, err := types.SignNewTx(key, types.LatestSignerForChainID(chainID), &types.DynamicFeeTx{
			ChainID: chainID, Nonce: nonce, To: &m.Token.Address, Data: transferData(m), Gas: uint64(gas) * 6 / 5,
			GasFeeCap: big.NewInt(100e9), GasTipCap: big.NewInt(1e9),
		})
		rig.Must(b, err)
		data, err := tx.MarshalBinary()
		rig.Must(b, err)
		signed = append(signed, data)
	}
	return from, signed
}

func transferData(m *rig.Mesh) hexutil.Bytes {
	return m.Token.Data("transfer", rig.Fresh(), big.NewInt(demo))
}
