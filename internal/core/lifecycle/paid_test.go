package lifecycle

import (
	"testing"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

func TestTheFeesOfAnEarlierReleasesRecord(t *testing.T) {
	for name, c := range map[string]struct {
		// ends are how the tries before the last have ended.
		ends       []string
		total      string
		incomplete bool
	}{
		"one try":                     {nil, "5", false},
		"one revert":                  {[]string{revertedOnChain}, "12", false},
		"two reverts":                 {[]string{revertedOnChain, revertedOnChain}, "12", true},
		"a displacement":              {[]string{nonceSpent}, "5", false},
		"a displacement and a revert": {[]string{nonceSpent, revertedOnChain}, "12", false},
	} {
		tx := &txmeshv1.Transaction{State: Succeeded}
		r := &Record{Transaction: tx}
		for _, end := range append(c.ends, "") {
			r.Tries++
			hash := string(rune('a' + r.Tries))
			tx.Attempts = append(tx.Attempts, &txmeshv1.Attempt{Try: r.Tries, Hash: hash})
			tx.History = append(tx.History, &txmeshv1.Step{State: Pending}, &txmeshv1.Step{State: Queued, Detail: end})
			if end == revertedOnChain {
				r.LastRevert = &txmeshv1.Certificate{Hash: hash, FeePaid: "7"}
			}
			tx.Certificate = &txmeshv1.Certificate{Hash: hash, FeePaid: "5"}
		}
		tx.History[len(tx.History)-1].State = Succeeded
		if SumFees(r); tx.TotalFeePaid != c.total || tx.TotalFeeIncomplete != c.incomplete {
			t.Errorf("%s: %s wei, and incomplete is %t", name, tx.TotalFeePaid, tx.TotalFeeIncomplete)
		}
	}
}
