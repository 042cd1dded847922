package mesh

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/config"
)

// ErrRebound means that the settings point a chain's name at another chain than the one that its state belongs to.
var ErrRebound = errors.New("a name stays with its chain")

// ChainName is what the store holds under one chain's name.
type ChainName struct {
	// ID is the chain that the name was used with, or 0 if nothing tells.
	ID uint64
	// Bound says that ID is stored. Otherwise it is that of a signed attempt.
	Bound bool
	// Transactions, Legs and Messages count what is unfinished. Legs are those whose transactions have ended.
	Transactions, Legs, Messages int
	// Signed says that a nonce has been claimed.
	Signed bool
	// Stopped names a recovery or a halt that has not ended. A new name for the chain would escape it.
	Stopped string
	// Unconfirmed says that it has no ID, and that no endpoint could show it to be the settings' chain.
	Unconfirmed bool
}

// Unfinished describes the work that waits under the name, and is empty if there is none.
func (n ChainName) Unfinished() string {
	var parts []string
	for i, count := range []int{n.Transactions, n.Legs, n.Messages} {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%s: %d", []string{"transactions", "bank legs", "messages"}[i], count))
		}
	}
	return strings.Join(parts, ", ")
}

// ChainNames holds every name that the store knows.
type ChainNames map[string]ChainName

// Conflicts fails for each name that ids, the settings' chain ids, would put on the wrong chain, and for each chain
// that they would give a new name while its old one has work, or is stopped.
func (names ChainNames) Conflicts(ids map[string]uint64) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(ids)) {
		id, stored := ids[name], names[name]
		if stored.ID != 0 && stored.ID != id {
			errs = append(errs, rebound(name, id, stored))
		}
		for _, old := range names.left(ids) {
			if names[old].ID == id {
				errs = append(errs, fmt.Errorf("chains.%s: chain %d has unfinished work under the name %s (%s); "+
					"keep that name until the work has ended", name, id, old, names[old].Unfinished()))
			}
		}
		for _, old := range slices.Sorted(maps.Keys(names)) {
			_, configured := ids[old]
			maySucceed := names[old].ID == id || (names[old].ID == 0 && stored.ID == 0 && !stored.Signed)
			if !configured && names[old].Stopped != "" && maySucceed {
				errs = append(errs, fmt.Errorf("chains.%s: would escape %s under the name %s; "+
					"keep that name until it has ended", name, names[old].Stopped, old))
			}
		}
	}
	return errors.Join(errs...)
}

func rebound(name string, id uint64, stored ChainName) error {
	if id == config.LedgerID || stored.ID == config.LedgerID {
		return fmt.Errorf("chains.%s.ledger: the name has been used with another kind of chain, and %w; choose a new one",
			name, ErrRebound)
	}
	remedy := fmt.Sprintf("set it back, and give chain %d a new name", id)
	if !stored.Signed && stored.Unfinished() == "" {
		remedy += ", or run: txmesh chains bind " + name
	}
	return fmt.Errorf("chains.%s.id: is %d, but %s has been used with chain %d, and %w; %s",
		name, id, name, stored.ID, ErrRebound, remedy)
}

// Stranded fails for each name that has unfinished work, and that ids lacks.
func (names ChainNames) Stranded(ids map[string]uint64) error {
	var errs []error
	for _, name := range names.left(ids) {
		errs = append(errs, fmt.Errorf(
			"chains.%s: is missing, and has unfinished work (%s); keep it in the settings until that has ended, "+
				"even if its endpoints are gone", name, names[name].Unfinished()))
	}
	return errors.Join(errs...)
}

// left returns the names that have unfinished work, and that ids lacks.
func (names ChainNames) left(ids map[string]uint64) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(names)), func(name string) bool {
		_, configured := ids[name]
		return configured || names[name].Unfinished() == ""
	})
}
