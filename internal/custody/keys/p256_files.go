package keys

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/ethereum/go-ethereum/accounts/keystore"
	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/internal/state/disk"
)

// P256FilePrefix begins the name of each file of P256Files.
const P256FilePrefix = "p256-"

// P256Files keeps P-256 keys in a keystore's folder, encrypted as its own are. A reference is a file's name.
type P256Files struct {
	*Keystore
	// opened has the private keys, by their references.
	opened sync.Map
}

// Create writes a new key's file.
func (f *P256Files) Create(context.Context) (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	plain, _ := key.Bytes() // It takes any key of this curve.
	sealed, err := keystore.EncryptDataV3(plain, []byte(f.password), f.scryptN, f.scryptP)
	if err != nil {
		return "", err
	}
	text, _ := json.Marshal(sealed) // It has only strings and numbers.
	name := P256FilePrefix + strings.ToLower(rand.Text()) + ".json"
	return name, disk.Write(filepath.Join(f.dir, name), text)
}

// PublicKey opens a key's file.
func (f *P256Files) PublicKey(_ context.Context, name string) (*ecdsa.PublicKey, error) {
	key, err := f.open(name)
	if err != nil {
		return nil, err
	}
	return &key.PublicKey, nil
}

// Sign signs in this process.
func (f *P256Files) Sign(_ context.Context, name string, digests []common.Hash) []Signature {
	key, err := f.open(name)
	signatures := Failed(len(digests), err)
	for i := 0; i < len(digests) && err == nil; i++ {
		signatures[i].Bytes, signatures[i].Err = signP256(key, digests[i])
	}
	return signatures
}

func (f *P256Files) open(name string) (key *ecdsa.PrivateKey, err error) {
	if known, ok := f.opened.Load(name); ok {
		return known.(*ecdsa.PrivateKey), nil
	}
	text, err := os.ReadFile(filepath.Join(f.dir, filepath.Base(name)))
	if err != nil {
		return nil, err
	}
	damaged := fmt.Errorf("the key file %s is damaged, or holds no P-256 key", name)
	// The library panics over a parameter that is missing or of the wrong size.
	defer func() {
		if recover() != nil {
			key, err = nil, damaged
		}
	}()
	var sealed keystore.CryptoJSON
	if json.Unmarshal(text, &sealed) != nil {
		return nil, damaged
	}
	plain, err := keystore.DecryptDataV3(sealed, f.password)
	defer clear(plain)
	if errors.Is(err, keystore.ErrDecrypt) {
		return nil, fmt.Errorf("%w %s", ErrPassword, name)
	}
	if key, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), plain); err != nil {
		return nil, damaged
	}
	f.opened.Store(name, key)
	return key, nil
}
