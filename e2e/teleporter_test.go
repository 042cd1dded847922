package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/testtool"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

var rewardAddress = common.Address{0xfe}

// teleporter is a route whose messengers have Teleporter's ABI.
type teleporter struct {
	*route
	// destination is the blockchain id of the route's beta.
	destination common.Hash
	// validators is nil on a real network.
	validators *rig.Validators
}

// startTeleporter has stand-ins for the precompile and the validators.
func startTeleporter(t *testing.T) *teleporter {
	r := &teleporter{route: ownRoute(t)}
	address := common.HexToAddress("0x253b2784c75e510dD0fF1da844684a1aC0aa5fcf")
	r.gateway = r.alpha.Place(r.alpha.Artifact("StandInMessenger"), address)
	r.exit = r.beta.Place(r.beta.Artifact("StandInMessenger"), address)
	r.alpha.StandInWarp(1)
	warp := r.beta.StandInWarp(2)
	r.destination = warp.Word("getBlockchainID")
	r.validators = rig.StartValidators(t, warp)
	return r
}

func (r *teleporter) sets(aggregators ...string) []string {
	if len(aggregators) == 0 {
		aggregators = []string{r.validators.Aggregator("", r.validators.Honest)}
	}
	return rig.SourceSets("alpha", "protocol=teleporter", "reward-address="+rewardAddress.Hex(),
		"p-chain-api="+r.validators.PChain, "signature-aggregators="+strings.Join(aggregators, ","),
		"destinations.beta.blockchain-id="+r.destination.Hex())
}

func (r *teleporter) start(aggregators ...string) *testtool.Process {
	return r.instance(nil, r.sets(aggregators...)...)
}

func (r *teleporter) sendTo(
	recipient common.Address, gas int64, relayers []common.Address, payloads ...[]byte,
) *rig.Receipt {
	r.t.Helper()
	return r.gateway.Write("send", r.destination, recipient, big.NewInt(gas), relayers, payloads)
}

// sendNumbers sends the next so many numbers in one transaction.
func (r *teleporter) sendNumbers(count int, relayers ...common.Address) *rig.Receipt {
	r.t.Helper()
	var payloads [][]byte
	for range count {
		payloads = append(payloads, number(r.sent))
		r.sent++
	}
	return r.sendTo(r.tally.Address, 100_000, relayers, payloads...)
}

func (r *teleporter) waits(sent *rig.Receipt, cause string) (m *txmeshv1.Message) {
	r.t.Helper()
	rig.Eventually(r.t, "a message waits as "+cause, func() bool {
		m = r.message(sent)
		return m.GetState() == waiting && strings.Contains(m.Cause, cause)
	})
	return m
}

// honoursItsMessages needs nothing of the chains but a precompile. The source's messenger must be new.
func (r *teleporter) honoursItsMessages(serving common.Address) {
	t := r.t
	m := r.reach(r.sendNumbers(3), delivered)
	equal(t, "the messenger has received it", r.exit.Read("messageReceived", common.HexToHash(m.Id)), 1)
	equal(t, "its cause and tries", fmt.Sprint(m.Cause, m.ExecutionFailed, m.Generation), "false 0")
	equal(t, "its event", m.Delivery.Certificate.Events[0].Name, "MessageExecuted")
	r.settled(r.sent)

	// Each of these waits for its block, so they are all sent first.
	stranger := rig.Fresh()
	forOthers := r.sendTo(r.tally.Address, 100_000, []common.Address{stranger}, []byte("never"))
	forServing := r.sendNumbers(1, stranger, serving)
	hungry := r.sendTo(r.beta.Deploy(r.beta.Artifact("GasHungry")).Address, 1_300_000, nil, number(1_300_000))
	starved := r.sendTo(r.tally.Address, 5000, nil, []byte("starved"))
	receiptsOnly := r.sendTo(common.Address{}, 0, nil, nil)
	tooDear := r.sendTo(r.tally.Address, 2_000_001, nil, []byte("dear"))
	nearlyTooDear := r.sendTo(r.tally.Address, 1_990_000, nil, []byte("dear"))
	elsewhere := r.gateway.Write("send", common.Hash{}, stranger, new(big.Int), []common.Address{}, [][]byte{nil})

	r.waits(forOthers, "allowedRelayerAddresses name only others, such as "+stranger.Hex())
	equal(t, "the key that it allows", r.reach(forServing, delivered).Delivery.Attempts[0].Signer, serving.Hex())
	equal(t, "one that needs all of its gas failed", r.reach(hungry, delivered).ExecutionFailed, false)
	equal(t, "one without a payload failed", r.reach(receiptsOnly, delivered).ExecutionFailed, false)
	m = r.reach(starved, delivered)
	equal(t, "one with too little gas failed", m.ExecutionFailed, true)
	contains(t, r.dev.Command("messages", "status", m.Id), "execution failed", m.DestinationBlockchainId)
	contains(t, r.dev.Raised("EXECUTION_FAILED").Cause, m.Id)
	contains(t, r.reach(tooDear, parked).Cause, "asks for 2000001 gas")
	contains(t, r.reach(nearlyTooDear, parked).Cause, "max-gas is 2000000")
	contains(t, r.reach(elsewhere, parked).Cause, "destination 11111111111111111111111111111111LpoYY is not under")
	eachOnce(t, r.tally, r.sent)
}

func TestTeleporterHonoursItsMessagesRelayersAndGas(t *testing.T) {
	r := startTeleporter(t)
	r.start()
	r.honoursItsMessages(r.dev.Info.Chains["beta"].Signers[0])
}

func TestTeleporterDeliversNoBadSignatureAndHoldsUpNoOtherMessage(t *testing.T) {
	r := startTeleporter(t)
	const secret = "/s3cr3t-api-key"
	v := r.validators
	var mended atomic.Bool
	slow := make(chan struct{})
	defer close(slow)
	r.start(
		"http://"+testtool.FreeAddress()+secret,
		v.Aggregator(secret, func([]byte) ([]byte, error) { return nil, errors.New("bad key in " + secret) }),
		v.Aggregator(secret, func(unsigned []byte) ([]byte, error) { return v.Sign(unsigned, 2), nil }),
		v.Aggregator(secret, func(unsigned []byte) ([]byte, error) { return v.Sign(append([]byte{1}, unsigned...), 4), nil }),
		v.Aggregator(secret, func(unsigned []byte) ([]byte, error) {
			signed := v.Sign(unsigned, 2)
			signed[len(signed)-97] = 0b1111
			return signed, nil
		}),
		v.Aggregator(secret, func([]byte) ([]byte, error) { return make([]byte, 1<<20), nil }),
		v.Aggregator(secret, func(unsigned []byte) ([]byte, error) {
			if bytes.Contains(unsigned, []byte("slow")) {
				<-slow
			}
			if !mended.Load() {
				return nil, errors.New("too few are connected")
			}
			return v.Honest(unsigned)
		}),
	)
	late := r.sendNumbers(1)
	cause := r.waits(late, "too few are connected").Cause
	contains(t, cause, "[0] refuses connections", "[1] says: bad key in /[hidden]",
		"[2] has the signatures of 50% of the stake, and the quorum is 67%", "[3] answers with another message",
		"[4] answers with a signature that is not the current validators'", "[5] answers with more than 1048576 bytes")
	equal(t, "the secret is shown", strings.Contains(cause, secret[1:]), false)
	equal(t, "transactions sent", len(r.far.Sent()), 0)

	mended.Store(true)
	hanging := r.sendTo(r.tally.Address, 100_000, nil, slices.Repeat([][]byte{[]byte("slow")}, 40)...)
	r.reach(r.sendNumbers(1), delivered)
	equal(t, "the generation of the one that waited", r.reach(late, delivered).Generation, 0)
	equal(t, "the state of one that hangs", r.message(hanging).State, waiting)
	eachOnce(t, r.tally, r.sent)
}

func TestTeleporterFetchesAStaleSignatureAgain(t *testing.T) {
	r := startTeleporter(t)
	r.start()
	r.far.Swallow()
	sent := r.sendNumbers(1)
	rig.Eventually(t, "its delivery is signed", func() bool { return len(r.far.Sent()) > 0 })
	r.validators.Change()
	r.far.Heal()
	stale, err := r.far.Sent()[0].MarshalBinary()
	rig.Must(t, err)
	// The mesh may have sent it again already.
	_ = r.beta.RPC.Call(nil, "eth_sendRawTransaction", fmt.Sprintf("%#x", stale))
	equal(t, "its generation", r.reach(sent, delivered).Generation, 1)
	r.settled(r.sent)
}

func TestTeleporterIsSkippedBackfilledRewoundAndTakenOverLikeTheOthers(t *testing.T) {
	r := startTeleporter(t)
	sets := r.sets()
	stop(r.instance(nil, sets...))
	skipped := r.sendNumbers(2)
	first := r.instance(nil, append(sets, "--set", "relayer.process-missed-blocks=false")...)
	r.reach(r.sendNumbers(1), delivered)
	equal(t, "a skipped message is stored", r.message(skipped) != nil, false)
	r.command("relayer", "backfill")
	r.settled(r.sent)

	// A repeated event is not counted by the messenger, and must cost no reading of blocks.
	receipts := func() int { return r.near.Count("eth_getBlockReceipts") + r.near.Count("eth_getTransactionReceipt") }
	before := receipts()
	repeated := r.gateway.Write("announce", big.NewInt(1))
	r.reach(repeated, delivered)
	r.command("relayer", "rewind", "--block", fmt.Sprint(uint64(skipped.BlockNumber)-1))
	r.caughtUp(wildcard)
	equal(t, "calls for receipts", receipts(), before)

	r.instance(nil, sets...)
	r.sendNumbers(2)
	stop(first)
	r.sendNumbers(1)
	r.settled(r.sent)
}

func TestDoctorChecksATeleporterRoute(t *testing.T) {
	r := startTeleporter(t)
	good := r.validators.Aggregator("", r.validators.Honest)
	doctor := func(more ...string) string {
		args := slices.Concat([]string{"doctor", "--config", r.dev.Config}, r.sets(good, r.validators.PChain+"/s3cr3t"),
			rig.SourceSets("alpha", "messenger=", "destinations.beta.messenger=", "destinations.alpha.messenger=",
				"destinations.alpha.blockchain-id="+common.Hash{7}.Hex()), more)
		output, _ := rig.Run(t, "", r.dev.Env, args...)
		return output
	}
	output := doctor("--set", "signer.policies.all.chains.beta.max-value=1")
	contains(t, output, "signature-aggregators[0]: it answers",
		"signature-aggregators[1]: answers with the HTTP status 404",
		"destinations.beta: it needs 67% of the stake", "which has 4 signers", "destinations.alpha: alpha is the blockchain 1111",
		"its policy refuses Teleporter's deliveries")
	equal(t, "the secret is shown", strings.Contains(output, "s3cr3t"), false)
}
