package fees_test

import (
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/core/fees"
)

const gwei = 1e9

// calm has a base fee of 10 gwei, and tips of 1.5.
var calm = fees.Market{Base: big.NewInt(10 * gwei), Tips: fees.SpreadTips(big.NewInt(1.5 * gwei))}

func TestTheTipThatARefusalShows(t *testing.T) {
	for _, c := range []struct {
		words     string
		tip       int64
		suggested []*big.Int
		want      string
	}{
		{words: "transaction gas price below minimum: gas tip cap 2000000000, minimum needed 25000000000", want: "25000000000"},
		{words: "transaction priority fee below minimum required priority fee 3000000000", want: "3000000000"},
		{words: "FeeTooLow, EffectivePriorityFeePerGas too low 2000000000 < 5000000000, BaseFee: 30", want: "5000000000"},
		{words: "underpriced: have gas fee cap (22000000000) < pool minimum fee cap (25000000000)", want: "15000000000"},
		{words: "It does not satisfy your node's minimal gas price (minimal: 40000000000, got: 5)", want: "30000000000"},
		{words: "the tip must be at least 7.5 gwei", want: "7500000000"},
		{words: "underpriced", suggested: []*big.Int{big.NewInt(30 * gwei), big.NewInt(26 * gwei), big.NewInt(1)}, want: "26000000000"},
		{words: "gas tip cap too low, minimum needed 1", want: "4000000000"},
		{words: "gas prices too low, got: 5aevmos required: 420000000000000aevmos: insufficient fee", want: "10000000001"},
		{words: "fee too low, required 420000000000000", want: "4000000000"},
		{words: "underpriced", want: "4000000000"},
		{words: "underpriced", tip: 100 * gwei, want: "125000000000"},
		{words: "underpriced", tip: 125 * gwei, want: "<nil>"},
		{words: "underpriced", tip: gwei, want: "<nil>"},
		{words: "max fee per gas less than block base fee", want: "<nil>"},
	} {
		if c.tip == 0 {
			c.tip = 2 * gwei
		}
		refusal := fees.Underbid{Offer: offer(20*gwei+c.tip, c.tip), Gas: 21_000, Words: c.words, Suggested: c.suggested}
		if got := fmt.Sprint(calm.WantedTip(refusal, big.NewInt(500*gwei))); got != c.want {
			t.Errorf("%q at %d: got %s, want %s", c.words, c.tip, got, c.want)
		}
	}
}

func TestAFloorDecaysAndHoldsLongerOnceItIsConfirmed(t *testing.T) {
	start := time.Unix(1_700_000_000, 0)
	at := func(minutes int) time.Time { return start.Add(time.Duration(minutes) * time.Minute) }
	first := fees.Floor{}.Raised(big.NewInt(1<<20), start)
	again := first.Raised(big.NewInt(1<<20), at(1))
	afresh := first.Raised(big.NewInt(1<<20), at(60))
	got := fmt.Sprint(first.At(at(-1)), first.At(at(0)), first.At(at(2)), first.At(at(12)), again.At(at(2)),
		again.At(at(3)), afresh.At(at(61)))
	if want := "1048576 1048576 262144 0 1048576 524288 524288"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAFloorRaisesEverySpeedAndEndsFreeGas(t *testing.T) {
	free := fees.Market{Base: new(big.Int), Tips: fees.SpreadTips(new(big.Int)), Free: true}
	floor := big.NewInt(25)
	raised := free.Above(floor)
	got := fmt.Sprint(show(free.Price(fees.Fast)), " ", show(raised.Price(fees.Slow)), " ", raised.Least())
	if got != "0/0 25/25 25" {
		t.Errorf("got %s", got)
	}
}

func TestTheLimitOnATotalFee(t *testing.T) {
	const milli = 1e15
	for _, c := range []struct {
		words                 string
		refused, needed, want int64
	}{
		{"tx fee (1.55 ether) exceeds the configured cap (1.00 ether)", 1550, 780, 1000},
		{"tx fee (0.30 FLR) exceeds the configured cap (0.25 FLR)", 300, 280, 250},
		{"tx fee (0.25 ether) exceeds the configured cap (0.25 ether)", 248, 100, 186},
		{"Transaction fee cap exceeded", 1550, 780, 1000},
		{"Transaction fee cap exceeded", 1000, 500, 750},
		{"Transaction fee cap exceeded", 1000, 900, 900},
		{"Transaction fee cap exceeded", 900, 900, 675},
	} {
		got := fees.TotalLimit(c.words, big.NewInt(c.refused*milli), big.NewInt(c.needed*milli))
		if got.Int64() != c.want*milli {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

// Whatever a node says, a floor is above the tip that it refused, and a limit below the total.
func FuzzRefusal(f *testing.F) {
	f.Add("gas tip cap 1, minimum needed 25000000000")
	f.Add("tx fee (1.55 ether) exceeds the configured cap (1.00 ether)")
	f.Add("min 09.5gwei < 0x10")
	f.Fuzz(func(t *testing.T, words string) {
		refused := offer(22*gwei, 2*gwei)
		tip := calm.WantedTip(fees.Underbid{Offer: refused, Words: words}, big.NewInt(500*gwei))
		if tip != nil && tip.Cmp(refused.Tip) <= 0 {
			t.Errorf("the floor is %v", tip)
		}
		limit := fees.TotalLimit(words, big.NewInt(2e18), big.NewInt(1e17))
		if limit.Sign() <= 0 || limit.Cmp(big.NewInt(2e18)) >= 0 {
			t.Errorf("the limit is %v", limit)
		}
	})
}
