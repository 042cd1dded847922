package custody_test

import (
	"bytes"
	"encoding/base64"
	"net"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/custody/awskms"
	"github.com/txmesh/txmesh/internal/custody/gcpkms"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/testing/kmstest"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

func TestMain(m *testing.M) {
	testtool.ForgetOwnServers()
	m.Run()
}

func digests(count int) (all []common.Hash) {
	for i := range count {
		all = append(all, crypto.Keccak256Hash([]byte{byte(i), byte(i >> 8)}))
	}
	return all
}

// conforms is what every custodian must do. Outage begins one, and returns what ends it.
func conforms(t *testing.T, custodian keys.Custodian, outage func() (end func())) {
	create := func() (string, common.Address) {
		reference, err := custodian.Create(t.Context())
		testtool.Must(t, err)
		public, err := custodian.PublicKey(t.Context(), reference)
		testtool.Must(t, err)
		return reference, crypto.PubkeyToAddress(*public)
	}
	reference, address := create()
	otherReference, otherAddress := create()
	if address == otherAddress {
		t.Fatal("two keys have one address")
	}
	signs := func(count int) {
		t.Helper()
		asked := digests(count)
		for i, signature := range keys.Remote(custodian, reference, address).SignDigests(t.Context(), asked) {
			testtool.Must(t, signature.Err)
			public, err := crypto.SigToPub(asked[i][:], signature.Bytes)
			testtool.Must(t, err)
			// This refuses a high S.
			canonical := crypto.VerifySignature(crypto.FromECDSAPub(public), asked[i][:], signature.Bytes[:64])
			if !canonical || crypto.PubkeyToAddress(*public) != address {
				t.Fatalf("signature %d is not one that a chain takes from %s", i, address)
			}
		}
	}
	fails := func(reference, what string) {
		t.Helper()
		signatures := keys.Remote(custodian, reference, address).SignDigests(t.Context(), digests(3))
		for _, signature := range signatures {
			if signature.Err == nil || len(signature.Bytes) > 0 || strings.Contains(signature.Err.Error(), "http:") {
				t.Errorf("%s: got %x and %v", what, signature.Bytes, signature.Err)
			}
		}
		if len(signatures) != 3 {
			t.Errorf("%s: got %d results", what, len(signatures))
		}
	}
	signs(300)
	fails(otherReference, "another key")
	fails(reference+"0", "no key")
	if _, err := custodian.PublicKey(t.Context(), reference+"0"); err == nil {
		t.Error("no key has a public half")
	}
	end := outage()
	fails(reference, "an outage")
	end()
	signs(3)
}

func throttling(service *kmstest.Service) func() func() {
	return func() func() {
		service.Allowed.Store(0)
		return func() { service.Allowed.Store(-1) }
	}
}

func TestAWS(t *testing.T) {
	service, env := kmstest.AWS(t)
	for _, variable := range append(env, "AWS_MAX_ATTEMPTS=1") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	custodian, err := awskms.Open()
	testtool.Must(t, err)
	conforms(t, custodian, throttling(service))
}

func TestAWSThatNeverAnswersIsGivenUp(t *testing.T) {
	_, env := kmstest.AWS(t)
	// It accepts no connection, so a request waits in its backlog.
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testtool.Must(t, err)
	defer silent.Close()
	for _, variable := range append(env, "AWS_ENDPOINT_URL_KMS=http://"+silent.Addr().String()) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	custodian, err := awskms.Open()
	testtool.Must(t, err)
	failures := make(chan error, 2)
	go func() { _, err := custodian.Create(t.Context()); failures <- err }()
	go func() { _, err := custodian.PublicKey(t.Context(), "alias/key"); failures <- err }()
	for range 2 {
		if err := <-failures; err == nil || !strings.Contains(err.Error(), "deadline exceeded") {
			t.Errorf("got %v", err)
		}
	}
}

func TestGoogleCloud(t *testing.T) {
	service, settings := kmstest.GCP(t)
	custodian, err := gcpkms.Open(settings)
	testtool.Must(t, err)
	conforms(t, custodian, throttling(service))
}

func TestVaultPlugin(t *testing.T) {
	server, err := testtool.Vault(t.TempDir())
	if server != nil {
		t.Cleanup(server.Kill)
	}
	testtool.Must(t, err)
	testtool.Must(t, server.MountPlugin())
	vault, err := keys.NewVault(config.Vault{Address: server.URL, Token: server.Root.Token()})
	testtool.Must(t, err)
	plugin := keys.Plugin{Vault: vault, Mount: "txmesh"}
	conforms(t, plugin, func() func() {
		testtool.Must(t, server.Root.Sys().Seal())
		return func() { testtool.Must(t, server.Unseal()) }
	})

	private := crypto.ToECDSAUnsafe(crypto.Keccak256([]byte("key")))
	name, err := plugin.Import(t.Context(), private)
	testtool.Must(t, err)
	_, err = plugin.Import(t.Context(), private)
	testtool.Must(t, err)
	root, encode := server.Root.Logical(), base64.StdEncoding.EncodeToString
	_, err = root.Write("txmesh/keys/"+name, map[string]any{"exportable": true})
	testtool.Must(t, err)
	for path, data := range map[string]map[string]any{
		"keys/" + name + "/import": {"private_key": encode(crypto.Keccak256([]byte("another")))},
		"keys/zero/import":         {"private_key": encode(make([]byte, 32))},
		"keys/" + name + "/config": {"exportable": true},
		"keys/" + name + "/rotate": nil,
		"sign/" + name:             {"input": encode([]byte("no digest"))},
	} {
		if _, err := root.Write("txmesh/"+path, data); err == nil {
			t.Errorf("%s is taken", path)
		}
	}
	if _, err := root.Delete("txmesh/keys/" + name); err == nil {
		t.Error("a key is deleted")
	}
	for _, path := range []string{"export/signing-key/", "backup/", "keys/v1/"} {
		if secret, _ := root.Read("txmesh/" + path + name); secret != nil && len(secret.Data) > 0 {
			t.Errorf("%s answers the root token", path)
		}
	}
	if public, err := plugin.PublicKey(t.Context(), name); err != nil || !public.Equal(&private.PublicKey) {
		t.Errorf("the imported key has changed: %v", err)
	}
}

func FuzzOnlyAnAddressesOwnSignaturePasses(f *testing.F) {
	f.Add([]byte{0x30, 0x06, 0x02, 0x01, 0x01, 0x02, 0x01, 0x01})
	f.Add([]byte{0x30, 0x06, 0x02, 0x01, 0xff, 0x02, 0x01, 0x00})
	f.Fuzz(func(t *testing.T, der []byte) {
		if signature, err := keys.Normalise(der, common.Hash{1}, common.Address{2}); err == nil {
			t.Errorf("%x passes as %x", der, signature)
		}
		if public, err := keys.ParsePublicKey(der); err == nil && !bytes.Contains(der, crypto.FromECDSAPub(public)) {
			t.Errorf("%x passes as a key", der)
		}
	})
}
