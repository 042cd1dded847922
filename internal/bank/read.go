package bank

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/moov-io/ach"
	"github.com/moov-io/base"

	"github.com/txmesh/txmesh/internal/units"
)

// MaxFileBytes is about 300,000 returns.
const MaxFileBytes = 64 << 20

// Notice is one entry of a file from the bank.
type Notice struct {
	// Code is a return's, such as R01, or a notification of change's, such as C01. Anything else has none.
	Code, Reason string
	// Trace is that of our entry, or without a code its own.
	Trace  string
	Debit  bool
	Cents  uint64
	Number string
	// Correction is nil if it cannot be read.
	Correction *ach.CorrectedData
}

// Changes reports whether it is a notification of change.
func (n Notice) Changes() bool { return strings.HasPrefix(n.Code, "C") }

// About reports whether it describes an entry of ours. A notification of change has no amount. Where our number
// cannot be decrypted, and so is empty, its last digits stand in: a return that is set aside lets its tokens be minted.
func (n Notice) About(debit bool, cents uint64, number, lastFour string) bool {
	// Some banks fill the field with zeros, or drop the dashes.
	plain := func(text string) string {
		return strings.TrimLeft(strings.ToUpper(strings.NewReplacer("-", "", " ", "").Replace(text)), "0")
	}
	same := plain(n.Number) == plain(number)
	if number == "" {
		same = strings.HasSuffix(plain(n.Number), plain(lastFour))
	}
	return n.Code != "" && n.Debit == debit && (n.Cents == cents || (n.Changes() && n.Cents == 0)) && same
}

// isDebit reads a transaction code, whose last digit is below 5 for a credit.
func isDebit(entry *ach.EntryDetail) bool { return entry.TransactionCode%10 >= 5 }

// ascii keeps each field in its place, whether a bank counts its records in bytes or in characters. The library
// guesses the encoding from a file's start, and loses the entries around a name for which it guessed wrong.
func ascii(text []byte) []byte {
	plain := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		inBytes := len(bytes.TrimRight(line, "\r\n"))%ach.RecordLength == 0
		for len(line) > 0 {
			r, size := utf8.DecodeRune(line)
			if size == 1 {
				r = rune(line[0])
			}
			if r < utf8.RuneSelf {
				plain = append(plain, line[0])
			} else if plain = append(plain, (units.Latin(string(r)) + " ")[0]); inBytes {
				plain = append(plain, "   "[:size-1]...)
			}
			line = line[size:]
		}
	}
	return plain
}

// parse is lenient, since each entry is held against our own records anyway. Its error says where the file is
// broken and quotes none of it.
func parse(text []byte) (ach.File, error) {
	reader := ach.NewReader(bytes.NewReader(ascii(bytes.TrimRight(bytes.TrimPrefix(text, []byte("\ufeff")), "\x1a\x00"))))
	reader.SetValidation(&ach.ValidateOpts{SkipAll: true, CustomReturnCodes: true, AllowMissingFileHeader: true, AllowMissingFileControl: true})
	file, err := reader.Read()
	if list, ok := errors.AsType[base.ErrorList](err); ok && len(list) > 0 {
		if broken, ok := errors.AsType[*base.ParseError](list[0]); ok {
			return file, fmt.Errorf("record %d is not NACHA", max(broken.Line, 1))
		}
	}
	switch {
	case err != nil, file.Header.FileCreationDate == "" && len(file.Batches) == 0:
		return file, errors.New("it is not a NACHA file")
	case file.Header.FileCreationDate != "" && file.Control.BlockCount == 0:
		return file, errors.New("it is cut short")
	case len(file.IATBatches) > 0:
		return file, errors.New("it has international entries, which the mesh never sends")
	}
	return file, nil
}

// Read returns what a file from the bank holds. With an error, that is as much as could be read.
func Read(text []byte) (notices []Notice, err error) {
	// A file whose batch has no header gets one, since the library's reader would drop its entries.
	if first := bytes.TrimLeft(text, "\ufeff\r\n"); bytes.HasPrefix(first, []byte("6")) {
		text = slices.Concat([]byte("5200"+strings.Repeat(" ", 46)+"PPD\n"), first)
	}
	file, err := parse(text)
	for _, batch := range file.Batches {
		for _, entry := range batch.GetEntries() {
			notice := Notice{Trace: entry.TraceNumber, Debit: isDebit(entry), Cents: uint64(max(entry.Amount, 0)), Number: strings.TrimSpace(entry.DFIAccountNumber)}
			if returned := entry.Addenda99; returned != nil && returnCode.MatchString(returned.ReturnCode) {
				notice.Code, notice.Trace, notice.Reason = returned.ReturnCode, returned.OriginalTrace, "a reason that NACHA's list lacks"
				if known := returned.ReturnCodeField(); known != nil {
					notice.Reason = known.Reason
				}
			} else if change := entry.Addenda98; change != nil && change.ChangeCodeField() != nil {
				notice.Code, notice.Trace, notice.Correction = change.ChangeCode, change.OriginalTrace, change.ParseCorrectedData()
			}
			if !traceNumber.MatchString(notice.Trace) {
				notice.Code, notice.Trace = "", "that cannot be read"
			}
			notices = append(notices, notice)
		}
	}
	return notices, err
}

var (
	returnCode  = regexp.MustCompile(`^R\d\d$`)
	traceNumber = regexp.MustCompile(`^\d{15}$`)
)
