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

// Read adds the addresses of a file. It may have a heading, other columns, and lines that start with #.
func (l List) Read(text string) error {
	var found, headed bool
	number := 0
	for line := range strings.SplitSeq(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		number++
		if line = strings.Trim(line, " \t\u00a0,;|\""); line == "" || line[0] == '#' {
			continue
		}
		// An address in a remark is not listed.
		line, _, _ = strings.Cut(line, " # ")
		words := addressLike.FindAllString(line, -1)
		if len(words) == 0 && found {
			return fmt.Errorf("line %d has no address; start a remark with #", number)
		}
		for _, word := range words {
			if err := l.Add(word); err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
		}
		found, headed = len(words) > 0, true
	}
	if headed && !found {
		return errors.New("has text, and no address; start a remark with #")
	}
	return nil
}
