package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/txmesh/txmesh/e2e/rig"
)

func TestWorkersFailAtTheWorstMoment(t *testing.T) {
	t.Parallel()
	s, c := clusterBehindProxy(t)
	w := workers{c}
	// Until a scenario starts it, the second signer is down, so that the first gets every prompt.
	c.Replicas["signer"][1].Kill()
	s.play(t, []scenario{
		{"a try whose signer dies with its nonce in hand gets that nonce", w.signerDies},
		{"a filler spends the nonce of a try that never comes back", w.nonceIsAbandoned},
		{"a signer that wakes after another took over pays nothing", w.signerStalls},
		{"a replacement that the watcher has not heard of is ours", w.watcherMissesTheReplacement},
		{"Redis is flushed and rolled back under load", w.redisForgets},
	})
}

type workers struct{ *rig.Cluster }

func (w workers) signerDies(t *testing.T, s *stack) {
	signer, nonce := w.Replicas["signer"][0], s.Node.Nonce(s.Signers[0])
	killed := w.RedisTap.BeforeNextNumbers(signer.Kill)
	id := s.Submit(rig.Issue(rig.Fresh(), "1"))
	<-killed
	equal(t, "attempts stored before the kill", len(s.Get(id).Attempts), 0)
	rig.Must(t, signer.Start())
	equal(t, "its nonce", s.Succeed(id).Attempts[0].Nonce, nonce)
}

func (w workers) nonceIsAbandoned(t *testing.T, s *stack) {
	signer, nonce, alice := w.Replicas["signer"][0], s.Node.Nonce(s.Signers[0]), rig.Fresh()
	killed := w.RedisTap.BeforeNextNumbers(signer.Kill)
	id := s.Submit(rig.Issue(alice, "1"))
	<-killed
	equal(t, "state", s.REST(http.MethodPost, "/v1/transactions/"+id+":cancel", "").JSON["state"], "STATE_CANCELLED")
	rig.Must(t, signer.Start())
	equal(t, "the next one's nonce", s.Succeed(s.Submit(rig.Issue(alice, "2"))).Attempts[0].Nonce, nonce+1)
	equal(t, "alice", s.Token.Read("balanceOf", alice), 2*demo)
}

func (w workers) signerStalls(t *testing.T, s *stack) {
	first, second := w.Replicas["signer"][0], w.Replicas["signer"][1]
	nonce, alice := s.Node.Nonce(s.Signers[0]), rig.Fresh()
	stalled := w.RedisTap.BeforeNextNumbers(func() { first.Signal(syscall.SIGSTOP) })
	id := s.Submit(rig.Issue(alice, "1"))
	<-stalled
	rig.Must(t, second.Start())
	s.Succeed(id)
	// The first takes its prompts in order, so it has finished the old one once it has signed a new one.
	second.End(syscall.SIGTERM)
	first.Signal(syscall.SIGCONT)
	s.Succeed(s.Submit(rig.Issue(rig.Fresh(), "1")))
	rig.Must(t, second.Start())
	equal(t, "its nonce", s.Get(id).Attempts[0].Nonce, nonce)
	equal(t, "alice", s.Token.Read("balanceOf", alice), demo)
}

func (w workers) watcherMissesTheReplacement(t *testing.T, s *stack) {
	signal := func(signal syscall.Signal) {
		for _, watcher := range w.Replicas["pending-watcher"] {
			watcher.Signal(signal)
		}
	}
	alice := rig.Fresh()
	id := s.stick(rig.Issue(alice, "1")).Id
	s.polled(t)
	signal(syscall.SIGSTOP)
	s.REST(http.MethodPost, "/v1/transactions/"+id+":speed-up", "")
	rig.Eventually(t, "the replacement is mined", func() bool { return s.Token.Read("balanceOf", alice) > 0 })
	s.Node.Pass(3)
	signal(syscall.SIGCONT)
	tx := s.Succeed(id)
	equal(t, "tries", tx.Attempts[len(tx.Attempts)-1].Try, 1)
	equal(t, "an alert of a stranger", s.Alert("KEY_USED_ELSEWHERE") != nil, false)
	equal(t, "alice", s.Token.Read("balanceOf", alice), demo)
}

func (w workers) redisForgets(t *testing.T, s *stack) {
	client := redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(w.Redis.URL, "redis://")})
	defer client.Close()
	ctx, alice := t.Context(), rig.Fresh()
	s.Succeed(s.Submit(rig.Issue(rig.Fresh(), "1")))
	key := client.Keys(ctx, "*").Val()[0]
	old := client.Dump(ctx, key).Val()
	ids := s.SubmitAll(rig.Issues(alice, 400))
	for round := range 10 {
		s.Until(ids[round*35], "signed", func(tx *rig.Transaction) bool { return len(tx.Attempts) > 0 })
		if round%2 == 0 {
			rig.Must(t, client.FlushAll(ctx).Err())
		} else {
			rig.Must(t, client.RestoreReplace(ctx, key, 0, old).Err())
		}
	}
	s.Succeed(ids...)
	equal(t, "alice", s.Token.Read("balanceOf", alice), 400*demo)
}
