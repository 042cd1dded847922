package keys

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/hashicorp/vault/api"
)

// KV keeps a few named values in a KV version 2 engine of Vault's.
type KV struct {
	// Vault is not asked for before a value is, since most services have no login.
	Vault func() (*Vault, error)
	Mount string
}

// Read returns nil for a value that is not stored.
func (kv KV) Read(ctx context.Context, name string) ([]byte, error) {
	value, _, err := kv.read(ctx, name)
	return value, err
}

func (kv KV) read(ctx context.Context, name string) (value []byte, version int, err error) {
	vault, err := kv.Vault()
	if err != nil {
		return nil, 0, err
	}
	var stored *api.KVSecret
	_, err = vault.loggedIn(ctx, func() (_ *api.Secret, err error) {
		stored, err = vault.client.KVv2(kv.Mount).Get(ctx, name)
		return nil, err
	})
	if errors.Is(err, api.ErrSecretNotFound) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, explain(err, kv.Mount+"/data/"+name)
	}
	encoded, _ := stored.Data["value"].(string)
	value, err = base64.StdEncoding.DecodeString(encoded)
	return value, stored.VersionMetadata.Version, err
}

// Update replaces a value by compare-and-set, until that wins or change returns nil.
func (kv KV) Update(ctx context.Context, name string, change func([]byte) ([]byte, error)) error {
	vault, err := kv.Vault()
	if err != nil {
		return err
	}
	for {
		value, version, err := kv.read(ctx, name)
		if err == nil {
			value, err = change(value)
		}
		if err != nil || value == nil {
			return err
		}
		path := kv.Mount + "/data/" + name
		_, err = vault.write(ctx, path, map[string]any{
			"data":    map[string]any{"value": base64.StdEncoding.EncodeToString(value)},
			"options": map[string]any{"cas": version},
		})
		if err == nil || !strings.Contains(err.Error(), "check-and-set") {
			return explain(err, path)
		}
	}
}
