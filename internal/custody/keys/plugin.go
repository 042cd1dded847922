package keys

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/hashicorp/vault/api"
)

// Plugin is txmesh's own secrets engine in Vault, as a custodian. A reference is a key's name there.
type Plugin struct {
	Vault *Vault
	Mount string
}

func (p Plugin) path(operation, name string) string {
	return p.Mount + "/" + operation + "/" + url.PathEscape(name)
}

// Create has Vault make a key.
func (p Plugin) Create(ctx context.Context) (string, error) {
	name := strings.ToLower(rand.Text())
	_, err := p.Vault.write(ctx, p.path("keys", name), nil)
	return name, explain(err, p.Mount+"/keys")
}

// Import gives Vault a key. It can be repeated.
func (p Plugin) Import(ctx context.Context, key *ecdsa.PrivateKey) (string, error) {
	name := strings.ToLower(crypto.PubkeyToAddress(key.PublicKey).Hex())
	data := map[string]any{"private_key": base64.StdEncoding.EncodeToString(crypto.FromECDSA(key))}
	_, err := p.Vault.write(ctx, p.path("keys", name)+"/import", data)
	return name, explain(err, p.path("keys", name)+"/import")
}

// PublicKey reads a key's.
func (p Plugin) PublicKey(ctx context.Context, name string) (*ecdsa.PublicKey, error) {
	path := p.path("keys", name)
	read := func() (*api.Secret, error) { return p.Vault.client.Logical().ReadWithContext(ctx, path) }
	secret, err := p.Vault.loggedIn(ctx, read)
	if err != nil {
		return nil, explain(err, path)
	}
	if secret == nil {
		return nil, fmt.Errorf("vault has nothing at %s", path)
	}
	return ParsePoint(decodeField(secret.Data, "public_key"))
}

// Sign signs a whole batch in one call.
func (p Plugin) Sign(ctx context.Context, name string, digests []common.Hash) (signatures []Signature) {
	for chunk := range slices.Chunk(digests, 256) {
		batch := make([]map[string]string, len(chunk))
		for i, digest := range chunk {
			batch[i] = map[string]string{"input": base64.StdEncoding.EncodeToString(digest[:])}
		}
		secret, err := p.Vault.write(ctx, p.path("sign", name), map[string]any{"batch_input": batch})
		if err != nil {
			return append(signatures, Failed(len(digests)-len(signatures), explain(err, p.path("sign", name)))...)
		}
		results, _ := cmp.Or(secret, new(api.Secret)).Data["batch_results"].([]any)
		for _, result := range results {
			fields, _ := result.(map[string]any)
			signatures = append(signatures, Signature{Bytes: decodeField(fields, "signature")})
		}
	}
	return signatures
}

// decodeField returns nothing for a field that is missing or is not base64.
func decodeField(fields map[string]any, name string) []byte {
	text, _ := fields[name].(string)
	decoded, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(text, "vault:v1:"))
	return decoded
}
