package warp_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/internal/core/warp"
)

// sample is a message that avalanchego 1.14.2 signed, as the third of four validators, and with nearly all the stake.
type sample struct {
	ID               warp.ID
	Sender           common.Address
	Unsigned, Signed hexutil.Bytes
	Validators       []struct {
		PublicKey hexutil.Bytes
		Weight    uint64 `json:",string"`
	}
	message warp.Message
	stakes  []warp.Stake
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t testing.TB) (s sample) {
	text, err := os.ReadFile("testdata/avalanchego.json")
	must(t, err)
	must(t, json.Unmarshal(text, &s))
	s.message, err = warp.Parse(s.Unsigned)
	must(t, err)
	for _, v := range s.Validators {
		s.stakes = append(s.stakes, warp.Stake{PublicKey: v.PublicKey, Weight: v.Weight})
	}
	slices.SortFunc(s.stakes, func(a, b warp.Stake) int { return int(b.Weight) - int(a.Weight) })
	return s
}

func TestANodesSignatureCountsOnlyWithItsValidatorsAndTheQuorum(t *testing.T) {
	s := load(t)
	if s.message.ID() != s.ID || s.message.Sender != s.Sender || string(s.message.Payload) != "hello" {
		t.Fatalf("got %+v", s.message)
	}
	withBits := func(bits ...byte) []byte {
		return slices.Concat(s.Unsigned, []byte{0, 0, 0, 0, 0, 0, 0, byte(len(bits))}, bits, s.Signed[len(s.Signed)-96:])
	}
	signer := s.stakes[0]
	for i, c := range []struct {
		signed  []byte
		stakes  []warp.Stake
		percent uint64
		want    string
	}{
		{s.Signed, s.stakes, 99, "<nil>"},
		{withBits(0b100), s.stakes, 67, "<nil>"},
		{s.Signed, s.stakes, 100, "99% of the stake"},
		{s.Signed, append(slices.Clone(s.stakes), warp.Stake{Weight: signer.Weight}), 67, "49% of the stake"},
		{s.Signed, append(slices.Clone(s.stakes), warp.Stake{Weight: signer.Weight / 2}, signer), 67, "<nil>"},
		{s.Signed, s.stakes[:1], 67, "not the current validators'"},
		{withBits(0b110), s.stakes, 67, "not the current validators'"},
		{withBits(), s.stakes, 67, "0% of the stake"},
		{withBits(0, 0b100), s.stakes, 67, "malformed"},
		{append(slices.Clone(s.Signed), 0), s.stakes, 67, "malformed"},
		{bytes.Replace(s.Signed, []byte("hello"), []byte("hallo"), 1), s.stakes, 67, "another message"},
	} {
		validators, err := warp.NewValidators(c.stakes)
		must(t, err)
		if err := validators.Verify(s.message, c.signed, c.percent); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("case %d: got %v, want %s", i, err, c.want)
		}
	}
}

func FuzzOnlyTheSignersOwnBytesVerify(f *testing.F) {
	s := load(f)
	validators, err := warp.NewValidators(s.stakes)
	must(f, err)
	f.Add([]byte(s.Signed[len(s.Unsigned):]))
	f.Fuzz(func(t *testing.T, signature []byte) {
		signed := slices.Concat(s.Unsigned, signature)
		if valid := validators.Verify(s.message, signed, 67) == nil; valid != bytes.Equal(signed, s.Signed) {
			t.Fatalf("%x is valid: %t", signature, valid)
		}
	})
}

func FuzzAMessageIsReadWholeAndFitsAnAccessList(f *testing.F) {
	f.Add([]byte(load(f).Unsigned))
	f.Add(make([]byte, 31))
	f.Add(make([]byte, 32))
	f.Fuzz(func(t *testing.T, data []byte) {
		const header = 76
		if m, err := warp.Parse(data); err == nil && !bytes.Equal(m.Payload, data[header:]) {
			t.Fatalf("%x has the payload %x", data, m.Payload)
		}
		var joined []byte
		for _, key := range warp.AccessList(data)[0].StorageKeys {
			joined = append(joined, key[:]...)
		}
		trimmed := bytes.TrimRight(joined, "\x00")
		if !bytes.Equal(trimmed, slices.Concat(data, []byte{0xff})) || len(joined)-len(trimmed) >= 32 {
			t.Fatalf("%x became %x", data, joined)
		}
	})
}

const cChain = "2q9e4r6Mu3U68nU1fYjgbR6JvwrRx36CohpAX5UQxse55x1Q5"

func TestAnIDIsReadInBothForms(t *testing.T) {
	for text, want := range map[string]string{
		" " + cChain: cChain,
		"0x0427d4b22a2a78bcddd456742caf91b56badbff985ee19aef14573e7343fd652": cChain,
		common.Hash{}.Hex(): "11111111111111111111111111111111LpoYY",
	} {
		if id, err := warp.ParseID(text); err != nil || id.String() != want {
			t.Errorf("%s: got %s, %v", text, id, err)
		}
	}
}

func FuzzAnIDHasOneSpellingInCB58(f *testing.F) {
	f.Add(cChain)
	f.Add("1" + cChain)
	f.Add("11111111111111111111111111111111LpoYY")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.TrimSpace(text)
		id, err := warp.ParseID(text)
		if err == nil && id.String() != text && !strings.EqualFold(common.Hash(id).Hex(), text) {
			t.Fatalf("%q is read as %s", text, id)
		}
		var other warp.ID
		copy(other[:], text)
		if again, err := warp.ParseID(other.String()); err != nil || again != other {
			t.Fatalf("%s is read as %s, %v", other, again, err)
		}
	})
}
