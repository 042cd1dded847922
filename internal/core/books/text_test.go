package books

import (
	"encoding/json"
	"maps"
	"testing"
	"unicode/utf8"
)

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", " @SUM(A1)": "' @SUM(A1)", "a;-2": "a;'-2", "a\n+b": "a\n'+b", "007": "'007", "1e5": "'1e5",
		"991000010000001": "'991000010000001", "2026-01": "'2026-01", "1.50": "'1.50", "42": "42", "a-b": "a-b",
		"March 2026": "'March 2026", "1-mar": "'1-mar", "SEPT2": "'SEPT2", "5%": "'5%", "$5": "'$5", "(5)": "'(5)",
		"1,234": "'1,234", "true": "'true", "2026-01-31 12:00": "'2026-01-31 12:00", "3 1/2": "'3 1/2",
		"1.2345678901234567": "'1.2345678901234567", "March": "March", "market 5": "market 5", "INV-7": "INV-7",
	} {
		if got := AsText(text); got != want {
			t.Errorf("%q becomes %q; want %q", text, got, want)
		}
	}
}

func FuzzMetadataJSON(f *testing.F) {
	f.Add("=k", "a,=cmd|' /C calc'!A0")
	f.Add("", ";\"＋1\x00")
	f.Fuzz(func(t *testing.T, key, value string) {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return
		}
		given, read := map[string]string{key: value, "-": "@"}, map[string]string{}
		text := MetadataJSON(given)
		if err := json.Unmarshal([]byte(text), &read); err != nil || !maps.Equal(read, given) || formula.MatchString(text) {
			t.Fatalf("%q becomes %s: %v", given, text, err)
		}
	})
}

func TestTermsNeverChange(t *testing.T) {
	if got := Address.Of("0xAB"); got != Address.Of("ab") || got != -4987536765282686845 {
		t.Fatalf("got %d, and archives have another", got)
	}
}
