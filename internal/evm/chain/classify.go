package chain

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
)

// Class is the meaning of a node's error.
type Class = lifecycle.ErrorClass

// The classes, which lifecycle explains and decides by.
const (
	Unknown                = lifecycle.ClassUnknown
	Unreachable            = lifecycle.ClassUnreachable
	AlreadyKnown           = lifecycle.ClassAlreadyKnown
	NonceTooLow            = lifecycle.ClassNonceTooLow
	NonceTooHigh           = lifecycle.ClassNonceTooHigh
	ReplacementUnderpriced = lifecycle.ClassReplacementUnderpriced
	Underpriced            = lifecycle.ClassUnderpriced
	InsufficientFunds      = lifecycle.ClassInsufficientFunds
	PoolFull               = lifecycle.ClassPoolFull
	FeeCapExceeded         = lifecycle.ClassFeeCapExceeded
	GasTooLow              = lifecycle.ClassGasTooLow
	Invalid                = lifecycle.ClassInvalid
	Reverted               = lifecycle.ClassReverted
	RateLimited            = lifecycle.ClassRateLimited
	NotReady               = lifecycle.ClassNotReady
	TooLarge               = lifecycle.ClassTooLarge
	Unsupported            = lifecycle.ClassUnsupported
	Blocked                = lifecycle.ClassBlocked
)

// Error is a call's failure. Its message holds no part of the endpoint's URL.
type Error struct {
	Class   Class
	Message string
	// Data is what a reverted call returned.
	Data []byte
}

func (e *Error) Error() string { return e.Message }

// ClassOf returns the meaning of a call's error, and "" for nil.
func ClassOf(err error) Class {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Class
	}
	if err != nil {
		return Unreachable
	}
	return ""
}

// halts are the ways in which the EVM fails, apart from the REVERT opcode.
var halts = regexp.MustCompile(strings.Join([]string{
	// go-ethereum's core/vm/errors.go, and its estimator
	`out of gas|gas required exceeds|max call depth|address collision|max code size|invalid (opcode|jump|code)`,
	`write protection|return data out of bounds|(gas|nonce) uint64 overflow|stack (underflow|overflow|limit)`,
	// go-ethereum's precompiles
	`bn256: |bad elliptic curve|invalid (input length|final flag|field element)|not (on|in) (the )?(correct )?` +
		`(curve|subgroup)|mismatched versioned hash|kzg proof|(modulus|exponent) length exceeded`,
	// revm's HaltReason and InstructionResult, which reth and anvil put after "EVM error", and others do not
	`\boog\b|opcode not found|invalid feopcode|^not activated|out of offset|create collision|precompile error`,
	`nonce overflow|create (contract|init ?code) (size|starting)|overflow payment|static call|inside static`,
	`call too deep`,
	// Besu and Nethermind
	`insufficient stack items|too many stack items|illegal state change|invalid return data|bad (instruction|jump)`,
}, "|"))

// meanings are tried in order. A revert comes first, because its text is the contract's and can say anything.
var meanings = []struct {
	class Class
	words *regexp.Regexp
}{
	// This halt of revm's is the sender's own lack of funds: that of an inner call does not end the execution.
	{InsufficientFunds, regexp.MustCompile(`^evm error:? out of funds?$`)},
	{Reverted, regexp.MustCompile(`revert|vm exception|execution error|evm error`)},
	{AlreadyKnown, regexp.MustCompile(
		`already (been )?(known|imported|exists|in (the )?(mem|tx ?)?pool)|\bknown transaction|duplicate transaction`)},
	{NonceTooLow, regexp.MustCompile(`nonce (is )?too low|old nonce|nonce (has )?already (been )?used|nonce expired`)},
	{NonceTooHigh, regexp.MustCompile(
		`nonce (is )?too (high|far|distant)|nonce gap|gapped nonce|future nonce|lower nonce exists`)},
	{ReplacementUnderpriced, regexp.MustCompile(
		`replacement .*(underpriced|too low|not allowed)|could not replace|with (the )?same nonce`)},
	{InsufficientFunds, regexp.MustCompile(
		`insufficient (\w+ )?(funds|balance)|enough funds|exceeds (account )?balance|overdraft|out of funds?`)},
	{FeeCapExceeded, regexp.MustCompile(`exceeds the configured cap|fee cap exceeded`)},
	{PoolFull, regexp.MustCompile(
		`pool (is )?full|too many transactions|in flight transaction limit|already reserved|account limit|` +
			`replace pending|spammer|authority has pending`)},
	{Underpriced, regexp.MustCompile(`underpriced|(fee|gas price|tip)\b.*(too low|below|less than|lower th[ae]n)`)},
	{GasTooLow, regexp.MustCompile(
		`intrinsic gas (too low|exceeds)|floor data gas|gas (limit )?(is )?too low|requires at least \d+ gas`)},
	{Reverted, halts},
	{RateLimited, regexp.MustCompile(
		`rate (limit|exceeded)|too many requests|request (count|limit)|credits|compute units|quota|throttl|capacity`)},
	{Unsupported, regexp.MustCompile(
		`method .*(not (found|supported|allowed|implemented)|does not exist)|(unsupported|unknown) method`)},
	{NotReady, regexp.MustCompile(
		`in progress|syncing|(header|block|resource) .*not found|unknown block|beyond current head|out of range|` +
			`after last accepted|unfinalized|pruned|missing trie|unavailable|not available|healthy|sequencer internal|` +
			`forwarding targets|not supported by this endpoint`)},
	{TooLarge, regexp.MustCompile(
		`batch|response (is )?too (large|big)|timed out|max(imum)? .*(range|results|blocks)|` +
			`range .*(too large|exceeds)|(exceeds|more than) .*\d results|(query|logs) exceeds|(limited|up) to a .*range|` +
			`too many blocks`)},
	{Invalid, regexp.MustCompile(
		`gas (limit|cap)|oversized|transaction too large|(invalid|recover) (sender|signature)|chain id|another chain|` +
			`type not supported|higher than (max fee|fee cap)|init ?code|replay protected|sender is contract|` +
			`invalid block range|max addresses`)},
}

var (
	wordBreak = regexp.MustCompile(`([a-z])([A-Z])`)
	joiners   = strings.NewReplacer("_", " ", "-", " ")
)

// Classify reads a JSON-RPC error by its words. Codes decide only when the words do not, since providers
// put a transaction's own errors under server-fault codes.
func Classify(code int, message string) Class {
	// This code has one meaning, whatever words a provider adds.
	if code == -32601 {
		return Unsupported
	}
	words := joiners.Replace(strings.ToLower(wordBreak.ReplaceAllString(message, "$1 $2")))
	for _, meaning := range meanings {
		if meaning.words.MatchString(words) {
			return meaning.class
		}
	}
	switch code {
	case 3:
		return Reverted
	case 429, -32005:
		return RateLimited
	}
	return Unknown
}

// Returned gives the data of a call that reverted, if the node passed it on.
func Returned(err error) []byte {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Data
	}
	return nil
}

// Reason words why a simulation failed: in the contract's words if it has any, and else in the node's.
func Reason(decoder *calldata.Decoder, failure error) string {
	return cmp.Or(decoder.Revert(Returned(failure)), failure.Error())
}

// IsOutage reports whether an error says nothing of the call that met it, so that any other would have met it too.
func IsOutage(err error) bool {
	class := ClassOf(err)
	return class == Unreachable || class == NotReady || class == RateLimited
}
