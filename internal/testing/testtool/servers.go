package testtool

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/hashicorp/vault/api"
)

// Server is a process and where it listens.
type Server struct {
	*Process
	URL string
}

// Redis starts a redis-server that saves only when told to.
func Redis(dir string) (*Server, error) {
	address := FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	process, err := Start(dir, "redis", "redis-server", nil, "--bind", host, "--port", port, "--save", "", "--dir", dir)
	if err != nil {
		return nil, err
	}
	return &Server{process, "redis://" + address}, process.AwaitPort(address)
}

// VaultServer is an initialised Vault, with its root token.
type VaultServer struct {
	Server
	Root      *api.Client
	unsealKey string
}

// Vault starts a server with file storage, so that it can be sealed and restarted as a real one is.
func Vault(dir string) (*VaultServer, error) {
	address := FreeAddress()
	file := filepath.Join(dir, "vault.hcl")
	// Without a cluster_address, Vault takes the next port as well, which may be another test's.
	settings := fmt.Sprintf("disable_mlock = true\nstorage \"file\" { path = %q }\nlistener \"tcp\" {\n address = "+
		"%q\n cluster_address = %q\n tls_disable = true\n}\n",
		filepath.Join(dir, "vault"), address, FreeAddress())
	// Vault runs no plugin from a folder that it reaches through a link.
	if plugins, err := filepath.EvalSymlinks(filepath.Join(Root(), ".tools", "bin")); err == nil {
		settings += fmt.Sprintf("plugin_directory = %q\n", plugins)
	}
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		return nil, err
	}
	process, err := Start(dir, "vault", "vault", []string{"HOME=" + dir}, "server", "-config", file)
	if err != nil {
		return nil, err
	}
	v := &VaultServer{Server: Server{process, "http://" + address}}
	v.Root, err = api.NewClient(&api.Config{Address: v.URL})
	if err != nil {
		return v, err
	}
	if err := process.AwaitPort(address); err != nil {
		return v, err
	}
	made, err := v.Root.Sys().Init(&api.InitRequest{SecretShares: 1, SecretThreshold: 1})
	if err != nil {
		return v, err
	}
	v.unsealKey = made.Keys[0]
	v.Root.SetToken(made.RootToken)
	return v, v.Unseal()
}

// MountPlugin puts txmesh's own secrets engine at txmesh/.
func (v *VaultServer) MountPlugin() error {
	const name = "txmesh-vault-plugin"
	path, err := Find(name)
	if err != nil {
		return err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	registration := map[string]any{"command": name, "sha256": fmt.Sprintf("%x", sha256.Sum256(program))}
	if _, err := v.Root.Logical().Write("sys/plugins/catalog/secret/txmesh", registration); err != nil {
		return err
	}
	return v.Root.Sys().Mount("txmesh", &api.MountInput{Type: "txmesh"})
}

// Unseal opens the server after a seal or a restart.
func (v *VaultServer) Unseal() error {
	return v.Await(func() error {
		_, err := v.Root.Sys().Unseal(v.unsealKey)
		return err
	})
}
