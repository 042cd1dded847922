// Package kmstest stands in for the key services of AWS and Google Cloud. Their own SDKs talk to it.
package kmstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/crypto"
)

// Service holds keys. Its signatures are randomised, and half of them have a high S.
type Service struct {
	// Delay is how long each signature takes, in nanoseconds.
	Delay atomic.Int64
	// Allowed, unless negative, is how many more signatures are made before all are throttled.
	Allowed atomic.Int64
	// Confused has it sign with another key.
	Confused atomic.Bool
	// Asked counts the calls for a signature.
	Asked atomic.Int64

	keys sync.Map
}

var (
	errThrottled = errors.New("rate exceeded")
	errUnknown   = errors.New("the key does not exist")
)

func newService() *Service {
	s := new(Service)
	s.Allowed.Store(-1)
	return s
}

func (s *Service) create(name string, p256 bool) {
	key, _ := crypto.GenerateKey() // The system's randomness does not fail.
	if p256 {
		key, _ = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	s.keys.Store(name, key)
}

// publicKey returns a SubjectPublicKeyInfo.
func (s *Service) publicKey(name string) ([]byte, error) {
	key, known := s.keys.Load(name)
	if !known {
		return nil, errUnknown
	}
	if public := &key.(*ecdsa.PrivateKey).PublicKey; public.Curve == elliptic.P256() {
		return x509.MarshalPKIXPublicKey(public)
	}
	point := crypto.FromECDSAPub(&key.(*ecdsa.PrivateKey).PublicKey)
	curve, _ := asn1.Marshal(asn1.ObjectIdentifier{1, 3, 132, 0, 10})
	algorithm := pkix.AlgorithmIdentifier{
		Algorithm:  asn1.ObjectIdentifier{1, 2, 840, 10045, 2, 1},
		Parameters: asn1.RawValue{FullBytes: curve},
	}
	return asn1.Marshal(struct {
		Algorithm pkix.AlgorithmIdentifier
		Point     asn1.BitString
	}{algorithm, asn1.BitString{Bytes: point, BitLength: 8 * len(point)}})
}

func (s *Service) sign(name string, digest []byte) ([]byte, error) {
	s.Asked.Add(1)
	time.Sleep(time.Duration(s.Delay.Load()))
	key, known := s.keys.Load(name)
	if !known {
		return nil, errUnknown
	}
	for left := s.Allowed.Load(); left >= 0; left = s.Allowed.Load() {
		if left == 0 {
			return nil, errThrottled
		}
		if s.Allowed.CompareAndSwap(left, left-1) {
			break
		}
	}
	if s.Confused.Load() {
		key, _ = crypto.GenerateKey()
	}
	return ecdsa.SignASN1(rand.Reader, key.(*ecdsa.PrivateKey), digest) //nolint:forbidigo // It is the custodian.
}
