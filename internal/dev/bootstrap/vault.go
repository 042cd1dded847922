package bootstrap

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/vault/api"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/state/disk"
)

// Vault initialises and unseals the server, and makes the transit keys. Each NAME.hcl among the policies becomes
// a policy and an AppRole. With a plugin's file, it registers and mounts that.
func Vault(ctx context.Context, v Volumes, cfg *config.Config, policies, plugin string) error {
	settings := cfg.Vault
	client, err := api.NewClient(&api.Config{Address: settings.Address})
	if err != nil {
		return err
	}
	if err := unseal(ctx, v, client); err != nil {
		return err
	}
	seed, err := v.seed()
	if err != nil {
		return err
	}
	write := func(path string, data map[string]any) (secret *api.Secret) {
		if err == nil {
			secret, err = client.Logical().WriteWithContext(ctx, path, data)
		}
		return secret
	}
	mounts, noMounts := client.Sys().ListMountsWithContext(ctx)
	methods, noMethods := client.Sys().ListAuthWithContext(ctx)
	files, noFiles := fs.Glob(os.DirFS(policies), "*.hcl")
	err = errors.Join(noMounts, noMethods, noFiles)
	if mounts[settings.Mount+"/"] == nil {
		write("sys/mounts/"+settings.Mount, map[string]any{"type": "transit"})
	}
	if mount := cfg.Seals.VaultMount; mount != "" && mounts[mount+"/"] == nil {
		write("sys/mounts/"+mount, map[string]any{"type": "kv-v2"})
	}
	if plugin != "" {
		program, unread := os.ReadFile(plugin)
		err = errors.Join(err, unread)
		write("sys/plugins/catalog/secret/txmesh", map[string]any{
			"command": filepath.Base(plugin),
			"sha256":  fmt.Sprintf("%x", sha256.Sum256(program)),
		})
		if mount := cfg.Custody.VaultMount; mounts[mount+"/"] == nil {
			write("sys/mounts/"+mount, map[string]any{"type": "txmesh"})
		} else {
			// Vault does not start a file that has changed, until it is registered anew.
			write("sys/plugins/reload/backend", map[string]any{"plugin": "txmesh"})
		}
	}
	if methods["approle/"] == nil {
		write("sys/auth/approle", map[string]any{"type": "approle"})
	}
	for _, key := range []string{settings.TransitKey, cfg.Bank.TransitKey, cfg.Bank.HoldersKey()} {
		write(settings.Mount+"/keys/"+key, map[string]any{"type": "aes256-gcm96", "derived": true})
	}
	for _, file := range files {
		role := strings.TrimSuffix(file, ".hcl")
		text, unread := os.ReadFile(filepath.Join(policies, file))
		err = errors.Join(err, unread)
		write("sys/policies/acl/"+role, map[string]any{"policy": string(text)})
		write("auth/approle/role/"+role, map[string]any{
			"token_policies": role,
			"token_ttl":      "1h",
			"token_max_ttl":  "24h",
		})
		write("auth/approle/role/"+role+"/role-id", map[string]any{"role_id": role})
	}
	for user, role := range roles {
		login := map[string]any{"secret_id": seed.password("vault", user)}
		if write("auth/approle/role/"+role+"/secret-id/lookup", login) == nil {
			write("auth/approle/role/"+role+"/custom-secret-id", login)
		}
	}
	return err
}

// unseal leaves the client with the root token.
func unseal(ctx context.Context, v Volumes, client *api.Client) error {
	path := v.path("bootstrap", "vault.json")
	status, err := client.Sys().SealStatusWithContext(ctx)
	if err != nil {
		return err
	}
	made := new(api.InitResponse)
	text, err := os.ReadFile(path)
	switch {
	case !status.Initialized && err == nil:
		return errors.New("it is empty, though it was set up before, so no signing key can be opened; bring its " +
			"volume back, or remove every volume to start anew")
	case !status.Initialized:
		made, err = client.Sys().InitWithContext(ctx, &api.InitRequest{SecretShares: 1, SecretThreshold: 1})
		if err == nil {
			text, _ = json.Marshal(made)
			err = disk.Write(path, text)
		}
	case err == nil:
		err = json.Unmarshal(text, made)
	}
	if err != nil || len(made.Keys) == 0 {
		return errors.Join(errors.New("its unseal key cannot be had"), err)
	}
	client.SetToken(made.RootToken)
	_, err = client.Sys().UnsealWithContext(ctx, made.Keys[0])
	return err
}
