package intake_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/api/intake"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
)

func TestEverySpellingIsStoredInOneNormalForm(t *testing.T) {
	m := start(t)
	for normal, spellings := range map[string][]string{
		pay: {
			`'chain': ' Alpha ', 'transfer': {'token': ' demo', 'to': ' alice ', 'amount': '+012.500'}`,
			pay + `, 'speed': 'SPEED_STANDARD', 'max_retries': 3, 'metadata': {}`,
		},
		`'issue': {'token': 'DEMO', 'to': 'ALICE', 'amount': '0.5'}`: {
			`'issue': {'token': 'Demo', 'to': 'alice', 'amount': '.50'}`,
		},
		`'redeem': {'token': 'DEMO', 'from': 'ALICE', 'amount': '7'}`: {
			`'redeem': {'token': 'demo', 'from': 'alice', 'amount': '7.'}`,
		},
		`'call': {'value': '0', 'data': '0xab'}`: {`'call': {'data': '0XAB'}`, `'call': {'data': '0xab', 'access_list': []}`},
		`'call': {'value': '0', 'data': '0xab', 'access_list': [{'address': 'ALICE'}]}`: {
			`'call': {'data': '0xab', 'accessList': [{'address': ' alice', 'storageKeys': []}]}`,
		},
		`'call': {'to': 'ALICE', 'value': '1500000000', 'data': '0x'}, 'speed': 'fast', 'max_retries': 0, 'signer': 'OURS'`: {
			`'call': {'to': 'alice', 'value': '1.5 Gwei'}, 'speed': ' Fast', 'max_retries': 0, 'signer': ' OURS'`,
		},
		`'call': {'to': 'ALICE', 'value': '0', 'data': '0x42966c68` + common.Hash{31: 16}.Hex()[2:] + `'}`: {
			`'call': {'to': 'ALICE', 'function': 'burn(uint256)', 'args': [16]}`,
			`'call': {'to': 'ALICE', 'function': 'function burn(uint amount)', 'args': ['0x10']}`,
		},
	} {
		want := m.request(normal, `'speed': 'standard', 'max_retries': 3`, normal)
		for _, spelling := range append(spellings, normal) {
			given := m.request(normal, spelling)
			m.submit("shop", "a", given)
			if got := m.record(lifecycle.KeyID("shop", normal)).GetTransaction().GetRequest(); !proto.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			if !proto.Equal(given, m.request(normal, spelling)) {
				t.Errorf("the caller's request was changed to %v", given)
			}
		}
	}
	m.live(7)
}

func TestBadRequestsAreRefusedByFieldAndStoreNothing(t *testing.T) {
	m := start(t)
	for want, fields := range map[string]string{
		`chain: "gamma" is unknown; this mesh has: alpha, beta`: `'chain': 'gamma'`,
		`transfer.token: "USDC" is unknown`:                     `'transfer': {'token': 'USDC'}`,
		`transfer.to: is the zero address`:                      `'transfer': {'to': 'ZERO'}`,
		`transfer.from: is not an address`:                      `'transfer': {'from': 'bob'}`,
		`transfer.amount: is zero`:                              amount("0.0"),
		`transfer.amount: "1,000" has a comma`:                  amount("1,000"),
		`transfer.amount: "1.2345678" has 7 decimal places`:     amount("1.2345678"),
		`transfer.amount: "999`:                                 amount(strings.Repeat("9", 72)),
		`issue.to: is missing`:                                  `'issue': {'token': 'DEMO', 'amount': '1'}`,
		`redeem.amount: is missing`:                             `'redeem': {'token': 'DEMO', 'from': 'ALICE'}`,
		`redeem.from: must be the key that signs`:               `'redeem': {'token': 'SELF', 'from': 'ALICE', 'amount': '1'}`,
		`call.to: is missing, and`:                              `'call': {'value': '1'}`,
		`call.to: is missing; a function`:                       `'call': {'function': 'f()'}`,
		`call.value: "0.5" has 1 decimal`:                       `'call': {'to': 'ALICE', 'value': '0.5'}`,
		`call.data: cannot be given together`:                   `'call': {'to': 'ALICE', 'function': 'f()', 'data': '0x'}`,
		`call.data: has an odd number`:                          `'call': {'data': '0xabc'}`,
		`call.data: has 122881 bytes`: `'call': {'data': '0x` + strings.Repeat("00", 122881) +
			`'}`,
		`call.access_list[0].address: is missing`: `'call': {'to': 'ALICE', 'access_list': [{}]}`,
		`call.access_list: has 122904 bytes`: `'call': {'access_list': [{'address': 'ALICE'}], 'data': '0x` +
			strings.Repeat("00", 122880) + `'}`,
		`sequence.steps[0].call.access_list: belongs to a whole`: `'sequence': {'steps': [{'call': {'to': 'ALICE', 'access_list': [{'address': 'ALICE'}]}}]}`,
		`call.args: need call.function`:                          `'call': {'to': 'ALICE', 'args': [1]}`,
		`call.args[0]: is a fraction`:                            `'call': {'to': 'ALICE', 'function': 'f(uint)', 'args': [1.5]}`,
		`idempotency_key: is missing`:                            `'idempotency_key': ' '`,
		`idempotency_key: has 513 bytes`: `'idempotency_key': '` + strings.Repeat("k", 513) +
			`'`,
		`max_retries: is 11`: `'max_retries': 11`,
		`speed: "ludicrous"`: `'speed': 'ludicrous'`,
		`metadata: "note" is too long`: `'metadata': {'note': '` + strings.Repeat("n", 1025) +
			`'}`,
		`signer: ` + alice + ` is not a key`:    `'signer': 'ALICE'`,
		`signer: ` + betaOnly + ` is not a key`: `'signer': 'BETAONLY'`,
		`signer: ` + treasury + ` is retired`:   `'signer': 'TREASURY'`,
	} {
		m.refuses(want, m.request("k", pay, fields))
	}
	m.refuses("chain: is missing", nil)
	m.refuses("action: is missing", m.request("k"))
	newer := m.request("k", pay)
	newer.GetTransfer().ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99,
		protowire.VarintType), 1))
	m.refuses("transfer: has the unknown field number 99", newer)
	m.submit("shop", "precondition", m.request("k", pay, `'transfer': {'token': 'GONE'}`))
	m.live(0)
	// A header can carry a key that protobuf cannot store, which must not fail its whole batch.
	m.submit("shop", "invalid a", m.request("k\xff", pay), m.request("k", pay))
}

func TestTokenRequestsFixTheirFunctionAndSigner(t *testing.T) {
	m := start(t)
	for _, c := range []struct{ fields, function, pin string }{
		{`'issue': {'token': 'DEMO', 'to': 'OURS', 'amount': '12.5'}`, "mint(address,uint256)", ""},
		{`'redeem': {'token': 'DEMO', 'from': 'ALICE', 'amount': '12.5'}`, "burnFrom(address,uint256)", ""},
		{`'redeem': {'token': 'SELF', 'from': 'OURS', 'amount': '12.5'}`, "burn(uint256)", ours},
		{pay, "transfer(address,uint256)", ""},
		{`'transfer': {'from': 'OURS'}`, "transfer(address,uint256)", ours},
		{`'transfer': {'from': 'ALICE'}`, "transferFrom(address,address,uint256)", ""},
		{`'transfer': {'from': 'TREASURY'}`, "transferFrom(address,address,uint256)", ""},
		{`'transfer': {'from': 'BETAONLY'}`, "transferFrom(address,address,uint256)", ""},
		{
			`'transfer': {'from': 'OURS'}, 'chain': 'beta', 'signer': 'BETAONLY'`,
			"transferFrom(address,address,uint256)", betaOnly,
		},
	} {
		r := m.record(m.submit("shop", "a", m.request(c.fields, pay, c.fields))[0].Transaction.Id)
		if want := (&recordpb.TokenMove{
			Contract: demo, Amount: "12500000", Function: c.function,
		}); !proto.Equal(r.Token, want) || r.Pin != c.pin {
			t.Errorf("%s: got %v, signed by %q", c.fields, r.Token, r.Pin)
		}
	}
}

func TestAKeyServesOneMeaningOfOneClient(t *testing.T) {
	m := start(t)
	first := m.submit("shop", "a", m.request("k", pay))[0].Transaction
	for _, m.log.stale = range []bool{false, true} {
		for _, change := range []string{
			amount("12.51"), onBeta, `'transfer': {'to': 'OURS'}`, `'call': {'to': 'ALICE'}`, `'speed': 'fast'`,
			`'metadata': {'a': 'b'}`,
		} {
			m.submit("shop", "conflict", m.request("k", pay, change))
		}
		if again := m.submit("shop", "a", m.request("k", pay))[0].Transaction; !proto.Equal(again, first) {
			t.Errorf("a repeat gives %v, want %v", again, first)
		}
	}
	m.submit("bank", "a", m.request("k", pay, amount("1")))
	m.live(2)
}

func TestTwinsInOneBatchAreStoredOnce(t *testing.T) {
	m := start(t)
	m.submit("shop", "a a conflict invalid b",
		m.request("k", pay), m.request("k", pay, amount("12.50")), m.request("k", pay, amount("1")),
		m.request("l", pay, amount("x")), m.request("l", pay))
	m.live(2)
}

func TestOfRivalsAtOnceOneMeaningWins(t *testing.T) {
	m := start(t)
	var group sync.WaitGroup
	results := make([]intake.Result, 16)
	for i := range results {
		request := m.request("k", pay, amount(fmt.Sprint(1+i%2)))
		group.Go(func() { results[i] = m.Submit(t.Context(), "shop", request)[0] })
	}
	group.Wait()
	won := m.record(lifecycle.KeyID("shop", "k")).Transaction
	for i, result := range results {
		if winner := won.Request.GetTransfer().Amount == fmt.Sprint(1+i%2); proto.Equal(result.Transaction,
			won) != winner || fault.Is(result.Err, fault.Conflict) == winner {
			t.Errorf("request %d: got %v", i, result)
		}
	}
}

func TestAFullBacklogRefusesOnlyWhatIsNewOnItsChain(t *testing.T) {
	m := start(t)
	m.MaxBacklog = 2
	m.submit("shop", "a a b overloaded c",
		m.request("1", pay), m.request("1", pay), m.request("2", pay), m.request("3", pay), m.request("4", pay, onBeta))
	for _, m.log.stale = range []bool{false, true} {
		m.submit("shop", "a conflict overloaded", m.request("1", pay), m.request("2", pay, amount("1")),
			m.request("3", pay))
	}
	m.submit(lifecycle.MeshClient, "a", m.request("top-up", `'call': {'to': 'OURS'}, 'signer': 'TREASURY'`))
	m.live(4)
}

func TestADeadNodeIsAskedOnceAndRefusesOnlyWhatNeedsIt(t *testing.T) {
	m := start(t)
	raw := signed(t, dynamic(5))
	m.submit("shop", "a", m.request("", raw))
	m.node.down = true
	m.node.calls.Store(0)
	m.submit("shop", "unavailable unavailable unavailable unavailable a b",
		m.request("1", pay), m.request("2", pay), m.request("", signed(t, dynamic(6))),
		m.request("", signed(t, dynamic(7))),
		m.request("", raw), m.request("3", `'call': {'to': 'ALICE'}`))
	if calls := m.node.calls.Load(); calls != 2 {
		t.Errorf("%d calls, want one for the decimals and one for the head", calls)
	}
}

func TestAFailedWriteIsNoRefusalAndMayBeRepeated(t *testing.T) {
	m := start(t)
	m.submit("shop", "a", m.request("1", pay))
	m.log.unwritable = true
	m.submit("shop", "a unknown", m.request("1", pay), m.request("2", pay))
	m.log.unwritable = false
	m.submit("shop", "a b", m.request("1", pay), m.request("2", pay))
	m.live(2)
}

func TestARefusalIsNotGivenWhileAnAcceptedTwinCannotBeRuledOut(t *testing.T) {
	m := start(t)
	m.submit("shop", "a", m.request("k", pay))
	m.MaxBacklog, m.log.stale, m.log.leaderless = 1, true, true
	if err := m.Submit(t.Context(), "shop", m.request("k", pay))[0].Err; err == nil || fault.Is(err, fault.Overloaded) {
		t.Errorf("got %v", err)
	}
}

func TestARepeatIsAnsweredAfterItsTokenOrChainHasLeftTheSettings(t *testing.T) {
	m := start(t)
	m.submit("shop", "a", m.request("k", pay))
	tokens := m.Chains["alpha"].Tokens
	tokens["demo"] = tokens["DEMO"]
	for _, forget := range []func(){
		func() { delete(tokens, "DEMO") }, func() { delete(tokens, "demo") }, func() { delete(m.Chains, "alpha") },
	} {
		forget()
		m.submit("shop", "a a conflict", m.request("k", pay), m.request(" k ", pay), m.request("k", pay, amount("1")))
	}
	m.submit("shop", "invalid", m.request("new", pay))
}
