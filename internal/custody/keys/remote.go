package keys

import (
	"context"
	"crypto/ecdsa"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"golang.org/x/sync/errgroup"
)

const (
	// CallTimeout bounds one call to a custodian, with its library's own retries.
	CallTimeout = 5 * time.Second
	// callsAtOnce is for a custodian that signs one digest in a call.
	callsAtOnce = 32
)

// Custodian holds keys that never leave it. It names each by a reference, which is no secret.
type Custodian interface {
	Create(ctx context.Context) (reference string, err error)
	PublicKey(ctx context.Context, reference string) (*ecdsa.PublicKey, error)
	// Sign returns a result for each digest, in order, as DER with any S.
	Sign(ctx context.Context, reference string, digests []common.Hash) []Signature
}

// Remote returns a key that a custodian holds. It passes on no signature that is not the address's.
func Remote(custodian Custodian, reference string, address common.Address) Key {
	return remoteKey{custodian, reference, address}
}

type remoteKey struct {
	custodian Custodian
	reference string
	address   common.Address
}

func (k remoteKey) SignDigests(ctx context.Context, digests []common.Hash) []Signature {
	signatures := k.custodian.Sign(ctx, k.reference, digests)
	if len(signatures) != len(digests) {
		return Failed(len(digests), fmt.Errorf("its custodian answers %d of %d digests", len(signatures), len(digests)))
	}
	for i, signature := range signatures {
		if signature.Err == nil {
			signatures[i].Bytes, signatures[i].Err = Normalise(signature.Bytes, digests[i], k.address)
		}
	}
	return signatures
}

// Failed is the result of a batch that failed as a whole.
func Failed(count int, err error) []Signature { return slices.Repeat([]Signature{{Err: err}}, count) }

// Normalise turns a DER signature into the form that Ethereum takes, if it is an address's for a digest.
func Normalise(der []byte, digest common.Hash, address common.Address) ([]byte, error) {
	var parsed struct{ R, S *big.Int }
	rest, err := asn1.Unmarshal(der, &parsed)
	if err != nil || len(rest) > 0 || !crypto.ValidateSignatureValues(0, parsed.R, parsed.S, false) {
		return nil, errors.New("its custodian's answer is no secp256k1 signature")
	}
	if mirrored := new(big.Int).Sub(crypto.S256().Params().N, parsed.S); mirrored.Cmp(parsed.S) < 0 {
		parsed.S = mirrored
	}
	for recovery := range byte(2) {
		signature := slices.Concat(common.BigToHash(parsed.R).Bytes(), common.BigToHash(parsed.S).Bytes(), []byte{recovery})
		if public, err := crypto.SigToPub(digest[:], signature); err == nil && crypto.PubkeyToAddress(*public) == address {
			return signature, nil
		}
	}
	return nil, errors.New("its custodian's signature is not that of its address")
}

// ParsePublicKey reads a SubjectPublicKeyInfo in DER. The standard library refuses the curve.
func ParsePublicKey(der []byte) (*ecdsa.PublicKey, error) {
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Point     asn1.BitString
	}
	_, _ = asn1.Unmarshal(der, &info) // What does not parse has no point on the curve.
	return ParsePoint(info.Point.Bytes)
}

// ParsePoint reads an uncompressed public key.
func ParsePoint(point []byte) (*ecdsa.PublicKey, error) {
	public, err := crypto.UnmarshalPubkey(point)
	if err != nil {
		return nil, errors.New("it is not a secp256k1 key")
	}
	return public, nil
}

var errAfterFailure = errors.New("it was not asked for, after another had failed")

// SignEach makes a call for each digest, several at once. It starts none after one has failed: the nonces behind a gap
// cannot be stored, and a custodian that throttles gets no more.
func SignEach(
	ctx context.Context, digests []common.Hash, sign func(context.Context, common.Hash) ([]byte, error),
) []Signature {
	signatures := Failed(len(digests), errAfterFailure)
	var calls errgroup.Group
	calls.SetLimit(callsAtOnce)
	var failed atomic.Bool
	for i := 0; i < len(digests) && !failed.Load(); i++ {
		calls.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, CallTimeout)
			defer cancel()
			signatures[i].Bytes, signatures[i].Err = sign(ctx, digests[i])
			if signatures[i].Err != nil {
				failed.Store(true)
			}
			return nil
		})
	}
	_ = calls.Wait()
	return signatures
}
