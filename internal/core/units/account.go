package units

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// maxAccountChars is the ledger's limit.
const maxAccountChars = 60

// An account's id is part of NATS subjects, so it can have no dot, space or wildcard.
var accountID = regexp.MustCompile(`^[0-9]+:[0-9A-Za-z]+:[0-9A-Za-z]+:[0-9A-Za-z_-]+$`)

// IsAccount reports whether text is the id of an account on a Universal Ledger, in its normal form.
func IsAccount(text string) bool { return len(text) <= maxAccountChars && accountID.MatchString(text) }

// Account reads such an id. Its letter case is part of it.
func Account(text string) (string, error) {
	text = strings.TrimSpace(text)
	_, isHex := cutPrefix(text)
	switch {
	case text == "":
		return "", errors.New("is missing")
	case IsAccount(text):
		return text, nil
	case isHex:
		return "", errors.New("is 0x hex, and a Universal Ledger takes an account id such as 1:USR:USD:022uF…")
	}
	// The value is not shown, as it may be a secret in the wrong place.
	return "", fmt.Errorf("is not an account id such as 1:USR:USD:022uF…, of at most %d characters (this has %d)",
		maxAccountChars, len(text))
}
