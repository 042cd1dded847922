// Package compose runs docker-compose.yml as local processes, for tests and for users without Docker. Each
// container gets a folder with its mounts, and a port on loopback for each of its own. Its command, environment
// and mounted files are taken as they stand, with those paths and ports put in. Nothing is isolated.
package compose

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/txmesh/txmesh/internal/testing/testtool"
)

// Service is what this package reads of a container.
type Service struct {
	Image, User                      string
	Entrypoint, Command              []string
	Environment                      map[string]string
	WorkingDir                       string `yaml:"working_dir"`
	Volumes, Ports, Expose, Profiles []string
	DependsOn                        map[string]struct{ Condition string } `yaml:"depends_on"`
	Healthcheck                      struct{ Test []string }
}

// readServices returns the services of the repository's file.
func readServices() (map[string]*Service, error) {
	text, err := os.ReadFile(filepath.Join(testtool.Root(), "docker-compose.yml"))
	if err != nil {
		return nil, err
	}
	var file struct{ Services map[string]*Service }
	err = yaml.Unmarshal(bytes.ReplaceAll(text, []byte("$$"), []byte("$")), &file)
	return file.Services, err
}

// ports maps each of the container's ports to the first that it publishes for it, or to nothing.
func (s *Service) ports() map[string]string {
	ports := map[string]string{}
	for _, port := range s.Expose {
		ports[port] = ""
	}
	for _, mapping := range s.Ports {
		parts := strings.Split(mapping, ":")
		ports[parts[2]], _, _ = strings.Cut(parts[1], "-")
	}
	return ports
}
