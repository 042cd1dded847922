package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxFileBytes = 1 << 20

// Default returns the settings of an empty file.
func Default() *Config {
	cfg := new(Config)
	applyDefaults(reflect.ValueOf(cfg).Elem())
	return cfg
}

// AddChain adds a chain with default settings.
func (c *Config) AddChain(name string) *Chain {
	return entry(reflect.ValueOf(&c.Chains).Elem(), name).Addr().Interface().(*Chain)
}

// AddToken adds a token with the usual functions.
func (c *Chain) AddToken(name, address string) {
	entry(reflect.ValueOf(&c.Tokens).Elem(), name).Addr().Interface().(*Token).Address = address
}

// AddSource adds a source with default settings.
func (r *Relayer) AddSource(name string) *Source {
	return entry(reflect.ValueOf(&r.Sources).Elem(), name).Addr().Interface().(*Source)
}

// AddDestination adds a route with default settings.
func (s *Source) AddDestination(chain string) *Destination {
	return entry(reflect.ValueOf(&s.Destinations).Elem(), chain).Addr().Interface().(*Destination)
}

// Load reads a file, applies the overrides and checks the result. Paths are relative to the file's folder.
func Load(path string, environ, sets []string) (cfg *Config, warnings []string, err error) {
	cfg = Default()
	cfg.reload = func() (*Config, error) {
		again, _, err := Load(path, environ, sets)
		return again, err
	}
	if err := cfg.readFile(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("%s: %w; name the settings file with --config", path, err)
	} else if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, hideURLs(err))
	}
	resolve := func(name *string) {
		if *name != "" && !filepath.IsAbs(*name) {
			*name = filepath.Join(filepath.Dir(path), *name)
		}
	}
	included := cfg.Include
	cfg.Include = nil
	for _, name := range included {
		resolve(&name)
		if err := cfg.include(name); err != nil {
			return nil, nil, fmt.Errorf("include: %w", hideURLs(err))
		}
	}
	if warnings, err = cfg.Override(environ, sets); err != nil {
		return nil, nil, err
	}
	if len(cfg.Include) > 0 {
		return nil, nil, errors.New("include: works only in the file that --config names")
	}
	resolve(&cfg.DataDir)
	if file := cfg.ArchiveFile(); file != "" && cfg.Archive.URL != "" {
		resolve(&file)
		cfg.Archive.URL = "sqlite:" + file
	}
	for _, name := range append(cfg.Bank.localPaths(), cfg.Controls.files()...) {
		resolve(name)
	}
	for _, watch := range cfg.Deposits {
		resolve(&watch.AddressesFile)
	}
	for _, files := range cfg.tlsByKey() {
		resolve(&files.CA)
		resolve(&files.Cert)
		resolve(&files.Key)
	}
	for _, chain := range cfg.Chains {
		for i := range chain.ABIs {
			resolve(&chain.ABIs[i])
		}
	}
	if err := cfg.Check(); err != nil {
		return nil, nil, err
	}
	for _, source := range cfg.Relayer.Sources {
		for i, location := range source.Validators {
			if !IsURL(location) {
				resolve(&source.Validators[i])
			}
		}
	}
	return cfg, warnings, nil
}

// include reads a file, or a folder's YAML files in the order of their names.
func (c *Config) include(path string) error {
	files := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		files, c.files = nil, append(c.files, path)
		for _, entry := range entries {
			ending := strings.ToLower(filepath.Ext(entry.Name()))
			hidden := entry.Name()[0] == '.'
			if (ending == ".yaml" || ending == ".yml") && !hidden {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	for _, file := range files {
		if err := c.readFile(file); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}

func (c *Config) readFile(path string) error {
	c.files = append(c.files, path)
	file, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return err
	}
	if len(text) > maxFileBytes {
		return errors.New("is larger than 1 MiB")
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var document yaml.Node
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	for {
		var another yaml.Node
		if err := decoder.Decode(&another); errors.Is(err, io.EOF) {
			break
		} else if err != nil || another.Content[0].Tag != "!!null" {
			return errors.New("holds more than one YAML document; remove the second ---")
		}
	}
	return new(reader).assign(reflect.ValueOf(c).Elem(), "", document.Content[0])
}
