package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Dollars reads the NACHA files that a bank got and sent, and returns the cents that it has moved to us from each
// account. It fails if an entry came twice, if a file's totals are wrong, or if a return answers no entry.
func Dollars(outbox, inbox string) (map[string]int64, error) {
	type entry struct {
		account string
		cents   int64
	}
	entries, purposes, net := map[string]entry{}, map[string]bool{}, map[string]int64{}
	var errs []error
	var total int64
	err := eachRecord(outbox, func(record string) {
		number := func(from, to int) int64 { n, _ := strconv.ParseInt(record[from:to], 10, 64); return n }
		switch {
		case record[0] == '6':
			e, trace, purpose := entry{strings.TrimSpace(record[12:29]), number(29, 39)}, record[79:], record[39:54]+record[2:3]
			if record[2] == '2' {
				e.cents = -e.cents
			}
			if _, twice := entries[trace]; twice || purposes[purpose] {
				errs = append(errs, fmt.Errorf("the entry %s reached the bank twice", trace))
			}
			entries[trace], purposes[purpose], net[e.account], total = e, true, net[e.account]+e.cents, total+e.cents
		case record[0] == '9' && record[1] != '9':
			if total != number(31, 43)-number(43, 55) {
				errs = append(errs, errors.New("a file's totals are not those of its entries"))
			}
			total = 0
		}
	})
	returned := map[string]bool{}
	unread := eachRecord(inbox, func(record string) {
		if trace := record[6:21]; strings.HasPrefix(record, "799") && !returned[trace] {
			e, known := entries[trace]
			if returned[trace], net[e.account] = true, net[e.account]-e.cents; !known {
				errs = append(errs, fmt.Errorf("the return of %s answers no entry", trace))
			}
		}
	})
	return net, errors.Join(append(errs, err, unread)...)
}

func eachRecord(dir string, take func(string)) error {
	names, err := filepath.Glob(filepath.Join(dir, "*.ach"))
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(text)) {
			if line = strings.TrimSuffix(line, "\n"); len(line) != 94 {
				return fmt.Errorf("%s has a record of %d bytes", filepath.Base(name), len(line))
			}
			take(line)
		}
	}
	return err
}
