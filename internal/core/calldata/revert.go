package calldata

import (
	"bytes"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/contracts"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// maxReasonBytes bounds a revert's words, and also its arguments.
const maxReasonBytes = 1000

// The kinds of a revert.
const (
	KindPaused    = "paused"
	KindBlocked   = "blocked"
	KindBalance   = "balance"
	KindAllowance = "allowance"
	KindRole      = "role"
)

// kinds are tried in order, on just the letters, in lower case. A role comes first, as it is often named after what it
// may do: "caller is not the blacklister".
var kinds = []struct {
	kind  string
	words *regexp.Regexp
}{
	{KindRole, regexp.MustCompile(`(caller|sender)(is)?not|must(have|be).*(role|owner|minter)|missingrole|` +
		`(un|not)authori[sz]ed|(only|not(an?|the)?)(owner|minter|admin|operator)`)},
	{"", regexp.MustCompile(`(not|un)(paused|blocked|blacklisted|frozen)`)},
	{KindBlocked, regexp.MustCompile(`(black|block|deny)listed|blocked|frozen|sanctioned`)},
	{KindPaused, regexp.MustCompile(`paused|enforcedpause`)},
	// This allowance is a node's word for a gas limit.
	{"", regexp.MustCompile(`gasrequiredexceeds`)},
	{KindAllowance, regexp.MustCompile(`(exceed|insufficient|notenough).*allowance|allowance(is)?(exceeded|toolow)`)},
	{KindBalance, regexp.MustCompile(`(exceed|insufficient|notenough).*(balance|funds)|balance(is)?toolow`)},
}

var nonLetters = regexp.MustCompile(`[^a-z]+`)

// KindOf returns the kind that a contract's message, or its error's name, speaks of. It is empty for any other.
func KindOf(words string) string {
	letters := nonLetters.ReplaceAllString(strings.ToLower(words), "")
	for _, known := range kinds {
		if known.words.MatchString(letters) {
			return known.kind
		}
	}
	return ""
}

// commonErrors are those of widely used tokens and libraries that the mesh's own contracts lack.
var commonErrors = sync.OnceValue(func() abi.ABI {
	known := abi.ABI{Errors: map[string]abi.Error{}}
	for _, name := range []string{
		"EnforcedPause", "ContractPaused", "AddressFrozen", "InsufficientBalance", "InsufficientFunds",
		"InsufficientAllowance", "Unauthorized",
	} {
		known.Errors[name] = abi.NewError(name, nil)
	}
	address, _ := abi.NewType("address", "", nil) // It is a valid type.
	for name, argument := range map[string]string{
		"OwnableUnauthorizedAccount": "account",
		"AccessManagedUnauthorized":  "caller",
		"ERC20Blocked":               "user",
	} {
		known.Errors[name] = abi.NewError(name, abi.Arguments{{Name: argument, Type: address}})
	}
	return known
})

// Revert decodes what a reverted call returned, into a failure with no reason. It is nil if that was nothing.
func (d *Decoder) Revert(data []byte) *txmeshv1.Failure {
	if len(data) == 0 {
		return nil
	}
	failure := d.stepOrRevert(data)
	// The words are a contract's, and go into records and logs.
	words := strings.Join(strings.FieldsFunc(failure.Detail, unicode.IsControl), " ")
	failure.Detail = strings.ToValidUTF8(words[:min(len(words), maxReasonBytes)], "")
	size := 0
	for name, value := range failure.ErrorArgs {
		size += len(name) + len(value)
	}
	if size > maxReasonBytes {
		failure.ErrorArgs = nil
	}
	return failure
}

// stepOrRevert names the step of a sequence, if the executor has wrapped its revert.
func (d *Decoder) stepOrRevert(data []byte) *txmeshv1.Failure {
	failed := contracts.Executor().ABI.Errors["StepFailed"]
	wrapped, ok := bytes.CutPrefix(data, failed.ID[:4])
	if !ok || len(data) > 2*maxDecodedBytes {
		return d.revert(data)
	}
	values, err := Unpack(failed.Inputs, wrapped)
	if err != nil {
		return d.revert(data)
	}
	index, inner := values[0].(*big.Int), values[1].([]byte)
	failure := &txmeshv1.Failure{Detail: "no reason given"}
	if len(inner) > 0 {
		failure = d.revert(inner)
	}
	if index.BitLen() <= 32 {
		failure.Step = new(uint32(index.Uint64()))
	}
	number := new(big.Int).Add(index, big.NewInt(1))
	failure.Detail = fmt.Sprintf("step %d (steps[%d]): %s", number, index, failure.Detail)
	return failure
}

var panicSelector = []byte{0x4e, 0x48, 0x7b, 0x71}

func (d *Decoder) revert(data []byte) *txmeshv1.Failure {
	message, err := abi.UnpackRevert(data)
	switch {
	case err != nil:
		return d.customError(data)
	case bytes.HasPrefix(data, panicSelector):
		code := fmt.Sprintf("%#x", common.BytesToHash(data[4:36]).Big())
		return &txmeshv1.Failure{
			Detail:    "Panic(" + code + "): " + message,
			ErrorName: "Panic",
			ErrorArgs: map[string]string{"code": code},
		}
	}
	return &txmeshv1.Failure{
		Detail:    message,
		Kind:      KindOf(message[:min(len(message), maxReasonBytes)]),
		ErrorName: "Error",
		ErrorArgs: map[string]string{"message": text(message)},
	}
}

func (d *Decoder) customError(data []byte) *txmeshv1.Failure {
	unknown := &txmeshv1.Failure{Detail: "unknown error " + hexutil.Encode(data[:min(len(data), maxReasonBytes/4)])}
	if len(data) < 4 || len(data) > maxDecodedBytes {
		return unknown
	}
	known, ok := d.errors[[4]byte(data[:4])]
	if !ok {
		return unknown
	}
	values, err := Unpack(known.Inputs, data[4:])
	if err != nil {
		return unknown
	}
	failure := &txmeshv1.Failure{Kind: KindOf(known.Name), ErrorName: known.Name, ErrorArgs: map[string]string{}}
	args := make([]string, len(values))
	for i, value := range values {
		name := known.Inputs[i].Name
		failure.ErrorArgs[name] = text(value)
		args[i] = name + "=" + failure.ErrorArgs[name]
	}
	failure.Detail = known.Name + "(" + strings.Join(args, ", ") + ")"
	return failure
}
