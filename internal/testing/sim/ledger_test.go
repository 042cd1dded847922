package sim

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"math/big"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/config"
	rules "github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/ledgerpb"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/dev/devledger"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/services/signer"
)

const (
	manager  = "1:TKM:USD:manager"
	outsider = "1:USR:USD:outsider"
	// openingCents is what each account starts with.
	openingCents = 1000
)

var users = []string{"1:USR:USD:a", "1:USR:USD:b", "1:USR:USD:c"}

var accountKeys = sync.OnceValue(func() map[string]*ecdsa.PrivateKey {
	all := map[string]*ecdsa.PrivateKey{}
	for _, id := range append([]string{manager, outsider}, users...) {
		seed := sha256.Sum256([]byte(id))
		key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed[:])
		must(err)
		all[id] = key
	}
	return all
})

// signFor has no randomness, so that a seed replays.
func signFor(id string, digest [32]byte) ([]byte, error) {
	return accountKeys()[id].Sign(nil, digest[:], crypto.SHA256)
}

// signOther gives the twin of signFor's signature, which is as valid. So a stranger's bytes are never the mesh's own.
func signOther(id string, digest [32]byte) ([]byte, error) {
	der, err := signFor(id, digest)
	must(err)
	var signature struct{ R, S *big.Int }
	_, err = asn1.Unmarshal(der, &signature)
	must(err)
	signature.S.Sub(elliptic.P256().Params().N, signature.S)
	return asn1.Marshal(signature)
}

// modelLedger is the simulated Universal Ledger, on the seed's clock and chance.
type modelLedger struct {
	*devledger.Ledger
	w     *world
	rules devledger.Rules
	// stored has the bytes that a record has held, by their hash.
	stored map[string]bool
	// intrusions are what strangers have signed with our keys, by their hash.
	intrusions map[string]rules.Move
}

func (w *world) buildLedger() {
	w.healAt = w.between(15*time.Second, 45*time.Second)
	w.quietAt = w.healAt
	w.latency = pick(w, []time.Duration{2 * time.Millisecond, 20 * time.Millisecond, 100 * time.Millisecond})
	l := &modelLedger{w: w, stored: map[string]bool{}, intrusions: map[string]rules.Move{}, rules: devledger.Rules{
		FailureSpends: w.chance(0.5), HidesSpending: w.chance(0.3), AcceptsAhead: w.chance(0.5), HashesHex: w.chance(0.5),
	}}
	w.note("the ledger's rules are %+v", l.rules)
	l.Ledger, w.ledger = devledger.New(l.rules), l
	l.Chance = func(kind devledger.Fault) bool { return w.strikes(fault(kind)) }
	l.open()
	w.log, w.queues, w.redis = newLog(w), newQueues(w), newRedis()
	w.witness = newWitness(w)
	w.chooseFaults([]fault{
		crash, stall, lostRequest, lateRequest, lostReply, staleRead, lostPrompt, delayedPrompt, repeatedPrompt, skew,
		kill, rivalOwner, laggingView, natsDown, vaultDown, nodesDown,
	})
	l.chooseFaults()
	l.makeRounds(pick(w, []time.Duration{300 * time.Millisecond, time.Second, 3 * time.Second}))
	w.startServices()
	l.planRequests()
}

// open makes the accounts, and the settings that list them.
func (l *modelLedger) open() {
	public := func(id string) []byte {
		der, err := x509.MarshalPKIXPublicKey(&accountKeys()[id].PublicKey)
		must(err)
		return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
	}
	must(l.Put(manager, devledger.Manager(public(manager), pick(l.w, []int64{1500, 1e9}))))
	for _, id := range append([]string{outsider}, users...) {
		account := devledger.User(public(id), manager)
		account.GetUserDetails().Balance.Value = openingCents
		must(l.Put(id, account))
	}
	all := config.Default()
	c := all.AddChain(chainName)
	c.Ledger = config.UniversalLedger
	for _, region := range devledger.Regions[:2+l.w.random.IntN(2)] {
		c.Endpoints = append(c.Endpoints, config.Endpoint{URL: "http://ledger.invalid/" + devledger.Endpoint(region)})
	}
	c.Recheck, c.FailoverAfter = []time.Duration{400 * time.Millisecond, time.Second, 2 * time.Second}, 6*time.Second
	c.AddToken("USD", "")
	token := c.Tokens["USD"]
	token.WaitFor = pick(l.w, []time.Duration{0, 0, 5 * time.Second})
	token.Manager = config.Account{ID: manager, Key: "vault:" + manager}
	for _, id := range users {
		token.Accounts = append(token.Accounts, config.Account{ID: id, Key: "vault:" + id})
	}
	must(all.Check())
	l.w.settings = c
}

func (l *modelLedger) makeRounds(every time.Duration) {
	must(l.Execute())
	l.w.after(every, func() { l.makeRounds(every) })
}

// These strike only a ledger, and last for a spell.
const (
	ailingRegion    = "region that is down, loses all or shows only failures"
	stuckRegion     = "region that stays at one round"
	inactiveAccount = "account that is inactive for a while"
	intrusion       = "stranger with an account's key"
)

func (l *modelLedger) chooseFaults() {
	w := l.w
	for _, kind := range devledger.Faults {
		if w.chance(0.6) {
			w.odds[fault(kind)] = pick(w, []float64{0.1, 0.3, 0.8})
		}
	}
	sometimes := func(name string, odds float64, most int, strike func() (end func())) {
		if !w.chance(odds) {
			return
		}
		for range 1 + w.random.IntN(most) {
			at := w.between(0, w.healAt)
			spell := min(w.between(time.Second, w.healAt/2), w.healAt-at)
			w.after(at, func() {
				w.count(name)
				w.after(spell, strike())
			})
		}
	}
	ail := func(condition devledger.Condition) func() {
		region := pick(w, devledger.Regions)
		l.Set(region, condition)
		return func() { l.Set(region, devledger.Condition{}) }
	}
	sometimes(ailingRegion, 0.5, 4, func() func() {
		always := pick(w, []devledger.Fault{devledger.Down, devledger.Lose, devledger.OnlyDuplicates})
		return ail(devledger.Condition{Always: always})
	})
	sometimes(stuckRegion, 0.3, 3, func() func() { return ail(devledger.Condition{StuckAt: l.Round()}) })
	sometimes(inactiveAccount, 0.5, 6, func() func() {
		id := pick(w, users)
		l.setStatus(id, ledgerpb.AccountStatus_ACCOUNT_STATUS_INACTIVE)
		return func() { l.setStatus(id, ledgerpb.AccountStatus_ACCOUNT_STATUS_ACTIVE) }
	})
	sometimes(intrusion, 0.25, 12, func() func() { l.intrude(); return func() {} })
}

func (l *modelLedger) setStatus(id string, status ledgerpb.AccountStatus) {
	account := l.Account(id)
	account.GetUserDetails().AccountStatus = status
	must(l.Put(id, account))
}

// intrude spends an account's next number on nothing, or on a cent, which no request asks for.
func (l *modelLedger) intrude() {
	move := rules.Move{Function: rules.Mint, Sender: manager, To: outsider, Amount: 1}
	if from := pick(l.w, users); l.w.chance(0.5) {
		move = rules.Move{Function: rules.Transfer, Sender: from, From: from, To: outsider, Amount: 1}
	}
	number := uint64(l.Account(move.Sender).SequenceNumber)
	signed, err := rules.SignOne(move, number, signFor)
	if l.w.chance(0.5) {
		move.Amount = 0
		signed, err = rules.SignChain(move.Sender, nil, number, signOther)
	}
	must(err)
	l.intrusions[rules.Hash(signed)] = move
	direct := ledger.New(l.w.settings, func(int) (ledgerpb.UniversalLedgerClient, error) {
		return ledgerpb.NewUniversalLedgerClient(ledgerConn{ledger: l}), nil
	})
	_, _ = direct.Submit(context.Background(), 0, signed)
}

func (p *process) ledgers() ledger.Set {
	if p.ledger == nil {
		return nil
	}
	api := ledgerpb.NewUniversalLedgerClient(ledgerConn{ledger: p.ledger, from: p})
	return ledger.Set{chainName: ledger.New(p.settings, func(int) (ledgerpb.UniversalLedgerClient, error) {
		return api, nil
	})}
}

func (p *process) withLedger(deps signer.Deps) signer.Deps {
	if p.ledger != nil {
		deps.Chains, deps.Ledgers = nil, deps.Chains
		deps.LedgerKeys = keys.P256Custody{"vault": func() (keys.Custodian, error) { return transit{process: p}, nil }}
	}
	return deps
}

// ledgerConn hands a call to the ledger's API. That of a process meets the seed's faults on its way.
type ledgerConn struct {
	grpc.ClientConnInterface
	ledger *modelLedger
	from   *process
}

func (c ledgerConn) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	headers, _ := metadata.FromOutgoingContext(ctx)
	methods := ledgerpb.UniversalLedger_ServiceDesc.Methods
	i := slices.IndexFunc(methods, func(m grpc.MethodDesc) bool { return m.MethodName == path.Base(method) })
	var answer any
	var refusal error
	serve := func() {
		decode := func(into any) error { proto.Merge(into.(proto.Message), request.(proto.Message)); return nil }
		incoming := metadata.NewIncomingContext(context.Background(), headers)
		answer, refusal = methods[i].Handler(devledger.API{Ledger: c.ledger.Ledger}, incoming, decode, nil)
	}
	weight := float64(reading)
	if submit, ok := request.(*ledgerpb.SubmitTransactionRequest); ok && c.from != nil {
		weight = writing
		if hash := rules.Hash(submit.SerializedSignedTransaction); !c.ledger.stored[hash] {
			c.from.fail("guarantee 3: a validator sees %s, which no record holds", hash)
		}
	}
	if c.from == nil {
		serve()
	} else if err := c.from.call(nodesDown, weight, serve); err != nil {
		return status.Error(codes.DeadlineExceeded, err.Error())
	}
	if refusal == nil {
		proto.Merge(reply.(proto.Message), answer.(proto.Message))
	}
	return refusal
}

// transit holds the accounts' keys under their ids.
type transit struct {
	keys.Custodian
	process *process
}

func (t transit) PublicKey(_ context.Context, id string) (*ecdsa.PublicKey, error) {
	return &accountKeys()[id].PublicKey, t.process.call(vaultDown, reading, func() {})
}

func (t transit) Sign(_ context.Context, id string, digests []common.Hash) []keys.Signature {
	if err := t.process.call(vaultDown, reading, func() {}); err != nil {
		return keys.Failed(1, err)
	}
	signature, err := signFor(id, digests[0])
	return []keys.Signature{{Bytes: signature, Err: err}}
}
