package config

import (
	"path/filepath"
	"strings"
	"time"
)

// Archive is the SQL database of the transactions that have ended. Its URL may hold a password.
type Archive struct {
	URL      string        `key:"url"`
	User     string        `key:"user"`
	Password string        `key:"password"`
	After    time.Duration `key:"after" default:"1h"`
}

// ArchiveFile returns the path of the archive, or "" unless that is SQLite.
func (c *Config) ArchiveFile() string {
	if c.Archive.URL == "" && c.NATS.URL == "" {
		return filepath.Join(c.DataDir, "archive.db")
	}
	if path, ok := strings.CutPrefix(c.Archive.URL, "sqlite:"); ok {
		return strings.TrimPrefix(path, "//")
	}
	return ""
}

func (c *Config) checkArchive(m *problems) {
	postgres := strings.HasPrefix(c.Archive.URL, "postgres://") || strings.HasPrefix(c.Archive.URL, "postgresql://")
	m.unless(c.Archive.URL == "" || postgres || c.ArchiveFile() != "", "archive.url",
		"must be postgres://USER@HOST:PORT/DATABASE, or sqlite:FILE")
	m.unless(c.Archive.User == "" || postgres, "archive.user", "goes only with a postgres:// URL in archive.url")
	m.unless(c.Archive.Password == "" || postgres, "archive.password", "goes only with a postgres:// URL in archive.url")
}
