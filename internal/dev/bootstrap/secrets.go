// Package bootstrap sets up the stack of docker-compose.yml. Each step can be made again, and then changes nothing.
package bootstrap

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/txmesh/txmesh/internal/core/seal"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/state/disk"
)

// Volumes is the folder under which each container's volume of secrets is mounted, by the container's name.
type Volumes string

// operator is the NATS user of the commands, which alone may make streams.
const operator = "operator"

// roles says which AppRole each holder of a Vault login has. Making a key and recovering need the signer's.
var roles = map[string]string{
	"signer":       "signer",
	operator:       "signer",
	"gateway":      "gateway",
	"orchestrator": "orchestrator",
}

// archiveWriters may change the archive. A gateway copies what has just ended, so that its lists show that.
var archiveWriters = []string{operator, "gateway", "orchestrator"}

// postgresRoles has one statement to a line.
const postgresRoles = `CREATE ROLE txmesh LOGIN PASSWORD '%s'
CREATE ROLE reader LOGIN PASSWORD '%s'
CREATE DATABASE txmesh OWNER txmesh
`

func (v Volumes) path(names ...string) string {
	return filepath.Join(append([]string{string(v)}, names...)...)
}

// share writes a file that another container's user can read. Only that container has the volume.
func (v Volumes) share(volume, name string, text []byte) error {
	return errors.Join(disk.Write(v.path(volume, name), text), os.Chmod(v.path(volume, name), 0o644))
}

// seed is made once, and every password derives from it, so a setup that is cut short leaves no two that disagree.
type seed []byte

func (v Volumes) seed() (seed, error) {
	text, err := os.ReadFile(v.path("bootstrap", "seed"))
	if errors.Is(err, fs.ErrNotExist) {
		text = []byte(rand.Text() + rand.Text())
		err = disk.Write(v.path("bootstrap", "seed"), text)
	}
	return text, err
}

// password starts with a letter, so that NATS does not read it as a number.
func (s seed) password(server, user string) string {
	mac := hmac.New(sha256.New, s)
	fmt.Fprint(mac, server, " ", user)
	return fmt.Sprintf("p%x", mac.Sum(nil)[:20])
}

// Secrets gives each container its own passwords, and no other's. The routes are the NATS nodes' HOST:PORT.
func Secrets(v Volumes, routes []string) error {
	seed, err := v.seed()
	if err != nil {
		return err
	}
	type object = map[string]any
	var errs []error
	var nats strings.Builder
	for _, user := range append([]string{operator}, mesh.Services...) {
		fmt.Fprintf(&nats, "%s_PASSWORD: %q\n", strings.ToUpper(strings.ReplaceAll(user, "-", "_")),
			seed.password("nats", user))
		settings := object{"nats": object{"user": user, "password": seed.password("nats", user)}}
		own := seal.Derive(seed).Of(user)
		settings["seals"] = object{"private": own.Private, "public": own.Public}
		if role := roles[user]; role != "" {
			settings["vault"] = object{"role-id": role, "secret-id": seed.password("vault", user)}
		}
		if user == "signer" || user == operator {
			settings["redis"] = object{"password": seed.password("redis", "")}
		}
		login := "reader"
		if slices.Contains(archiveWriters, user) {
			login = "txmesh"
		}
		settings["archive"] = object{"user": login, "password": seed.password("postgres", login)}
		text, err := yaml.Marshal(settings)
		errs = append(errs, err, v.share(user, "logins.yaml", text))
	}
	var urls []string
	for _, route := range routes {
		urls = append(urls, strconv.Quote("nats://route:"+seed.password("nats", "route")+"@"+route))
	}
	fmt.Fprintf(&nats, "ROUTE_PASSWORD: %q\nROUTES: [%s]\n", seed.password("nats", "route"), strings.Join(urls, ", "))
	return errors.Join(errors.Join(errs...),
		v.share("nats", "passwords.conf", []byte(nats.String())),
		v.share("redis", "password.conf", fmt.Appendf(nil, "requirepass %s\n", seed.password("redis", ""))),
		v.share("postgres", "roles.sql",
			fmt.Appendf(nil, postgresRoles, seed.password("postgres", "txmesh"), seed.password("postgres", "reader"))),
		v.share("cli", "context.json",
			fmt.Appendf(nil, `{"user": %q, "password": %q}`, operator, seed.password("nats", operator))))
}
