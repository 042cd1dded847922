// Package txmeshv1 is the API of txmesh.
package txmeshv1

import _ "embed"

// OpenAPI describes the REST routes, as Swagger 2.0 in JSON.
//
//go:embed txmesh.swagger.json
var OpenAPI []byte

// OpenAPI3 is the same as OpenAPI 3.0, with the routes that the protos lack.
//
//go:embed txmesh.openapi.json
var OpenAPI3 []byte
