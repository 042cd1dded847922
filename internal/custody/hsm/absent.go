//go:build !pkcs11

package hsm

import (
	"errors"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/custody/keys"
)

// Open fails, since loading a module needs cgo.
func Open(config.PKCS11) (keys.Custodian, error) {
	return nil, errors.New("this build has no PKCS#11; build one with: go build -tags pkcs11 ./cmd/txmesh")
}
