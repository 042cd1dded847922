package custody_test

import (
	"crypto/ecdsa"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/vault/api"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/custody/awskms"
	"github.com/txmesh/txmesh/internal/custody/gcpkms"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/testing/kmstest"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

func only(custodian keys.Custodian) keys.P256Custody {
	return keys.P256Custody{"it": func() (keys.Custodian, error) { return custodian, nil }}
}

// signsP256 is what every custodian of a ledger's keys must do. It returns a key, and its name there.
func signsP256(t *testing.T, custodian keys.Custodian) (*keys.P256Key, string) {
	t.Helper()
	custody := only(custodian)
	reference, err := custody.Create(t.Context(), "it")
	testtool.Must(t, err)
	key, err := custody.Open(t.Context(), reference)
	testtool.Must(t, err)
	public, err := keys.ParseP256(key.PEM())
	testtool.Must(t, err)
	for _, digest := range digests(5) {
		signature, err := key.SignDigest(t.Context(), digest)
		if err != nil || !ecdsa.VerifyASN1(public, digest[:], signature) {
			t.Fatalf("got %x and %v", signature, err)
		}
	}
	for _, missing := range []string{reference + "0", "other:" + reference, "it:../sys/health"} {
		if _, err := custody.Open(t.Context(), missing); err == nil {
			t.Errorf("%s opens", missing)
		}
	}
	return key, strings.TrimPrefix(reference, "it:")
}

func TestP256InFiles(t *testing.T) {
	dir := t.TempDir()
	files := func(password string) keys.Custodian {
		return &keys.P256Files{Keystore: keys.NewKeystore(dir, password, true)}
	}
	key, name := signsP256(t, files("right"))
	other, _ := signsP256(t, files("right"))
	again, err := only(files("right")).Open(t.Context(), "it:"+name)
	testtool.Must(t, err)
	if again.Contradicts(key.PEM()) || !again.Contradicts(other.PEM()) {
		t.Error("a file does not give back its own key")
	}
	refuses := func(password, words string) {
		t.Helper()
		_, err := only(files(password)).Open(t.Context(), "it:"+name)
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %s", err, words)
		}
	}
	refuses("wrong", keys.ErrPassword.Error())
	for _, damaged := range []string{"", "{}", `{"cipher": "aes-128-ctr", "kdf": "scrypt"}`} {
		testtool.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(damaged), 0o600))
		refuses("right", "damaged")
	}
}

func TestP256InAWS(t *testing.T) {
	service, env := kmstest.AWS(t)
	for _, variable := range append(env, "AWS_MAX_ATTEMPTS=1") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	custodian, err := awskms.OpenP256()
	testtool.Must(t, err)
	key, _ := signsP256(t, custodian)
	service.Confused.Store(true)
	if signature, err := key.SignDigest(t.Context(), digests(1)[0]); err == nil || signature != nil {
		t.Error("another key's signature is passed on")
	}
}

func TestP256InGoogleCloud(t *testing.T) {
	_, settings := kmstest.GCP(t)
	custodian, err := gcpkms.OpenP256(settings)
	testtool.Must(t, err)
	signsP256(t, custodian)
}

func TestP256InVaultTransitUnderTheSignersPolicy(t *testing.T) {
	server, err := testtool.Vault(t.TempDir())
	if server != nil {
		t.Cleanup(server.Kill)
	}
	testtool.Must(t, err)
	transit := func(token string) keys.Custodian {
		vault, err := keys.NewVault(config.Vault{Address: server.URL, Token: token, Mount: "transit", TransitKey: "txmesh"})
		testtool.Must(t, err)
		return keys.P256Transit{Vault: vault}
	}
	signsP256(t, transit(server.Root.Token()))

	policy, err := os.ReadFile(filepath.Join(testtool.Root(), "deploy", "vault", "policies", "signer.hcl"))
	testtool.Must(t, err)
	testtool.Must(t, server.Root.Sys().PutPolicy("signer", string(policy)))
	login, err := server.Root.Auth().Token().Create(&api.TokenCreateRequest{Policies: []string{"signer"}})
	testtool.Must(t, err)
	key, name := signsP256(t, transit(login.Auth.ClientToken))

	// The ledger knows nothing of a rotation, so the first version must go on signing.
	_, err = server.Root.Logical().Write("transit/keys/"+name+"/rotate", nil)
	testtool.Must(t, err)
	_, err = key.SignDigest(t.Context(), digests(1)[0])
	testtool.Must(t, err)

	signer, err := server.Root.Clone()
	testtool.Must(t, err)
	signer.SetToken(login.Auth.ClientToken)
	if _, err := signer.Logical().Write("transit/keys/"+name+"/config", map[string]any{"exportable": true}); err == nil {
		t.Error("the signer can make a key exportable")
	}
}
