// Package audit holds what a mesh claims against what its chain shows. The simulator, the end-to-end tests,
// the chaos run and the benchmark all end with it. It shares no code with what it judges.
package audit

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"unicode"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/shopspring/decimal"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Mined is a transaction in a canonical block.
type Mined struct {
	Hash, BlockHash common.Hash
	Block, Nonce    uint64
	From            common.Address
	// To is nil for a deployment.
	To         *common.Address
	Value      *big.Int
	Data       []byte
	AccessList types.AccessList
	Succeeded  bool
	Transfers  []Transfer
	// Members are those that a packer has logged, in order.
	Members []Member
}

// Transfer is an ERC-20 Transfer event.
type Transfer struct {
	Token, From, To common.Address
	Amount          *big.Int
}

// Token is a configured token.
type Token struct {
	Address  common.Address
	Decimals int32
}

// Claim is a request that the mesh acknowledged, and what the mesh says of it now, which is nil if it has lost it.
type Claim struct {
	// Request is as the client sent it. A call must have data, not a function, for its effect to be compared.
	Request     *txmeshv1.SubmitTransactionRequest
	Transaction *txmeshv1.Transaction
}

// Case is one chain at rest, and all that the mesh was asked to do on it.
type Case struct {
	Claims []Claim
	// Chain is every transaction of the canonical chain.
	Chain   []Mined
	Signers []common.Address
	Tokens  map[string]Token
	// Unclaimed, if set, excuses a signer's transaction that no claim has: a stranger's, a top-up or a sweep.
	Unclaimed func(Mined) bool
	// Bank, if set, is held against the claims that move dollars. The transactions that undo them must be claims too.
	Bank *Bank
}

// Report counts the outcomes, and lists what is wrong by kind.
type Report struct {
	Succeeded, Ended int
	// Lost were acknowledged, and are unknown now or claim an effect that the chain lacks.
	Lost []string
	// PaidTwice are effects on the chain beyond those that the states claim.
	PaidTwice []string
	// Stuck have not ended.
	Stuck []string
	// Gaps are nonces that were signed and not spent.
	Gaps []string
	// Wrong are certificates and effects that differ from the chain or the request.
	Wrong []string
}

// Err is nil if nothing is wrong, and else shows the first few findings.
func (r Report) Err() error {
	all := slices.Concat(r.PaidTwice, r.Lost, r.Wrong, r.Stuck, r.Gaps)
	if len(all) == 0 {
		return nil
	}
	return errors.New(r.String() + "\n" + strings.Join(all[:min(len(all), 10)], "\n"))
}

func (r Report) String() string {
	return fmt.Sprintf("%d ended, %d of them succeeded; %d lost, %d paid twice, %d stuck, %d nonce gaps, %d wrong",
		r.Ended, r.Succeeded, len(r.Lost), len(r.PaidTwice), len(r.Stuck), len(r.Gaps), len(r.Wrong))
}

func note(list *[]string, format string, args ...any) {
	*list = append(*list, fmt.Sprintf(format, args...))
}

type auditor struct {
	Case
	Report
	byHash map[common.Hash]*Mined
	// next is each account's first unspent nonce.
	next map[common.Address]uint64
	// owners names the claim that each effect on the chain belongs to.
	owners map[common.Hash]string
	// taken has the members of packs that a claim has.
	taken map[*Member]bool
	// entries are the bank's by their ids, and linked the transactions that undo others by those others' ids.
	entries map[string][]Entry
	linked  map[string]*txmeshv1.Transaction
}

// Check finds whether each accepted request had exactly the effect that its state claims, and no lane has a gap.
func Check(c Case) Report {
	a := &auditor{
		Case:   c,
		byHash: map[common.Hash]*Mined{},
		next:   map[common.Address]uint64{},
		owners: map[common.Hash]string{},
		taken:  map[*Member]bool{},
	}
	for i, mined := range c.Chain {
		a.byHash[mined.Hash], a.next[mined.From] = &c.Chain[i], max(a.next[mined.From], mined.Nonce+1)
	}
	for _, claim := range c.Claims {
		if claim.Transaction == nil {
			note(&a.Lost, "the request with key %q was acknowledged, and is unknown now",
				claim.Request.GetIdempotencyKey())
		} else {
			a.judge(claim)
		}
	}
	if c.Bank != nil {
		a.judgeBank()
	}
	for _, mined := range c.Chain {
		ours := slices.Contains(c.Signers, mined.From) && mined.Succeeded && !empty(mined)
		if ours && isPack(mined) {
			a.judgeLeftOver(mined)
		} else if ours && a.owners[mined.Hash] == "" && (c.Unclaimed == nil || !c.Unclaimed(mined)) {
			note(&a.PaidTwice, "%s (nonce %d of %s) took effect, and no transaction has it", mined.Hash, mined.Nonce,
				mined.From)
		}
	}
	return a.Report
}

// empty reports whether a transaction only spends a nonce, as cancellations and fillers do.
func empty(m Mined) bool {
	return m.To != nil && *m.To == m.From && m.Value.Sign() == 0 && len(m.Data) == 0
}

func (a *auditor) judge(claim Claim) {
	tx := claim.Transaction
	effects := a.effects(tx)
	if member := a.takeMember(claim); member != nil {
		effects = append(effects, member)
	}
	if len(effects) > 1 {
		note(&a.PaidTwice, "%s took effect %d times, at nonces %d and %d", tx.Id, len(effects), effects[0].Nonce,
			effects[1].Nonce)
	}
	if tx.State < txmeshv1.State_STATE_SUCCEEDED {
		note(&a.Stuck, "%s is %s: %s", tx.Id, tx.State, cmp.Or(tx.HeldBy, "nothing is known to hold it"))
		return
	}
	a.Ended++
	succeeded := tx.State == txmeshv1.State_STATE_SUCCEEDED
	unconfirmed := tx.GetFailure().GetReason() == "EFFECT_UNCONFIRMED"
	switch {
	case (succeeded || unconfirmed) && len(effects) == 0:
		note(&a.Lost, "%s is %s, and none of its attempts took effect", tx.Id, tx.State)
	case !succeeded && !unconfirmed && len(effects) > 0:
		note(&a.PaidTwice, "%s is %s, and its attempt %s took effect", tx.Id, tx.State, effects[0].Hash)
	case len(effects) > 0 && a.matches(claim.Request, effects[0]) != succeeded:
		note(&a.Wrong, "%s is %s, which is not what %s did for its request", tx.Id, tx.State, effects[0].Hash)
	case succeeded && common.HexToHash(tx.GetCertificate().GetHash()) != effects[0].Hash:
		note(&a.Wrong, "%s is certified by another attempt than %s, which took effect", tx.Id, effects[0].Hash)
	case succeeded:
		a.Succeeded++
	}
	if certificate := tx.Certificate; certificate != nil {
		mined := a.byHash[common.HexToHash(certificate.Hash)]
		inBlock := mined != nil && mined.Block == certificate.BlockNumber &&
			mined.BlockHash == common.HexToHash(certificate.BlockHash)
		if !inBlock || (mined.Succeeded != (certificate.Status == 1) && !packed(tx, certificate.Hash)) {
			note(&a.Wrong, "the chain does not bear out the certificate of %s, which names block %d", tx.Id,
				certificate.BlockNumber)
		}
	}
}

// effects returns the attempts that were mined with status 1, cancellations aside, and notes unspent nonces.
func (a *auditor) effects(tx *txmeshv1.Transaction) (effects []*Mined) {
	for _, attempt := range tx.Attempts {
		if signer := common.HexToAddress(attempt.Signer); attempt.Nonce >= a.next[signer] {
			note(&a.Gaps, "%s signed nonce %d of %s, which the chain has not reached", tx.Id, attempt.Nonce, signer)
		}
		mined := a.byHash[common.HexToHash(attempt.Hash)]
		if mined == nil || !mined.Succeeded || isPack(*mined) ||
			(attempt.Kind == txmeshv1.AttemptKind_ATTEMPT_KIND_CANCELLATION && empty(*mined)) ||
			slices.Contains(effects, mined) {
			continue
		}
		if other := a.owners[mined.Hash]; other != "" && other != tx.Id {
			note(&a.Lost, "%s and %s share the one effect of %s", other, tx.Id, mined.Hash)
		}
		a.owners[mined.Hash] = tx.Id
		effects = append(effects, mined)
	}
	return effects
}

// matches reports whether a mined transaction did what a request asks.
func (a *auditor) matches(request *txmeshv1.SubmitTransactionRequest, mined *Mined) bool {
	if raw := request.GetRaw(); raw != nil {
		return crypto.Keccak256Hash(common.FromHex(raw.Data)) == mined.Hash
	}
	if call := request.GetCall(); call != nil {
		sameTarget := (mined.To == nil && call.To == "") ||
			(mined.To != nil && *mined.To == common.HexToAddress(call.To))
		return sameTarget && isWei(cmp.Or(call.Value, "0"), mined.Value) && sameList(call, mined) &&
			(call.Function != "" || slices.Equal(common.FromHex(call.Data), mined.Data))
	}
	if sequence := request.GetSequence(); sequence != nil {
		return !slices.ContainsFunc(sequence.Steps, func(step *txmeshv1.SequenceStep) bool {
			return step.GetCall() == nil && !a.moved(step.GetIssue(), step.GetRedeem(), step.GetTransfer(), mined)
		})
	}
	return a.moved(request.GetIssue(), request.GetRedeem(), request.GetTransfer(), mined)
}

func sameList(call *txmeshv1.Call, mined *Mined) bool {
	sameKey := func(asked string, sent common.Hash) bool { return common.HexToHash(asked) == sent }
	sameEntry := func(asked *txmeshv1.AccessListEntry, sent types.AccessTuple) bool {
		return common.HexToAddress(asked.Address) == sent.Address &&
			slices.EqualFunc(asked.StorageKeys, sent.StorageKeys, sameKey)
	}
	return slices.EqualFunc(call.AccessList, mined.AccessList, sameEntry)
}

// moved reports whether a mined transaction has the transfer that one of these asks for.
func (a *auditor) moved(
	issue *txmeshv1.Issue, redeem *txmeshv1.Redeem, transfer *txmeshv1.Transfer, mined *Mined,
) bool {
	token := a.Tokens[cmp.Or(issue.GetToken(), redeem.GetToken(), transfer.GetToken())]
	from := common.HexToAddress(cmp.Or(redeem.GetFrom(), transfer.GetFrom()))
	to := common.HexToAddress(cmp.Or(issue.GetTo(), transfer.GetTo()))
	if transfer != nil && transfer.From == "" {
		from = mined.From
	}
	amount, err := decimal.NewFromString(cmp.Or(issue.GetAmount(), redeem.GetAmount(), transfer.GetAmount()))
	return err == nil && slices.ContainsFunc(mined.Transfers, func(t Transfer) bool {
		return t.Token == token.Address && t.From == from && t.To == to &&
			t.Amount.Cmp(amount.Shift(token.Decimals).BigInt()) == 0
	})
}

// isWei reports whether a native amount, with or without a unit, is this many wei.
func isWei(text string, wei *big.Int) bool {
	text = strings.ToLower(strings.TrimSpace(text))
	number := strings.TrimRightFunc(text, unicode.IsLetter)
	decimals := map[string]int32{"gwei": 9, "eth": 18, "ether": 18}[text[len(number):]]
	amount, err := decimal.NewFromString(strings.TrimSpace(number))
	return err == nil && amount.Shift(decimals).Equal(decimal.NewFromBigInt(wei, 0))
}
