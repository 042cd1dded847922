// Package awskms has AWS Key Management Service hold signing keys. A reference is a key's ARN.
package awskms

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/kms/types"
	"github.com/aws/smithy-go"
	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/custody/keys"
)

type custodian struct {
	client *kms.Client
	spec   types.KeySpec
	parse  func([]byte) (*ecdsa.PublicKey, error)
}

// Open uses AWS's default credentials, region and endpoint. It makes no call.
func Open() (keys.Custodian, error) { return open(types.KeySpecEccSecgP256k1, keys.ParsePublicKey) }

// OpenP256 is Open for the keys of a Universal Ledger.
func OpenP256() (keys.Custodian, error) { return open(types.KeySpecEccNistP256, keys.ParseP256) }

func open(spec types.KeySpec, parse func([]byte) (*ecdsa.PublicKey, error)) (keys.Custodian, error) {
	settings, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		return nil, explain(err)
	}
	return custodian{kms.NewFromConfig(settings), spec, parse}, nil
}

func (c custodian) Create(ctx context.Context) (string, error) {
	if c.client.Options().Region == "" {
		return "", errors.New("AWS KMS: no region is set; set AWS_REGION")
	}
	ctx, cancel := context.WithTimeout(ctx, keys.CallTimeout)
	defer cancel()
	made, err := c.client.CreateKey(ctx, &kms.CreateKeyInput{
		KeySpec:     c.spec,
		KeyUsage:    types.KeyUsageTypeSignVerify,
		Description: aws.String("A signing key of txmesh"),
	})
	if err != nil || made.KeyMetadata == nil {
		return "", explain(err)
	}
	return aws.ToString(made.KeyMetadata.Arn), nil
}

func (c custodian) PublicKey(ctx context.Context, reference string) (*ecdsa.PublicKey, error) {
	ctx, cancel := context.WithTimeout(ctx, keys.CallTimeout)
	defer cancel()
	answer, err := c.client.GetPublicKey(ctx, &kms.GetPublicKeyInput{KeyId: &reference}, inRegionOf(reference))
	if err != nil {
		return nil, explain(err)
	}
	return c.parse(answer.PublicKey)
}

func (c custodian) Sign(ctx context.Context, reference string, digests []common.Hash) []keys.Signature {
	return keys.SignEach(ctx, digests, func(ctx context.Context, digest common.Hash) ([]byte, error) {
		// The service takes any 32 bytes for a SHA-256 digest.
		answer, err := c.client.Sign(ctx, &kms.SignInput{
			KeyId:            &reference,
			Message:          digest[:],
			MessageType:      types.MessageTypeDigest,
			SigningAlgorithm: types.SigningAlgorithmSpecEcdsaSha256,
		}, inRegionOf(reference))
		if err != nil {
			return nil, explain(err)
		}
		return answer.Signature, nil
	})
}

// inRegionOf sends a call to where its key is, whatever the default region.
func inRegionOf(reference string) func(*kms.Options) {
	return func(options *kms.Options) {
		if parsed, err := arn.Parse(reference); err == nil {
			options.Region = parsed.Region
		}
	}
}

// explain keeps URLs and request ids out of an error.
func explain(err error) error {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return fmt.Errorf("AWS KMS answers %s: %.300s", refusal.ErrorCode(), refusal.ErrorMessage())
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("AWS does not answer, or has no credentials to give: %w", failure.Err)
	}
	return fmt.Errorf("AWS KMS: %.300s", fmt.Sprint(err))
}
