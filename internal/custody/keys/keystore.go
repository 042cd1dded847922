package keys

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ethereum/go-ethereum/accounts/keystore"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/google/uuid"

	"github.com/txmesh/txmesh/internal/state/disk"
)

// ErrPassword means that the password is wrong, or the file's ciphertext is damaged. Nothing tells the two apart.
var ErrPassword = errors.New("keystore.password: does not open")

// Keystore keeps each key in a go-ethereum keystore file. A wrapped key is its file's name.
type Keystore struct {
	dir, password    string
	scryptN, scryptP int
}

// NewKeystore uses a folder. If light, a file opens at once, and its password is far cheaper to guess.
func NewKeystore(dir, password string, light bool) *Keystore {
	if light {
		return &Keystore{dir, password, keystore.LightScryptN, 1}
	}
	return &Keystore{dir, password, keystore.StandardScryptN, keystore.StandardScryptP}
}

// Generate makes a key from the system's randomness.
func (k *Keystore) Generate(ctx context.Context) (string, error) {
	key, err := crypto.GenerateKey()
	if err != nil {
		return "", err
	}
	return k.Wrap(ctx, key)
}

// Wrap writes a key's file.
func (k *Keystore) Wrap(_ context.Context, key *ecdsa.PrivateKey) (string, error) {
	address := crypto.PubkeyToAddress(key.PublicKey)
	encrypted, err := keystore.EncryptKey(&keystore.Key{Id: uuid.New(), Address: address, PrivateKey: key}, k.password,
		k.scryptN, k.scryptP)
	if err != nil {
		return "", err
	}
	name := fileName(address)
	return name, disk.Write(filepath.Join(k.dir, name), encrypted)
}

// Unwrap reads a key's file.
func (k *Keystore) Unwrap(_ context.Context, wrapped string) (*ecdsa.PrivateKey, error) {
	encrypted, err := os.ReadFile(filepath.Join(k.dir, filepath.Base(wrapped)))
	if err != nil {
		return nil, err
	}
	switch key, err := decrypt(encrypted, k.password); {
	case errors.Is(err, keystore.ErrDecrypt):
		return nil, fmt.Errorf("%w %s", ErrPassword, wrapped)
	case err != nil:
		return nil, fmt.Errorf("the key file %s is damaged: %w", wrapped, err)
	// The file's own check leaves out its iv, and with a wrong one it decrypts to another key.
	case fileName(key.Address) != filepath.Base(wrapped):
		return nil, fmt.Errorf("the key file %s is damaged: it holds another key", wrapped)
	default:
		return key.PrivateKey, nil
	}
}

func fileName(address common.Address) string { return address.Hex() + ".json" }

// decrypt survives the library's panic over a parameter that is missing or of the wrong size.
func decrypt(encrypted []byte, password string) (key *keystore.Key, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("its parameters cannot be used")
		}
	}()
	return keystore.DecryptKey(encrypted, password)
}
