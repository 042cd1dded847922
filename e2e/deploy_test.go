package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/txmesh/txmesh/e2e/rig"
	"github.com/txmesh/txmesh/internal/state/alert"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

func readFile(t *testing.T, names ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(append([]string{testtool.Root()}, names...)...))
	rig.Must(t, err)
	return string(text)
}

func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := testtool.Find(name)
	rig.Must(t, err)
	return path
}

func TestComposeAcceptsTheFileAndItIsLockedDown(t *testing.T) {
	t.Parallel()
	var project struct {
		Services map[string]struct {
			Image string
			Name  string `json:"container_name"`
			Ports []struct {
				HostIP    string `json:"host_ip"`
				Published string
			}
			Volumes []struct{ Type, Source, Target string }
		}
	}
	text := shell(t, fmt.Sprintf("%q -f %q --profile '*' config --format json", tool(t, "docker-compose"),
		filepath.Join(testtool.Root(), "docker-compose.yml")))
	rig.Must(t, json.Unmarshal([]byte(text), &project))
	dockerfile := readFile(t, "deploy", "Dockerfile")
	for name, service := range project.Services {
		ours := service.Image == "txmesh:local"
		// PostgreSQL's whole version has two numbers.
		pinned := regexp.MustCompile(`:v?\d+\.\d+\.\d+|^postgres:\d+\.\d+`)
		equal(t, name+" is pinned", ours || pinned.MatchString(service.Image), true)
		equal(t, name+" has a fixed name, which cannot scale", service.Name, "")
		for _, port := range service.Ports {
			equal(t, name+" binds to", port.HostIP, "127.0.0.1")
			equal(t, name+" can scale", !ours || strings.Contains(port.Published, "-"), true)
		}
		for _, volume := range service.Volumes {
			if ours && volume.Type == "volume" {
				contains(t, strings.Fields(dockerfile), strings.TrimPrefix(volume.Target, "/volumes/"))
			}
			if owner, secret := strings.CutSuffix(volume.Source, "-secrets"); secret &&
				slices.Contains(rig.Services, name) {
				equal(t, "whose secrets "+name+" has", owner, name)
			}
		}
	}
	contains(t, dockerfile, "USER 65532")
	folders := shell(t,
		`go -C "$ROOT" list -deps -f '{{with .Module}}{{if .Main}}{{$.Dir}}{{end}}{{end}}' ./cmd/txmesh`, "GOWORK=off",
		"CGO_ENABLED=0", "ROOT="+testtool.Root())
	for folder := range strings.FieldsSeq(strings.ReplaceAll(folders, filepath.Clean(testtool.Root())+"/", "")) {
		top, _, _ := strings.Cut(folder, "/")
		contains(t, readFile(t, ".dockerignore"), "!"+top)
	}
}

func TestEachAlertHasARunbookEntry(t *testing.T) {
	t.Parallel()
	runbook := readFile(t, "docs/guides/runbook.md")
	for _, rule := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readFile(t, "deploy", "prometheus",
		"rules.yml"), -1) {
		contains(t, runbook, "| `"+rule[1]+"` |")
	}
	for _, kind := range alert.Kinds() {
		contains(t, runbook, "| `"+string(kind)+"` |")
	}
}

// metricsExist holds every query of the dashboard and the rules against what the services have served.
func metricsExist(t *testing.T, served, target string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	var file struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	rig.Must(t, json.Unmarshal([]byte(readFile(t, "deploy", "grafana", "dashboards", "txmesh.json")), &dashboard))
	rig.Must(t, yaml.Unmarshal([]byte(readFile(t, "deploy", "prometheus", "rules.yml")), &file))
	dir, address := t.TempDir(), testtool.FreeAddress()
	settings, _, _ := strings.Cut(readFile(t, "deploy", "prometheus", "prometheus.yml"), "dns_sd_configs")
	rig.Must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"),
		fmt.Appendf(nil, "%sstatic_configs: [{targets: [%q]}]", settings, target), 0o600))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "rules.yml"), []byte(readFile(t, "deploy", "prometheus", "rules.yml")),
		0o600))
	rig.Must(t, rig.Start(t, dir, "prometheus", "prometheus", nil, "--web.listen-address",
		address).AwaitOutput("Server is ready"))
	queries := file.Groups[0].Rules
	for _, panel := range dashboard.Panels {
		queries = append(queries, panel.Targets...)
	}
	for _, query := range queries {
		_, answer := get(t, "http://"+address+"/api/v1/query?query="+
			url.QueryEscape(strings.ReplaceAll(query.Expr, "$__rate_interval", "1m")))
		contains(t, answer, `"status":"success"`)
		for _, name := range regexp.MustCompile(`txmesh_\w+`).FindAllString(query.Expr, -1) {
			series := strings.Join(regexp.MustCompile(`(?m)^`+name+`[{ ].*`).FindAllString(served, -1), "\n")
			contains(t, series, name)
			for _, label := range regexp.MustCompile(`by \((.*?)\)|(\w+)[=!]~?"`).FindAllStringSubmatch(query.Expr,
				-1) {
				for word := range strings.SplitSeq(label[1]+label[2], ", ") {
					contains(t, series, word+`="`)
				}
			}
		}
	}
	for _, name := range regexp.MustCompile(`(?m)^# TYPE (txmesh_\w+)`).FindAllStringSubmatch(served, -1) {
		contains(t, readFile(t, "docs/guides/monitoring.md"), "`"+name[1]+"`")
	}
}
