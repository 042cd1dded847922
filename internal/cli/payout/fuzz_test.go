package payout

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/shopspring/decimal"
)

// A file that would be paid has only amounts whose digits it shows, and has the same keys once it is saved plainly.
func FuzzFile(f *testing.F) {
	for _, text := range []string{
		"address,amount,reference\n$A,1250.5,Müller\n$B,3.0,007\n$B,3.0,007\n",
		"\ufeffsep=;\r\nAddress;Amount;Reference\r\n$A;1.250,50;31.01.2026\r\n;;\r\n",
		"note\tAMOUNT\tADDRESS\ttoken\n\t1\u00a0250,5 DEMO\t$a\tdemo\n",
		"Payroll\naddress,amount,reference\n'$B,\"1,250.5\",\"a \"\"b\"\"\"\n",
		"address,amount,reference\n$A,7,25 Euro\n$B,1,\"open\n",
	} {
		f.Add(text)
	}
	notDigits := regexp.MustCompile(`\D`)
	f.Fuzz(func(t *testing.T, text string) {
		text = expand(text)
		sheet, err := Read(strings.NewReader(text), demo)
		if err != nil {
			return
		}
		for _, problem := range sheet.Problems {
			if len(problem.Cause) > 1024 || strings.ContainsAny(problem.Cause, "\x1b\n") {
				t.Fatalf("a problem is not fit for a terminal: %q", problem.Cause)
			}
		}
		if len(sheet.Problems) > 0 {
			return
		}
		shown := notDigits.ReplaceAllString(text, "")
		table := [][]string{{"address", "amount", "reference"}}
		distinct := map[string]bool{}
		for _, row := range sheet.Rows {
			amount := decimal.RequireFromString(row.Amount)
			digits := strings.TrimLeft(notDigits.ReplaceAllString(row.Amount, ""), "0")
			if !amount.IsPositive() || !amount.Shift(6).IsInteger() || !strings.Contains(shown, digits) {
				t.Fatalf("line %d pays %s", row.Line, row.Amount)
			}
			distinct[usual.Key(row)] = true
			table = append(table, []string{row.Address, amount.StringFixed(6), row.Reference})
		}
		if len(distinct) != len(sheet.Rows) {
			t.Fatalf("%d rows have %d keys", len(sheet.Rows), len(distinct))
		}
		var plain strings.Builder
		if err := csv.NewWriter(&plain).WriteAll(table); err != nil {
			t.Fatal(err)
		}
		again, err := Read(strings.NewReader(plain.String()), demo)
		if err != nil || len(again.Rows) != len(sheet.Rows) {
			t.Fatalf("saved as %q, it has other rows: %v", &plain, err)
		}
		for i, row := range again.Rows {
			if usual.Key(row) != usual.Key(sheet.Rows[i]) {
				t.Fatalf("saved as %q, row %d would be paid again", &plain, i+1)
			}
		}
	})
}

// However a person writes a sum, with quotes or without, the row is refused or pays that sum.
func FuzzWrittenAmount(f *testing.F) {
	f.Add(uint32(725), uint8(1), " Euro", false)
	f.Add(uint32(125000), uint8(2), " usd", false)
	f.Add(uint32(125050), uint8(3), " DEMO", true)
	f.Add(uint32(123456789), uint8(4), "€", false)
	f.Add(uint32(100000), uint8(7), "", false)
	// Each is a mark of thousands and a decimal mark.
	styles := [][2]string{{"", "."}, {"", ","}, {",", "."}, {".", ","}, {" ", ","}, {"'", "."}}
	aCurrency := regexp.MustCompile(`^(?: ?[\pL\p{Sc}]+\.?)*$`)
	f.Fuzz(func(t *testing.T, cents uint32, style uint8, currency string, quoted bool) {
		if !aCurrency.MatchString(currency) {
			return
		}
		marks := styles[int(style)%len(styles)]
		written := fmt.Sprint(cents / 100)
		for i := len(written) - 3; i > 0; i -= 3 {
			written = written[:i] + marks[0] + written[i:]
		}
		written += fmt.Sprintf("%s%02d%s", marks[1], cents%100, currency)
		if quoted {
			written = `"` + written + `"`
		}
		for _, columns := range []string{"", ",reference", ",note,reference", ",note,fee,reference"} {
			sheet, err := Read(strings.NewReader("address,amount"+columns+"\n"+bob+","+written), demo)
			paid := err == nil && len(sheet.Problems) == 0
			if paid && !Total(sheet.Rows).Equal(decimal.New(int64(cents), -2)) {
				t.Fatalf("%s under address,amount%s pays %s", written, columns, Total(sheet.Rows))
			}
		}
	})
}
