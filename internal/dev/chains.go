package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/dev/devchain"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/mesh"
)

// embeddedIDs are the chains that dev runs itself.
var embeddedIDs = map[string]uint64{"alpha": 1337, "beta": 1338}

// unstarted stands for an endpoint or an address that is not known until the chain runs.
const (
	unstartedURL   = "http://127.0.0.1"
	undeployedAddr = "0x0000000000000000000000000000000000000001"
)

// settings makes and checks the configuration before anything is started. The chains' ids, the embedded
// endpoints and the token's address are stand-ins until then.
func settings(options Options) (*config.Config, []string, error) {
	cfg := config.Default()
	cfg.DataDir = options.Data
	cfg.Keystore.Password = mesh.DevPassword
	rpcs := options.RPCs
	if len(rpcs) == 0 {
		rpcs = []string{"alpha=" + unstartedURL, "beta=" + unstartedURL}
	}
	var names []string
	for _, rpc := range rpcs {
		name, url, ok := strings.Cut(rpc, "=")
		if !ok || strings.Contains(name, "/") {
			return nil, nil, fmt.Errorf("--rpc: write CHAIN=URL, such as local=%s:8545", unstartedURL)
		}
		c := cfg.AddChain(name)
		c.Endpoints = append(c.Endpoints, config.Endpoint{URL: url})
		if len(c.Endpoints) > 1 {
			continue
		}
		names = append(names, name)
		c.ID = uint64(len(names))
		c.Finality = config.Finality{Depth: 1}
		c.PollInterval = 100 * time.Millisecond
		c.AddToken(TokenName, undeployedAddr)
		c.Packer = undeployedAddr
		if options.Demo {
			c.ReplaceAfterBlocks = demoReplaceAfter
		}
		c.Tokens[TokenName].Dollars = true
	}
	if err := addBank(cfg); err != nil {
		return nil, nil, err
	}
	addRoutes(cfg, names)
	if err := addLedger(cfg, options.Ledger); err != nil {
		return nil, nil, err
	}
	if cfg.Chains[ledgerName] != nil && !slices.Contains(names, ledgerName) {
		names = append(names, ledgerName)
	}
	warnings, err := cfg.Override(options.Environ, options.Sets)
	if err != nil {
		return nil, nil, err
	}
	for name := range cfg.Chains {
		if !slices.Contains(names, name) {
			return nil, nil, fmt.Errorf("--set chains.%s: is not one of dev's chains, which are %s", name,
				strings.Join(names, ", "))
		}
	}
	if cfg.API.TLS != (config.TLS{}) {
		return nil, nil, errors.New("api.tls: is for txmesh run; dev serves plain text")
	}
	cfg.API.Listen = cmp.Or(options.Listen, cfg.API.Listen)
	cfg.DataDir, err = filepath.Abs(cfg.DataDir)
	if err != nil {
		return nil, nil, err
	}
	return cfg, warnings, cfg.Check()
}

// startChains starts the embedded chains, or asks the outside ones for their ids. The caller must close what
// it returns, also with an error.
func startChains(
	ctx context.Context, cfg *config.Config, embed bool, log *slog.Logger,
) (map[string]*devchain.Chain, error) {
	started := map[string]*devchain.Chain{}
	for name, c := range cfg.Chains {
		var err error
		if !embed {
			c.ID, err = chain.NewPool(c).ChainID(ctx)
			if err != nil {
				return nil, fmt.Errorf("--rpc %s: %w", name, err)
			}
			continue
		}
		running, err := devchain.Start(filepath.Join(cfg.DataDir, "chains", name), embeddedIDs[name], log)
		if err != nil {
			return started, err
		}
		started[name] = running
		c.ID = embeddedIDs[name]
		c.Endpoints[0].URL = running.URL
	}
	return started, cfg.Check()
}
