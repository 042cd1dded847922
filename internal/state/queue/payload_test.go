package queue_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/testing/bustest"
)

func startWithMaxPayload(t *testing.T, bytes int32) fixture {
	t.Parallel()
	running, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), MaxPayload: bytes,
	})
	bustest.Check(t, err)
	running.Start()
	t.Cleanup(running.Shutdown)
	if !running.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	js, err := bus.Connect(running.ClientURL(), bustest.Log)
	bustest.Check(t, err)
	t.Cleanup(js.Conn().Close)
	bustest.Eventually(t, "NATS is connected", js.Conn().IsConnected)
	bustest.Check(t, bus.Provision(t.Context(), js, config.Default(), []string{"alpha"}))
	return fixture{&bustest.Bus{JS: js}, queue.New(js, bustest.Log), t}
}

func TestPromptsThatFillMaxPayloadCanBeDeadLetteredWhole(t *testing.T) {
	const lineBytes = len(`{"id":"00000000000000000000000000000001","revision":1}` + "\n")
	f := startWithMaxPayload(t, int32(lineBytes*queue.MaxBatch/2))
	prompts := make([]queue.Prompt, queue.MaxBatch)
	for n := range prompts {
		prompts[n] = prompt(n)
	}
	f.publish(prompts...)
	inbox := f.inbox()
	for taken := 0; taken < len(prompts); {
		delivery := bustest.Receive(t, inbox)
		taken += len(delivery.Prompts)
		f.Reject(t.Context(), delivery, "no transaction has its id")
	}
	var kept int
	for _, letter := range f.dead() {
		kept += len(letter.Data)
	}
	if kept != lineBytes*len(prompts) {
		t.Errorf("the dead letters have %d bytes of %d", kept, lineBytes*len(prompts))
	}
}

func TestGarbageThatFillsMaxPayloadIsDeadLettered(t *testing.T) {
	const maxPayload = 8 << 10
	f := startWithMaxPayload(t, maxPayload)
	f.publishText(strings.Repeat("x", maxPayload))
	f.publish(prompt(1))
	f.expect(f.inbox(), prompt(1))
	if letters := f.dead(); len(letters) != 1 {
		t.Errorf("%d dead letters, want 1", len(letters))
	}
}
