package payout

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/txmesh/txmesh/internal/units"
)

var (
	// splittable is a whole amount and the next cell, if they could be one number.
	splittable = regexp.MustCompile(`^(\d+,\d{1,6}|\d{1,3}(\.\d{3})+,\d{1,6}|\d{1,3},\d{3}\.\d+)$`)
	cents      = regexp.MustCompile(`,\d\d$`)
	zeros      = regexp.MustCompile(`,00+$`)
)

// splits finds the amounts that an unquoted comma may have split. If such a row also leaves out its last cell, it
// has the right length and looks like a whole amount before a number, so only the rest of the file can tell.
type splits struct {
	// suspects have the two cells as their cause.
	suspects []Problem
	// sign is the first thing to show that the file may have such rows.
	sign string
	// worded is a line that has text in the cell after its amount.
	worded int
}

func (s *splits) show(format string, line int) {
	if s.sign == "" {
		s.sign = fmt.Sprintf(format, line)
	}
}

// note takes the row that the reader has just read.
func (s *splits) note(t *table, reader *csv.Reader, line int, cells []string) {
	amount := slices.Index(t.names, "amount")
	if t.separator != ',' || amount >= len(cells) {
		return
	}
	if len(cells) < len(t.names) && !blank(t.names[len(cells):]) {
		s.show("line %d leaves out its last cell", line)
	}
	if text := tidy(cells[amount]); withComma.MatchString(text) && !withPoint.MatchString(text) {
		s.show("line %d has a decimal comma", line)
	}
	if amount+1 == len(cells) {
		return
	}
	if s.worded == 0 && strings.ContainsFunc(cells[amount+1], unicode.IsLetter) {
		s.worded = line
	}
	_, from := reader.FieldPos(amount)
	_, to := reader.FieldPos(amount + 1)
	both := cells[amount] + "," + strings.TrimSpace(cells[amount+1])
	switch {
	// Quotes or a space show that the writer meant two cells.
	case to-from != len(cells[amount])+1 || !splittable.MatchString(both):
	case t.checkShape(cells) != nil:
		s.show("line %d has such a comma", line)
	default:
		if s.suspects = append(s.suspects, Problem{line, both}); zeros.MatchString(both) {
			s.show("line %d has only zeros there", line)
		}
	}
}

// judge refuses the suspects of a file that shows a sign. Without one, it doubts those that look like cents.
func (s *splits) judge() (problems, doubts []Problem) {
	for _, suspect := range s.suspects {
		whole, rest, _ := strings.Cut(suspect.Cause, ",")
		sign, likely := s.sign, cents.MatchString(suspect.Cause)
		if sign == "" && likely && s.worded > 0 {
			sign = fmt.Sprintf("line %d has text in the second", s.worded)
		}
		if sign != "" {
			problems = append(problems, Problem{suspect.Line, fmt.Sprintf(
				"a comma may have split the amount %s into two cells, since %s; write it without the comma, or as %s.00 if %s is the next cell",
				units.Quote(suspect.Cause), sign, grouping.Replace(whole), rest)})
		} else if likely {
			doubts = append(doubts, suspect)
		}
	}
	return problems, doubts
}
