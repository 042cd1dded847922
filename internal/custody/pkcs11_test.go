//go:build pkcs11

package custody_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/pkcs11"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/custody/hsm"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

func TestSoftHSM(t *testing.T) {
	util, err := testtool.Find("softhsm2-util")
	testtool.Must(t, err)
	dir := t.TempDir()
	file := filepath.Join(dir, "softhsm2.conf")
	testtool.Must(t, os.Mkdir(filepath.Join(dir, "tokens"), 0o700))
	testtool.Must(t, os.WriteFile(file, []byte("directories.tokendir = "+dir+"/tokens\n"), 0o600))
	t.Setenv("SOFTHSM2_CONF", file)
	settings := config.PKCS11{
		Module: filepath.Join(testtool.Root(), ".tools", "bin", "libsofthsm2.so"), Token: "payments", PIN: "271828",
	}
	testtool.Must(t, exec.CommandContext(t.Context(), util, "--module", settings.Module, "--init-token", "--free",
		"--label", settings.Token, "--pin", settings.PIN, "--so-pin", "314159").Run())

	for want, wrong := range map[string]config.PKCS11{
		"custody.pkcs11.pin":   {Module: settings.Module, Token: settings.Token, PIN: "161803"},
		"custody.pkcs11.token": {Module: settings.Module, Token: "other", PIN: settings.PIN},
	} {
		custodian, err := hsm.Open(wrong)
		testtool.Must(t, err)
		if _, err := custodian.Create(t.Context()); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	_, err = hsm.Open(config.PKCS11{Module: settings.Module, Token: settings.Token})
	if err == nil || !strings.HasPrefix(err.Error(), "custody.pkcs11.pin: is missing") {
		t.Errorf("with no PIN: %v", err)
	}
	custodian, err := hsm.Open(settings)
	testtool.Must(t, err)
	module := pkcs11.New(settings.Module)
	conforms(t, custodian, func() func() {
		testtool.Must(t, module.Finalize())
		return func() { testtool.Must(t, module.Initialize()) }
	})
}
