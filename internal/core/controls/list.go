package controls

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/units"
)

// List is a set of accounts. An address is kept as its 20 bytes, so that calldata can be searched for it.
type List map[string]struct{}

func entryOf(account string) string {
	if common.IsHexAddress(account) {
		return string(common.HexToAddress(account).Bytes())
	}
	// No two accounts of a ledger differ only in letter case, and a list that was retyped must still hold.
	return strings.ToLower(account)
}

// Has reports whether an account is listed.
func (l List) Has(account string) bool {
	_, listed := l[entryOf(account)]
	return listed
}

// Add takes an address, or the id of a ledger's account, as a person writes it.
func (l List) Add(text string) error {
	if strings.Contains(text, ":") {
		id, err := units.Account(text)
		if err == nil {
			l[entryOf(id)] = struct{}{}
		}
		return err
	}
	address, err := units.Address(text)
	if err != nil {
		return err
	}
	// Lists of sanctions have it, and it is in the padding of all calldata. Nothing is ever paid to it.
	if address != (common.Address{}) {
		l[string(address[:])] = struct{}{}
	}
	return nil
}

// findIn returns a listed address that is anywhere in calldata, also where that is packed or nested.
func (l List) findIn(data []byte) string {
	for at := 0; len(l) > 0 && at+common.AddressLength <= len(data); at++ {
		if _, listed := l[string(data[at:at+common.AddressLength])]; listed {
			return common.BytesToAddress(data[at : at+common.AddressLength]).Hex()
		}
	}
	return ""
}

// addressLike is a word that must be an address or an id, since passing over a mistyped one would lift its control.
var addressLike = regexp.MustCompile(`\d+:[[:alpha:]]{3}:[\w:-]+|0[xX][[:alnum:]]{6,}|[[:alnum:]]{30,}`)

// remark is a # that stands alone. One in a word, as in "Wallet #3", may belong to another column.
var remark = regexp.MustCompile(`[\s\x{a0},;|"]#[\s\x{a0}]`)

// addressesOf returns those that a line lists, which leaves out its remark. It reports false if that is ambiguous.
func addressesOf(line string) (words []string, plain bool) {
	if !strings.Contains(line, "#") {
		return addressLike.FindAllString(line, -1), true
	}
	listed := remark.Split(line, 2)[0]
	words = addressLike.FindAllString(listed, -1)
	if len(words) == 0 {
		return nil, !addressLike.MatchString(line)
	}
	_, afterFirst, _ := strings.Cut(listed, words[0])
	_, afterMark, _ := strings.Cut(afterFirst, "#")
	return words, !addressLike.MatchString(afterMark)
}

// Read adds the addresses of a file. It may have a heading, other columns, and lines that start with #.
func (l List) Read(text string) error { return l.read(text, false) }

// ReadColumn is Read for a list of our own addresses. It refuses a line with two, since one may be somebody else's.
func (l List) ReadColumn(text string) error { return l.read(text, true) }

func (l List) read(text string, onePerLine bool) error {
	var found, headed bool
	number := 0
	for line := range strings.SplitSeq(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		number++
		if line = strings.Trim(line, " \t\u00a0,;|\""); line == "" || line[0] == '#' {
			continue
		}
		words, plain := addressesOf(line)
		if !plain {
			return fmt.Errorf("line %d has an address after #, which may be a remark's; write ADDRESS # REMARK, "+
				"or start the line with #", number)
		}
		if len(words) == 0 && found {
			return fmt.Errorf("line %d has no address; start a remark with #", number)
		}
		for _, word := range words {
			if err := l.Add(word); err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
			if onePerLine && entryOf(word) != entryOf(words[0]) {
				return fmt.Errorf("line %d has two addresses; keep only the column of those that receive deposits", number)
			}
		}
		found, headed = len(words) > 0, true
	}
	if headed && !found {
		return errors.New("has text, and no address; start a remark with #")
	}
	return nil
}
