package keys

import (
	"context"
	"crypto/ecdsa"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/crypto"
	"github.com/hashicorp/vault/api"
	"github.com/hashicorp/vault/api/auth/approle"

	"github.com/txmesh/txmesh/internal/config"
)

// keyContext derives the wrapping key from the transit key. It is part of the stored format.
var keyContext = base64.StdEncoding.EncodeToString([]byte("txmesh signing key"))

// Vault wraps keys with a transit key. Transit has no secp256k1, so it cannot sign: it makes 256 random bits
// and encrypts them, and the signer has them decrypted into its memory.
type Vault struct {
	client   *api.Client
	settings config.Vault
	// context derives the key that is used from the transit key.
	context string
}

// NewVault makes no call. Vault's own variables, such as VAULT_TOKEN and VAULT_CACERT, apply too.
func NewVault(settings config.Vault) (*Vault, error) {
	options := api.DefaultConfig()
	options.Address = settings.Address
	options.Timeout = CallTimeout
	options.MaxRetries = 0
	secure, err := settings.TLS.Load("vault.tls")
	if err != nil {
		return nil, err
	}
	if secure != nil {
		options.HttpClient.Transport = &http.Transport{TLSClientConfig: secure, Proxy: http.ProxyFromEnvironment}
	}
	client, err := api.NewClient(options)
	if err != nil {
		return nil, errors.New("vault.address, or a VAULT_* variable, cannot be used")
	}
	if settings.Token != "" {
		client.SetToken(settings.Token)
	}
	if client.Token() == "" && settings.RoleID == "" {
		return nil, errors.New("vault.token: is missing; give it, or vault.role-id and vault.secret-id")
	}
	return &Vault{client: client, settings: settings, context: keyContext}, nil
}

// Generate has Vault make the key, and return only its ciphertext.
func (v *Vault) Generate(ctx context.Context) (string, error) {
	return v.wrap(ctx, "datakey/wrapped", map[string]any{"bits": 256})
}

// Wrap encrypts a key that was made elsewhere.
func (v *Vault) Wrap(ctx context.Context, key *ecdsa.PrivateKey) (string, error) {
	return v.wrap(ctx, "encrypt", map[string]any{"plaintext": base64.StdEncoding.EncodeToString(crypto.FromECDSA(key))})
}

// wrap sets up the mount and the transit key where they are missing and the login may make them.
func (v *Vault) wrap(ctx context.Context, operation string, data map[string]any) (string, error) {
	if wrapped, err := v.transit(ctx, operation, data, "ciphertext"); err == nil {
		return wrapped, nil
	}
	// Vault refuses to make either a second time, and the call after them tells if they are still missing.
	_, _ = v.write(ctx, "sys/mounts/"+v.settings.Mount, map[string]any{"type": "transit"})
	_, _ = v.write(ctx, v.path("keys"), map[string]any{"type": "aes256-gcm96", "derived": true})
	return v.transit(ctx, operation, data, "ciphertext")
}

// Unwrap has Vault decrypt a key.
func (v *Vault) Unwrap(ctx context.Context, wrapped string) (*ecdsa.PrivateKey, error) {
	encoded, err := v.transit(ctx, "decrypt", map[string]any{"ciphertext": wrapped}, "plaintext")
	if err != nil {
		return nil, err
	}
	plain, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, err
	}
	defer clear(plain)
	return crypto.ToECDSA(plain)
}

// Rewrap has Vault encrypt a key anew under the transit key's newest version. The key does not leave Vault.
func (v *Vault) Rewrap(ctx context.Context, wrapped string) (string, error) {
	return v.transit(ctx, "rewrap", map[string]any{"ciphertext": wrapped}, "ciphertext")
}

// Check fails unless Vault is unsealed and takes our login.
func (v *Vault) Check(ctx context.Context) error {
	_, err := v.write(ctx, "sys/capabilities-self", map[string]any{"paths": []string{v.path("decrypt")}})
	return explain(err, "its login")
}

// renewAgain is the pause after a renewal that failed, or found nothing to renew.
const renewAgain = 30 * time.Second

// KeepToken renews the token until ctx ends. A signer may next need Vault long after the token would have
// expired.
func (v *Vault) KeepToken(ctx context.Context, log *slog.Logger) {
	for {
		pause := renewAgain
		secret, err := v.write(ctx, "auth/token/renew-self", nil)
		response, refused := errors.AsType[*api.ResponseError](err)
		if refused && response.StatusCode == http.StatusForbidden {
			log.Warn("Vault does not renew the token, which may have expired")
		} else if err == nil && secret != nil && secret.Auth != nil && secret.Auth.LeaseDuration > 0 {
			pause = time.Duration(secret.Auth.LeaseDuration) * time.Second / 3
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

func (v *Vault) path(operation string) string {
	return v.settings.Mount + "/" + operation + "/" + v.settings.TransitKey
}

func (v *Vault) transit(ctx context.Context, operation string, data map[string]any, field string) (string, error) {
	data["context"] = v.context
	secret, err := v.write(ctx, v.path(operation), data)
	if err != nil {
		return "", explain(err, v.path(operation))
	}
	if secret != nil {
		if value, ok := secret.Data[field].(string); ok {
			return value, nil
		}
	}
	return "", fmt.Errorf("vault's answer for %s has no %s", v.path(operation), field)
}

// ErrForbidden means that Vault is up, and does not take the login or does not allow it the call.
var ErrForbidden = errors.New("vault answers 403")

// explain keeps Vault's URL out of an error.
func explain(err error, subject string) error {
	if response, ok := errors.AsType[*api.ResponseError](err); ok {
		words := strings.Join(strings.Fields(strings.Join(response.Errors, "; ")), " ")
		if response.StatusCode == http.StatusForbidden {
			return fmt.Errorf("%w for %s: %.200s", ErrForbidden, subject, words)
		}
		return fmt.Errorf("vault answers %d for %s: %.200s", response.StatusCode, subject, words)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("vault does not answer: %w", failure.Err)
	}
	if err != nil {
		return fmt.Errorf("vault: %w", err)
	}
	return nil
}

func (v *Vault) write(ctx context.Context, path string, data map[string]any) (*api.Secret, error) {
	return v.loggedIn(ctx, func() (*api.Secret, error) { return v.client.Logical().WriteWithContext(ctx, path, data) })
}

// loggedIn logs in with the AppRole when there is no token yet, or the token is no longer taken.
func (v *Vault) loggedIn(ctx context.Context, call func() (*api.Secret, error)) (*api.Secret, error) {
	secret, err := call()
	if response, ok := errors.AsType[*api.ResponseError](err); !ok || response.StatusCode != http.StatusForbidden ||
		v.settings.RoleID == "" {
		return secret, err
	}
	login, err := approle.NewAppRoleAuth(v.settings.RoleID, &approle.SecretID{FromString: v.settings.SecretID})
	if err != nil {
		return nil, err
	}
	// The login has its own client, so that it never takes the token from under another call.
	fresh, err := v.client.CloneWithHeaders()
	if err != nil {
		return nil, err
	}
	fresh.ClearToken()
	if _, err := fresh.Auth().Login(ctx, login); err != nil {
		return nil, err
	}
	v.client.SetToken(fresh.Token())
	return call()
}
