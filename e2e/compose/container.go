package compose

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/testing/testtool"
)

// container is one replica of a service.
type container struct {
	*Service
	stack *Stack
	// name is the service's for the first replica, which the others reach.
	name string
}

func (c container) root() string { return filepath.Join(c.stack.Dir, "containers", c.name) }

var hostAndPort = regexp.MustCompile(`\b(?:([a-z][\w-]*):)?(\d{4})\b`)

// translate puts this machine's paths and ports in place of the container's.
func (c container) translate(text string) string {
	text = hostAndPort.ReplaceAllStringFunc(strings.ReplaceAll(text, "0.0.0.0", "127.0.0.1"),
		func(found string) string {
			if port := c.stack.Ports[found]; port != "" {
				return "127.0.0.1:" + port
			}
			return cmp.Or(c.stack.Ports[c.name+":"+found], found)
		})
	var tops []string
	for _, volume := range c.Volumes {
		parts := strings.Split(volume, ":")
		tops = append(tops, regexp.QuoteMeta(strings.Split(parts[1], "/")[1]))
		// Vault runs no plugin from a folder that it reaches through a link.
		text = strings.ReplaceAll(text, `plugin_directory = "`+parts[1], `plugin_directory = "`+c.stack.Volume(parts[0]))
	}
	paths := regexp.MustCompile(`(^|[\s"\[=])(/(?:` + strings.Join(tops, "|") + `)\b)`)
	return paths.ReplaceAllString(text, "${1}"+strings.ReplaceAll(c.root(), "$", "$$")+"${2}")
}

// mount links the volumes into the container's folder, and copies the repository's files there.
func (c container) mount() error {
	if err := errors.Join(os.RemoveAll(c.root()),
		os.MkdirAll(filepath.Join(c.root(), c.WorkingDir), 0o700)); err != nil {
		return err
	}
	for _, volume := range c.Volumes {
		parts := strings.Split(volume, ":")
		source := parts[0]
		target := filepath.Join(c.root(), parts[1])
		err := os.MkdirAll(filepath.Dir(target), 0o700)
		if strings.HasPrefix(source, ".") {
			err = errors.Join(err, c.copyFiles(os.DirFS(filepath.Join(testtool.Root(), source)), target))
		} else {
			err = errors.Join(err, os.MkdirAll(c.stack.Volume(source), 0o700),
				os.Symlink(c.stack.Volume(source), target))
		}
		if err != nil {
			return err
		}
	}
	if c.unprivileged() {
		return c.giveAway()
	}
	return nil
}

// unprivileged reports whether the container's program refuses to be root.
func (c container) unprivileged() bool { return c.User == "postgres" }

// giveAway lets nobody have the container's folder and volumes, and pass through the stack's folders to them.
func (c container) giveAway() error {
	errs := []error{testtool.GiveToNobody(c.root())}
	for _, volume := range c.Volumes {
		if source, _, _ := strings.Cut(volume, ":"); !strings.HasPrefix(source, ".") {
			errs = append(errs, testtool.GiveToNobody(c.stack.Volume(source)))
		}
	}
	for _, dir := range []string{c.stack.Dir, c.stack.Volume(""), filepath.Dir(c.root())} {
		errs = append(errs, os.Chmod(dir, 0o711))
	}
	return errors.Join(errs...)
}

func (c container) copyFiles(files fs.FS, target string) error {
	return fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return errors.Join(err, os.MkdirAll(filepath.Join(target, path), 0o700))
		}
		text, err := fs.ReadFile(files, path)
		return errors.Join(err, os.WriteFile(filepath.Join(target, path), []byte(c.translate(string(text))), 0o600))
	})
}

// process describes a command in the container. Its own words are translated, and a user's are not.
func (c container) process(own, users []string) (*testtool.Process, error) {
	args := make([]string, len(own))
	for i, word := range own {
		args[i] = c.translate(word)
	}
	args = append(args, users...)
	path, err := c.stack.Binary, error(nil)
	if args[0] != "txmesh" {
		path, err = testtool.Find(args[0])
	}
	programs := filepath.Join(testtool.Root(), ".tools", "bin")
	if c.unprivileged() && err == nil {
		programs, err = testtool.PostgresPrograms()
	}
	env := []string{"HOME=" + c.root(), "XDG_CONFIG_HOME=" + c.root(), "PATH=" + programs + ":" + os.Getenv("PATH")}
	for name, value := range c.Environment {
		env = append(env, name+"="+c.translate(value))
	}
	return &testtool.Process{
		Path: path,
		Args: args[1:],
		Env:  env,
		Dir:  filepath.Join(c.root(), c.WorkingDir),
		Log:  filepath.Join(c.stack.Dir, "logs", c.name+".log"),

		Unprivileged: c.unprivileged(),
	}, err
}

// healthy runs the container's health check once.
func (c container) healthy() error {
	test := c.Healthcheck.Test
	if len(test) == 0 {
		return nil
	} else if test[0] == "CMD-SHELL" {
		test = []string{"CMD", "sh", "-c", test[1]}
	}
	check, err := c.process(test[1:], nil)
	if err != nil {
		return err
	}
	if output, err := check.Command().CombinedOutput(); err != nil {
		time.Sleep(200 * time.Millisecond)
		return fmt.Errorf("its health check fails: %s: %s", err.Error(), output)
	}
	return nil
}
