package accesslist_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/accesslist"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const address = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"

var spell = strings.NewReplacer("'", `"`, "ADDRESS", address, "address!", strings.ToLower(address),
	"KEY", "0x"+strings.Repeat("ab", 32), "UPPER", "0X"+strings.Repeat("AB", 32))

// read returns a list as a node is sent it, after the way through a try.
func read(text string) string {
	entries, err := accesslist.Parse(spell.Replace(text))
	if err == nil {
		err = accesslist.Normalize("list", entries)
	}
	if err != nil {
		return err.Error()
	}
	sent, _ := json.Marshal(accesslist.Stored(accesslist.Encode(accesslist.FromEntries(entries))))
	return string(sent)
}

var samples = map[string]string{
	`[{'address': 'ADDRESS', 'storageKeys': ['KEY', 'KEY']}]`:                   `[{'address':'address!','storageKeys':['KEY','KEY']}]`,
	` [{'address': ' address!', 'storage_keys': ['UPPER']}] `:                   `[{'address':'address!','storageKeys':['KEY']}]`,
	`{'accessList': [{'address': 'ADDRESS'}], 'gasUsed': '0x1'}`:                `[{'address':'address!','storageKeys':[]}]`,
	`[{'address': 'ADDRESS'}, {'address': 'ADDRESS', 'storageKeys': null}]`:     `[{'address':'address!','storageKeys':[]},{`,
	`[{'address': 'ADDRESS', 'storageKeys': ['KEY', '0x1']}]`:                   `list[0].storage_keys[1]: "0x1" is not 0x and 64`,
	`[{'address': 'ADDRESS', 'storageKeys': ['KEY'], 'storage_keys': ['KEY']}]`: `has an entry with both`,
	`[{'address': 'ADDRESS', 'keys': ['KEY']}]`:                                 `is not JSON like`,
	`{'address': 'ADDRESS'}`:                                                    `is not JSON like`,
	`{'id': 1, 'result': {'accessList': [{'address': 'ADDRESS'}]}}`:             `[{'address':'address!','storageKeys':[]}]`,
	`{'id': 1, 'error': {'code': 3}}`:                                           `is not JSON like`,
	`null`:                                                                      `is not JSON like`,
	`[null]`:                                                                    `list[0].address: is missing`,
	`[] []`:                                                                     `is not JSON like`,
	`[]`:                                                                        `null`,
}

func TestAListKeepsItsOrderAndRepeatsOrNamesItsMistake(t *testing.T) {
	for text, want := range samples {
		if got := read(text); !strings.HasPrefix(got, spell.Replace(want)) {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func TestAListOfAnotherShapeIsRefusedInPlainWords(t *testing.T) {
	for _, text := range []string{``, `{'address': 'ADDRESS'}`, `['ADDRESS']`, `[{'storageKeys': 'KEY'}]`} {
		if got := read(text); !strings.HasSuffix(got, `["0x…"]}]`) {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func FuzzAListSurvivesBeingStored(f *testing.F) {
	for text := range samples {
		f.Add(spell.Replace(text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		entries, err := accesslist.Parse(text)
		if err != nil || accesslist.Normalize("list", entries) != nil {
			return
		}
		again := accesslist.ToEntries(accesslist.Stored(accesslist.Encode(accesslist.FromEntries(entries))))
		if !slices.EqualFunc(entries, again, func(a, b *txmeshv1.AccessListEntry) bool { return proto.Equal(a, b) }) {
			t.Fatalf("%v became %v", entries, again)
		}
	})
}
