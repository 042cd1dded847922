package calldata_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/txmesh/txmesh/internal/core/calldata"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const shopABI = `[
{"type": "error", "name": "Closed", "inputs": []},
{"type": "error", "name": "Bad", "inputs": [{"name": "", "type": "int16"}, {"name": "order", "type": "tuple", "components": [
	{"name": "item_id", "type": "bytes2"}, {"name": "sizes", "type": "uint256[]"}]}]},
{"type": "error", "name": "Grid", "inputs": [{"name": "rows", "type": "string[][]"}]},
{"type": "event", "name": "Grid", "inputs": [{"name": "rows", "type": "string[][]"}]},
{"type": "event", "name": "Noted", "inputs": [
	{"name": "tag", "type": "string", "indexed": true}, {"name": "note", "type": "string"}, {"name": "paid", "type": "bool", "indexed": true}]},
{"type": "event", "name": "Transfer", "inputs": [
	{"name": "from", "type": "address", "indexed": true}, {"name": "to", "type": "address", "indexed": true}, {"name": "id", "type": "uint256", "indexed": true}]}
]`

func load(t rapid.TB, dir, text string) (*calldata.Decoder, error) {
	file := filepath.Join(dir, "abi.json")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return calldata.NewDecoder([]string{file}, os.ReadFile)
}

func decoder(t rapid.TB, dir, text string) *calldata.Decoder {
	d, err := load(t, dir, text)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func words(numbers ...int) (data []byte) {
	for _, n := range numbers {
		data = append(data, common.HexToHash(hexutil.EncodeUint64(uint64(n))).Bytes()...)
	}
	return data
}

func packed(text string) []byte {
	return append(words(32, len(text)), common.RightPadBytes([]byte(text), (len(text)+31)/32*32)...)
}

func topic(signature string) common.Hash { return crypto.Keccak256Hash([]byte(signature)) }

func TestABIFilesAreBareOrArtifacts(t *testing.T) {
	for _, text := range []string{shopABI, `{"abi": ` + shopABI + `, "bytecode": "0x"}`, "\ufeff" + shopABI} {
		if got := decoder(t, t.TempDir(), text).Revert(selector("Closed()")).GetDetail(); got != "Closed()" {
			t.Errorf("%.20q: got %q", text, got)
		}
	}
	for _, text := range []string{
		"", "{}", "null", shopABI[:100], `[{"type": "error", "name": "E", "inputs": [{"type": "money"}]}]`,
	} {
		if _, err := load(t, t.TempDir(), text); err == nil || !strings.HasPrefix(err.Error(), "abis[0]: ") {
			t.Errorf("%.20q: got %v", text, err)
		}
	}
}

func TestRevertsAreWorded(t *testing.T) {
	d := decoder(t, t.TempDir(), shopABI)
	call := func(signature, args string) []byte {
		data, err := encode(t, signature, args)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	reason := func(text string) []byte { return append(selector("Error(string)"), packed(text)...) }
	for _, c := range []struct {
		name string
		data []byte
		want string
	}{
		{"nothing", nil, ""},
		{"a reason", reason("not the owner"), "not the owner"},
		{"control characters", reason("a\r\nb\x1b[0m\x00"), "a b [0m"},
		{
			"a long reason, cut between letters", reason("a" + strings.Repeat("é", 50000)),
			"a" + strings.Repeat("é", 499),
		},
		{"a panic", call("Panic(uint256)", `17`), "Panic(0x11): arithmetic underflow or overflow"},
		{
			"an error of the reference token",
			call("ERC20InsufficientBalance(address,uint256,uint256)", `"`+alice+`", 1, 2`),
			"ERC20InsufficientBalance(sender=" + alice + ", balance=1, needed=2)",
		},
		{
			"a configured error", call("Bad(int16,(bytes2,uint256[]))", `-5, ["0xabcd", [1, 2]]`),
			`Bad(arg0=-5, order={"item_id":"0xabcd","sizes":["1","2"]})`,
		},
		{"less than a selector", []byte{1, 2}, "unknown error 0x0102"},
		{"a reason without its text", selector("Error(string)"), "unknown error 0x08c379a0"},
		{"a panic without its code", append(selector("Panic(uint256)"), 1), "unknown error 0x4e487b7101"},
		{"a long unknown error", make([]byte, 1<<20), "unknown error 0x" + strings.Repeat("00", 250)},
	} {
		if got := d.Revert(c.data).GetDetail(); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
	inner := fmt.Sprintf(`2, "%#x"`, call("ERC20InsufficientBalance(address,uint256,uint256)", `"`+alice+`", 1, 2`))
	for want, data := range map[string][]byte{
		"balance ERC20InsufficientBalance map[balance:1 needed:2 sender:" + alice + "] 2": call(
			"StepFailed(uint256,bytes)", inner),
		"paused EnforcedPause map[] 0":       selector("EnforcedPause()"),
		"role Error map[message:NotOwner] 0": reason("NotOwner"),
		"paused Error map[] 0":               reason("paused" + strings.Repeat(".", 1000)),
		" Panic map[code:0x11] 0":            call("Panic(uint256)", `17`),
	} {
		f := d.Revert(data)
		if got := fmt.Sprint(f.Kind, " ", f.ErrorName, " ", f.ErrorArgs, " ", f.GetStep()); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEventsAreDecodedOrKeptAsTheyCame(t *testing.T) {
	d := decoder(t, t.TempDir(), shopABI)
	transfer, noted := topic("Transfer(address,address,uint256)"), topic("Noted(string,string,bool)")
	who, one, two := common.HexToHash(alice), common.Hash{31: 1}, common.Hash{31: 2}
	for _, c := range []struct {
		name   string
		topics []common.Hash
		data   []byte
		event  string
		args   map[string]string
	}{
		{
			"an ERC-20 transfer", []common.Hash{transfer, who, who}, words(7), "Transfer",
			map[string]string{"from": alice, "to": alice, "value": "7"},
		},
		{
			"an ERC-721 transfer, which has the same topic", []common.Hash{transfer, who, who, two}, nil, "Transfer",
			map[string]string{"from": alice, "to": alice, "id": "2"},
		},
		{
			"a hashed string, and one that is not UTF-8", []common.Hash{noted, two, one}, packed("a\xff"), "Noted",
			map[string]string{"tag": two.Hex(), "note": "a\ufffd", "paid": "true"},
		},
		{"no topics", nil, words(7), "", nil},
		{"an unknown topic", []common.Hash{one}, words(7), "", nil},
		{"too few topics", []common.Hash{transfer, who}, words(7), "", nil},
		{"short data", []common.Hash{transfer, who, who}, words(7)[1:], "", nil},
		{"a bool of 2", []common.Hash{noted, two, two}, packed("a"), "", nil},
		{"too much data", []common.Hash{noted, two, one}, packed(strings.Repeat("a", 16<<10)), "", nil},
	} {
		want := &txmeshv1.Event{Address: alice, Name: c.event, Args: c.args}
		if c.event == "" {
			want.Data = hexutil.Encode(c.data)
			for _, topic := range c.topics {
				want.Topics = append(want.Topics, topic.Hex())
			}
		}
		if got := d.Event(common.HexToAddress(alice), c.topics, c.data); !proto.Equal(got, want) {
			t.Errorf("%s: got %.300v", c.name, got.String())
		}
	}
}

func TestOverlappingOffsetsAreNotExpanded(t *testing.T) {
	// Each of 64 rows is the same row, whose 64 cells are the same 4 KiB: 8 KiB that stand for 16 MiB.
	list := words(append([]int{64}, slices.Repeat([]int{64 * 32}, 64)...)...)
	data := slices.Concat(words(32), list, list, packed(strings.Repeat("a", 4096))[32:])
	d := decoder(t, t.TempDir(), shopABI)
	got := d.Revert(append(selector("Grid(string[][])"), data...)).GetDetail()
	if !strings.HasPrefix(got, "unknown error") {
		t.Errorf("the error is decoded to %.50q", got)
	}
	if got := d.Event(common.Address{}, []common.Hash{topic("Grid(string[][])")}, data); got.Name != "" {
		t.Errorf("the event is decoded to %d bytes", proto.Size(got))
	}
}

func TestAnyValuesDecodeAndAnyDamageToThemIsHarmless(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		c := drawCall(t)
		if len(c.packed) > 16000 {
			t.Skip("too long to be decoded")
		}
		inputs, _ := json.Marshal(c.parameters)
		d := decoder(t, dir, `[{"type": "error", "name": "f", "inputs": `+string(inputs)+
			`}, {"type": "event", "name": "f", "inputs": `+string(inputs)+`}]`)
		decode := func(data []byte) (string, *txmeshv1.Event) {
			return d.Revert(append(selector(c.signature), data...)).GetDetail(), d.Event(common.Address{},
				[]common.Hash{topic(c.signature)}, data)
		}
		if reason, event := decode(c.packed); !strings.HasPrefix(reason, "f(") || event.Name != "f" ||
			len(event.Args) != len(c.args) {
			t.Fatalf("%s: got %q and %v", c.signature, reason, event)
		}
		for i := 0; i < 10 && len(c.packed) > 0; i++ {
			data := slices.Clone(c.packed)
			word := rapid.SampledFrom([][]byte{
				words(0), words(1), words(32), words(64), words(len(data)), words(1<<31 - 1), words(-1),
				common.MaxHash[:],
			}).Draw(t, "word")
			copy(data[32*rapid.IntRange(0, len(data)/32-1).Draw(t, "place"):], word)
			data = slices.Clip(data[:len(data)-rapid.IntRange(0, len(data)).Draw(t, "cut")])
			reason, event := decode(data)
			if reason == "" || len(reason) > 1000 || !utf8.ValidString(reason) ||
				strings.ContainsFunc(reason, unicode.IsControl) {
				t.Fatalf("%s: the reason is %q", c.signature, reason)
			}
			if stored, err := proto.Marshal(event); err != nil || len(stored) > 200+6*len(data) {
				t.Fatalf("%s: %d bytes make an event of %d (%v)", c.signature, len(data), len(stored), err)
			}
		}
	})
}
