package store

import (
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/lifecycle"
)

const (
	// headerBytes is more than a write's headers, and the times and revisions that Commit adds.
	headerBytes = 1 << 10
	// journeyBytes is room for a record's attempts, history and certificate, without its events.
	journeyBytes = 4 << 10
)

// MaxValue is the size of the largest message that NATS takes, or 0 before it has said.
func (l *JetStream) MaxValue() int { return int(l.js.Conn().MaxPayload()) }

// Fits reports whether a record can be written with so many bytes more. One that cannot would fail its whole batch.
func (s *Store) Fits(r *lifecycle.Record, more int) bool {
	log, bounded := s.Log.(interface{ MaxValue() int })
	if !bounded || log.MaxValue() == 0 {
		return true
	}
	room := log.MaxValue() - headerBytes - more
	if proto.Size(r) <= room {
		return true
	}
	data, err := Encode(r)
	return err == nil && len(data) <= room
}

// FitsToItsEnd reports whether a record has room for all that it is yet to get. It must take no nonce without.
func (s *Store) FitsToItsEnd(r *lifecycle.Record) bool {
	switch {
	case r.Try == nil:
		// The request has its calldata in hex, which is as long as the try's copy and the signed one together.
		return s.Fits(r, journeyBytes+proto.Size(r.Transaction.Request))
	case len(r.Try.Signed) == 0:
		return s.Fits(r, journeyBytes/2+lifecycle.PayloadSize(r.Try))
	}
	return s.Fits(r, journeyBytes/4)
}
