//go:build pkcs11

package hsm

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/miekg/pkcs11"

	"github.com/txmesh/txmesh/internal/custody/keys"
)

// secp256k1 is the curve's object identifier, 1.3.132.0.10, in DER.
var secp256k1 = []byte{0x06, 0x05, 0x2b, 0x81, 0x04, 0x00, 0x0a}

// pointBytes is the size of an uncompressed point. Most tokens put DER's two bytes before it.
const pointBytes = 65

func (t *token) Create(context.Context) (string, error) {
	label := "txmesh-" + strings.ToLower(rand.Text())
	attribute := pkcs11.NewAttribute
	public := []*pkcs11.Attribute{
		attribute(pkcs11.CKA_LABEL, label),
		attribute(pkcs11.CKA_ID, label),
		attribute(pkcs11.CKA_TOKEN, true),
		attribute(pkcs11.CKA_VERIFY, true),
		attribute(pkcs11.CKA_EC_PARAMS, secp256k1),
	}
	private := []*pkcs11.Attribute{
		attribute(pkcs11.CKA_LABEL, label),
		attribute(pkcs11.CKA_ID, label),
		attribute(pkcs11.CKA_TOKEN, true),
		attribute(pkcs11.CKA_SIGN, true),
		attribute(pkcs11.CKA_PRIVATE, true),
		attribute(pkcs11.CKA_SENSITIVE, true),
		attribute(pkcs11.CKA_EXTRACTABLE, false),
	}
	return label, t.with(func(session pkcs11.SessionHandle) error {
		_, _, err := t.module.GenerateKeyPair(session, mechanism(pkcs11.CKM_EC_KEY_PAIR_GEN), public, private)
		return err
	})
}

func mechanism(kind uint) []*pkcs11.Mechanism {
	return []*pkcs11.Mechanism{pkcs11.NewMechanism(kind, nil)}
}

func (t *token) PublicKey(_ context.Context, label string) (public *ecdsa.PublicKey, err error) {
	err = t.with(func(session pkcs11.SessionHandle) error {
		object, err := t.find(session, pkcs11.CKO_PUBLIC_KEY, label)
		if err != nil {
			return err
		}
		values, err := t.module.GetAttributeValue(session, object, []*pkcs11.Attribute{{Type: pkcs11.CKA_EC_POINT}})
		if err != nil {
			return err
		}
		point := values[0].Value
		public, err = keys.ParsePoint(point[max(len(point)-pointBytes, 0):])
		return err
	})
	return public, err
}

// Sign cannot give up on a module that hangs. That holds its keys' lanes, and no other.
func (t *token) Sign(ctx context.Context, label string, digests []common.Hash) []keys.Signature {
	var key pkcs11.ObjectHandle
	err := t.with(func(session pkcs11.SessionHandle) (err error) {
		key, err = t.find(session, pkcs11.CKO_PRIVATE_KEY, label)
		return err
	})
	if err != nil {
		return keys.Failed(len(digests), err)
	}
	return keys.SignEach(ctx, digests, func(_ context.Context, digest common.Hash) ([]byte, error) {
		var halves []byte
		err := t.with(func(session pkcs11.SessionHandle) (err error) {
			if err = t.module.SignInit(session, mechanism(pkcs11.CKM_ECDSA), key); err == nil {
				halves, err = t.module.Sign(session, digest[:])
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		r, s := halves[:len(halves)/2], halves[len(halves)/2:]
		return asn1.Marshal([]*big.Int{new(big.Int).SetBytes(r), new(big.Int).SetBytes(s)})
	})
}

func (t *token) find(session pkcs11.SessionHandle, class uint, label string) (pkcs11.ObjectHandle, error) {
	template := []*pkcs11.Attribute{
		pkcs11.NewAttribute(pkcs11.CKA_CLASS, class),
		pkcs11.NewAttribute(pkcs11.CKA_LABEL, label),
	}
	if err := t.module.FindObjectsInit(session, template); err != nil {
		return 0, err
	}
	found, _, err := t.module.FindObjects(session, 2)
	if err := errors.Join(err, t.module.FindObjectsFinal(session)); err != nil {
		return 0, err
	}
	if len(found) != 1 {
		return 0, fmt.Errorf("the token has no key with the label %q, or several", label)
	}
	return found[0], nil
}
