package apikey_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/txmesh/txmesh/internal/api/apikey"
	"github.com/txmesh/txmesh/internal/state/bus"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/store"
	"github.com/txmesh/txmesh/internal/testing/bustest"
)

func create(t *testing.T, s *store.Store, client string) string {
	t.Helper()
	key, err := apikey.Create(t.Context(), &flow.Flow{Store: s}, client, apikey.Every, 0)
	bustest.Check(t, err)
	return key
}

// belongs takes an empty client for a key that must be refused.
func belongs(t *testing.T, s *store.Store, key, client string) {
	t.Helper()
	if got, err := apikey.Find(t.Context(), &flow.Flow{Store: s}, key); got.GetClient() != client ||
		(client == "") != errors.Is(err, apikey.ErrUnknown) {
		t.Errorf("%q: got %q, %v; want %q", key, got.GetClient(), err, client)
	}
}

func TestANewKeyWorksAtOnceInAProcessThatLags(t *testing.T) {
	b := bustest.Start(t)
	belongs(t, b.Store(), create(t, b.Store(), "shop"), "shop")
}

func TestRevokingAKeyEndsItEverywhereAndSparesTheClientsOthers(t *testing.T) {
	b := bustest.Start(t)
	gateway, operator := b.Following(), b.Store()
	old, next := create(t, operator, "shop"), create(t, operator, "shop")
	belongs(t, gateway, old, "shop")
	for range 2 {
		bustest.Check(t, apikey.Revoke(t.Context(), &flow.Flow{Store: operator}, nil, apikey.ID(old)))
	}
	b.Sync(gateway)
	for _, s := range []*store.Store{gateway, b.Store()} {
		belongs(t, s, old, "")
		belongs(t, s, next, "shop")
	}
}

func TestAKeyThatWasNeverMadeIsRefusedAndLeavesNoTrace(t *testing.T) {
	b := bustest.Start(t)
	s := b.Store()
	key := create(t, s, "shop")
	for _, wrong := range []string{"", "*", ">", "shop", key[:len(key)-1], key + " ", strings.ToLower(key)} {
		belongs(t, s, wrong, "")
		if err := apikey.Revoke(t.Context(), &flow.Flow{Store: s}, nil, wrong); !errors.Is(err, apikey.ErrUnknown) {
			t.Errorf("revoking %q: got %v", wrong, err)
		}
	}
	if all := store.APIKeys.All(b.Following()); len(all) != 1 {
		t.Errorf("stored: %v", all)
	}
}

func TestTheKeyItselfIsNotStored(t *testing.T) {
	b := bustest.Start(t)
	secret := strings.TrimPrefix(create(t, b.Store(), "shop"), "txm_")
	stream, err := b.JS.Stream(t.Context(), bus.RecordStream)
	bustest.Check(t, err)
	message, err := stream.GetMsg(t.Context(), 1)
	bustest.Check(t, err)
	if stored := message.Subject + string(message.Data); !strings.Contains(stored, "shop") ||
		strings.Contains(stored, secret) {
		t.Errorf("stored: %q", stored)
	}
}

func TestAClientsNameMustFitInASubject(t *testing.T) {
	s := bustest.Start(t).Store()
	for _, name := range []string{"", "_mesh", "Shop", "a.b", "a b", "*", "shop\n", strings.Repeat("a", 65)} {
		if _, err := apikey.Create(t.Context(), &flow.Flow{Store: s}, name, apikey.Every, 0); err == nil {
			t.Errorf("%q is accepted", name)
		}
	}
	for _, name := range []string{"7", "my-shop_2", strings.Repeat("a", 64)} {
		belongs(t, s, create(t, s, name), name)
	}
}

func TestAnOutageIsNotAnUnknownKey(t *testing.T) {
	b := bustest.Start(t)
	key := create(t, b.Store(), "shop")
	b.JS.Conn().Close()
	if _, err := apikey.Find(t.Context(), &flow.Flow{Store: b.Store()}, key); err == nil ||
		errors.Is(err, apikey.ErrUnknown) {
		t.Errorf("got %v", err)
	}
}
