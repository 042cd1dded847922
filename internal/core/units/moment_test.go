package units_test

import (
	"testing"
	"time"

	"github.com/txmesh/txmesh/internal/core/units"
)

func TestAMomentIsReadAsPeopleTypeItOrRefused(t *testing.T) {
	for want, texts := range map[string][]string{
		"2026-02-01T00:00:00Z": {
			"2026-02-01", " 2026-2-1\u00a0", "2026/02/01", "20260201", "2026-02", "1 feb 2026", "February 1, 2026",
			"Feb 2026", "01-Feb-2026", "2026-02-01T01:00:00+01:00", "2026-01-31 19:00:00-05", "2026-02-01 01:00 +0100",
		},
		"2026-02-01T09:30:00Z":    {"2026-02-01 9:30", "2026-02-01t09:30:00z", "2026-02-01T09:30", "2026-02-01 09:30 UTC"},
		"2026-02-01T09:30:00.25Z": {"2026-02-01T09:30:00.250Z"},
		"refused": {
			"01/02/2026", "1.2.2026", "26-02-01", "2026-02-30", "2026", "2026-02-01 09:30 EST", "2026-02-01 9:30 PM", "",
		},
	} {
		for _, text := range texts {
			got := "refused"
			if at, err := units.Moment(text); err == nil {
				got = at.Format(time.RFC3339Nano)
			}
			if got != want {
				t.Errorf("%q is %s; want %s", text, got, want)
			}
		}
	}
}
