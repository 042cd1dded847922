package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/config"
)

func (r *Report) deposits(cfg *config.Config) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Deposits)) {
		watch, subject := cfg.Deposits[name], "deposits."+name
		tokens, unusable := watch.TokensOf(cfg.Chains[watch.Chain])
		listed, unread := watch.ReadAddresses()
		if err := cmp.Or(unusable, unread); err != nil {
			r.fail(subject, err.Error(), "correct it; the relayer does not start until then")
			continue
		}
		keys := ""
		if watch.Keys {
			keys = " and the mesh's keys"
		}
		r.ok(subject, fmt.Sprintf("%d tokens on %s, at %d listed addresses%s, for %s", len(tokens), watch.Chain,
			len(listed), keys, strings.Join(watch.Clients, ", ")))
	}
}
