package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/txmesh/txmesh/internal/core/seal"
)

// Seals has the keys that tell the mesh's own records from forged ones. With none, those of the data folder are used.
type Seals struct {
	Private []string `key:"private"`
	Public  []string `key:"public"`
	// VaultMount is a KV version 2 engine for the high-water marks. With none, they are in the data folder.
	VaultMount string `key:"vault-mount"`
}

func (c *Config) checkSeals(m *problems) {
	if _, err := seal.NewRing(c.Seals.keys(), "", nil); err != nil {
		*m = append(*m, fmt.Errorf("seals.%w", err))
	}
	m.unless(c.Seals.VaultMount == "" || c.Vault.Address != "", "vault.address",
		"is missing, though seals.vault-mount is set")
}

func (s Seals) keys() seal.Keys { return seal.Keys{Private: s.Private, Public: s.Public} }

// SealFile is where the data folder has its keys, in the form of settings.
func (c *Config) SealFile() string { return filepath.Join(c.DataDir, "seals.yaml") }

// SealKeys returns the keys of the settings, or else of the data folder. With no public ones, seals are off.
func (c *Config) SealKeys() (seal.Keys, error) {
	if len(c.Seals.Public) > 0 {
		return c.Seals.keys(), nil
	}
	stored := Default()
	err := stored.readFile(c.SealFile())
	if errors.Is(err, fs.ErrNotExist) {
		return seal.Keys{}, nil
	}
	if err == nil && len(stored.Seals.Public) == 0 {
		err = errors.New("has no seals.public")
	}
	if err != nil {
		return seal.Keys{}, fmt.Errorf("%s: %w", c.SealFile(), err)
	}
	return stored.Seals.keys(), nil
}

// SealSettings writes keys as the settings have them.
func SealSettings(keys seal.Keys) []byte {
	// Lists of text always encode.
	text, _ := yaml.Marshal(map[string]map[string][]string{"seals": {"private": keys.Private, "public": keys.Public}})
	return text
}
