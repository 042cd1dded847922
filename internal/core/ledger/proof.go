package ledger

import "slices"

// Spending is the round that spent a sequence number, as the accounts' states around it show it. Those are the same
// at every validator, while the attempts that one lists may be only the duplicates.
type Spending struct {
	Sender string
	Number uint64
	Round  uint64
	// Before and After have the witnesses, at the round before and at the round itself.
	Before, After Accounts
}

// Verdict is what a spending proves of a try, when no validator shows a success of it.
type Verdict int

// The verdicts.
const (
	// Unproven means that a success may be hidden.
	Unproven Verdict = iota
	// SpentByFailure means that one of the try's own failures took the number.
	SpentByFailure
	// SpentByOther means that something else took it, since the money stood still in that round.
	SpentByOther
)

// Judge decides whether the moves can have happened, given the failed executions that validators show. With
// SpentByFailure it also returns the one that took the number.
func (s Spending) Judge(moves []Move, failures []Execution) (Verdict, Execution) {
	// With several numbers spent in the round, nothing in it can be told apart.
	alone := s.Before[s.Sender].GetSequenceNumber() == int64(s.Number) &&
		s.After[s.Sender].GetSequenceNumber() == int64(s.Number)+1
	gains := gainsOf(moves)
	if !alone || s.paid(gains) {
		return Unproven, Execution{}
	}
	// A failure in another round spent nothing. One in this round may still be a success's duplicate, which has no
	// effects.
	failures = slices.DeleteFunc(slices.Clone(failures), func(e Execution) bool {
		return e.Certificate.BlockNumber != s.Round
	})
	if i := slices.IndexFunc(failures, func(e Execution) bool { return e.HasEffects }); i >= 0 {
		return SpentByFailure, failures[i]
	}
	switch {
	case !s.supplyStoodStill(gains) && !s.stoodStill(gains):
		return Unproven, Execution{}
	case len(failures) > 0:
		return SpentByFailure, failures[0]
	}
	return SpentByOther, Execution{}
}

// gainsOf returns by how much the moves change each holding that they do change.
func gainsOf(moves []Move) map[string]int64 {
	gains := map[string]int64{}
	for _, move := range moves {
		gains[move.From] -= move.Amount
		gains[move.To] += move.Amount
		switch move.Function {
		case Mint:
			gains[move.Sender] += move.Amount
		case Burn:
			gains[move.Sender] -= move.Amount
		}
	}
	for account, gain := range gains {
		if account == "" || gain == 0 {
			delete(gains, account)
		}
	}
	return gains
}

// paid reports whether the round changed the holdings just as the moves would.
func (s Spending) paid(gains map[string]int64) bool {
	for account, gain := range gains {
		if s.After.holding(account)-s.Before.holding(account) != gain {
			return false
		}
	}
	return len(gains) > 0
}

// supplyStoodStill reports whether the round left alone what the sender has issued, which the moves would change. Only
// a unit in another token manager's chain could have changed it back, whatever the holders did.
func (s Spending) supplyStoodStill(gains map[string]int64) bool {
	for account, before := range s.Before {
		if before.GetTokenManagerDetails() != nil && s.sentToo(account) {
			return false
		}
	}
	manages := s.Before[s.Sender].GetTokenManagerDetails() != nil
	return manages && gains[s.Sender] != 0 && s.After.holding(s.Sender) == s.Before.holding(s.Sender)
}

// stoodStill reports whether the round left alone the holdings that the moves would change, and no witness sent
// anything that could have taken the money back.
func (s Spending) stoodStill(gains map[string]int64) bool {
	for account := range s.Before {
		if s.sentToo(account) {
			return false
		}
	}
	for account := range gains {
		if s.Before[account] == nil || s.After[account] == nil || s.After.holding(account) != s.Before.holding(account) {
			return false
		}
	}
	return len(gains) > 0
}

// sentToo reports whether an account other than the sender spent a number in the round.
func (s Spending) sentToo(account string) bool {
	return account != s.Sender && s.After[account].GetSequenceNumber() != s.Before[account].GetSequenceNumber()
}
