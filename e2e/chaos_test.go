package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

var (
	chaosRequests = flag.Int("requests", 600, "requests in the chaos run")
	chaosFaults   = flag.Int("faults", len(faults),
		"faults in the chaos run; every kind comes once before any comes twice")
	chaosSeed     = flag.Uint64("seed", 1, "picks the faults, their victims and their lengths")
	chaosRecovery = flag.Duration("recovery", rig.Patience, "how soon after a fault's end every lane must move")
)

const (
	chaosTick = 400 * time.Millisecond
	// chaosFinality is above the deepest reorg that the run makes.
	chaosFinality = 6
)

// chaos is a whole deployment, and the clients that load it.
type chaos struct {
	*rig.Cluster
	t         *testing.T
	random    *rand.Rand
	endpoints []*proxy.Proxy
	gateways  []txmeshv1.MeshServiceClient
	turn      atomic.Uint32
	clients   sync.WaitGroup
	// holder has the tokens that transfers and redemptions take.
	holder common.Address
	// supply is what the requests so far add up to, in whole tokens.
	supply int64
	// tally is the recipient of the messages, whose payloads are the numbers below messages.
	tally    *rig.Contract
	messages int64
	// bank is the simulated bank's folder, and customers have accounts there.
	bank      string
	customers []customer
	ledger    chaosLedger
}

func TestChaos(t *testing.T) {
	t.Parallel()
	node := rig.Anvil(t, chaosTick)
	c := &chaos{
		t: t, random: rand.New(rand.NewPCG(*chaosSeed, 0)), holder: rig.Fresh(), supply: int64(*chaosRequests),
		bank: t.TempDir(),
	}
	c.tally = node.Deploy(node.Artifact("Tally"))
	c.endpoints = []*proxy.Proxy{proxy.Start(t, node.URL), proxy.Start(t, node.URL)}
	// Apart from finality and packing, the settings are the defaults.
	c.Cluster = rig.StartCluster(t, rig.Shape{
		Node: node, Endpoints: []any{c.endpoints[0].URL, c.endpoints[1].URL}, NATSNodes: 3, Replicas: 2, Keys: 2,
		Relays: true, Packs: true, Bank: c.bank, Ledger: c.ledger.start(*chaosSeed),
		Partitions: true, Sets: rig.Sets(fmt.Sprint("finality=", chaosFinality), "poll-interval=250ms"),
	})
	for _, url := range c.Gateways {
		c.gateways = append(c.gateways, txmeshv1.NewMeshServiceClient(rig.Connect(t, url)))
	}
	c.Succeed(c.Submit(rig.Issue(c.holder, fmt.Sprint(c.supply))))

	c.enrol()
	c.fundLedger()
	events := follow(t, c.Mesh, rig.Connect(t, c.Gateways[0]), rig.Connect(t, c.Gateways[1]))
	started, slowest := time.Now(), time.Duration(0)
	var order []int
	for round := range *chaosFaults {
		if len(order) == 0 {
			order = c.random.Perm(len(faults))
		}
		fault, spell := faults[order[0]], 500*time.Millisecond+time.Duration(c.random.Int64N(int64(5*time.Second)))
		order = order[1:]
		c.load((round+1)**chaosRequests / *chaosFaults - round**chaosRequests / *chaosFaults, spell+time.Second)
		time.Sleep(500 * time.Millisecond)
		victim, heal := fault.strike(c)
		time.Sleep(spell)
		heal()
		took := c.recovery()
		slowest = max(slowest, took)
		t.Logf("%3d  %-62s for %.1f s; every lane moved %.1f s later", round+1, fault.name+" "+victim, spell.Seconds(),
			took.Seconds())
		if took > *chaosRecovery {
			t.Errorf("that is longer than %s", *chaosRecovery)
		}
	}
	c.clients.Wait()
	for _, state := range []string{"queued", "signed", "pending", "mined"} {
		rig.Eventually(t, "nothing is "+state, func() bool {
			return len(c.List(&txmeshv1.ListTransactionsRequest{State: state})) == 0
		})
	}
	rig.Eventually(t, "every message is delivered", func() bool {
		open, err := c.Relay.ListMessages(c.Context(), new(txmeshv1.ListMessagesRequest))
		return err == nil && len(open.Messages) == 0 && c.tally.Read("count") >= c.messages
	})
	eachOnce(t, c.tally, c.messages)
	c.auditLedger()
	legs, bounced, cents := c.auditDollars()
	report := c.Audit()
	equal(t, "succeeded", report.Succeeded, report.Ended-bounced)
	equal(t, "the token's supply", c.Token.Read("totalSupply"), c.supply*demo+cents*cent)
	events.matches(t, c.List(&txmeshv1.ListTransactionsRequest{PageSize: 1000}))
	t.Logf("%d of the requests moved dollars; the bank holds %d cents for them, and each account's tokens are "+
		"equal to its own", legs, cents)
	for _, process := range c.Processes {
		equal(t, process.Log+" is running", process.Running(), true)
	}
	t.Logf("%d requests and %d faults in %s; the slowest recovery took %.1f s\nwith the probes: %s\n%d of the "+
		"requests sent a message, and each was delivered once",
		*chaosRequests, *chaosFaults, time.Since(started).Round(time.Second), slowest.Seconds(), report, c.messages)
}

// load submits requests evenly over a time.
func (c *chaos) load(count int, over time.Duration) {
	c.loadLedger(count/8, over)
	for i := range count {
		var request *rig.Request
		switch c.random.IntN(10) {
		case 0:
			request = c.Messenger.Call("sendMessage", interoperable(anvilID, c.tally.Address),
				number(c.messages), [][]byte{})
			c.messages++
		case 5:
			request = c.dollars()
		case 1, 2:
			request = rig.Transfer(c.holder, rig.Fresh(), "1")
		case 3, 4:
			request, c.supply = rig.Redeem(c.holder, "1"), c.supply-1
		default:
			request, c.supply = rig.Issue(rig.Fresh(), "1"), c.supply+1
		}
		c.clients.Go(func() {
			time.Sleep(over * time.Duration(i) / time.Duration(count))
			c.submit(request)
		})
	}
}

// ask repeats a call on one gateway after another until it is answered.
func (c *chaos) ask(call func(context.Context, txmeshv1.MeshServiceClient) (*rig.Transaction, error)) *rig.Transaction {
	for c.t.Context().Err() == nil {
		ctx, cancel := context.WithTimeout(c.Context(), 3*time.Second)
		tx, err := call(ctx, c.gateways[int(c.turn.Add(1))%len(c.gateways)])
		cancel()
		if err == nil {
			return tx
		}
		if slices.Contains([]codes.Code{
			codes.InvalidArgument, codes.AlreadyExists, codes.NotFound, codes.Unauthenticated,
		}, status.Code(err)) {
			c.t.Error(err)
			break
		}
		time.Sleep(250 * time.Millisecond)
	}
	return nil
}

func (c *chaos) submit(request *rig.Request) string {
	id := c.ask(func(ctx context.Context, api txmeshv1.MeshServiceClient) (*rig.Transaction, error) {
		tx, err := api.SubmitTransaction(ctx, request)
		if status.Code(err) == codes.FailedPrecondition {
			// A return has closed the account, and its holder has agreed anew.
			account := request.GetIssue().GetBankAccount() + request.GetRedeem().GetBankAccount()
			_, _ = txmeshv1.NewBankServiceClient(c.Conn).ReopenBankAccount(ctx,
				&txmeshv1.ReopenBankAccountRequest{Id: account})
		}
		return tx, err
	}).GetId()
	c.Claim(request, id)
	return id
}

// recovery submits a probe to each lane, behind all that waits there, and returns how long it is until the
// node has mined them all.
func (c *chaos) recovery() time.Duration {
	started := time.Now()
	var payees []common.Address
	for _, signer := range c.Signers {
		request := pinned(signer)
		payees, c.supply = append(payees, common.HexToAddress(request.GetIssue().To)), c.supply+1
		c.clients.Go(func() { c.submit(request) })
	}
	for _, payee := range payees {
		rig.Eventually(c.t, "a lane has moved", func() bool {
			time.Sleep(100 * time.Millisecond)
			return c.Token.Read("balanceOf", payee) > 0
		})
	}
	return time.Since(started)
}
