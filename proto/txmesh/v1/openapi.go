// Package txmeshv1 is the API of txmesh.
package txmeshv1

import _ "embed"

// OpenAPI describes the REST routes, as JSON.
//
//go:embed txmesh.swagger.json
var OpenAPI []byte
