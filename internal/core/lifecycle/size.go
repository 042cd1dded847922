package lifecycle

import (
	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
	"slices"
)

// PayloadSize is the bytes by which a try's transaction is larger than an empty one.
func PayloadSize(try *recordpb.Try) int { return len(try.Data) + len(try.AccessList) }

// OmitEvents makes a record smaller, by what can be read from the chain again.
func OmitEvents(r *Record) {
	certificates := []*txmeshv1.Certificate{r.Transaction.Certificate, r.Try.GetInclusion().GetCertificate()}
	for _, member := range slices.Concat(r.Try.GetInclusion().GetMembers(), r.Pack.GetEnding().GetMembers()) {
		certificates = append(certificates, member.Certificate)
	}
	for _, certificate := range certificates {
		if certificate != nil {
			certificate.EventsOmitted += uint32(len(certificate.Events))
			certificate.Events = nil
		}
	}
}

// TooLarge is why a record that NATS would not take waits.
const TooLarge = "its record would be larger than the max_payload of NATS"

// HoldTooLarge notes that the record's next step cannot be written.
func HoldTooLarge(r *Record) bool {
	return !Doubtful(r) && Hold(r, recordpb.Hold_HOLD_TOO_LARGE, TooLarge)
}
