package e2e

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/txmesh/txmesh/e2e/rig"
)

var profiles = flag.String("profiles", "", "an absolute path of a folder for the CPU and heap profiles of the benchmarks in one process")

// profile saves dev's CPU profile and then its heap, every three seconds until it is stopped.
func profile(b *testing.B, dev *rig.Dev) (stop func()) {
	if *profiles == "" {
		return func() {}
	}
	rig.Must(b, os.MkdirAll(*profiles, 0o750))
	ctx, cancel := context.WithCancel(b.Context())
	var saving sync.WaitGroup
	saving.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			for _, p := range [][2]string{{"cpu", "profile?seconds=3"}, {"heap", "heap"}} {
				if err := download(dev.Info.TelemetryURL+"/debug/pprof/"+p[1], filepath.Join(*profiles, fmt.Sprintf("%s-%03d.pprof", p[0], i))); err != nil {
					b.Error(err)
					return
				}
			}
		}
	})
	return func() { cancel(); saving.Wait() }
}

func download(url, path string) error {
	response, err := http.Get(url) //nolint:noctx // Killing the process ends it.
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
