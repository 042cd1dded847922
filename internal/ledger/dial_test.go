package ledger_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/ledgerpb"
	"github.com/txmesh/txmesh/internal/dev/devledger"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

func TestAnHTTPSEndpointGetsTLSAndTheDefaultCredentials(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux takes its roots from SSL_CERT_FILE")
	}
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"access_token": "stand-in", "token_type": "Bearer", "expires_in": 3600}`)
	}))
	defer tokens.Close()
	api := grpc.NewServer()
	ledgerpb.RegisterUniversalLedgerServer(api, devledger.API{Ledger: devledger.New(devledger.Rules{})})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer stand-in" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		api.ServeHTTP(w, r)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	setFile := func(variable string, content []byte) {
		path := filepath.Join(t.TempDir(), "file")
		testtool.Must(t, os.WriteFile(path, content, 0o600))
		t.Setenv(variable, path)
	}
	probe := func() error {
		endpoint := config.Endpoint{Name: "east", URL: server.URL + "/" + devledger.Endpoint(devledger.Regions[0])}
		settings := &config.Chain{Endpoints: []config.Endpoint{endpoint}, RPCTimeout: time.Minute}
		connections := &ledger.Connections{Settings: settings}
		defer connections.Close()
		return ledger.New(settings, connections.Dial).Probe(t.Context(), 0)
	}
	setFile("SSL_CERT_FILE", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	setFile("GOOGLE_APPLICATION_CREDENTIALS", []byte("{"))
	if err := probe(); err == nil || ledger.Refused(err) || !strings.Contains(err.Error(), "default credentials") {
		t.Errorf("with damaged credentials: %v", err)
	}

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testtool.Must(t, err)
	private := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	login, err := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "mesh@example.invalid", "private_key": string(private),
		"token_uri": tokens.URL,
	})
	testtool.Must(t, err)
	setFile("GOOGLE_APPLICATION_CREDENTIALS", login)
	testtool.Must(t, probe())
}
