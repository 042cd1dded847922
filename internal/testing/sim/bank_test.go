package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/bank/link"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/testing/audit"
)

const bankingDay = 2 * time.Second

// modelBank takes files from its outbox, and answers in its inbox. It reads and writes them by its own code.
type modelBank struct {
	w        *world
	settings *config.Bank
	// staged holds the copies by their tokens.
	staged map[string][]byte
	stages int
	outbox []*sentFile
	// taken holds all that it has taken, also those that it rejects.
	taken []*sentFile
	inbox []link.Received
	// awaited counts what it, or the operator who deals with it, has yet to do.
	awaited int
	// quietSince is when there was last something to do, or the inbox last grew past heard.
	quietSince time.Duration
	heard      int
}

type sentFile struct {
	name    string
	entries []*bankEntry
	// vouched is set once the evidence that the settings ask for exists.
	vouched, rejected bool
}

type bankEntry struct {
	audit.Entry
	file *sentFile
	// answeredAt is when the inbox got something, sound or not, that holds its return.
	answeredAt time.Duration
}

func (b *modelBank) later(delay time.Duration, do func()) {
	b.awaited++
	b.w.after(delay, func() {
		b.awaited--
		do()
	})
}

func (b *modelBank) entry(trace string) *bankEntry {
	for _, file := range b.taken {
		if i := slices.IndexFunc(file.entries, func(e *bankEntry) bool { return e.Trace == trace }); i >= 0 {
			return file.entries[i]
		}
	}
	return nil
}

func (b *modelBank) inOutbox(name string) int {
	return slices.IndexFunc(b.outbox, func(file *sentFile) bool { return file.name == name })
}

func (b *modelBank) took(name string) *sentFile {
	if i := slices.IndexFunc(b.taken, func(file *sentFile) bool { return file.name == name }); i >= 0 {
		return b.taken[i]
	}
	return nil
}

func (b *modelBank) receive(name string, text []byte) {
	entries, err := audit.ReadEntries(text)
	must(err)
	file := &sentFile{name: name}
	for _, entry := range entries {
		file.entries = append(file.entries, &bankEntry{Entry: entry, file: file})
	}
	b.w.note("the outbox gets %s: %v", name, entries)
	b.w.witness.handedOver(file)
	b.outbox = append(b.outbox, file)
	b.pickUpSoon(file)
}

func (b *modelBank) pickUpSoon(file *sentFile) {
	b.later(b.w.between(0, bankingDay/2), func() {
		switch {
		case !slices.Contains(b.outbox, file):
		case b.w.during(slowBank):
			b.pickUpSoon(file)
		default:
			b.outbox = slices.DeleteFunc(b.outbox, func(other *sentFile) bool { return other == file })
			b.process(file)
		}
	})
}

// hasFirstRefund reports whether a file has a credit for a transaction of which the bank has seen just the debit.
func (b *modelBank) hasFirstRefund(file *sentFile) bool {
	cents := map[string][]int64{}
	for _, earlier := range b.taken {
		for _, entry := range earlier.entries {
			cents[entry.ID] = append(cents[entry.ID], entry.Cents)
		}
	}
	return slices.ContainsFunc(file.entries, func(e *bankEntry) bool {
		return e.Cents < 0 && slices.Equal(cents[e.ID], []int64{-e.Cents})
	})
}

func (b *modelBank) process(file *sentFile) {
	w, by := b.w, b.settings.AcknowledgedBy
	file.rejected, file.vouched = w.strikes(rejectedFile), by == config.ByPickup
	// Refunds are rare, and mostly come after the faults have healed.
	if b.hasFirstRefund(file) && w.chance(0.2) {
		file.rejected = true
	}
	b.taken = append(b.taken, file)
	w.note("the bank takes %s, and rejects it: %t", file.name, file.rejected)
	if file.rejected {
		if by == config.ByFile {
			b.send(file.name+".ack", "FILE REJECTED")
		}
		b.later(w.between(0, pick(w, []time.Duration{bankingDay, 7 * bankingDay})), func() { w.operator.reject(file) })
		return
	}
	b.later(w.between(0, bankingDay), func() {
		file.vouched = true
		switch by {
		case config.ByFile:
			b.send(file.name+".ack", "FILE ACCEPTED WITH NO ERRORS")
		case config.ByOperator:
			w.operator.confirm(file)
		}
	})
	for _, entry := range file.entries {
		if w.strikes(lateReturn) {
			b.later(w.between(2*bankingDay, 8*bankingDay), func() { b.sendBack(entry, "R10") })
		} else if w.chance(0.25) {
			b.later(w.between(0, bankingDay/2), func() { b.sendBack(entry, pick(w, []string{"R01", "R01", "R03"})) })
		}
	}
}

func (b *modelBank) send(name, text string) {
	b.w.note("the inbox gets %s", name)
	read := func() ([]byte, error) { return []byte(text), nil }
	b.inbox = append(b.inbox, link.Received{
		Name: name, KeptAs: name, Size: int64(len(text)), At: epoch.Add(b.w.now), Read: read,
	})
}

// sendBack may garble the return. The operator then gets a sound copy, some time after the alert.
func (b *modelBank) sendBack(entry *bankEntry, code string) {
	entry.Returned, entry.answeredAt = true, b.w.now
	name, sound := "return-"+entry.Trace, returnsFile(entry.Entry, code)
	if !b.w.strikes(garbledReturn) {
		b.send(name, sound)
		return
	}
	wrong := entry.Entry
	wrong.Cents *= 2
	b.send(name, pick(b.w, []string{
		sound[:95+b.w.random.IntN(140)], "\x85\x02\x0c" + entry.Trace, returnsFile(wrong, code),
	}))
	b.w.operator.mend(name, sound)
}

func returnsFile(entry audit.Entry, code string) string {
	kind, cents := 26, entry.Cents
	if cents < 0 {
		kind, cents = 21, -cents
	}
	var text strings.Builder
	for _, record := range []string{
		"101 991000012 " + entry.Trace, "5200",
		fmt.Sprintf("6%d991000012%-17s%010d%s%-24s1%015d", kind, entry.Account, cents, entry.ID, "HOLDER", 1),
		"799" + code + entry.Trace, "8200000002", fmt.Sprintf("9%06d%06d%08d%034d", 1, 1, 2, 0),
	} {
		fmt.Fprintf(&text, "%-94s\n", record)
	}
	return text.String()
}

func (b *modelBank) audited() *audit.Bank {
	audited := &audit.Bank{AtRest: true}
	for _, file := range b.taken {
		for _, entry := range file.entries {
			if !file.rejected {
				audited.Entries = append(audited.Entries, entry.Entry)
			} else if file.vouched {
				audited.Misled = append(audited.Misled, entry.ID)
			}
		}
	}
	return audited
}

// bankLink is a process's link.Link. Like SFTP, it may be unable to tell whether a copy that is gone was renamed.
type bankLink struct{ *process }

func (p *process) connect(context.Context, *config.Bank) (link.Link, error) {
	return bankLink{p}, p.call(bankDown, reading, func() {})
}

func (l bankLink) Stage(text []byte) (string, error) {
	l.bank.stages++
	token := fmt.Sprint("token-", l.bank.stages)
	return token, l.call(bankDown, writing, func() { l.bank.staged[token] = text })
}

func (l bankLink) Deliver(token, name string) error {
	var unknown error
	err := l.call(bankDown, writing, func() {
		switch text := l.bank.staged[token]; {
		case text != nil:
			delete(l.bank.staged, token)
			l.bank.receive(name, text)
		case l.bank.inOutbox(name) < 0:
			unknown = link.ErrUnknown
		}
	})
	if err != nil {
		return err
	}
	return unknown
}

func (l bankLink) Discard(token string) {
	_ = l.call(bankDown, reading, func() { delete(l.bank.staged, token) })
}

func (l bankLink) InOutbox(name string) (bool, error) {
	var there bool
	err := l.call(bankDown, reading, func() { there = l.bank.inOutbox(name) >= 0 })
	return there, err
}

func (l bankLink) Withdraw(name string) (bool, error) {
	var there bool
	err := l.call(bankDown, writing, func() {
		there = l.bank.inOutbox(name) >= 0
		l.bank.outbox = slices.DeleteFunc(l.bank.outbox, func(file *sentFile) bool { return file.name == name })
	})
	return there, err
}

func (l bankLink) Inbox() ([]link.Received, error) {
	var files []link.Received
	if err := l.call(bankDown, reading, func() { files = slices.Clone(l.bank.inbox) }); err != nil {
		return nil, err
	}
	return files, nil
}

func (bankLink) Check() error { return nil }
func (bankLink) Close() error { return nil }

// cipher is a bank.Cipher whose ciphertext is the number itself.
type cipher struct{ *process }

func (cipher) Encrypt(_ context.Context, number string) (string, error)      { return number, nil }
func (cipher) Fingerprint(_ context.Context, text, _ string) (string, error) { return text, nil }

func (s cipher) Decrypt(_ context.Context, sealed ...string) ([]string, error) {
	return sealed, s.call(vaultDown, reading, func() {})
}
