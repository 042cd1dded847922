// Package gcpkms has Google Cloud KMS hold signing keys. A reference is the name of a key's version.
package gcpkms

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	kms "cloud.google.com/go/kms/apiv1"
	"cloud.google.com/go/kms/apiv1/kmspb"
	"github.com/cenkalti/backoff/v5"
	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/custody/keys"
)

// generatedWithin is how long a new key may take to come out of its HSM.
const generatedWithin = time.Minute

type custodian struct {
	client    *kms.KeyManagementClient
	keyRing   string
	algorithm kmspb.CryptoKeyVersion_CryptoKeyVersionAlgorithm
	parse     func([]byte) (*ecdsa.PublicKey, error)
}

// Open uses Google's default credentials. An endpoint with http:// gets none, and no TLS.
func Open(settings config.GCP) (keys.Custodian, error) {
	return custodian{algorithm: kmspb.CryptoKeyVersion_EC_SIGN_SECP256K1_SHA256, parse: keys.ParsePublicKey}.open(settings)
}

// OpenP256 is Open for the keys of a Universal Ledger.
func OpenP256(settings config.GCP) (keys.Custodian, error) {
	return custodian{algorithm: kmspb.CryptoKeyVersion_EC_SIGN_P256_SHA256, parse: keys.ParseP256}.open(settings)
}

func (c custodian) open(settings config.GCP) (keys.Custodian, error) {
	var options []option.ClientOption
	endpoint, plain := strings.CutPrefix(settings.Endpoint, "http://")
	if endpoint != "" {
		options = append(options, option.WithEndpoint(strings.TrimPrefix(endpoint, "https://")))
	}
	if plain {
		noTLS := grpc.WithTransportCredentials(insecure.NewCredentials())
		options = append(options, option.WithoutAuthentication(), option.WithGRPCDialOption(noTLS))
	}
	client, err := kms.NewKeyManagementClient(context.Background(), options...)
	if err != nil {
		return nil, explain(err)
	}
	c.client, c.keyRing = client, settings.KeyRing
	return c, nil
}

func (c custodian) Create(ctx context.Context) (string, error) {
	if c.keyRing == "" {
		return "", errors.New("custody.gcp.key-ring: is missing")
	}
	made, err := c.client.CreateCryptoKey(ctx, &kmspb.CreateCryptoKeyRequest{
		Parent:      c.keyRing,
		CryptoKeyId: "txmesh-" + strings.ToLower(rand.Text()),
		CryptoKey: &kmspb.CryptoKey{
			Purpose: kmspb.CryptoKey_ASYMMETRIC_SIGN,
			VersionTemplate: &kmspb.CryptoKeyVersionTemplate{
				Algorithm: c.algorithm,
				// No other level has secp256k1.
				ProtectionLevel: kmspb.ProtectionLevel_HSM,
			},
		},
	})
	if err != nil {
		return "", explain(err)
	}
	version := made.Name + "/cryptoKeyVersions/1"
	_, err = backoff.Retry(ctx, func() (*ecdsa.PublicKey, error) {
		return c.PublicKey(ctx, version)
	}, backoff.WithMaxElapsedTime(generatedWithin))
	return version, err
}

// PublicKey marks every error as permanent, but that the key is still being generated.
func (c custodian) PublicKey(ctx context.Context, reference string) (*ecdsa.PublicKey, error) {
	ctx, cancel := context.WithTimeout(ctx, keys.CallTimeout)
	defer cancel()
	answer, err := c.client.GetPublicKey(ctx, &kmspb.GetPublicKeyRequest{Name: reference})
	if status.Code(err) == codes.FailedPrecondition {
		return nil, explain(err)
	}
	if err != nil {
		return nil, backoff.Permanent(explain(err))
	}
	block, _ := pem.Decode([]byte(answer.Pem))
	return c.parse(cmp.Or(block, new(pem.Block)).Bytes)
}

func (c custodian) Sign(ctx context.Context, reference string, digests []common.Hash) []keys.Signature {
	return keys.SignEach(ctx, digests, func(ctx context.Context, digest common.Hash) ([]byte, error) {
		// The service takes any 32 bytes for a SHA-256 digest. Its checksums add nothing to checking the signature.
		answer, err := c.client.AsymmetricSign(ctx, &kmspb.AsymmetricSignRequest{
			Name:   reference,
			Digest: &kmspb.Digest{Digest: &kmspb.Digest_Sha256{Sha256: digest[:]}},
		})
		if err != nil {
			return nil, explain(err)
		}
		return answer.Signature, nil
	})
}

func explain(err error) error {
	answer := status.Convert(err)
	return fmt.Errorf("the KMS of Google Cloud answers %s: %.300s", answer.Code(), answer.Message())
}
