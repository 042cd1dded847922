package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/testing/audit"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// restored is dev on anvil, whose NATS is lost and comes back from a backup.
type restored struct {
	*stack
	dev  *rig.Dev
	t    *testing.T
	file string
}

func withBackup(t *testing.T, inFlight int, test func(restored)) {
	faulty(t, func(s *stack, dev *rig.Dev) {
		s.Unclaimed = func(mined audit.Mined) bool {
			return *mined.To == mined.From && string(mined.Data) == "txmesh recover"
		}
		test(restored{s, dev, t, filepath.Join(t.TempDir(), "backup")})
	}, "finality=3", fmt.Sprint("max-in-flight=", inFlight))
}

func (r restored) refused(words string, args ...string) {
	r.t.Helper()
	_, err := rig.Run(r.t, "", nil, append(args, "--config", r.Config)...)
	contains(r.t, err, words)
}

// lose leaves nothing of what the mesh has stored.
func (r restored) lose() {
	r.loseNATS()
	loseArchive(r.t, r.dev)
}

func (r restored) loseNATS() {
	r.dev.Process.Kill()
	rig.Must(r.t, errors.Join(os.RemoveAll(filepath.Join(r.dev.Data, "nats")),
		os.RemoveAll(filepath.Join(r.dev.Data, "keys"))))
}

// restoreWithoutSeals restores as into a new data folder. The old seals must hold, and their private keys be gone.
func (r restored) restoreWithoutSeals() {
	file := filepath.Join(r.dev.Data, "seals.yaml")
	keys := func() (settings struct {
		Seals struct{ Private, Public []string }
	}) {
		text, err := os.ReadFile(file)
		rig.Must(r.t, errors.Join(err, yaml.Unmarshal(text, &settings)))
		return settings
	}
	before := keys().Seals
	rig.Must(r.t, errors.Join(os.Remove(file), os.RemoveAll(filepath.Join(r.dev.Data, "marks"))))
	r.Command("restore", r.file)
	after := keys().Seals
	equal(r.t, "the public keys", len(after.Public), 2*len(before.Public))
	for _, key := range before.Private {
		equal(r.t, "a private key came back from the backup", slices.Contains(after.Private, key), false)
	}
	equal(r.t, "the lines of what lacks a seal", len(lines(r.Command("seals", "list"))), 1)
}

func (r restored) recover() string {
	return r.Command("recover", "--fence", "32", "--set", "chains.alpha.finality=3")
}

func TestABackupUnderLoadIsRestoredAndNobodyIsPaidTwice(t *testing.T) {
	withBackup(t, 16, func(r restored) {
		alice, total := rig.Fresh(), int64(0)
		var requests []*rig.Request
		submit := func(count int) []string {
			for range count {
				total += int64(len(requests) + 1)
				requests = append(requests, rig.Issue(alice, fmt.Sprint(len(requests)+1)))
			}
			return r.SubmitAll(requests[len(requests)-count:])
		}
		r.Succeed(submit(200)[20])
		taken := make(chan error, 1)
		go func() {
			_, err := rig.Run(t, "", nil, "backup", r.file, "--config", r.Config)
			taken <- err
		}()
		for len(taken) == 0 {
			r.Reach(submit(2)[1], queued)
			time.Sleep(tick / 5)
		}
		rig.Must(t, <-taken)

		// These are lost with NATS. The last are signed, and lie in a pool that comes back to life later.
		r.Succeed(submit(30)...)
		r.proxy.Swallow()
		r.Until(submit(30)[15], "sent", attempts(1))
		r.lose()
		lurking := r.proxy.Sent()
		r.proxy.Heal()

		contains(t, r.Command("restore", r.file), "txmesh recover")
		nonce := r.Node.Nonce(r.Signers[0])
		r.dev.Start()
		r.Raised("RESTORED")
		r.refused("run first: txmesh recover", "chains", "resume", rig.Chain)
		_, err := r.API.SubmitTransaction(r.Context(), requests[len(requests)-1])
		equal(t, "a new request before the recovery", status.Code(err), codes.Unavailable)
		r.Node.Pass(10)
		equal(t, "the nonce before the recovery", r.Node.Nonce(r.Signers[0]), nonce)

		contains(t, r.recover(), "alpha: 0 doubtful", "chains resume alpha")
		r.Command("bank", "resume", "--nothing-sent")
		r.Command("chains", "resume", rig.Chain)
		slices.Reverse(requests)
		ids := r.SubmitAll(requests)
		for _, tx := range lurking[len(lurking)-16:] {
			data, _ := tx.MarshalBinary()
			contains(t, r.Node.RPC.Call(nil, "eth_sendRawTransaction", hexutil.Bytes(data)), "nonce too low")
		}
		r.Raised("DOUBTFUL")
		r.refused("settle or release them first", "recover", "close")
		r.Command("recover", "settle", "--all")
		r.Succeed(ids...)
		equal(t, "alice", r.Token.Read("balanceOf", alice), total*demo)
		contains(t, r.recover(), "alpha: 0 transactions of our keys that no record explains")
		r.Command("recover", "close")
		r.Cleared("DOUBTFUL")
		equal(t, "a stranger is suspected", r.Alert("KEY_USED_ELSEWHERE") != nil, false)
	})
}

func TestRecoverySettlesWhatIsCertainAndHoldsTheRest(t *testing.T) {
	withBackup(t, 3, func(r restored) {
		alice, bob := rig.Fresh(), rig.Fresh()
		r.Succeed(r.Submit(rig.Issue(alice, "1000")))
		listed := &txmeshv1.ListTransactionsRequest{CreatedBefore: timestamppb.Now()}
		r.Node.Pause()
		expiring := rig.Issue(alice, "16")
		expiring.ExpiresAt = timestamppb.New(time.Now().Add(8 * time.Second))
		ids := r.SubmitAll([]*rig.Request{
			rig.Issue(alice, "1"), rig.Issue(alice, "2"), rig.Issue(alice, "4"), rig.Issue(alice, "8"), expiring,
			rig.Issue(bob, "1"), rig.Issue(bob, "1"),
		})
		hurried, stopped, twins := ids[1], ids[2], ids[5:]
		r.Until(stopped, "sent", attempts(1))
		r.Command("backup", r.file)

		r.REST(http.MethodPost, "/v1/transactions/"+hurried+":speed-up", "")
		for _, id := range []string{stopped, twins[1]} {
			r.REST(http.MethodPost, "/v1/transactions/"+id+":cancel", "")
		}
		r.Until(hurried, "replaced", attempts(2))
		r.Until(stopped, "replaced", attempts(2))
		r.Node.Resume()
		var before []*rig.Transaction
		for _, id := range ids {
			before = append(before, r.Until(id, "ended", rig.Ended))
		}
		r.refused("restore into an empty", "restore", r.file)
		r.lose()

		whole, err := os.ReadFile(r.file)
		rig.Must(t, err)
		for cause, text := range map[string]string{
			"cut short": string(whole[:len(whole)-4]), "not a file that txmesh backup wrote": "a,b\n",
		} {
			_, err := rig.Run(t, text, nil, "restore", "-", "--config", r.Config)
			contains(t, err, cause)
		}
		r.restoreWithoutSeals()
		r.dev.Start()
		rig.Eventually(t, "the time of one has passed", func() bool {
			return time.Since(expiring.ExpiresAt.AsTime()) > time.Second
		})
		contains(t, r.REST(http.MethodPost, "/v1/transactions/"+ids[3]+":cancel", "").Text,
			"may have been paid already")
		contains(t, r.recover(), "alpha: 2 doubtful", twins[0], twins[1], before[5].Certificate.Hash)
		for _, was := range before[:5] {
			now := r.Until(was.Id, "ended", rig.Ended)
			equal(t, "the outcome", fmt.Sprint(now.State, now.Certificate.GetHash(), len(now.Certificate.GetEvents())),
				fmt.Sprint(was.State, was.Certificate.GetHash(), len(was.Certificate.GetEvents())))
		}
		equal(t, "those listed by their time", len(r.List(listed)), 1)
		contains(t, r.REST(http.MethodPost, "/v1/transactions/"+twins[1]+":cancel", "").Text,
			"may have been paid already")

		r.Command("recover", "settle", twins[0])
		r.refused("no equal payment is left", "recover", "settle", twins[1])
		r.Command("recover", "release", twins[1])
		r.Command("chains", "resume", rig.Chain)
		r.Succeed(twins[0], twins[1], r.Submit(rig.Issue(alice, "8")))
		equal(t, "bob", r.Token.Read("balanceOf", bob), 2*demo)
	})
}

func TestCopiedFilesAreRecoveredLikeABackup(t *testing.T) {
	withBackup(t, 8, func(r restored) {
		alice := rig.Fresh()
		r.Node.Pause()
		var requests []*rig.Request
		for i := range 20 {
			requests = append(requests, rig.Issue(alice, fmt.Sprint(i+1)))
		}
		ids := r.SubmitAll(requests)
		r.Until(ids[7], "sent", attempts(1))
		r.dev.Process.Kill()
		rig.Must(t, os.CopyFS(r.file, os.DirFS(r.dev.Data)))
		r.Node.Resume()
		r.dev.Start()
		r.Succeed(ids...)
		r.refused("txmesh restore --copied", "recover")

		r.dev.Process.Kill()
		rig.Must(t, errors.Join(os.RemoveAll(r.dev.Data), os.Rename(r.file, r.dev.Data)))
		r.Command("restore", "--copied")
		contains(t, r.recover(), "alpha: 0 transactions", "alpha: 0 doubtful")
		r.Command("chains", "resume", rig.Chain)
		r.dev.Start()
		r.Succeed(append(ids, r.Submit(rig.Issue(alice, "1")))...)
		equal(t, "alice", r.Token.Read("balanceOf", alice), 211*demo)
	})
}

func TestANodeThatIsCatchingUpHidesNoPayment(t *testing.T) {
	withBackup(t, 1, func(r restored) {
		alice := rig.Fresh()
		r.Command("chains", "pause", rig.Chain)
		var ids []string
		for i := range 8 {
			ids = append(ids, r.Submit(rig.Issue(alice, fmt.Sprint(i+1))))
		}
		r.Command("backup", r.file)
		var head atomic.Uint64
		head.Store(r.Node.Head())
		r.Command("chains", "resume", rig.Chain)
		r.Succeed(ids...)
		r.lose()
		r.Command("restore", r.file)

		r.proxy.On("eth_getBlockByNumber", func(call proxy.Call, node proxy.Node) proxy.Reply {
			if string(call.Params[0]) == `"latest"` {
				call.Params[0] = proxy.JSON(hexutil.Uint64(min(head.Add(1), r.Node.Head())))
			}
			return node(call)
		})
		r.refused("a node was behind", "recover", "--fence", "2", "--set", "chains.alpha.finality=3")
		r.proxy.Heal()
		contains(t, r.Command("recover", "--fence", "2", "--set", "chains.alpha.finality=3"), "alpha: 0 transactions",
			"alpha: 0 doubtful")
		r.Command("chains", "resume", rig.Chain)
		r.dev.Start()
		r.Succeed(ids...)
		equal(t, "alice", r.Token.Read("balanceOf", alice), 36*demo)
	})
}

func TestASecondRestoreDoesNotSettleWhatWasReleased(t *testing.T) {
	withBackup(t, 16, func(r restored) {
		alice := rig.Fresh()
		restore := func() string {
			r.lose()
			r.Command("restore", r.file)
			defer r.dev.Start()
			return r.recover()
		}
		r.Command("backup", r.file)
		lost := rig.Issue(alice, "1")
		r.Succeed(r.Submit(lost))
		restore()
		twin := r.Submit(rig.Issue(alice, "1"))
		r.Command("recover", "release", twin)
		r.Command("backup", r.file)

		contains(t, restore(), "alpha: 1 doubtful", twin)
		repeat := r.Submit(lost)
		r.Command("recover", "settle", repeat)
		r.Command("recover", "release", twin)
		r.Command("chains", "resume", rig.Chain)
		r.Succeed(twin, repeat)
		equal(t, "alice", r.Token.Read("balanceOf", alice), 2*demo)
	})
}

func TestARecoveryThatIsRunAgainUsesALostKeysPaymentOnce(t *testing.T) {
	withBackup(t, 16, func(r restored) {
		alice := rig.Fresh()
		r.Command("chains", "pause", rig.Chain)
		coins := func(wei string) *rig.Request { return rig.Call(&txmeshv1.Call{To: alice.Hex(), Value: wei}) }
		ids := r.SubmitAll([]*rig.Request{coins("1"), coins("2")})
		r.Command("backup", r.file)
		r.lose()
		lostKey := rig.Fresh()
		r.Node.Fund(lostKey, rig.Ether(1))
		r.Node.Do("anvil_impersonateAccount", lostKey)
		for _, wei := range []string{"0x1", "0x2"} {
			r.Node.Mined(r.Node.Send(rig.Object{"from": lostKey, "to": alice, "value": wei}))
		}
		r.Command("restore", r.file)

		// The first run ends between the two records.
		var asked atomic.Int64
		r.proxy.On("eth_getTransactionByHash", func(call proxy.Call, node proxy.Node) proxy.Reply {
			if asked.Add(1) > 1 {
				return proxy.Result(nil)
			}
			return node(call)
		})
		command := []string{"recover", "--also", lostKey.Hex(), "--fence", "32", "--set", "chains.alpha.finality=3"}
		r.refused("no node gives the transaction", command...)
		r.proxy.Heal()
		contains(t, r.Command(command...), "alpha: 0 transactions", "alpha: 0 doubtful")
		r.Signers = append(r.Signers, lostKey)
		r.dev.Start()
		r.Succeed(ids...)
	})
}
