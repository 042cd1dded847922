package main

import (
	"context"
	"encoding/base64"

	"github.com/decred/dcrd/dcrec/secp256k1/v4"
	"github.com/decred/dcrd/dcrec/secp256k1/v4/ecdsa"
	"github.com/hashicorp/vault/sdk/framework"
	"github.com/hashicorp/vault/sdk/logical"
)

const (
	maxBatch    = 1024
	digestBytes = 32
)

func sign(ctx context.Context, request *logical.Request, data *framework.FieldData) (*logical.Response, error) {
	key, err := load(ctx, request, data)
	if err != nil {
		return nil, err
	}
	if key == nil {
		return logical.ErrorResponse("no key has this name"), nil
	}
	batch := data.Get("batch_input").([]any)
	if len(batch) > maxBatch {
		return logical.ErrorResponse("batch_input has %d items, and the limit is %d", len(batch), maxBatch), nil
	}
	if len(batch) == 0 {
		// Vault answers 400 if the data has nothing but an error.
		return &logical.Response{Data: signOne(key, data.Get("input").(string))}, nil
	}
	results := make([]map[string]any, len(batch))
	for i, item := range batch {
		fields, _ := item.(map[string]any)
		input, _ := fields["input"].(string)
		results[i] = signOne(key, input)
	}
	return &logical.Response{Data: map[string]any{"batch_results": results}}, nil
}

// signOne answers as transit does: with the key's version, and the signature in DER.
func signOne(key *secp256k1.PrivateKey, input string) map[string]any {
	digest, err := base64.StdEncoding.DecodeString(input)
	if err != nil || len(digest) != digestBytes {
		return map[string]any{"error": "input is not a digest of 32 bytes in base64"}
	}
	signature := ecdsa.Sign(key, digest).Serialize()
	return map[string]any{"signature": "vault:v1:" + base64.StdEncoding.EncodeToString(signature)}
}
