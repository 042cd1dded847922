package policy_test

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/accesslist"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/policy"
	"github.com/txmesh/txmesh/internal/core/recordpb"
)

var key, token, other = common.Address{1}, common.Address{2}, common.Address{3}

// settings has the policy p for key. P stands for its rules on alpha, and T for those of the token.
func settings(more string) (config.Signer, error) {
	cfg := config.Default()
	sets := "chains.alpha.id=1 chains.alpha.endpoints=http://127.0.0.1 signer.policies.p.keys=" + key.Hex() +
		" P.max-fee=100 P.max-value=10 P.max-value-per-day=15 T.address=" + token.Hex() +
		" T.functions=transfer(address,uint),burn(uint256) T.decimals=2 T.max-amount=1.5 T.max-amount-per-day=2 " + more
	sets = strings.ReplaceAll(strings.ReplaceAll(sets, "T.", "P.contracts.usd."), "P.",
		"signer.policies.p.chains.alpha.")
	if _, err := cfg.Override(nil, strings.Fields(sets)); err != nil {
		return config.Signer{}, err
	}
	return cfg.Signer, cfg.Check()
}

func rules(t *testing.T, signer common.Address, chain string) policy.Rules {
	s, err := settings("")
	if err != nil {
		t.Fatal(err)
	}
	return s.RulesOf(signer.Hex(), chain)
}

func tx(to *common.Address, fee, value int64, data []byte) *types.Transaction {
	return types.NewTx(&types.DynamicFeeTx{To: to, GasFeeCap: big.NewInt(fee), Value: big.NewInt(value), Data: data})
}

func transfer(amount int64) []byte {
	return slices.Concat(common.FromHex("a9059cbb"), make([]byte, 32), common.BigToHash(big.NewInt(amount)).Bytes())
}

func broken(err error) string {
	rule, _, _ := strings.Cut(strings.TrimPrefix(fmt.Sprint(err), "signer.policies.p.chains."), ":")
	return rule
}

func TestATransactionIsRefusedByTheNameOfTheRuleThatItBreaks(t *testing.T) {
	for i, c := range []struct {
		tx   *types.Transaction
		want string
	}{
		{tx(&token, 100, 0, transfer(150)), "<nil>"},
		{tx(&token, 100, 0, append(transfer(150), 1, 2)), "<nil>"},
		{tx(&other, 100, 10, nil), "<nil>"},
		{tx(&key, 110, 0, nil), "<nil>"},
		{tx(&key, 111, 0, nil), "alpha.max-fee"},
		{tx(&token, 101, 0, transfer(1)), "alpha.max-fee"},
		{tx(&other, 1, 11, nil), "alpha.max-value"},
		{tx(nil, 1, 0, []byte{1}), "alpha.deploy"},
		{tx(&other, 1, 0, transfer(1)), "alpha.contracts"},
		{tx(&other, 1, 0, nil), "alpha.contracts"},
		{tx(&key, 1, 0, []byte{1}), "alpha.contracts"},
		{tx(&token, 1, 0, nil), "alpha.contracts.usd.functions"},
		{tx(&token, 1, 0, common.FromHex("095ea7b3")), "alpha.contracts.usd.functions"},
		{tx(&token, 1, 0, transfer(256)[:67]), "alpha.contracts.usd.functions"},
		{tx(&token, 1, 0, transfer(151)), "alpha.contracts.usd.max-amount"},
	} {
		if err := rules(t, key, "alpha").Check(c.tx); broken(err) != c.want {
			t.Errorf("case %d: got %v, want %s", i, err, c.want)
		}
		if err := rules(t, other, "alpha").Check(c.tx); err != nil {
			t.Errorf("case %d, for a key with no policy: %v", i, err)
		}
	}
	if beta := rules(t, key, "beta"); broken(beta.Check(tx(&other, 1, 1, nil))) != "beta" ||
		beta.Check(tx(&key, 1, 0, nil)) != nil {
		t.Error("on another chain it must sign cancellations, and nothing else")
	}
}

func TestAnAccessListNamesOnlyWhatThePolicyListsAndNoCancellationHasOne(t *testing.T) {
	s, err := settings("P.access-list=" + token.Hex())
	if err != nil {
		t.Fatal(err)
	}
	allowed, foreign := types.AccessList{{Address: token}}, types.AccessList{{Address: token}, {Address: other}}
	for i, c := range []struct {
		to     common.Address
		data   []byte
		list   types.AccessList
		order  *recordpb.Order
		signed string
	}{
		{token, transfer(1), allowed, &recordpb.Order{}, "type 2 with 1: <nil>"},
		{token, transfer(1), allowed, &recordpb.Order{Legacy: true}, "type 1 with 1: <nil>"},
		{token, transfer(1), nil, &recordpb.Order{Legacy: true}, "type 0 with 0: <nil>"},
		{token, transfer(1), foreign, &recordpb.Order{Kind: lifecycle.Replacement}, "type 2 with 2: alpha.access-list"},
		{token, transfer(1), foreign, &recordpb.Order{Kind: lifecycle.Cancellation}, "type 2 with 0: <nil>"},
		{key, nil, foreign, &recordpb.Order{}, "type 2 with 2: alpha.access-list"},
	} {
		try := &recordpb.Try{
			Signer: key.Hex(), To: c.to.Hex(), Data: c.data, AccessList: accesslist.Encode(c.list), Order: c.order,
		}
		tx := policy.Unsigned(try, nil, 0)
		verdict := broken(s.RulesOf(key.Hex(), "alpha").Check(tx))
		if got := fmt.Sprintf("type %d with %d: %s", tx.Type(), len(tx.AccessList()), verdict); got != c.signed {
			t.Errorf("case %d: got %s, want %s", i, got, c.signed)
		}
	}
}

func TestADailyCapCountsWhatPassedAndStartsAnewAtMidnight(t *testing.T) {
	day, noon := new(recordpb.Spending), time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for i, c := range []struct {
		tx    *types.Transaction
		hours time.Duration
		want  string
	}{
		{tx(&token, 1, 0, transfer(150)), 0, "<nil>"},
		{tx(&token, 1, 10, transfer(51)), 0, "alpha.contracts.usd.max-amount-per-day"},
		{tx(&token, 1, 10, transfer(50)), 0, "<nil>"},
		{tx(&other, 1, 6, nil), 11, "alpha.max-value-per-day"},
		{tx(&other, 1, 10, nil), 12, "<nil>"},
		{tx(&other, 1, 6, nil), 11, "alpha.max-value-per-day"},
		{tx(&token, 1, 0, transfer(150)), 12, "<nil>"},
	} {
		if _, err := rules(t, key, "alpha").Spend(day, c.tx,
			noon.Add(c.hours*time.Hour)); broken(err) != c.want { //nolint:durationcheck // It counts hours.
			t.Errorf("case %d: got %v, want %s", i, err, c.want)
		}
	}
}

func TestAPolicyThatCouldNotBeKeptIsRefused(t *testing.T) {
	for more, want := range map[string]string{
		"T.functions=pause()":                    "cannot be limited",
		"T.functions=pay(string,uint256)":        "cannot be limited",
		"T.functions=mint":                       "is not a signature",
		"T.max-amount=0.001":                     "max-amount: ",
		"T.max-amount=1,000":                     "ambiguous",
		"signer.policies.q.keys=" + key.Hex():    "has the policy p already",
		"signer.policies.p.chains.beta.deploy=1": "beta: is not under chains",
		"P.contracts.eur.address=" + other.Hex() + " P.contracts.eur.max-amount=1": "eur.decimals: must be",
	} {
		if _, err := settings(more); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", more, err)
		}
	}
}
