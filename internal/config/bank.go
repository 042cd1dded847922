package config

import (
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/core/units"

	_ "time/tzdata" // The image has no zone files.
)

// Bank is the bank that takes our ACH files. With no routing number there is none.
type Bank struct {
	RoutingNumber  string        `key:"routing-number"`
	Name           string        `key:"name"`
	CompanyID      string        `key:"company-id"`
	CompanyName    string        `key:"company-name"`
	Origin         string        `key:"origin"`
	TimeZone       string        `key:"time-zone" default:"America/New_York"`
	Cutoffs        []string      `key:"cutoffs" default:"16:00"`
	HoldDays       int           `key:"hold-days" default:"2"`
	SimulatedDay   time.Duration `key:"simulated-day"`
	PollInterval   time.Duration `key:"poll-interval" default:"1m"`
	Outbox         string        `key:"outbox"`
	Staging        string        `key:"staging"`
	Inbox          string        `key:"inbox"`
	Archive        string        `key:"archive"`
	SFTP           SFTP          `key:"sftp"`
	TransitKey     string        `key:"transit-key" default:"txmesh-bank"`
	AcknowledgedBy string        `key:"acknowledged-by" default:"pickup"`
	InboxFiles     []string      `key:"inbox-files" default:"*"`
	IgnoredFiles   []string      `key:"ignored-files"`
	IgnoreEmpty    bool          `key:"ignore-empty-files"`
	LineEnding     string        `key:"line-ending" default:"lf"`
	PGP            PGP           `key:"pgp"`

	// Check fills in these: the zone, and the cutoffs as minutes of the day, in order.
	Location *time.Location
	Minutes  []int
}

// SFTP is the bank's server. With no address, the folders are on this machine.
type SFTP struct {
	Address  string `key:"address"`
	User     string `key:"user"`
	Password string `key:"password"`
	Key      string `key:"key"`
	HostKey  string `key:"host-key"`
}

// PGP names the files of the OpenPGP keys. With BankKey our files are encrypted, and with Key they are signed.
type PGP struct {
	BankKey          string `key:"bank-key"`
	Key              string `key:"key"`
	Passphrase       string `key:"passphrase"`
	Armor            bool   `key:"armor"`
	RequireSignature bool   `key:"require-signature"`
}

// What shows that the bank has a file.
const (
	ByPickup   = "pickup"
	ByFile     = "file"
	ByOperator = "operator"
)

// CRLF is the line ending that some banks want.
const CRLF = "crlf"

// Enabled reports whether there is a bank.
func (b *Bank) Enabled() bool { return b.RoutingNumber != "" }

func (b *Bank) localPaths() []*string {
	if b.SFTP.Address != "" {
		return []*string{&b.Archive, &b.PGP.BankKey, &b.PGP.Key, &b.SFTP.Key}
	}
	return []*string{&b.Archive, &b.PGP.BankKey, &b.PGP.Key, &b.Outbox, &b.Staging, &b.Inbox}
}

var companyID = regexp.MustCompile(`^[0-9A-Za-z]{9,10}$`)

func (c *Config) checkBank(m *problems) {
	b := &c.Bank
	all := c.AllChains()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		for symbol, token := range all[name].Tokens {
			m.unless(!token.Dollars || b.Enabled(),
				"chains."+name+".tokens."+symbol+".dollars", "needs bank.routing-number")
		}
	}
	m.unless(b.Enabled() || b.Outbox+b.CompanyID == "", "bank.routing-number", "is missing")
	if !b.Enabled() {
		return
	}
	var err error
	b.RoutingNumber, err = units.RoutingNumber(b.RoutingNumber)
	m.unless(err == nil, "bank.routing-number", "%v", err)
	m.unless(companyID.MatchString(b.CompanyID), "bank.company-id",
		"must be the 9 or 10 letters and digits that the bank gave you")
	m.unless(b.Origin == "" || companyID.MatchString(b.Origin),
		"bank.origin", "must be the 9 or 10 digits that the bank gave you")
	m.unless(units.Latin(b.CompanyName) != "", "bank.company-name",
		"is missing, or has no Latin letters; account holders see it on their statements")
	m.unless(b.HoldDays <= 90, "bank.hold-days", "must be at most 90")
	m.unless(b.PollInterval > 0, "bank.poll-interval", "must be above zero")
	m.unless(b.Outbox != "", "bank.outbox", "is missing")
	m.unless(b.Inbox != "" && filepath.Clean(b.Inbox) != filepath.Clean(b.Outbox), "bank.inbox",
		"must be a folder other than the outbox")
	m.unless(b.TransitKey != c.Vault.TransitKey, "bank.transit-key", "must not be the one that wraps signing keys")
	b.Location, err = time.LoadLocation(b.TimeZone)
	m.unless(err == nil && strings.Contains(b.TimeZone, "/") || b.TimeZone == "UTC",
		"bank.time-zone", "%s is not a zone such as America/New_York", units.Quote(b.TimeZone))
	m.unless(len(b.Cutoffs) >= 1 && len(b.Cutoffs) <= 24, "bank.cutoffs", "name from 1 to 24 times")
	b.Minutes = nil
	for _, text := range b.Cutoffs {
		minute, ok := minuteOf(text)
		m.unless(ok, "bank.cutoffs", "%s is not a time such as 16:30 or 4:30pm", units.Quote(text))
		b.Minutes = append(b.Minutes, minute)
	}
	slices.Sort(b.Minutes)
	b.checkFiles(m)
	m.unless(b.SFTP.Address != "" || b.SFTP == SFTP{}, "bank.sftp.address", "is missing")
	if b.SFTP.Address != "" {
		m.hostPort("bank.sftp.address", b.SFTP.Address)
		m.unless(b.SFTP.User != "", "bank.sftp.user", "is missing")
		m.unless(b.SFTP.HostKey != "", "bank.sftp.host-key", "is missing; ask the bank for its server's public key")
		m.unless(b.Archive != "", "bank.archive", "is missing; with SFTP, the bank's files are kept there")
	}
}

func (b *Bank) checkFiles(m *problems) {
	b.AcknowledgedBy, b.LineEnding = strings.ToLower(b.AcknowledgedBy), strings.ToLower(b.LineEnding)
	known := slices.Contains([]string{ByPickup, ByFile, ByOperator}, b.AcknowledgedBy)
	m.unless(known, "bank.acknowledged-by", "must be pickup, file or operator")
	m.unless(b.LineEnding == "lf" || b.LineEnding == CRLF, "bank.line-ending", "must be lf or crlf")
	m.unless(len(b.InboxFiles) > 0, "bank.inbox-files", "name at least one pattern, or no return would be read")
	for _, pattern := range b.InboxFiles {
		m.unless(isPattern(pattern), "bank.inbox-files", "%s is not one pattern such as returns-*.ach",
			units.Quote(pattern))
	}
	for _, pattern := range b.IgnoredFiles {
		m.unless(isPattern(pattern), "bank.ignored-files", "%s is not one pattern such as *.pdf", units.Quote(pattern))
		m.unless(strings.Trim(pattern, "*.") != "", "bank.ignored-files", "would leave no return to be read")
	}
	m.unless(b.PGP.BankKey != "" || !b.PGP.RequireSignature, "bank.pgp.require-signature", "needs bank.pgp.bank-key")
	m.unless(b.PGP.BankKey != "" || !b.PGP.Armor, "bank.pgp.armor", "needs bank.pgp.bank-key")
	m.unless(b.PGP.Key != "" || b.PGP.Passphrase == "", "bank.pgp.passphrase", "needs bank.pgp.key")
}

// isPattern reports whether a pattern can match the name of a file.
func isPattern(pattern string) bool {
	_, err := path.Match(pattern, "")
	// Braces and separators are tries at several patterns in one, and a hidden file is never read.
	several := strings.ContainsAny(pattern, "{};|") || strings.Contains(pattern, " *")
	return err == nil && !several && !strings.Contains(pattern, "/") && !strings.HasPrefix(pattern, ".")
}

func minuteOf(text string) (int, bool) {
	text = strings.ToLower(strings.NewReplacer(" ", "", ".m.", "m", ".M.", "m").Replace(text))
	for _, layout := range []string{"15:04", "15:04:05", "3:04pm", "3pm"} {
		if at, err := time.Parse(layout, text); err == nil {
			return at.Hour()*60 + at.Minute(), true
		}
	}
	return 0, false
}

// HoldersKey names the transit key of the holders' names.
func (b *Bank) HoldersKey() string { return b.TransitKey + "-holders" }
