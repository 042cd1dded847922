// Package testtool finds the real servers that tests run, and starts them on loopback.
package testtool

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// Root is the repository's folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// ErrMissing means that a program is neither in .tools/bin nor on PATH.
var ErrMissing = errors.New("is missing; scripts/test installs it")

// Find returns a program's path. Under -short it finds none, so that the same tests run on every machine.
func Find(name string) (string, error) {
	if testing.Testing() && testing.Short() {
		return "", fmt.Errorf("-short leaves it out, as if %s %w", name, ErrMissing)
	}
	for _, candidate := range []string{filepath.Join(Root(), ".tools", "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s %w", name, ErrMissing)
}

// Must ends a test on an error. A missing program skips it, except in CI without -short.
func Must(t testing.TB, err error) {
	t.Helper()
	maySkip := os.Getenv("CI") == "" || testing.Short()
	if errors.Is(err, ErrMissing) && maySkip {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// namesOwnServers reports whether a variable can lead to the developer's own mesh, NATS, Vault or cloud.
func namesOwnServers(variable string) bool {
	owner, _, _ := strings.Cut(variable, "_")
	return slices.Contains([]string{"TXMESH", "VAULT", "NATS", "AWS", "GOOGLE"}, owner)
}

// ForgetOwnServers unsets those variables, for this process and all that it starts. They would override a test's
// settings.
func ForgetOwnServers() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); namesOwnServers(name) {
			_ = os.Unsetenv(name)
		}
	}
}

// FreeAddress returns a loopback address for a server that must come back on the same one. Its port is below
// those that the system gives to connections, and it stays reserved for as long as this process lives.
func FreeAddress() string {
	const first, last = 15000, 32000
	for i := range last - first {
		address := fmt.Sprintf("127.0.0.1:%d", first+(os.Getpid()*131+i)%(last-first))
		// The same number in UDP tells other tests that it is taken.
		reservation, err := net.ListenPacket("udp", address) //nolint:noctx // It returns at once.
		if err != nil {
			continue
		}
		reserve(reservation)
		// It is not tried by listening, since a child that is being forked would keep that socket open for a moment.
		conn, err := net.Dial("tcp", address) //nolint:noctx // It returns at once.
		if err != nil {
			return address
		}
		_ = conn.Close()
	}
	panic("no loopback port is free")
}

// reservations keeps the collector from closing them.
var reservations = make(chan net.PacketConn, 1<<15)

func reserve(reservation net.PacketConn) { reservations <- reservation }
