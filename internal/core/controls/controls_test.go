package controls_test

import (
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/internal/core/controls"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

type request = txmeshv1.SubmitTransactionRequest

var usd, executor, key, alice, bob, other = address(1), address(2), address(3), address(4), address(5), address(6)

func address(n int) string { return "0x" + strings.Repeat(fmt.Sprint(n), 40) }

func list(addresses ...string) controls.List {
	l := controls.List{}
	for _, each := range addresses {
		_ = l.Add(each)
	}
	return l
}

func rules() *controls.Rules {
	tokens := []controls.Token{{Name: "USD", Address: usd, Mint: "create(address,uint256)"}}
	return &controls.Rules{Chains: map[string]controls.Chain{"alpha": {Executor: executor, Tokens: tokens}}}
}

// record gives USD two decimals.
func record(r *request) *lifecycle.Record {
	r.Chain = "alpha"
	accepted := lifecycle.Accept("id", "shop", r, time.Time{})
	accepted.Decimals = map[string]uint32{usd: 2}
	return accepted
}

func issue(to string, whole int64) *lifecycle.Record {
	action := &txmeshv1.Issue{Token: "USD", To: to, Amount: fmt.Sprint(whole)}
	r := record(&request{Action: &txmeshv1.SubmitTransactionRequest_Issue{Issue: action}})
	r.Token = &recordpb.TokenMove{Contract: usd, Amount: fmt.Sprint(100 * whole), Function: "create(address,uint256)"}
	return r
}

func redeem(from string) *lifecycle.Record {
	action := &txmeshv1.Redeem{Token: "USD", From: from, Amount: "1"}
	return record(&request{Action: &txmeshv1.SubmitTransactionRequest_Redeem{Redeem: action}})
}

func call(to, wei string, data []byte) *lifecycle.Record {
	action := &txmeshv1.Call{To: to, Value: wei, Data: hexutil.Encode(data)}
	return record(&request{Action: &txmeshv1.SubmitTransactionRequest_Call{Call: action}})
}

func calldata(signature string, whole int64, parties ...string) []byte {
	data := crypto.Keccak256([]byte(signature))[:4]
	for _, party := range parties {
		data = append(data, common.HexToHash(party).Bytes()...)
	}
	return append(data, common.BigToHash(big.NewInt(100*whole)).Bytes()...)
}

// split is a sequence of an issue and a call, which together pay so many whole tokens.
func split(to string, whole int64) *lifecycle.Record {
	first, second := issue(to, 1), call(usd, "0", calldata("transfer(address,uint256)", whole-1, to))
	steps := []*txmeshv1.SequenceStep{
		{Action: &txmeshv1.SequenceStep_Issue{Issue: first.Transaction.Request.GetIssue()}},
		{Action: &txmeshv1.SequenceStep_Call{Call: second.Transaction.Request.GetCall()}},
	}
	r := record(&request{Action: &txmeshv1.SubmitTransactionRequest_Sequence{Sequence: &txmeshv1.Sequence{Steps: steps}}})
	r.Sequence = &recordpb.Sequence{Executor: executor, Moves: []*recordpb.TokenMove{first.Token, {}}}
	return r
}

// ways has each way to let an address have some whole tokens.
func ways(to string, whole int64) map[string]*lifecycle.Record {
	all := map[string]*lifecycle.Record{
		"an action":          issue(to, whole),
		"a sequence":         split(to, whole),
		"the executor":       call(executor, "0", token.Payload(split(to, whole)).Data),
		"transferFrom":       call(usd, "0", calldata("transferFrom(address,address,uint256)", whole, other, to)),
		"bytes at its end":   call(usd, "0", append(calldata("transfer(address,uint256)", whole, to), 1, 2)),
		"dirt in an address": call(usd, "0", calldata("transfer(address,uint256)", whole, "0xff"+to[2:])),
	}
	for _, name := range []string{"create", "mint", "transfer", "approve", "increaseAllowance"} {
		all[name] = call(usd, "0", calldata(name+"(address,uint256)", whole, to))
	}
	return all
}

func check(r *controls.Rules, record *lifecycle.Record) string {
	return fmt.Sprint(r.Check(record, r.EffectOf(record, key)))
}

func want(t *testing.T, what string, got any, words string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), words) {
		t.Errorf("%s: got %v, want %s", what, got, words)
	}
}

func TestEveryWayToAnEffectMeetsTheSameControls(t *testing.T) {
	ten := decimal.NewFromInt(10)
	denying, allowing, limiting, approving := rules(), rules(), rules(), rules()
	denying.Deny = list(bob)
	allowing.Clients = map[string]controls.Client{"shop": {Allow: list(alice)}}
	limiting.Clients = map[string]controls.Client{"shop": {Tokens: map[string]controls.Limit{"usd": {&ten, &ten}}}}
	approving.Approvals = []controls.ApprovalRule{{Name: "large", Token: "USD", Above: ten, Approvers: 2}}
	for name, r := range ways(alice, 10) {
		want(t, name, check(denying, r)+check(allowing, r)+check(limiting, r), "<nil><nil><nil>")
		want(t, name, limiting.Charges(r, limiting.EffectOf(r, key))[0].Amount, "10")
		want(t, name, approving.Need(r, approving.EffectOf(r, key), nil).Approvers, "0")
	}
	for name, r := range ways(bob, 11) {
		want(t, name, check(denying, r), "controls.deny: has "+bob)
		want(t, name, check(allowing, r), "controls.clients.shop.allow: does not have "+bob)
		want(t, name, check(limiting, r), "max-amount: it moves 11, and the limit is 10")
		want(t, name, approving.Need(r, approving.EffectOf(r, key), nil).Approvers, "2")
	}
	for name, r := range map[string]*lifecycle.Record{
		"an unknown function":          call(usd, "0", calldata("airdrop(address,uint256)", 1, alice)),
		"the executor in another form": call(executor, "0", append(token.Payload(split(alice, 2)).Data, 0)),
	} {
		want(t, name, check(limiting, r), "controls.clients.shop.tokens")
		want(t, name, approving.Need(r, approving.EffectOf(r, key), nil).Approvers, "2")
	}
	want(t, "coins", check(limiting, call(alice, "1", nil)), "tokens: does not have coin")
	want(t, "another contract", check(limiting, call(other, "0", []byte{1})), "only the contracts under allow")
}

func TestTheDenyListCoversEachPartyAndNeverStandsInTheWayOfUndoing(t *testing.T) {
	r := rules()
	r.Deny = list(bob)
	want(t, "a holder", check(r, redeem(bob)), bob)
	want(t, "coins", check(r, call(bob, "1", nil)), bob)
	want(t, "packed calldata", check(r, call(other, "0", append([]byte{7}, common.FromHex(bob)...))), bob)
	linked, filler := redeem(bob), call(bob, "0", nil)
	linked.Transaction.ParentId, filler.Filler = "parent", true
	for name, record := range map[string]*lifecycle.Record{
		"a linked burn":     linked,
		"a filler":          filler,
		"a revoked spender": call(usd, "0", calldata("approve(address,uint256)", 0, bob)),
		"a blacklisting":    call(usd, "0", calldata("blacklist(address)", 0, bob)[:36]),
	} {
		want(t, name, check(r, record), "<nil>")
	}
}

func TestAClientSpendsOnlyFromItsAccounts(t *testing.T) {
	r := rules()
	r.Clients = map[string]controls.Client{"shop": {From: list(alice)}}
	want(t, "its own", check(r, redeem(alice))+check(r, issue(bob, 1)), "<nil><nil>")
	want(t, "the shared wallet", check(r, redeem(key)), "from: does not have "+key)
	want(t, "by a call", check(r, call(usd, "0", calldata("burn(uint256)", 1))), "from: does not have "+key)
	want(t, "its coins", check(r, call(bob, "1", nil)), "from: does not have "+key)
	want(t, "another's", check(r, call(usd, "0", calldata("burnFrom(address,uint256)", 1, bob))), bob)
}

func TestACallThatMovesNoTokenIsStillACall(t *testing.T) {
	for _, data := range [][]byte{calldata("pause()", 0)[:4], calldata("blacklist(address)", 0, bob)[:36]} {
		r, harmless := rules(), call(usd, "0", data)
		for words, client := range map[string]controls.Client{
			"allow: does not have " + usd:    {Allow: list(alice)},
			"from: does not have " + key:     {From: list(alice)},
			"only the contracts under allow": {Tokens: map[string]controls.Limit{"USD": {}}},
			"<nil>":                          {Allow: list(usd), From: list(key), Tokens: map[string]controls.Limit{}},
		} {
			r.Clients = map[string]controls.Client{"shop": client}
			want(t, "its client", check(r, harmless), words)
		}
		r.Approvals = []controls.ApprovalRule{{Name: "any", Token: "USD", Approvers: 1}}
		want(t, "approvers", r.Need(harmless, r.EffectOf(harmless, key), nil).Approvers, "0")
		want(t, "what they are shown", r.EffectOf(harmless, key).Describe(), "call "+usd)
	}
}

func TestApprovalsCountOncePerClientAndNeverTheSubmitters(t *testing.T) {
	r := issue(alice, 1)
	r.Transaction.Approval = &txmeshv1.Approval{
		Approvals: []*txmeshv1.Vote{{Client: "shop"}, {Client: "risk"}, {Client: "risk"}, {Client: "legal"}},
	}
	want(t, "approvals", len(controls.Approvals(r, nil)), "2")
}

func TestAListIsReadAsPeopleSaveItOrRefused(t *testing.T) {
	mixed := common.HexToAddress("0x8ba1f109551bd432803012645ac136ddd64dba72").Hex()
	for _, text := range []string{
		"%s\n%s\n", "%s\r\n\r\n%s", "%s\r%s\r", "%s, %s", "Sanctions\n\nAddress;Name\n%s;One\n;\n\"%s\";Two\n",
		"# " + bob + "\n %s # not " + bob + "\n\t%s\u00a0\n",
		"%s\t# was " + bob + "\n%s,\"# was " + bob + "\"", "Wallet #3,%s\n%s #4\n",
	} {
		for _, spelling := range []string{mixed, strings.ToLower(mixed), strings.ToUpper(mixed)} {
			l := controls.List{}
			err := l.Read(fmt.Sprintf(text, alice, spelling))
			want(t, text, fmt.Sprint(err, len(l), l.Has(alice), l.Has(mixed)), "<nil> 2 true true")
		}
	}
	for text, words := range map[string]string{
		alice + "\n" + bob[:41]:                      "line 2",
		alice + "\n" + bob + "5":                     "line 2",
		alice + "\n4.87E+47":                         "line 2 has no address",
		strings.Replace(mixed, "bD", "bd", 1) + "\n": "line 1",
		alice + " #was " + bob:                       "line 1 has an address after #",
		"Wallet # 3," + alice + "\n" + bob:           "line 1 has an address after #",
		"<html>Not found</html>":                     "has text, and no address",
	} {
		want(t, text, controls.List{}.Read(text), words)
	}
	want(t, "a payer's column", controls.List{}.ReadColumn("ours,theirs\n"+alice+","+bob), "line 2 has two addresses")
	want(t, "a link", controls.List{}.ReadColumn(mixed+",https://scan.test/"+strings.ToLower(mixed)), "<nil>")
}

func FuzzCalldata(f *testing.F) {
	for _, r := range ways(bob, 11) {
		f.Add(token.Payload(r).Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, to := range []string{usd, executor, other, ""} {
			for _, move := range rules().EffectOf(call(to, "0", data), key).Moves {
				if move.Amount.IsNegative() || len(move.Names) == 0 {
					t.Fatalf("%+v", move)
				}
			}
		}
	})
}
