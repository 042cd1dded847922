package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

func TestTheABIHasTheSelectorsOfTheDeployedContracts(t *testing.T) {
	got := fmt.Sprintf("%x %x", messenger().Methods["receiveCrossChainMessage"].ID, warpABI.Events["SendWarpMessage"].ID)
	if got != "ccb5f809 56600c567728a800c0aa927500f831cb451df66a7af570eb4df4dfbf4674887d" {
		t.Error(got)
	}
	got = new(teleporter).Logs().Topic.Hex()
	if got != "0x2a211ad4a59ab9d003852404f9c57c690704ee755f3c79d2c2812ad32da99df8" {
		t.Error(got)
	}
}

func FuzzATeleporterEventDecodesToWhatItHolds(f *testing.F) {
	inputs := messenger().Events["SendCrossChainMessage"].Inputs.NonIndexed()
	fee := struct {
		FeeTokenAddress common.Address
		Amount          *big.Int
	}{Amount: new(big.Int)}
	seed, err := inputs.Pack(teleporterMessage{
		MessageNonce: big.NewInt(7), RequiredGasLimit: new(big.Int).Lsh(common.Big1, 64),
		AllowedRelayerAddresses: []common.Address{{1}}, Message: []byte("hello"),
	}, fee)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed, byte(3))
	f.Add(seed, byte(1))
	f.Add(seed[:200], byte(3))
	f.Fuzz(func(t *testing.T, data []byte, topics byte) {
		p := new(teleporter)
		e, err := p.Decode([][]byte{{1}, {2}, {}}[:topics%4], data)
		if err != nil {
			return
		}
		m, _ := decodeTeleporter(data)
		again, err := inputs.Pack(m, fee)
		if err != nil || len(again) > 2*len(data) {
			t.Fatalf("%d bytes became %d: %v", len(data), len(again), err)
		}
		if m.RequiredGasLimit.Cmp(new(big.Int).SetUint64(e.Gas)) != 0 && e.Gas != 1<<64-1 {
			t.Fatalf("it asks for %s gas, which is read as %d", m.RequiredGasLimit, e.Gas)
		}
		if serial, ok := p.Serial(chain.Log{Data: data}, 1, 10); ok && m.MessageNonce.Cmp(big.NewInt(int64(serial))) != 0 {
			t.Fatalf("the nonce %s is read as %d", m.MessageNonce, serial)
		}
	})
}

func FuzzARemotesWordsAreShortAndHoldNoSecret(f *testing.F) {
	const secret = "s3cr3t-key"
	f.Add(`{"error": "bad key s3cr3t-key"}`, true)
	f.Add(`{"error": {"message": "\u00733cr3t-key\n`+strings.Repeat("x", 900)+`"}}`, false)
	f.Add(`<html>s3cr3t-key`, false)
	f.Fuzz(func(t *testing.T, body string, ok bool) {
		status := http.StatusBadGateway
		if ok {
			status = http.StatusOK
		}
		r := &remote{url: "http://127.0.0.1/" + secret, maxBytes: 1000}
		err := r.read(status, []byte(body), new(struct{}))
		if words := fmt.Sprint(err); strings.Contains(words, secret) || len(words) > 400 || (err == nil && !ok) {
			t.Fatalf("%q gives %q", body, words)
		}
	})
}

func TestURLsAreTakenWithOrWithoutTheirPaths(t *testing.T) {
	var got []string
	source := &config.Source{
		Aggregators: []string{"http://a", "http://a/key/?k=v", "http://a/aggregate-signatures/", "http://a/k%2Fy"},
		PChainAPIs:  []string{"http://p/", "https://u:p@p/key/ext/P?k=v"},
	}
	for _, service := range newSignatureServices(source).all {
		got = append(got, service.url)
	}
	endpoints := []config.Endpoint{{URL: "wss://n/ext/bc/C/ws?k=v"}, {URL: "http://n/ext/bc/C/rpc"}, {URL: "http://n/key"}}
	for _, service := range append(newQuorums(source).pChain, epochServices(endpoints)...) {
		got = append(got, service.url)
	}
	const want = "http://a/aggregate-signatures http://a/key/aggregate-signatures?k=v http://a/aggregate-signatures " +
		"http://a/k%2Fy/aggregate-signatures " +
		"http://p/ext/bc/P https://u:p@p/key/ext/P?k=v https://n/ext/bc/C/proposervm?k=v http://n/ext/bc/C/proposervm"
	if strings.Join(got, " ") != want {
		t.Error(got)
	}
}

func TestTheWarpRulesInForceAreThoseOfTheLastUpgradeThatHasCome(t *testing.T) {
	var settings chainConfig
	err := json.Unmarshal([]byte(`{"warpConfig": {"blockTimestamp": 1, "quorumNumerator": 70},
		"upgrades": {"precompileUpgrades": [{"feeManagerConfig": {}}, {"warpConfig": {"blockTimestamp": 10, "disable": true}},
		{"warpConfig": {"blockTimestamp": 11, "quorumNumerator": 80, "requirePrimaryNetworkSigners": true}}]}}`), &settings)
	got := fmt.Sprint(settings.inForce(time.Unix(9, 0)), settings.inForce(time.Unix(11, 0)), err)
	if got != "{1 70 false} {11 80 true} <nil>" {
		t.Error(got)
	}
}

func TestASettingRaisesAChainsQuorumAndNeverLowersIt(t *testing.T) {
	for _, c := range []struct {
		setting, chains uint64
		told            bool
		want            uint64
	}{
		{0, 0, true, 67}, {0, 50, true, 50}, {90, 80, true, 90}, {67, 80, true, 80}, {50, 0, true, 67},
		{50, 0, false, 50}, {0, 0, false, 67},
	} {
		if got := quorumPercent(c.setting, warpRules{QuorumNumerator: c.chains}, c.told); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestMessagesThatKeepHangingLeaveRoomForANewOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all, silent := newFetches(), errors.New("silent")
		lookAtAll := func() {
			var looks sync.WaitGroup
			for i := range maxFirstFetches {
				looks.Go(func() {
					_, _ = all.get(crypto.Keccak256Hash([]byte{byte(i)}), func() ([]byte, error) {
						time.Sleep(signTimeout)
						return nil, silent
					})
				})
			}
			looks.Wait()
		}
		lookAtAll()
		time.Sleep(signTimeout + time.Second)
		lookAtAll()

		runs := 0
		slowly := func() ([]byte, error) {
			time.Sleep(2 * fetchWait)
			runs++
			return []byte{byte(runs)}, nil
		}
		for want := range byte(2) {
			if _, err := all.get(common.Hash{}, slowly); !errors.Is(err, errFetching) {
				t.Fatalf("at first: %v", err)
			}
			time.Sleep(2 * fetchWait)
			if signed, err := all.get(common.Hash{}, slowly); err != nil || signed[0] != want+1 {
				t.Fatalf("later: %v, %v", signed, err)
			}
		}
		time.Sleep(signTimeout)
	})
}
