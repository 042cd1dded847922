package controls_test

import (
	"strings"
	"testing"

	"github.com/txmesh/txmesh/internal/core/controls"
)

func TestListsTakeTheAccountsOfALedger(t *testing.T) {
	id, other := "1:USR:USD:022uF"+strings.Repeat("aB", 20), "1:USR:USD:short"
	list := controls.List{}
	if err := list.Read("account;added\r\n\"" + id + "\";2026-01-31 10:00:00\r\n" + strings.ToLower(other)); err != nil {
		t.Fatal(err)
	}
	if len(list) != 2 || !list.Has(id) || !list.Has(other) || list.Has(other+"er") {
		t.Errorf("got %q", list)
	}
	for _, mistyped := range []string{"1:USR:short", id + "toolongforanid", id[2:]} {
		if list.Read(other+"\n"+mistyped) == nil {
			t.Errorf("%s is passed over", mistyped)
		}
	}
}
