package testtool

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// nobody is the user and the group as which root runs PostgreSQL.
const nobody = 65534

// GiveToNobody lets an unprivileged process have a folder. It does nothing unless this one is root's.
func GiveToNobody(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, nobody, nobody))
	})
}

// PostgresPrograms returns the folder that has PostgreSQL's, by a path with no link in it.
func PostgresPrograms() (string, error) {
	path, err := Find("postgres")
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	return filepath.Dir(path), err
}

// Postgres runs a server until the test ends. Its URL is that of an empty database.
func Postgres(t testing.TB) *Server {
	t.Helper()
	programs, err := PostgresPrograms()
	Must(t, err)
	dir := t.TempDir()
	Must(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o711), GiveToNobody(dir)))
	address := FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	const script = `[ -d data ] || initdb --no-sync --auth trust --username tests --encoding UTF8 --no-locale data &&
exec postgres -D data -h "$0" -p "$1" -k "" -c shared_buffers=16MB`
	process := &Process{
		Path: "/bin/sh", Args: []string{"-c", script, host, port}, Log: filepath.Join(dir, "postgres.log"),
		Env: []string{"PATH=" + programs + ":" + os.Getenv("PATH")}, Unprivileged: true,
	}
	Must(t, process.Start())
	t.Cleanup(func() { process.End(syscall.SIGQUIT) })
	Must(t, process.AwaitOutput("ready to accept connections"))
	return &Server{process, "postgres://tests@" + address + "/postgres?sslmode=disable"}
}
