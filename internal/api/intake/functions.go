package intake

import (
	"slices"

	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/token"
)

// These bound what a record keeps only to show it.
const (
	maxFunctions     = 8
	maxFunctionBytes = 128
)

// functionsOf returns the signatures that a request names as it was given.
func functionsOf(given *Request) (signatures []string) {
	for _, part := range token.Parts(given) {
		if part.GetCall().GetFunction() == "" || len(signatures) == maxFunctions {
			continue
		}
		signature := calldata.Canonical(part.GetCall().Function)
		if len(signature) <= maxFunctionBytes && !slices.Contains(signatures, signature) {
			signatures = append(signatures, signature)
		}
	}
	return signatures
}
