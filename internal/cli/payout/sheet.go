package payout

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const maxRows = 200_000

// known are the columns that are read. A chain or a token is only held against the payout's.
var known = []string{"address", "amount", "reference", "chain", "token"}

var (
	anAddress    = regexp.MustCompile(`0[xX][0-9a-fA-F]{40}|\d:[A-Za-z]+:[A-Za-z0-9]+:[0-9A-Za-z]`)
	wholeNumber  = regexp.MustCompile(`^\s*[\d.]+$`)
	restOfNumber = regexp.MustCompile(`^\d[\d.]*\s*$`)
)

// Problem is why a line cannot be paid.
type Problem struct {
	Line  int
	Cause string
}

// Sheet is a file's payments. With any problem, none of them may be sent.
type Sheet struct {
	Rows []*Row
	// Problems are in the order of their lines.
	Problems []Problem
	// Ignored names the other columns.
	Ignored []string

	// carried names the columns that go into metadata.
	carried []string
}

// Read checks a whole CSV file. Its error is about the file as a whole, and reads on from the file's name.
// The columns that it is to carry go into each row's metadata.
func Read(file io.Reader, token *txmeshv1.Token, carry ...string) (*Sheet, error) {
	t, err := readTable(file)
	if err != nil {
		return nil, err
	}
	carried, err := t.carried(carry)
	if err != nil {
		return nil, err
	}
	s := &Sheet{
		carried: carried,
		Ignored: slices.DeleteFunc(slices.Clone(t.names), func(name string) bool {
			return name == "" || slices.Contains(known, name) || slices.Contains(carried, name)
		}),
	}
	s.checkAbove(t)
	var shown marks
	var splits []split
	for reader := t.reader(t.below); ; {
		start := reader.InputOffset()
		cells, err := reader.Read()
		if err == io.EOF {
			break
		} else if len(s.Rows)+len(s.Problems) >= maxRows && (err != nil || !blank(cells)) {
			return nil, fmt.Errorf("has more than the limit of %d rows", maxRows)
		}
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			s.blame(t.line+broken.StartLine, "",
				errors.New(`has a stray or unclosed quote; put such a cell in quotes, and double those within it`))
		} else if line, _ := reader.FieldPos(0); !blank(cells) {
			s.add(t, t.line+line, cells, token, &shown)
			splits = append(splits, t.findSplits(t.line+line, t.below[start:reader.InputOffset()], cells, token)...)
		}
	}
	for _, split := range splits {
		if split.open(shown) {
			s.Problems = append(s.Problems, split.Problem)
		}
	}
	// Where commas separate, they are not the decimal mark unless an amount shows it.
	m := marks{point: shown.point || t.separator == ',', comma: shown.comma}
	for _, row := range s.Rows {
		row.Amount, err = readAmount(row.Amount, m, token)
		s.blame(row.Line, "amount: ", err)
	}
	if len(s.Rows)+len(s.Problems) == 0 {
		return nil, errors.New("has no rows below its header")
	}
	slices.SortStableFunc(s.Problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	s.count()
	return s, nil
}

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return tidy(cell) != "" })
}

func (s *Sheet) blame(line int, column string, err error) {
	if err != nil {
		s.Problems = append(s.Problems, Problem{line, column + err.Error()})
	}
}

// checkAbove finds the payments that sorting has put above the header, where they would pass for a title.
func (s *Sheet) checkAbove(t *table) {
	number := 0
	for line := range bytes.Lines(t.above) {
		number++
		if !anAddress.Match(line) || len(s.Problems) >= maxRows {
			continue
		}
		cells, err := t.reader(line).Read()
		hasAddress := anAddress.MatchString(t.cell(cells, "address"))
		hasAmount := strings.ContainsAny(t.cell(cells, "amount"), "0123456789")
		if err != nil || (hasAddress && hasAmount) {
			s.blame(number, "", fmt.Errorf("is a payment above the header; move line %d to the top", t.line))
		}
	}
}

// add leaves the amount as it is written, since reading it takes the whole file's decimal marks.
func (s *Sheet) add(t *table, line int, cells []string, token *txmeshv1.Token, m *marks) {
	if err := t.checkShape(cells); err != nil {
		s.blame(line, "", err)
		return
	}
	row := &Row{
		Line:      line,
		Amount:    withoutUnit(t.cell(cells, "amount"), token.Name),
		Reference: t.cell(cells, "reference"),
		Status:    NotSent,
	}
	m.note(row.Amount)
	var err error
	row.Address, err = readAddress(t.cell(cells, "address"), token)
	s.blame(line, "address: ", err)
	if what := token.DeadEnds[row.Address]; what != "" {
		s.blame(line, "address: ", fmt.Errorf("is %s, where the tokens would be lost", what))
	}
	s.blame(line, "reference: ", checkReference(row.Reference))
	if i := slices.Index(t.names, "reference"); i >= 0 && i < len(cells) {
		s.blame(line, "reference: ", checkLetters(cells[i]))
	}
	for _, pair := range [][2]string{{"chain", token.Chain}, {"token", token.Name}} {
		if given := t.cell(cells, pair[0]); given != "" && !strings.EqualFold(given, pair[1]) {
			s.blame(line, pair[0]+": ", fmt.Errorf("is %s, and this payout's is %s", units.Quote(given), pair[1]))
		}
	}
	s.carry(t, row, cells)
	s.Rows = append(s.Rows, row)
}

// checkShape finds a row whose cells are not where the header says.
func (t *table) checkShape(cells []string) error {
	next := slices.Index(t.names, "amount") + 1
	joinsUp := next < len(cells) && wholeNumber.MatchString(cells[next-1]) && restOfNumber.MatchString(cells[next])
	if t.separator == ',' && joinsUp && (len(cells) > len(t.names) || t.names[next] == "") {
		return fmt.Errorf("a comma may have split the amount %s into two cells; write it without the comma",
			units.Quote(cells[next-1]+","+cells[next]))
	}
	if len(cells) > len(t.names) && !blank(cells[len(t.names):]) {
		return fmt.Errorf("has %d cells, and the header has %d; put a cell that holds %q in quotes", len(cells),
			len(t.names), t.separator)
	}
	for _, cell := range cells {
		if _, rest, _ := strings.Cut(strings.TrimSpace(cell), "\n"); anAddress.MatchString(rest) {
			return errors.New("has a quoted cell that runs on into another row's address; close its quote")
		}
	}
	return nil
}

func readAddress(text string, token *txmeshv1.Token) (string, error) {
	parsed, err := units.Address(strings.TrimPrefix(text, "'"))
	address := parsed.Hex()
	if token.Ledger != "" {
		address, err = units.Account(strings.TrimPrefix(text, "'"))
	}
	switch {
	case exponent.MatchString(text):
		err = fmt.Errorf("%s is an address that a spreadsheet has turned into a number; format the column as text, "+
			"and enter it again", units.Quote(text))
	case err != nil && strings.Contains(strings.ToLower(text), "total"):
		err = errors.New("is a total; delete that row")
	case err == nil && address == common.Address{}.Hex():
		err = errors.New("is the zero address, which holds no tokens")
	}
	return address, err
}

// count numbers equal rows. They can take each other's places, so sorting changes no key.
func (s *Sheet) count() {
	type payment struct {
		address, amount, reference string
	}
	last := make(map[payment]*Row, len(s.Rows))
	for _, row := range s.Rows {
		same := payment{row.Address, row.Amount, normalReference(row.Reference)}
		row.Occurrence, row.First = 1, row.Line
		if last[same] != nil {
			row.Occurrence = last[same].Occurrence + 1
			row.First = last[same].First
		}
		last[same] = row
	}
}
