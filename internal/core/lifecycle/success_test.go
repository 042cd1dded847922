package lifecycle

import (
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/core/recordpb"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func TestOnlyAPlainSuccessEndsWithItsEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Record)
		ends   bool
	}{
		"a success":       {func(*Record) {}, true},
		"not final":       {func(r *Record) { r.Try.Inclusion.Final = false }, false},
		"a revert":        {func(r *Record) { r.Try.Inclusion.Certificate.Status = 0 }, false},
		"no event":        {func(r *Record) { r.Try.Inclusion.EffectSeen = false }, false},
		"being cancelled": {func(r *Record) { r.Stop = &recordpb.Stop{State: Cancelled} }, false},
	} {
		now := time.Unix(1, 0)
		r := Accept("id", "shop", &txmeshv1.SubmitTransactionRequest{Chain: "alpha"}, now)
		r.Token = &recordpb.TokenMove{}
		Plan(r, &recordpb.Try{Order: &recordpb.Order{Kind: Original}})
		Sign(r, 0, "0x01", []byte{1}, now)
		certificate := &txmeshv1.Certificate{Hash: "0x01", Status: 1}
		Mine(r, &recordpb.Inclusion{Certificate: certificate, Final: true, EffectSeen: true}, now)
		c.change(r)
		if SettleSuccess(r, now) != c.ends || (r.Transaction.State == Succeeded) != c.ends {
			t.Errorf("%s: it is %s", name, Name(r.Transaction.State))
		}
	}
}

func TestAPackEndsWithItsEvidenceOnlyIfEveryMemberSucceeded(t *testing.T) {
	member := func(status uint32, effect bool) *recordpb.Inclusion {
		return &recordpb.Inclusion{Certificate: &txmeshv1.Certificate{Status: status}, Ran: true, EffectSeen: effect}
	}
	for name, c := range map[string]struct {
		second *recordpb.Inclusion
		ends   bool
	}{
		"a success": {member(1, true), true},
		"a revert":  {member(0, false), false},
		"no event":  {member(1, false), false},
	} {
		now := time.Unix(1, 0)
		r := Accept("id", PackClient, &txmeshv1.SubmitTransactionRequest{Chain: "alpha"}, now)
		r.Pack = &recordpb.Pack{}
		Plan(r, &recordpb.Try{Order: &recordpb.Order{Kind: Original}})
		Sign(r, 0, "0x01", []byte{1}, now)
		certificate := &txmeshv1.Certificate{Hash: "0x01", Status: 1}
		members := []*recordpb.Inclusion{member(1, true), c.second}
		Mine(r, &recordpb.Inclusion{Certificate: certificate, Final: true, Members: members}, now)
		if SettleSuccess(r, now) != c.ends || (r.Transaction.State == Succeeded) != c.ends {
			t.Errorf("%s: it is %s", name, Name(r.Transaction.State))
		}
	}
}
