package chain

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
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
	// rest is how long a provider that limits our rate asks us to wait.
	rest time.Duration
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

// slowDown are the words that mean a rate limit whatever stands beside them.
var slowDown = regexp.MustCompile(
	`\brate ?(limit|exceeded)|too many (\w+ )?(requests|connections)|slow down|compute units|throttl|payment required|` +
		`(requests|calls) (per|a) (sec|min|hour|day|month)|req/s|(insufficient|out of|enough) credits`)

// saysSlowDown reads a body that is no JSON-RPC, such as a firewall's page.
func saysSlowDown(body []byte) bool {
	return slowDown.MatchString(plain(string(body[:min(len(body), 16<<10)])))
}

// meanings are tried in order. A revert comes first, because its text is the contract's and can say anything.
var meanings = []struct {
	class Class
	words *regexp.Regexp
}{
	// This halt of revm's is the sender's own lack of funds: that of an inner call does not end the execution.
	{InsufficientFunds, regexp.MustCompile(`^evm error:? out of funds?$`)},
	{Reverted, regexp.MustCompile(`revert|vm exception|execution error|evm error`)},
	{RateLimited, slowDown},
	{AlreadyKnown, regexp.MustCompile(
		`already (been )?(known|imported|exists|in (the )?(mem|tx ?)?pool)|\bknown transaction|duplicate transaction`)},
	{NonceTooLow, regexp.MustCompile(`nonce (is )?too low|old nonce|nonce (has )?already (been )?used|nonce expired`)},
	{NonceTooHigh, regexp.MustCompile(
		`nonce (is )?too (high|far|distant)|nonce gap|gapped nonce|future nonce|lower nonce exists|` +
			`(invalid|incorrect|wrong) (account )?(sequence|nonce)\b|(sequence|nonce) mismatch`)},
	{ReplacementUnderpriced, regexp.MustCompile(
		`replacement .*(underpriced|too low|not allowed)|could not replace|with (the )?same nonce|` +
			`had higher priority`)},
	{InsufficientFunds, regexp.MustCompile(
		`insufficient (\w+ )?(funds|balance)|enough funds|exceeds (account )?balance|overdraft|out of funds?`)},
	{FeeCapExceeded, regexp.MustCompile(
		`exceeds the configured cap|fee cap exceeded|(tx|transaction|total) fee.* exceeds .*(cap|limit|max)`)},
	{PoolFull, regexp.MustCompile(
		`pool (is )?full|too many transactions|in flight transaction limit|already reserved|account limit|` +
			`replace pending|spammer|authority has pending`)},
	{Underpriced, regexp.MustCompile(
		`underpriced|(fee|gas prices?|tip)\b.*(too low|below|less than|lower th[ae]n)|insufficient (fee|gas price)|` +
			`minimum needed`)},
	{GasTooLow, regexp.MustCompile(
		`intrinsic gas (too low|exceeds)|floor data gas|gas (limit )?(is )?too low|requires at least \d+ gas`)},
	{Reverted, halts},
	{RateLimited, regexp.MustCompile(`request (count|limit)|credits|quota|capacity`)},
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
			`invalid block range|max addresses|marked the transaction as invalid|not authorized to send`)},
	{RateLimited, regexp.MustCompile(
		`overloaded|too busy|server (is )?busy|(usage|plan|daily|monthly) limit|^limit exceeded|upgrade your (plan|tier)`)},
}

var (
	wordBreak = regexp.MustCompile(`([a-z])([A-Z])`)
	joiners   = strings.NewReplacer("_", " ", "-", " ")
	got       = regexp.MustCompile(`got:? (\d+)`)
	expected  = regexp.MustCompile(`expected:? (\d+)`)
)

func plain(message string) string {
	return joiners.Replace(strings.ToLower(wordBreak.ReplaceAllString(message, "$1 $2")))
}

// behindExpected reports whether words that call a nonce only wrong show it to be spent.
func behindExpected(words string) bool {
	ours, theirs := got.FindStringSubmatch(words), expected.FindStringSubmatch(words)
	if ours == nil || theirs == nil {
		return false
	}
	nonce, _ := strconv.ParseUint(ours[1], 10, 64)
	next, _ := strconv.ParseUint(theirs[1], 10, 64)
	return nonce < next
}

// Classify reads a JSON-RPC error by its words. Codes decide only when the words do not, since providers
// put a transaction's own errors under server-fault codes.
func Classify(code int, message string) Class {
	// These codes have one meaning, whatever words a provider adds.
	switch code {
	case -32601:
		return Unsupported
	case 402, 429:
		return RateLimited
	}
	words := plain(message)
	for _, meaning := range meanings {
		if !meaning.words.MatchString(words) {
			continue
		}
		if meaning.class == NonceTooHigh && behindExpected(words) {
			return NonceTooLow
		}
		return meaning.class
	}
	switch code {
	case 3:
		return Reverted
	case -32005:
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

// Revert says why a simulation failed: in the contract's words if it has any, and else in the node's.
func Revert(decoder *calldata.Decoder, failure error) *txmeshv1.Failure {
	if decoded := decoder.Revert(Returned(failure)); decoded.GetDetail() != "" {
		return decoded
	}
	return &txmeshv1.Failure{Detail: failure.Error(), Kind: calldata.KindOf(failure.Error())}
}

// IsOutage reports whether an error says nothing of the call that met it, so that any other would have met it too.
func IsOutage(err error) bool {
	class := ClassOf(err)
	return class == Unreachable || class == NotReady || class == RateLimited
}
