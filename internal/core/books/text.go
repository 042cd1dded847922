package books

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

const month = `(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|` +
	`(nov|dec)(ember)?)`

var (
	// formula finds where a spreadsheet could start one. That is after a semicolon, a comma, a tab or a line's end too,
	// since it may split the file at any, whatever the quotes say.
	formula = regexp.MustCompile(`(^|[;,\t\r\n])([\s"]*[-=+@＝＋－＠])`)
	// converted finds what a spreadsheet would take for a number or a date, and then show or save differently.
	converted = regexp.MustCompile(`(?i)^\s*(` + strings.Join([]string{
		`0\d+`, `\d{12,}`, `\d*[.,]\d*0`, `[\d.,]+e[-+]?\d+`, `[\d.,]{13,}`, `\d+([.,]\d{3})+([.,]\d+)?`,
		`[$€£¥] ?[\d.,]+`, `[\d.,]+ ?[%$€£¥]`, `\([\d.,]+\)`, `true|false`,
		`\d+([-/:]\d+|\.\d+\.\d+)+([ T]\d+[:\d.]*)?( ?[ap]m)?`, `\d+ \d+/\d+`,
		`\d+[-/ ]?` + month + `([-/ ]?\d+)?`, month + `[-/ ]?\d+(,? \d+)?`,
	}, "|") + `)\s*$`)
)

// NoFormula puts an apostrophe wherever a spreadsheet could start a formula.
func NoFormula(text string) string { return formula.ReplaceAllString(text, "$1'$2") }

// AsText is NoFormula, and also keeps text from becoming a number or a date.
func AsText(text string) string {
	if converted.MatchString(text) {
		return "'" + text
	}
	return NoFormula(text)
}

// MetadataJSON is an object in which a spreadsheet finds no formula. The signs are escaped, so it parses to exactly the
// same.
func MetadataJSON(metadata map[string]string) string {
	if len(metadata) == 0 {
		return "{}"
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(metadata) // A map of strings always encodes.
	return formula.ReplaceAllStringFunc(strings.TrimSpace(text.String()), func(match string) string {
		sign, size := utf8.DecodeLastRuneInString(match)
		return fmt.Sprintf(`%s\u%04x`, match[:len(match)-size], sign)
	})
}
