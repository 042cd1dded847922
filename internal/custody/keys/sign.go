package keys

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// Key signs for one address. It knows no policy, so only the signer may call it.
type Key interface {
	// SignDigests returns a result for each digest, in order. Any may fail while the others succeed, and the same
	// digest may get another signature each time.
	SignDigests(ctx context.Context, digests []common.Hash) []Signature
}

// Signature is one digest's result: R, a low S, and a V of 0 or 1, in 65 bytes.
type Signature struct {
	Bytes []byte
	Err   error
}

// Local returns a key that signs in this process.
func Local(private *ecdsa.PrivateKey) Key { return localKey{private} }

type localKey struct{ private *ecdsa.PrivateKey }

func (k localKey) SignDigests(_ context.Context, digests []common.Hash) []Signature {
	signatures := make([]Signature, len(digests))
	for i, digest := range digests {
		signatures[i].Bytes, signatures[i].Err = crypto.Sign(digest[:], k.private)
	}
	return signatures
}

func signP256(private *ecdsa.PrivateKey, digest common.Hash) ([]byte, error) {
	return ecdsa.SignASN1(rand.Reader, private, digest[:])
}
