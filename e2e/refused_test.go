package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/txmesh/txmesh/e2e/rig"
)

func TestACancelThatThePolicyRefusesWaitsWhileTheOriginalIsStillSent(t *testing.T) {
	faulty(t, func(s *stack, dev *rig.Dev) {
		withPolicy := func(maxFee string) {
			dev.Process.Kill()
			dev.Start("--set", "signer.policies.all.chains.alpha.max-fee="+maxFee)
		}
		s.proxy.Swallow()
		alice := rig.Fresh()
		tx := s.Reach(s.Submit(rig.Issue(alice, "1")), pending)
		sentAgain := func() *rig.Transaction {
			original := tx.Attempts[0].Hash
			enough := s.sends(original) + 2
			rig.Eventually(t, "the original is sent again", func() bool { return s.sends(original) >= enough })
			return s.Get(tx.Id)
		}
		withPolicy("1000 wei")
		for _, step := range [][2]string{{"speed-up", "replacement"}, {"cancel", "cancellation"}} {
			s.REST(http.MethodPost, "/v1/transactions/"+tx.Id+":"+step[0], "")
			held := s.Until(tx.Id, "held", heldFor("POLICY"))
			contains(t, held.HeldBy, "its "+step[1]+" cannot be signed", "signer.policies.all.chains.alpha.max-fee")
			before := sentAgain()
			equal(t, "its last write", fmt.Sprint(sentAgain().UpdatedAt), fmt.Sprint(before.UpdatedAt))
		}
		s.Raised("FEE_CEILING")

		withPolicy("500 gwei")
		s.Until(tx.Id, "signed again", attempts(2))
		s.proxy.Heal()
		s.Reach(tx.Id, cancelled)
		equal(t, "alice", s.Token.Read("balanceOf", alice), 0)
		s.Cleared("FEE_CEILING")
	})
}
