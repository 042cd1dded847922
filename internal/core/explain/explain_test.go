package explain_test

import (
	"math/big"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/explain"
	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

type (
	record    = lifecycle.Record
	situation = explain.Situation
)

var start = time.Unix(1_700_000_000, 0)

// queued returns a new issue of 100 DEMO, after some changes.
func queued(changes ...func(*record)) *record {
	issue := &txmeshv1.Issue{Token: "DEMO", To: "0xb0b", Amount: "100"}
	request := &txmeshv1.SubmitTransactionRequest{
		Chain:  "alpha",
		Action: &txmeshv1.SubmitTransactionRequest_Issue{Issue: issue},
	}
	r := lifecycle.Accept("id", "shop", request, start)
	for _, change := range changes {
		change(r)
	}
	return r
}

// sent offers 30 wei with a tip of 2 at nonce 7, since block 100.
func sent(r *record) {
	r.Tries = 1
	r.Try = &recordpb.Try{Signer: "0x5", Nonce: new(uint64(7)), Signed: []byte{1}}
	r.Transaction.State = lifecycle.Pending
	r.Transaction.Attempts = []*txmeshv1.Attempt{{
		Try: 1, Nonce: 7, Hash: "0xaa", MaxFeePerGas: "30", MaxPriorityFeePerGas: "2",
		SentAt: timestamppb.New(start), SentAtBlock: 100,
	}}
}

func mined(r *record) {
	sent(r)
	r.Transaction.State = lifecycle.Mined
	r.Try.Inclusion = &recordpb.Inclusion{Certificate: &txmeshv1.Certificate{Hash: "0xaa", BlockNumber: 101, Status: 1}}
}

func member(r *record) {
	r.Transaction.State = lifecycle.Pending
	r.Membership = &recordpb.Membership{PackId: "pack"}
}

// at is a chain that has been read, on which the slow part of the market tips so much.
func at(head uint64, tip int64) situation {
	tips := [3]*big.Int{big.NewInt(tip), big.NewInt(tip), big.NewInt(tip)}
	return situation{
		Head: head, Market: &fees.Market{Base: big.NewInt(10), Tips: tips}, Rules: lifecycle.Rules{AfterBlocks: 80},
	}
}

func TestWhateverStandsStillHasACodeAndAReason(t *testing.T) {
	inPack, behind := at(143, 9), at(143, 9)
	inPack.Pack = queued(sent)
	behind.Front = &explain.Front{Nonce: 6, Record: queued(sent)}
	unsigned := func(r *record) { r.Try = &recordpb.Try{Order: new(recordpb.Order)} }
	for _, c := range []struct {
		record      *record
		around      situation
		code, words string
		routine     bool
	}{
		{queued(), situation{Backlog: 9}, "SERVICE", "orchestrator to simulate and price it, as one of 9", false},
		{queued(), situation{Stops: lifecycle.ChainHalted | lifecycle.ChainPaused}, "HALTED", "alpha is halted", false},
		{queued(), situation{Stops: lifecycle.ChainRestored}, "RESTORED", "from a backup", false},
		{queued(), situation{ArchiveDown: true}, "ARCHIVE_DOWN", "the archive", false},
		{queued(), situation{KeyFault: "sealed"}, "KEY_UNAVAILABLE", "sealed", false},
		{queued(), situation{Outage: "refused"}, "NODE_DOWN", "no endpoint of alpha answers", false},
		{queued(), behind, "LANE_FULL", "nonce 6 is outbid", false},
		{queued(), situation{Pack: queued(unsigned)}, "SERVICE", "the signer", false},
		{queued(unsigned), situation{}, "SERVICE", "the signer", false},
		{queued(sent), situation{Stops: lifecycle.KeyPaused}, "PAUSED", "the key is paused", false},
		{queued(sent), at(101, 1), "UNMINED", "it has waited 1 block, and offers", true},
		{queued(sent), at(143, 9), "OUTBID", "it is replaced at block 181", false},
		{queued(sent), at(200, 1), "UNMINED", "was due at block 181", false},
		{queued(sent), behind, "BEHIND_NONCE", "43 blocks behind another nonce: nonce 6", false},
		{queued(sent), situation{Front: &explain.Front{Nonce: 6}}, "NONCE_GAP", "nonce 6", false},
		{queued(sent, func(r *record) { r.Ledger = true }), situation{}, "UNMINED", "the ledger has taken it", true},
		{queued(mined), situation{Stops: lifecycle.ChainPaused}, "FINALITY", "block 101", true},
		{queued(member), inPack, "OUTBID", "43 blocks", false},
		{queued(member), situation{}, "UNMINED", "its pack", true},
	} {
		c.around.Still, c.around.Now = true, start.Add(time.Minute)
		hold, words := explain.Hold(c.record, c.around)
		if hold.GetCode() != c.code || hold.GetRoutine() != c.routine || !strings.Contains(words, c.words) {
			t.Errorf("got {%v} and %q, want %s, routine %t and %q", hold, words, c.code, c.routine, c.words)
		}
	}
	if hold, words := explain.Hold(queued(sent), situation{}); hold != nil || words != "" {
		t.Errorf("one that moves has {%v} and %q", hold, words)
	}
}

func TestEveryStoredHoldHasACodeOfItsOwn(t *testing.T) {
	seen := map[string]bool{explain.Service: true, explain.Bank: true}
	for number, name := range recordpb.Hold_name {
		if number == 0 {
			continue
		}
		r := queued(func(r *record) { r.Hold, r.Transaction.HeldBy = recordpb.Hold(number), "why" })
		hold, words := explain.Hold(r, situation{})
		if seen[hold.Code] || words != "why" {
			t.Errorf("%s has the code %s and the words %q", name, hold.Code, words)
		}
		seen[hold.Code] = true
	}
}

func TestTheOutcomeFollowsTheDollars(t *testing.T) {
	debited := func(state txmeshv1.State, returnCode string) func(*record) {
		return func(r *record) {
			r.Transaction.State = state
			r.Transaction.Bank = &txmeshv1.BankLeg{ReturnCode: returnCode}
			r.Leg = &recordpb.Leg{Cents: 10000, Main: &recordpb.Entry{Settled: true, ReturnCode: returnCode}}
		}
	}
	returned := debited(lifecycle.Succeeded, "R10")
	short := func(amount string) func(*record) {
		return func(r *record) { r.Leg.Undone, r.Transaction.Bank.Shortfall = true, amount }
	}
	refunded := func(r *record) { r.Leg.Refund = &recordpb.Entry{Settled: true} }
	unconfirmed := func(r *record) {
		r.Transaction.Failure = &txmeshv1.Failure{Reason: lifecycle.ReasonEffectUnconfirmed}
	}
	for _, c := range []struct {
		record              *record
		code, undone, words string
	}{
		{queued(), "UNDER_WAY", "", "Nothing moved so far."},
		{queued(mined), "UNDER_WAY", "", "not final yet"},
		{queued(debited(lifecycle.Succeeded, "")), "MOVED", "", "the customer was debited $100.00."},
		{queued(debited(lifecycle.Failed, "R01")), "NOT_MOVED", "", "came back (R01)"},
		{queued(debited(lifecycle.Failed, ""), unconfirmed), "UNKNOWN", "", "Tokens may have moved"},
		{queued(debited(lifecycle.Cancelled, "")), "REFUND_DUE", "", "the refund has not settled"},
		{queued(debited(lifecycle.Cancelled, ""), refunded), "REFUNDED", "", "has been refunded"},
		{queued(returned), "UNDOING", "PENDING", "not burnt yet"},
		{queued(returned, short("")), "UNDONE", "WHOLE", "the tokens were burnt"},
		{queued(returned, short("45.001")), "SHORTFALL", "PART", "$45.001 is short"},
		{queued(returned, short("100")), "SHORTFALL", "NONE", "could not be burnt, so $100.00 is short"},
	} {
		before := proto.CloneOf(c.record)
		tx := explain.Transaction(c.record, situation{}, nil)
		worded := strings.Contains(tx.Outcome.Summary, c.words)
		if tx.Outcome.Code != c.code || tx.Bank.GetUndone() != c.undone || !worded {
			t.Errorf("got {%v} and %q, want %s, %q and %q", tx.Outcome, tx.Bank.GetUndone(), c.code, c.words, c.undone)
		}
		if !proto.Equal(before, c.record) {
			t.Errorf("explaining it as %s has changed the record", c.code)
		}
	}
}

func TestTheOutcomeClaimsNoMoreThanIsKnown(t *testing.T) {
	funded := func(r *record) { r.Transaction.Bank, r.Leg = new(txmeshv1.BankLeg), &recordpb.Leg{Cents: 10000} }
	doubted := func(r *record) { lifecycle.Doubt(r, "it equals a payment", start) }
	ended := func(state txmeshv1.State, reason string) func(*record) {
		return func(r *record) {
			r.Transaction.State, r.Transaction.Failure = state, &txmeshv1.Failure{Reason: reason}
		}
	}
	call := func(r *record) {
		r.Transaction.Request.Action = &txmeshv1.SubmitTransactionRequest_Call{Call: &txmeshv1.Call{To: "0xb0b"}}
	}
	raw := func(r *record) {
		r.Transaction.Request.Action = &txmeshv1.SubmitTransactionRequest_Raw{Raw: new(txmeshv1.Raw)}
	}
	for _, c := range []struct {
		record       *record
		stops        lifecycle.Stops
		code, ending string
	}{
		{queued(), lifecycle.ChainRestored, "UNKNOWN", "do not submit it again."},
		{queued(funded), lifecycle.ChainRestored, "UNKNOWN", "do not submit it again."},
		{queued(funded, doubted), 0, "UNKNOWN", "do not submit it again."},
		{queued(ended(lifecycle.Succeeded, "")), lifecycle.ChainRestored, "MOVED", "was issued to 0xb0b."},
		{queued(funded), 0, "UNDER_WAY", "not debited yet."},
		{queued(funded, ended(lifecycle.Cancelled, lifecycle.ReasonCancelled)), 0, "NOT_MOVED", "not debited."},
		{queued(funded, ended(lifecycle.Failed, lifecycle.ReasonEffectUnconfirmed)), 0, "UNKNOWN", "go out again."},
		{queued(raw, ended(lifecycle.Failed, lifecycle.ReasonDisplaced)), 0, "NOT_MOVED", "made the same payment."},
		{queued(call, ended(lifecycle.Succeeded, "")), 0, "CALLED", "whether tokens moved."},
	} {
		got := explain.Transaction(c.record, situation{Stops: c.stops}, nil).Outcome
		if got.Code != c.code || !strings.HasSuffix(got.Summary, c.ending) {
			t.Errorf("got {%v}, want %s and %q", got, c.code, c.ending)
		}
	}
}

func TestAClientsSignatureDoesNotHideAKnownFunction(t *testing.T) {
	decoder, err := calldata.NewDecoder(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	// Both this signature and transfer(address,uint256) have the selector 0xa9059cbb.
	const harmless = "many_msg_babbage(bytes1)"
	r := queued(func(r *record) {
		call := &txmeshv1.Call{To: "0xb0b", Data: "0xa9059cbb"}
		r.Transaction.Request.Action = &txmeshv1.SubmitTransactionRequest_Call{Call: call}
		r.Functions = []string{harmless}
	})
	for want, known := range map[string]*calldata.Decoder{harmless: nil, "transfer(address,uint256)": decoder} {
		if got := explain.Transaction(r, situation{}, known).Calls[0].Function; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
