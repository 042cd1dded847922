package keys

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/scrypt"

	"github.com/txmesh/txmesh/internal/config"
)

// accountContext is part of the stored format.
var accountContext = base64.StdEncoding.EncodeToString([]byte("txmesh bank account"))

// NewVaultSealer encrypts account numbers with a transit key of their own.
func NewVaultSealer(settings config.Vault, transitKey string) (*Vault, error) {
	settings.TransitKey = transitKey
	v, err := NewVault(settings)
	if err == nil {
		v.context = accountContext
	}
	return v, err
}

// Seal has Vault encrypt a number.
func (v *Vault) Seal(ctx context.Context, number string) (string, error) {
	return v.wrap(ctx, "encrypt", map[string]any{"plaintext": base64.StdEncoding.EncodeToString([]byte(number))})
}

// Open has Vault decrypt numbers. One that it cannot decrypt comes back empty.
func (v *Vault) Open(ctx context.Context, sealed ...string) (numbers []string, err error) {
	for chunk := range slices.Chunk(sealed, 250) {
		var batch []map[string]string
		for _, ciphertext := range chunk {
			batch = append(batch, map[string]string{"ciphertext": ciphertext, "context": v.context})
		}
		secret, err := v.write(ctx, v.path("decrypt"), map[string]any{
			"batch_input":                   batch,
			"partial_failure_response_code": http.StatusOK,
		})
		if err != nil || secret == nil {
			return nil, cmp.Or(explain(err, v.path("decrypt")), errors.New("vault's answer is empty"))
		}
		results, _ := secret.Data["batch_results"].([]any)
		for _, result := range results {
			fields, _ := result.(map[string]any)
			encoded, _ := fields["plaintext"].(string)
			plain, _ := base64.StdEncoding.DecodeString(encoded)
			numbers = append(numbers, string(plain))
		}
	}
	if len(numbers) != len(sealed) {
		return nil, errors.New("vault's answer is short")
	}
	return numbers, nil
}

// Fingerprint has Vault make an HMAC, with the version of the key that an earlier one names.
func (v *Vault) Fingerprint(ctx context.Context, text, earlier string) (string, error) {
	// Version 0 is the newest.
	var version int
	_, _ = fmt.Sscanf(earlier, "vault:v%d:", &version)
	data := map[string]any{"input": base64.StdEncoding.EncodeToString([]byte(text)), "key_version": version}
	if fingerprint, err := v.transit(ctx, "hmac", data, "hmac"); err == nil {
		return fingerprint, nil
	}
	// Sealing sets up a transit key that is missing.
	if _, err := v.Seal(ctx, "0"); err != nil {
		return "", err
	}
	return v.transit(ctx, "hmac", data, "hmac")
}

// PasswordSealer encrypts account numbers with AES-GCM, under a key that scrypt derives from the keystore's
// password. A sealed number is "password:v1:SALT:CIPHERTEXT".
type PasswordSealer struct {
	password, salt string
	// keys holds the derived key of each salt.
	keys sync.Map
}

// NewPasswordSealer derives nothing yet.
func NewPasswordSealer(password string) *PasswordSealer {
	return &PasswordSealer{password: password, salt: rand.Text()}
}

// key returns 32 bytes for encrypting, and 32 for fingerprints.
func (p *PasswordSealer) key(salt string) []byte {
	if known, ok := p.keys.Load(salt); ok {
		return known.([]byte)
	}
	// It does not fail with such parameters.
	key, _ := scrypt.Key([]byte(p.password), []byte(salt), 1<<15, 8, 1, 64)
	p.keys.Store(salt, key)
	return key
}

func (p *PasswordSealer) cipher(salt string) cipher.AEAD {
	// Neither fails with a key of this length.
	block, _ := aes.NewCipher(p.key(salt)[:32])
	made, _ := cipher.NewGCMWithRandomNonce(block)
	return made
}

// Fingerprint returns "SALT:HMAC", with the salt of an earlier one.
func (p *PasswordSealer) Fingerprint(_ context.Context, text, earlier string) (string, error) {
	salt, _, _ := strings.Cut(cmp.Or(earlier, p.salt), ":")
	mac := hmac.New(sha256.New, p.key(salt)[32:])
	mac.Write([]byte(text))
	return salt + ":" + base64.StdEncoding.EncodeToString(mac.Sum(nil)), nil
}

// Seal encrypts a number.
func (p *PasswordSealer) Seal(_ context.Context, number string) (string, error) {
	return "password:v1:" + p.salt + ":" +
		base64.StdEncoding.EncodeToString(p.cipher(p.salt).Seal(nil, nil, []byte(number), nil)), nil
}

// Open decrypts numbers. One that it cannot decrypt comes back empty.
func (p *PasswordSealer) Open(_ context.Context, sealed ...string) (numbers []string, err error) {
	for _, text := range sealed {
		salt, encoded, _ := strings.Cut(strings.TrimPrefix(text, "password:v1:"), ":")
		ciphertext, _ := base64.StdEncoding.DecodeString(encoded)
		plain, _ := p.cipher(salt).Open(nil, nil, ciphertext, nil)
		numbers = append(numbers, string(plain))
	}
	return numbers, nil
}

// MovedSealer seals with Vault, and still opens what was sealed with the password before the mesh had Vault.
type MovedSealer struct {
	*Vault
	Before *PasswordSealer
}

// Open decrypts numbers. One that it cannot decrypt comes back empty.
func (m MovedSealer) Open(ctx context.Context, sealed ...string) ([]string, error) {
	byPassword := func(text string) bool { return strings.HasPrefix(text, "password:") }
	numbers, err := m.Vault.Open(ctx, slices.DeleteFunc(slices.Clone(sealed), byPassword)...)
	if err != nil {
		return nil, err
	}
	for i, text := range sealed {
		if byPassword(text) {
			opened, _ := m.Before.Open(ctx, text) // It does not fail.
			numbers = slices.Insert(numbers, i, opened[0])
		}
	}
	return numbers, nil
}

// Fingerprint goes on with whichever made the earlier one.
func (m MovedSealer) Fingerprint(ctx context.Context, text, earlier string) (string, error) {
	if earlier != "" && !strings.HasPrefix(earlier, "vault:") {
		return m.Before.Fingerprint(ctx, text, earlier)
	}
	return m.Vault.Fingerprint(ctx, text, earlier)
}
