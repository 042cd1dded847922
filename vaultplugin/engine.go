package main

import (
	"context"
	"sync"

	"github.com/hashicorp/vault/sdk/framework"
	"github.com/hashicorp/vault/sdk/logical"
)

// keyPrefix is where the private keys are stored, as 32 bytes each. It is part of the stored format.
const keyPrefix = "keys/v1/"

type engine struct {
	// creating keeps two calls from making different keys under one name.
	creating sync.Mutex
}

func newEngine(ctx context.Context, config *logical.BackendConfig) (logical.Backend, error) {
	e := new(engine)
	backend := &framework.Backend{
		BackendType:  logical.TypeLogical,
		Help:         "Signs digests with secp256k1 keys. No path exports, changes or deletes a key.",
		PathsSpecial: &logical.Paths{SealWrapStorage: []string{keyPrefix}},
		Paths:        e.paths(),
	}
	return backend, backend.Setup(ctx, config)
}

type operations = map[logical.Operation]framework.OperationHandler

func (e *engine) paths() []*framework.Path {
	name := &framework.FieldSchema{Type: framework.TypeLowerCaseString, Description: "The key's name."}
	named := framework.GenericNameRegex("name")
	return []*framework.Path{{
		Pattern:    "keys/?$",
		Operations: operations{logical.ListOperation: &framework.PathOperation{Callback: list}},
	}, {
		Pattern: "keys/" + named,
		Fields:  map[string]*framework.FieldSchema{"name": name},
		Operations: operations{
			logical.UpdateOperation: &framework.PathOperation{Callback: e.create, Summary: "Make the key, unless it exists."},
			logical.ReadOperation:   &framework.PathOperation{Callback: read, Summary: "Read its public half."},
		},
	}, {
		Pattern: "keys/" + named + "/import",
		Fields: map[string]*framework.FieldSchema{
			"name":        name,
			"private_key": {Type: framework.TypeString, Description: "32 bytes, in base64."},
		},
		Operations: operations{logical.UpdateOperation: &framework.PathOperation{Callback: e.importKey}},
	}, {
		Pattern: "sign/" + named,
		Fields: map[string]*framework.FieldSchema{
			"name":        name,
			"input":       {Type: framework.TypeString, Description: "A digest of 32 bytes, in base64."},
			"batch_input": {Type: framework.TypeSlice, Description: "Objects that each have an input."},
		},
		Operations: operations{logical.UpdateOperation: &framework.PathOperation{Callback: sign}},
	}}
}
