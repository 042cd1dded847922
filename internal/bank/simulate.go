package bank

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/moov-io/ach"

	"github.com/txmesh/txmesh/internal/bus"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/disk"
)

// The account numbers to which the simulated bank answers.
const (
	// NoFunds has its debits returned at once as R01.
	NoFunds = "9000000001"
	// Closed has its credits returned at once as R02.
	Closed = "9000000002"
	// Disputes has its debits returned as R10, lateDays after the hold.
	Disputes = "9000000010"
	// Renumbered gets a notification of change, C01, to NewNumber.
	Renumbered = "9000000101"
	NewNumber  = "9000000102"

	lateDays = 4
)

// Simulator is a bank that reads the outbox and writes to the inbox. It keeps nothing but those files.
type Simulator struct {
	*config.Bank
	// done has the names that need no more answers.
	done map[string]bool
}

// Run answers until ctx ends.
func (s *Simulator) Run(ctx context.Context, log *slog.Logger) {
	for bus.Sleep(ctx, s.SimulatedDay/10) {
		if err := s.Answer(); err != nil {
			log.Warn("the simulated bank cannot answer", "error", err)
		}
	}
}

// Answer writes every answer that is due. The first call makes the folders.
func (s *Simulator) Answer() error {
	var err error
	if s.done == nil {
		s.done, err = map[string]bool{}, errors.Join(os.MkdirAll(s.Outbox, 0o700), os.MkdirAll(s.Inbox, 0o700))
	}
	entries, unread := os.ReadDir(s.Outbox)
	for _, entry := range entries {
		info, failure := entry.Info()
		if failure != nil || entry.IsDir() || Ignored(entry.Name()) {
			continue
		}
		for _, late := range []bool{false, true} {
			name := map[bool]string{false: "answer-", true: "late-"}[late] + entry.Name()
			if !s.done[name] && (!late || time.Since(info.ModTime()) >= time.Duration(1+s.HoldDays+lateDays)*s.SimulatedDay) {
				s.done[name], err = true, errors.Join(err, s.answer(entry.Name(), name, late))
			}
		}
	}
	return errors.Join(err, unread)
}

func (s *Simulator) answer(sent, name string, late bool) error {
	if _, err := os.Stat(filepath.Join(s.Inbox, name)); err == nil {
		return nil
	}
	text, err := os.ReadFile(filepath.Join(s.Outbox, sent))
	if err == nil {
		text, err = Answer(text, func(number string, debit bool) string {
			switch {
			case late && debit && number == Disputes:
				return "R10"
			case late:
			case debit && number == NoFunds:
				return "R01"
			case !debit && number == Closed:
				return "R02"
			case number == Renumbered:
				return "C01"
			}
			return ""
		})
	}
	if err != nil || text == nil {
		return err
	}
	return disk.Write(filepath.Join(s.Inbox, name), text)
}

// Answer returns a file with a return or a C01 for each entry that gets a code, or nil if none does.
func Answer(sent []byte, codeFor func(number string, debit bool) string) ([]byte, error) {
	file, err := parse(sent)
	if err != nil {
		return nil, err
	}
	answer := ach.NewFile()
	answer.Header = file.Header
	answer.SetValidation(&ach.ValidateOpts{BypassOriginValidation: true})
	for _, batch := range file.Batches {
		for _, entry := range batch.GetEntries() {
			code := codeFor(strings.TrimSpace(entry.DFIAccountNumber), isDebit(entry))
			if code == "" {
				continue
			}
			header, reply := *batch.GetHeader(), *entry
			header.ODFIIdentification, header.BatchNumber = entry.RDFIIdentification, len(answer.Batches)+1
			reply.SetRDFI(file.Header.ImmediateDestination)
			reply.SetTraceNumber(entry.RDFIIdentification, header.BatchNumber)
			reply.TransactionCode, reply.AddendaRecordIndicator = entry.TransactionCode-1, 1
			if code == "C01" {
				header.StandardEntryClassCode, reply.Amount, reply.Category, reply.Addenda98 = ach.COR, 0, ach.CategoryNOC, ach.NewAddenda98()
				reply.Addenda98.ChangeCode, reply.Addenda98.OriginalTrace, reply.Addenda98.OriginalDFI = code, entry.TraceNumber, entry.RDFIIdentification
				reply.Addenda98.CorrectedData, reply.Addenda98.TraceNumber = NewNumber, reply.TraceNumber
			} else {
				reply.Category, reply.Addenda99 = ach.CategoryReturn, ach.NewAddenda99()
				reply.Addenda99.ReturnCode, reply.Addenda99.OriginalTrace, reply.Addenda99.OriginalDFI = code, entry.TraceNumber, entry.RDFIIdentification
				reply.Addenda99.TraceNumber = reply.TraceNumber
			}
			made, err := ach.NewBatch(&header)
			if err != nil {
				return nil, err
			}
			made.AddEntry(&reply)
			answer.AddBatch(made)
		}
	}
	if len(answer.Batches) == 0 {
		return nil, nil
	}
	return render(answer)
}
