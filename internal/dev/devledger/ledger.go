// Package devledger simulates a Universal Ledger behind its real API. It is written from the protos alone, and shares
// no code with the mesh's client but those.
package devledger

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"sort"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/ledgerpb"
)

// Rules are answers to what the ledger's docs leave open.
type Rules struct {
	// FailureSpends has a failed transaction spend its sequence number.
	FailureSpends bool
	// HidesSpending leaves that out of the failure's effects.
	HidesSpending bool
	// AcceptsAhead takes a sequence number that is not yet due, and keeps it until it is.
	AcceptsAhead bool
	// HashesHex has a Merkle node hash its children's hex, and a leaf be the digest of the results.
	HashesHex bool
}

// Ledger is the network's one true state. Rounds happen only when Execute is called.
type Ledger struct {
	// Chance, if set, says whether a fault strikes a call. It is called with the ledger locked.
	Chance func(Fault) bool

	mu    sync.Mutex
	rules Rules
	round int64
	// states has each account's states, oldest first, each from its round on.
	states map[string][]*ledgerpb.Account
	// pool has the submissions that no round has executed.
	pool [][]byte
	// executed has the attempts of each digest.
	executed map[string][]*ledgerpb.ProofOfInclusion
	regions  map[string]Condition
	// record, if set, is given each round before anyone can see it.
	record func(entry) error
}

// New returns an empty ledger at round 1.
func New(rules Rules) *Ledger {
	return &Ledger{
		rules:    rules,
		round:    1,
		states:   map[string][]*ledgerpb.Account{},
		executed: map[string][]*ledgerpb.ProofOfInclusion{},
		regions:  map[string]Condition{},
	}
}

// entry is one round: an account that is opened or changed, or transactions.
type entry struct {
	Rules        Rules
	ID           string   `json:",omitempty"`
	Account      []byte   `json:",omitempty"`
	Transactions [][]byte `json:",omitempty"`
}

// Manager describes a token manager, for Put.
func Manager(publicKey []byte, limit int64) *ledgerpb.Account {
	details := &ledgerpb.TokenManagerDetails{
		IssuanceLimit: &ledgerpb.CurrencyValue{Value: limit},
		IssuedTokens:  new(ledgerpb.CurrencyValue),
	}
	return &ledgerpb.Account{
		PublicKey:      publicKey,
		AccountDetails: &ledgerpb.Account_TokenManagerDetails{TokenManagerDetails: details},
	}
}

// User describes an empty account that may pay and receive, for Put.
func User(publicKey []byte, manager string) *ledgerpb.Account {
	details := &ledgerpb.UserDetails{
		TokenManagerId: manager,
		Roles:          []ledgerpb.Role{ledgerpb.Role_ROLE_PAYER, ledgerpb.Role_ROLE_RECEIVER},
		AccountStatus:  ledgerpb.AccountStatus_ACCOUNT_STATUS_ACTIVE,
		Balance:        new(ledgerpb.CurrencyValue),
	}
	return &ledgerpb.Account{PublicKey: publicKey, AccountDetails: &ledgerpb.Account_UserDetails{UserDetails: details}}
}

// Put opens or changes an account in a round of its own, as its manager would.
func (l *Ledger) Put(id string, account *ledgerpb.Account) error {
	data, err := proto.Marshal(account)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.commit(entry{Rules: l.rules, ID: id, Account: data})
}

// Account returns a copy of an account's newest state, or nil.
func (l *Ledger) Account(id string) *ledgerpb.Account {
	l.mu.Lock()
	defer l.mu.Unlock()
	return proto.CloneOf(l.at(id, l.round))
}

// Succeeded reports whether the bytes with a digest have ended OK.
func (l *Ledger) Succeeded(digest string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.executed[digest], succeeded)
}

func succeeded(proof *ledgerpb.ProofOfInclusion) bool {
	return proof.TransactionCertificate.TransactionEffects.Status.Code == 0
}

func (l *Ledger) at(id string, round int64) *ledgerpb.Account {
	states := l.states[id]
	later := sort.Search(len(states), func(i int) bool { return states[i].RoundId > round })
	if later == 0 {
		return nil
	}
	return states[later-1]
}

// Execute makes a round of the submissions that are due, if there are any.
func (l *Ledger) Execute() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var due, kept [][]byte
	for _, signed := range l.pool {
		tx, _, _ := parse(signed) // It was checked when it was submitted.
		if tx.SequenceNumber > l.at(tx.SenderId, l.round).SequenceNumber || l.strikes(Slow) {
			kept = append(kept, signed)
		} else {
			due = append(due, signed)
		}
	}
	if len(due) == 0 {
		return nil
	}
	l.pool = kept
	return l.commit(entry{Rules: l.rules, Transactions: due})
}

func (l *Ledger) commit(e entry) error {
	if l.record != nil {
		if err := l.record(e); err != nil {
			return err
		}
	}
	l.round++
	state := &world{ledger: l, changed: map[string]*ledgerpb.Account{}}
	if e.ID != "" {
		state.changed[e.ID] = new(ledgerpb.Account)
		if err := proto.Unmarshal(e.Account, state.changed[e.ID]); err != nil {
			return err
		}
	}
	var certificates []*ledgerpb.TransactionCertificate
	for _, signed := range e.Transactions {
		certificate := state.execute(signed, e.Rules)
		certificate.TransactionDigestHex = digest(signed)
		certificate.RoundId = l.round
		results, _ := proto.MarshalOptions{Deterministic: true}.Marshal(certificate) // Its texts are ours.
		certificate.CertificationResultsDigestHex = digest(results)
		certificates = append(certificates, certificate)
	}
	for _, id := range slices.Sorted(maps.Keys(state.changed)) {
		state.changed[id].RoundId = l.round
		l.states[id] = append(l.states[id], state.changed[id])
	}
	for _, proof := range prove(certificates, l.round, e.Rules) {
		id := proof.TransactionCertificate.TransactionDigestHex
		l.executed[id] = append(l.executed[id], proof)
	}
	return nil
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// prove builds a round's Merkle tree. A node with no sibling is paired with itself.
func prove(certificates []*ledgerpb.TransactionCertificate, round int64, rules Rules) []*ledgerpb.ProofOfInclusion {
	if len(certificates) == 0 {
		return nil
	}
	tree := &ledgerpb.MerkleTree{NumTransactions: int64(len(certificates))}
	certified := &ledgerpb.RoundCertificate{RoundId: round, ValidatorId: "simulated", MerkleTree: tree, IsFinalized: true}
	var proofs []*ledgerpb.ProofOfInclusion
	var level []string
	for _, certificate := range certificates {
		proofs = append(proofs, &ledgerpb.ProofOfInclusion{TransactionCertificate: certificate, RoundCertificate: certified})
		if rules.HashesHex {
			level = append(level, certificate.CertificationResultsDigestHex)
		} else {
			level = append(level, certificate.TransactionDigestHex)
		}
	}
	for depth := 1; depth == 1 || len(level) > 1; depth++ {
		var nodes []*ledgerpb.ProofOfInclusion_MerkleTreeNode
		var parents []string
		for pair := range slices.Chunk(level, 2) {
			left, right := pair[0], pair[len(pair)-1]
			nodes = append(nodes,
				&ledgerpb.ProofOfInclusion_MerkleTreeNode{LeftChildDigestHex: left, RightChildDigestHex: right})
			children := []byte(left + right)
			if !rules.HashesHex {
				children, _ = hex.DecodeString(left + right) // Both are digests.
			}
			parents = append(parents, digest(children))
		}
		for i, proof := range proofs {
			proof.PathToRoundRoot = append(proof.PathToRoundRoot, nodes[i>>depth])
		}
		level = parents
	}
	tree.RootDigestHex = level[0]
	return proofs
}
