package payout

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/txmesh/txmesh/internal/core/units"
)

// These are the mesh's limits on metadata, of which a payout takes two keys itself.
const (
	maxCarried    = 30
	maxKeyBytes   = 64
	maxValueBytes = 1024
)

// carried returns the names of the columns that are asked for, as the table spells them.
func (t *table) carried(asked []string) (names []string, err error) {
	for _, given := range asked {
		name := strings.ToLower(tidy(given))
		first := slices.Index(t.names, name)
		switch {
		case first < 0 || name == "":
			return nil, fmt.Errorf("has no column %s to carry into metadata", units.Quote(given))
		case slices.Contains(t.names[first+1:], name):
			return nil, fmt.Errorf("line %d: two columns are named %s", t.line, units.Quote(name))
		case name == "batch":
			return nil, fmt.Errorf("has a column %s, and that key of metadata is the payout's own; rename it", name)
		case len(name) > maxKeyBytes || !utf8.ValidString(name):
			return nil, fmt.Errorf("has a column %s, whose name is not UTF-8 of up to %d bytes", units.Quote(name),
				maxKeyBytes)
		case name != "reference" && !slices.Contains(names, name):
			names = append(names, name)
		}
	}
	if len(names) > maxCarried {
		return nil, fmt.Errorf("can have at most %d columns carried into metadata", maxCarried)
	}
	return names, nil
}

// carry gives a row the cells that are not empty.
func (s *Sheet) carry(t *table, row *Row, cells []string) {
	for _, name := range s.carried {
		i := slices.Index(t.names, name)
		if i >= len(cells) {
			continue
		}
		value := strings.Clone(strings.TrimSpace(cells[i]))
		switch {
		case !utf8.ValidString(value):
			s.Problems = append(s.Problems, Problem{row.Line, name + ": is not UTF-8; save the file as CSV UTF-8"})
		case len(value) > maxValueBytes:
			s.blame(row.Line, name+": ", fmt.Errorf("is longer than the limit of %d bytes", maxValueBytes))
		case value != "" && row.Metadata == nil:
			row.Metadata = map[string]string{name: value}
		case value != "":
			row.Metadata[name] = value
		}
	}
}
