package keys

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/hashicorp/vault/api"
)

// transitName keeps a reference from leading to another path of Vault's.
var transitName = regexp.MustCompile(`^\w[\w.-]*$`)

// P256Transit has Vault's transit engine hold P-256 keys and sign with them. A reference is a key's name. Only its
// first version is used: the ledger knows nothing of a rotation in Vault.
type P256Transit struct{ *Vault }

// Create has Vault make a key that cannot be exported.
func (t P256Transit) Create(ctx context.Context) (string, error) {
	// Vault refuses to make the mount a second time, and the next call tells if it is still missing.
	_, _ = t.write(ctx, "sys/mounts/"+t.settings.Mount, map[string]any{"type": "transit"})
	name := "txmesh-ledger-" + strings.ToLower(rand.Text())
	path := t.settings.Mount + "/keys/" + name
	_, err := t.write(ctx, path, map[string]any{"type": "ecdsa-p256"})
	return name, explain(err, path)
}

// PublicKey reads a key's public half.
func (t P256Transit) PublicKey(ctx context.Context, name string) (*ecdsa.PublicKey, error) {
	if !transitName.MatchString(name) {
		return nil, errors.New("it is not the name of a transit key")
	}
	path := t.settings.Mount + "/keys/" + name
	secret, err := t.loggedIn(ctx, func() (*api.Secret, error) { return t.client.Logical().ReadWithContext(ctx, path) })
	if err != nil {
		return nil, explain(err, path)
	}
	if secret == nil {
		return nil, fmt.Errorf("vault has no %s", path)
	}
	versions, _ := secret.Data["keys"].(map[string]any)
	first, _ := versions["1"].(map[string]any)
	encoded, _ := first["public_key"].(string)
	return ParseP256([]byte(encoded))
}

// Sign has Vault sign each digest.
func (t P256Transit) Sign(ctx context.Context, name string, digests []common.Hash) []Signature {
	path := t.settings.Mount + "/sign/" + name
	return SignEach(ctx, digests, func(ctx context.Context, digest common.Hash) ([]byte, error) {
		secret, err := t.write(ctx, path, map[string]any{
			"input":                base64.StdEncoding.EncodeToString(digest[:]),
			"prehashed":            true,
			"hash_algorithm":       "sha2-256",
			"marshaling_algorithm": "asn1",
			"key_version":          1,
		})
		if err != nil {
			return nil, explain(err, path)
		}
		var signature string
		if secret != nil {
			signature, _ = secret.Data["signature"].(string)
		}
		return base64.StdEncoding.DecodeString(strings.TrimPrefix(signature, "vault:v1:"))
	})
}
