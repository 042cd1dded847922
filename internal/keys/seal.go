package keys

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"errors"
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
		secret, err := v.write(ctx, v.path("decrypt"), map[string]any{"batch_input": batch, "partial_failure_response_code": http.StatusOK})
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

// PasswordSealer encrypts account numbers with AES-GCM, under a key that scrypt derives from the keystore's
// password. A sealed number is "password:v1:SALT:CIPHERTEXT".
type PasswordSealer struct {
	password, salt string
	// ciphers holds a cipher.AEAD for each salt.
	ciphers sync.Map
}

// NewPasswordSealer derives nothing yet.
func NewPasswordSealer(password string) *PasswordSealer {
	return &PasswordSealer{password: password, salt: rand.Text()}
}

func (p *PasswordSealer) cipher(salt string) cipher.AEAD {
	if known, ok := p.ciphers.Load(salt); ok {
		return known.(cipher.AEAD)
	}
	// None of these fails with such parameters.
	key, _ := scrypt.Key([]byte(p.password), []byte(salt), 1<<15, 8, 1, 32)
	block, _ := aes.NewCipher(key)
	made, _ := cipher.NewGCMWithRandomNonce(block)
	p.ciphers.Store(salt, made)
	return made
}

// Seal encrypts a number.
func (p *PasswordSealer) Seal(_ context.Context, number string) (string, error) {
	return "password:v1:" + p.salt + ":" + base64.StdEncoding.EncodeToString(p.cipher(p.salt).Seal(nil, nil, []byte(number), nil)), nil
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
