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
)

// accountContext is part of the stored format.
var accountContext = base64.StdEncoding.EncodeToString([]byte("txmesh bank account"))

// Cipher encrypts bank accounts with a transit key of their own, under the same login.
func (v *Vault) Cipher(transitKey string) *Vault {
	own := *v
	own.settings.TransitKey, own.context = transitKey, accountContext
	return &own
}

// Encrypt has Vault encrypt a number.
func (v *Vault) Encrypt(ctx context.Context, number string) (string, error) {
	return v.wrap(ctx, "encrypt", map[string]any{"plaintext": base64.StdEncoding.EncodeToString([]byte(number))})
}

// Decrypt has Vault decrypt numbers. One that it cannot decrypt comes back empty.
func (v *Vault) Decrypt(ctx context.Context, ciphertexts ...string) (numbers []string, err error) {
	for chunk := range slices.Chunk(ciphertexts, 250) {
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
	if len(numbers) != len(ciphertexts) {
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
	// Encrypting sets up a transit key that is missing.
	if _, err := v.Encrypt(ctx, "0"); err != nil {
		return "", err
	}
	return v.transit(ctx, "hmac", data, "hmac")
}

// PasswordCipher encrypts account numbers with AES-GCM, under a key that scrypt derives from the keystore's
// password. A ciphertext is "password:v1:SALT:CIPHERTEXT".
type PasswordCipher struct {
	password, salt string
	// keys holds the derived key of each salt.
	keys sync.Map
}

// NewPasswordCipher derives nothing yet.
func NewPasswordCipher(password string) *PasswordCipher {
	return &PasswordCipher{password: password, salt: rand.Text()}
}

// key returns 32 bytes for encrypting, and 32 for fingerprints.
func (p *PasswordCipher) key(salt string) []byte {
	if known, ok := p.keys.Load(salt); ok {
		return known.([]byte)
	}
	// It does not fail with such parameters.
	key, _ := scrypt.Key([]byte(p.password), []byte(salt), 1<<15, 8, 1, 64)
	p.keys.Store(salt, key)
	return key
}

func (p *PasswordCipher) cipher(salt string) cipher.AEAD {
	// Neither fails with a key of this length.
	block, _ := aes.NewCipher(p.key(salt)[:32])
	made, _ := cipher.NewGCMWithRandomNonce(block)
	return made
}

// Fingerprint returns "SALT:HMAC", with the salt of an earlier one.
func (p *PasswordCipher) Fingerprint(_ context.Context, text, earlier string) (string, error) {
	salt, _, _ := strings.Cut(cmp.Or(earlier, p.salt), ":")
	mac := hmac.New(sha256.New, p.key(salt)[32:])
	mac.Write([]byte(text))
	return salt + ":" + base64.StdEncoding.EncodeToString(mac.Sum(nil)), nil
}

// Encrypt takes a number or a name.
func (p *PasswordCipher) Encrypt(_ context.Context, number string) (string, error) {
	return "password:v1:" + p.salt + ":" +
		base64.StdEncoding.EncodeToString(p.cipher(p.salt).Seal(nil, nil, []byte(number), nil)), nil
}

// Decrypt gives an empty text for one that it cannot decrypt.
func (p *PasswordCipher) Decrypt(_ context.Context, ciphertexts ...string) (numbers []string, err error) {
	for _, text := range ciphertexts {
		salt, encoded, _ := strings.Cut(strings.TrimPrefix(text, "password:v1:"), ":")
		ciphertext, _ := base64.StdEncoding.DecodeString(encoded)
		plain, _ := p.cipher(salt).Open(nil, nil, ciphertext, nil)
		numbers = append(numbers, string(plain))
	}
	return numbers, nil
}

// MovedCipher encrypts with Vault, and still decrypts what was encrypted with the password before the mesh had Vault.
type MovedCipher struct {
	*Vault
	Before *PasswordCipher
}

// Decrypt gives an empty text for one that it cannot decrypt.
func (m MovedCipher) Decrypt(ctx context.Context, ciphertexts ...string) ([]string, error) {
	byPassword := func(text string) bool { return strings.HasPrefix(text, "password:") }
	numbers, err := m.Vault.Decrypt(ctx, slices.DeleteFunc(slices.Clone(ciphertexts), byPassword)...)
	if err != nil {
		return nil, err
	}
	for i, text := range ciphertexts {
		if byPassword(text) {
			opened, _ := m.Before.Decrypt(ctx, text) // It does not fail.
			numbers = slices.Insert(numbers, i, opened[0])
		}
	}
	return numbers, nil
}

// Fingerprint goes on with whichever made the earlier one.
func (m MovedCipher) Fingerprint(ctx context.Context, text, earlier string) (string, error) {
	if earlier != "" && !strings.HasPrefix(earlier, "vault:") {
		return m.Before.Fingerprint(ctx, text, earlier)
	}
	return m.Vault.Fingerprint(ctx, text, earlier)
}
