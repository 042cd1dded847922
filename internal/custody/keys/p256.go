package keys

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

// P256Custody reaches the keys of a Universal Ledger's accounts. A reference is CUSTODY:NAME, and each custodian is
// given as a function that returns it, or says which setting is missing.
type P256Custody map[string]func() (Custodian, error)

// P256Key signs for one account. It knows no policy, so only the signer may call it.
type P256Key struct {
	Public    *ecdsa.PublicKey
	custodian Custodian
	name      string
}

func (c P256Custody) reach(custody string) (Custodian, error) {
	if c[custody] == nil {
		return nil, fmt.Errorf("%.32q holds no keys for a Universal Ledger", custody)
	}
	return c[custody]()
}

// Create makes a key, and returns its reference.
func (c P256Custody) Create(ctx context.Context, custody string) (string, error) {
	custodian, err := c.reach(custody)
	if err != nil {
		return "", err
	}
	name, err := custodian.Create(ctx)
	return custody + ":" + name, err
}

// Open returns a key once it is known to sign.
func (c P256Custody) Open(ctx context.Context, reference string) (*P256Key, error) {
	custody, name, _ := strings.Cut(reference, ":")
	custodian, err := c.reach(custody)
	if err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	public, err := custodian.PublicKey(bounded, name)
	if err != nil {
		return nil, err
	}
	key := &P256Key{Public: public, custodian: custodian, name: name}
	if _, err := key.SignDigest(ctx, probe); err != nil {
		return nil, err
	}
	return key, nil
}

// SignDigest returns a signature in DER. It passes on none that is not this key's.
func (k *P256Key) SignDigest(ctx context.Context, digest [32]byte) ([]byte, error) {
	signature := k.custodian.Sign(ctx, k.name, []common.Hash{digest})[0]
	if signature.Err == nil && !ecdsa.VerifyASN1(k.Public, digest[:], signature.Bytes) {
		return nil, errors.New("its custodian's signature is not that of its public key")
	}
	return signature.Bytes, signature.Err
}

// PEM returns the public key as the ledger takes it, in KEY_FORMAT_PEM_EC_P256_SHA256.
func (k *P256Key) PEM() []byte {
	der, _ := x509.MarshalPKIXPublicKey(k.Public) // It takes any key of this curve.
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
}

// Contradicts reports whether the ledger has another key for an account. One in Tink's format contradicts nothing.
func (k *P256Key) Contradicts(onLedger []byte) bool {
	public, err := ParseP256(onLedger)
	return err == nil && !public.Equal(k.Public)
}

// ParseP256 reads a SubjectPublicKeyInfo in PEM or DER.
func ParseP256(encoded []byte) (*ecdsa.PublicKey, error) {
	if block, _ := pem.Decode(encoded); block != nil {
		encoded = block.Bytes
	}
	parsed, _ := x509.ParsePKIXPublicKey(encoded) // What does not parse is no such key either.
	public, ok := parsed.(*ecdsa.PublicKey)
	if !ok || public.Curve != elliptic.P256() {
		return nil, errors.New("it is not a P-256 key")
	}
	return public, nil
}
