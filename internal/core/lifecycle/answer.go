package lifecycle

import (
	"time"

	"github.com/txmesh/txmesh/internal/core/recordpb"
)

// ErrorClass is the meaning of a node's error. It is empty for a call that succeeded.
type ErrorClass string

// The classes. ClassUnknown means that the outcome is unknown too.
const (
	ClassUnknown                ErrorClass = "unknown"
	ClassUnreachable            ErrorClass = "unreachable"
	ClassAlreadyKnown           ErrorClass = "already-known"
	ClassNonceTooLow            ErrorClass = "nonce-too-low"
	ClassNonceTooHigh           ErrorClass = "nonce-too-high"
	ClassReplacementUnderpriced ErrorClass = "replacement-underpriced"
	ClassUnderpriced            ErrorClass = "underpriced"
	ClassInsufficientFunds      ErrorClass = "insufficient-funds"
	ClassPoolFull               ErrorClass = "pool-full"
	ClassFeeCapExceeded         ErrorClass = "fee-cap-exceeded"
	ClassGasTooLow              ErrorClass = "gas-too-low"
	ClassInvalid                ErrorClass = "invalid"
	ClassReverted               ErrorClass = "reverted"
	ClassRateLimited            ErrorClass = "rate-limited"
	ClassNotReady               ErrorClass = "not-ready"
	ClassTooLarge               ErrorClass = "too-large"
	ClassUnsupported            ErrorClass = "unsupported"
	// ClassBlocked is one call that a firewall or a size limit keeps from the node.
	ClassBlocked ErrorClass = "blocked"
)

// Broadcast is the outcome of sending a record's newest attempt.
type Broadcast struct {
	Endpoint string
	// Head is the node's height just before.
	Head  uint64
	Class ErrorClass
	Words string
	// Lasting means that the lane has been stuck at this attempt for the chain's failover-after.
	Lasting bool
}

// Interpret returns what a broadcast says of the newest attempt. It reports false for an outcome that says nothing
// of these bytes, which are then simply sent again.
func Interpret(r *Record, sent Broadcast, failoverAfter time.Duration, now time.Time) (Answer, bool) {
	newest := Newest(r)
	answer := Answer{Hash: newest.Hash, Head: sent.Head, Endpoint: sent.Endpoint}
	switch sent.Class {
	case "", ClassAlreadyKnown, ClassNonceTooLow:
		// A spent nonce may have been spent by these very bytes. The blocks will tell.
		return answer, true
	case ClassReplacementUnderpriced:
		// What stands at the nonce is these bytes themselves, or a stranger's, which gets its time to be mined.
		// After a lower offer it is an earlier attempt, which cannot be outbid within the node's limit.
		if newest.SentAt != nil || newest.Kind == Original || lowered(r) {
			return answer, true
		}
		answer.Refusal = recordpb.Refusal_REFUSAL_UNDERPRICED
	case ClassUnderpriced:
		answer.Refusal = recordpb.Refusal_REFUSAL_UNDERPRICED
	case ClassInsufficientFunds:
		answer.Refusal = recordpb.Refusal_REFUSAL_NO_FUNDS
	case ClassGasTooLow:
		answer.Refusal = recordpb.Refusal_REFUSAL_GAS_TOO_LOW
	case ClassFeeCapExceeded:
		answer.Refusal = recordpb.Refusal_REFUSAL_FEE_LIMIT
	case ClassInvalid:
		answer.Refusal = recordpb.Refusal_REFUSAL_INVALID
	case ClassBlocked:
		answer.Refusal = recordpb.Refusal_REFUSAL_UNKNOWN
		if now.Sub(newest.SignedAt.AsTime()) >= failoverAfter {
			answer.Refusal = recordpb.Refusal_REFUSAL_INVALID
		}
	case ClassRateLimited:
		return answer, false
	case ClassPoolFull, ClassNonceTooHigh, ClassUnreachable, ClassNotReady:
		// These usually pass, so the record says them only once they have lasted, and only in a node's own words.
		if !sent.Lasting || sent.Endpoint == "" {
			return answer, false
		}
		answer.Refusal = recordpb.Refusal_REFUSAL_UNKNOWN
	default:
		answer.Refusal = recordpb.Refusal_REFUSAL_UNKNOWN
	}
	answer.Words = sent.Words
	return answer, true
}
