package cli

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/mesh/preset"
	"github.com/txmesh/txmesh/internal/state/disk"
)

// meshFiles are the paths that init writes. They are named after the settings, so two meshes can share a folder.
type meshFiles struct{ settings, password, client, data string }

func filesBeside(settings string) meshFiles {
	stem := strings.TrimSuffix(strings.TrimSuffix(settings, ".yaml"), ".yml")
	return meshFiles{settings: settings, password: stem + ".password", client: stem + ".env", data: stem + "-data"}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func create(out io.Writer, path, holding string, text []byte) error {
	if err := disk.Create(path, text); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	fmt.Fprintf(out, "Wrote %s, with %s\n", path, holding)
	return nil
}

// writeSettings leaves alone the settings of an earlier run, and refuses any others.
func (f meshFiles) writeSettings(out io.Writer, file preset.File) error {
	if exists(f.settings) {
		return f.checkSettings(file)
	}
	file.DataDir = filepath.Base(f.data)
	if os.Getenv("TXMESH_KEYSTORE_PASSWORD") == "" && os.Getenv("TXMESH_VAULT_ADDRESS") == "" {
		file.PasswordFile = filepath.Base(f.password)
		if err := f.writePassword(out); err != nil {
			return err
		}
	}
	text, err := file.Text()
	if err != nil {
		return err
	}
	return create(out, f.settings, "the settings", text)
}

func (f meshFiles) checkSettings(file preset.File) error {
	const remedy = "init overwrites nothing, so edit it, or name another file with --config"
	cfg, _, err := config.Load(f.settings, os.Environ(), nil)
	if err != nil {
		return fmt.Errorf("%s exists; %s (%w)", f.settings, remedy, err)
	}
	settings := cfg.Chains[file.Name]
	if settings == nil || settings.ID != file.ID {
		return fmt.Errorf("%s exists, and is not for %s; %s", f.settings, file.Name, remedy)
	}
	if !slices.ContainsFunc(settings.Endpoints, func(e config.Endpoint) bool { return e.URL == file.URL }) {
		return fmt.Errorf("%s exists, with another endpoint; %s", f.settings, remedy)
	}
	return nil
}

func (f meshFiles) writePassword(out io.Writer) error {
	if exists(f.password) {
		return nil
	}
	if keys := filepath.Join(f.data, "keys"); exists(keys) {
		return fmt.Errorf("%s holds keys already; set TXMESH_KEYSTORE_PASSWORD to their password, or name another "+
			"file with --config", keys)
	}
	const format = "# The key files and the backups of them open only with this. Keep a copy elsewhere.\n" +
		"keystore:\n  password: %q\n"
	return create(out, f.password, "a new password for the key files", fmt.Appendf(nil, format, rand.Text()))
}

func (f meshFiles) writeClient(out io.Writer, api config.API, secret string) error {
	scheme := "http://"
	if api.TLS.Cert != "" {
		scheme = "https://"
	}
	host, port, _ := net.SplitHostPort(api.Listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	url := forShell(scheme + net.JoinHostPort(host, port))
	text := fmt.Appendf(nil, "export TXMESH_URL=%s\nexport TXMESH_API_KEY=%s\n", url, secret)
	return create(out, f.client, "the API's URL and that key", text)
}

// flag is what operators' commands need to find the settings.
func (f meshFiles) flag() string {
	if f.settings == defaultConfig {
		return ""
	}
	return " --config " + forShell(f.settings)
}

// sourceable names the client's file so that a shell does not look for it on PATH.
func (f meshFiles) sourceable() string {
	if strings.Contains(f.client, "/") {
		return forShell(f.client)
	}
	return forShell("./" + f.client)
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

func forShell(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
