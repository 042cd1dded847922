package main

import (
	"context"
	"encoding/base64"

	"github.com/decred/dcrd/dcrec/secp256k1/v4"
	"github.com/hashicorp/vault/sdk/framework"
	"github.com/hashicorp/vault/sdk/logical"
)

// load returns nil if there is no such key.
func load(ctx context.Context, request *logical.Request, data *framework.FieldData) (*secp256k1.PrivateKey, error) {
	entry, err := request.Storage.Get(ctx, keyPrefix+data.Get("name").(string))
	if err != nil || entry == nil {
		return nil, err
	}
	return secp256k1.PrivKeyFromBytes(entry.Value), nil
}

func describe(key *secp256k1.PrivateKey) *logical.Response {
	return &logical.Response{Data: map[string]any{
		"type":       "ecdsa-secp256k1",
		"exportable": false,
		"public_key": base64.StdEncoding.EncodeToString(key.PubKey().SerializeUncompressed()),
	}}
}

func list(ctx context.Context, request *logical.Request, _ *framework.FieldData) (*logical.Response, error) {
	names, err := request.Storage.List(ctx, keyPrefix)
	return logical.ListResponse(names), err
}

func read(ctx context.Context, request *logical.Request, data *framework.FieldData) (*logical.Response, error) {
	key, err := load(ctx, request, data)
	if key == nil {
		return nil, err
	}
	return describe(key), nil
}

func (e *engine) create(ctx context.Context, r *logical.Request, data *framework.FieldData) (*logical.Response, error) {
	fresh, err := secp256k1.GeneratePrivateKey()
	if err != nil {
		return nil, err
	}
	stored, err := e.storeOnce(ctx, r, data, fresh)
	if err != nil {
		return nil, err
	}
	return describe(stored), nil
}

func (e *engine) importKey(
	ctx context.Context, request *logical.Request, data *framework.FieldData,
) (*logical.Response, error) {
	raw, err := base64.StdEncoding.DecodeString(data.Get("private_key").(string))
	var scalar secp256k1.ModNScalar
	if err != nil || len(raw) != secp256k1.PrivKeyBytesLen || scalar.SetByteSlice(raw) || scalar.IsZero() {
		return logical.ErrorResponse("private_key is not a secp256k1 key of 32 bytes in base64"), nil
	}
	given := secp256k1.NewPrivateKey(&scalar)
	stored, err := e.storeOnce(ctx, request, data, given)
	if err != nil {
		return nil, err
	}
	if !stored.Key.Equals(&given.Key) {
		return logical.ErrorResponse("another key has this name"), nil
	}
	return describe(stored), nil
}

// storeOnce returns the key that has the name, which is this one only if there was none.
func (e *engine) storeOnce(
	ctx context.Context, request *logical.Request, data *framework.FieldData, key *secp256k1.PrivateKey,
) (*secp256k1.PrivateKey, error) {
	e.creating.Lock()
	defer e.creating.Unlock()
	if existing, err := load(ctx, request, data); existing != nil || err != nil {
		return existing, err
	}
	entry := &logical.StorageEntry{Key: keyPrefix + data.Get("name").(string), Value: key.Serialize(), SealWrap: true}
	return key, request.Storage.Put(ctx, entry)
}
