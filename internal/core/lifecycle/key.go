package lifecycle

import "github.com/txmesh/txmesh/internal/core/recordpb"

// LackKey notes that the signer cannot open the key of a try that waits for a signature.
func LackKey(r *Record, why string) bool {
	if Dissolve(r, r.Transaction.UpdatedAt.AsTime()) {
		return true
	}
	return Next(r) == ToSign && holdOrder(r, recordpb.Hold_HOLD_KEY, why)
}

// AwaitKey notes why no key can sign a request that waits to be planned, or with no reason that one can again.
func AwaitKey(r *Record, why string) bool {
	switch {
	case Next(r) != ToPlan:
		return false
	case why != "":
		return r.Hold == recordpb.Hold_HOLD_UNSPECIFIED && Hold(r, recordpb.Hold_HOLD_KEY, why)
	case r.Hold != recordpb.Hold_HOLD_KEY:
		return false
	}
	release(r)
	return true
}

// Movable reports whether another key could take the record's try.
func Movable(r *Record) bool { return r.Pin == "" && r.Try != nil && r.Try.Nonce == nil }

// Reassign drops such a try, so that the request is planned anew. It does not count as a try.
func Reassign(r *Record) bool {
	if !Movable(r) {
		return false
	}
	withdrawTry(r)
	return true
}

// FindKey returns the key with an address, or nil.
func FindKey(keys []*recordpb.Key, address string) *recordpb.Key {
	for _, key := range keys {
		if key.Address == address {
			return key
		}
	}
	return nil
}
