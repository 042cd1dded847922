package dev

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"

	"github.com/txmesh/txmesh/internal/api/apikey"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/state/disk"
	"github.com/txmesh/txmesh/internal/state/store"
)

const (
	// TokenName is the symbol of the token that Furnish deploys.
	TokenName = "DEMO"
	// headerFile holds the Authorization header, for curl -H @FILE.
	headerFile = "auth"
	// infoFormat is the version of dev.json, which is also what dev remembers between starts.
	infoFormat = 1
)

// Info is DIR/dev.json.
type Info struct {
	Format       int                   `json:"format"`
	URL          string                `json:"url"`
	APIKey       string                `json:"api_key"`
	NATSURL      string                `json:"nats_url"`
	RedisURL     string                `json:"redis_url"`
	TelemetryURL string                `json:"telemetry_url"`
	Chains       map[string]*ChainInfo `json:"chains"`
}

// ChainInfo is one chain of Info. A ledger has only a token and its own part.
type ChainInfo struct {
	RPC       string   `json:"rpc,omitzero"`
	Token     string   `json:"token"`
	Messenger string   `json:"messenger,omitzero"`
	Executor  string   `json:"executor,omitzero"`
	Packer    string   `json:"packer,omitzero"`
	Signers   []string `json:"signers,omitzero"`
	// Relayers are the keys that deliver messages.
	Relayers []string `json:"relayers,omitzero"`
	*LedgerInfo
}

// prepare makes whatever the data folder lacks, and writes dev.json. A start that was killed before that wrote it
// is simply made again.
func prepare(ctx context.Context, m *mesh.Mesh, address net.Addr, ledger *LedgerInfo) (*Info, error) {
	path := filepath.Join(m.Config.DataDir, "dev.json")
	before, err := ReadInfo(path)
	if err != nil {
		return nil, err
	}
	for name, known := range before.Chains {
		if m.Chains[name] == nil && m.Ledgers[name] == nil {
			return nil, fmt.Errorf("%s has the chain %s, with its token at %s; start with the same --rpc as before, "+
				"or with another --data", m.Config.DataDir, name, known.Token)
		}
	}
	redis, err := m.Nonces()
	if err != nil {
		return nil, err
	}
	if _, err := m.TurnOnSeals(ctx); err != nil {
		return nil, err
	}
	info, err := Furnish(ctx, m, "dev", before)
	if errors.Is(err, ErrOtherChain) {
		return nil, fmt.Errorf("%w that %s was used with; choose another --data", err, m.Config.DataDir)
	} else if err != nil {
		return nil, err
	}
	info.URL = "http://" + address.String()
	info.NATSURL = m.NATSURL
	info.RedisURL = redis.URL
	info.TelemetryURL = m.Telemetry.URL
	for name, made := range info.Chains {
		m.Chains[name].Tokens[TokenName].Address = made.Token
		m.Chains[name].Executor = made.Executor
		m.Chains[name].Packer = made.Packer
	}
	for _, watch := range m.Config.Deposits {
		if len(watch.Clients) == 0 {
			watch.Clients = []string{"dev"}
		}
	}
	placeGateways(m.Config, info)
	if ledger != nil {
		info.Chains[ledgerName] = &ChainInfo{Token: currency, LedgerInfo: ledger}
	}
	return info, errors.Join(writeConfig(m), info.Write(path))
}

// Furnish gives a mesh on development chains what it lacks of an API key, signing keys, funds and contracts.
func Furnish(ctx context.Context, m *mesh.Mesh, client string, before *Info) (info *Info, err error) {
	_, err = m.CheckNames(ctx)
	if errors.Is(err, mesh.ErrRebound) {
		return nil, fmt.Errorf("%w\n%w", err, ErrOtherChain)
	} else if err != nil {
		return nil, err
	}
	info = &Info{Format: infoFormat, APIKey: before.APIKey, Chains: map[string]*ChainInfo{}}
	_, err = apikey.Find(ctx, m.Flow, info.APIKey)
	if errors.Is(err, apikey.ErrUnknown) && (m.Embeds || !apikey.Revoked(m.Store, info.APIKey)) {
		info.APIKey, err = apikey.Create(ctx, m.Flow, client, apikey.Every, 0)
	} else if errors.Is(err, apikey.ErrUnknown) {
		err = nil
	}
	signers := len(oldestFirst(store.Keys.All(m.Store), lifecycle.Serves))
	for ; err == nil && signers < m.Config.Dev.Signers; signers++ {
		_, err = m.AddKey(ctx, mesh.KeySource{}, mesh.KeyUse{})
	}
	if err == nil && !slices.ContainsFunc(store.Keys.All(m.Store), lifecycle.Relays) {
		_, err = m.AddKey(ctx, mesh.KeySource{}, mesh.KeyUse{Relayer: true})
	}
	if err != nil {
		return nil, err
	}
	var chains errgroup.Group
	var mu sync.Mutex
	for name, client := range m.Chains {
		chains.Go(func() error {
			made, err := equip(ctx, m, client, before.Chains[name])
			if err != nil {
				return fmt.Errorf("setting up %s: %w", name, err)
			}
			mu.Lock()
			defer mu.Unlock()
			info.Chains[name] = made
			return nil
		})
	}
	return info, chains.Wait()
}

// Write stores the info, and beside it the header that curl needs.
func (info *Info) Write(path string) error {
	text, err := json.MarshalIndent(info, "", "  ")
	if err != nil {
		return err
	}
	header := []byte("Authorization: Bearer " + info.APIKey + "\n")
	return errors.Join(disk.Write(filepath.Join(filepath.Dir(path), headerFile), header),
		disk.Write(path, append(text, '\n')))
}

// ReadInfo returns an empty Info if there is no file.
func ReadInfo(path string) (*Info, error) {
	info := new(Info)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return info, nil
	}
	if err == nil {
		err = json.Unmarshal(text, info)
	}
	if err == nil && info.Format > infoFormat {
		err = store.ErrNewerFormat
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return info, nil
}

// oldestFirst returns the addresses of the keys that are wanted.
func oldestFirst(keys []*recordpb.Key, wanted func(*recordpb.Key) bool) []string {
	slices.SortStableFunc(keys, func(a, b *recordpb.Key) int {
		return a.CreatedAt.AsTime().Compare(b.CreatedAt.AsTime())
	})
	addresses := []string{}
	for _, key := range keys {
		if wanted(key) {
			addresses = append(addresses, key.Address)
		}
	}
	return addresses
}

// writeConfig lets the operator's commands reach this mesh.
func writeConfig(m *mesh.Mesh) error {
	type object = map[string]any
	chains := object{}
	for name, client := range m.Chains {
		chains[name] = object{
			"id":        client.ID,
			"endpoints": []string{client.Endpoints[0].URL},
			"finality":  1,
			"executor":  client.Executor,
			"packer":    client.Packer,
			"pack":      client.Pack,
			"tokens": object{
				TokenName: object{
					"address": client.Tokens[TokenName].Address,
					"dollars": client.Tokens[TokenName].Dollars,
				},
			},
		}
	}
	if m.Ledgers[ledgerName] != nil {
		chains[ledgerName] = ledgerSettings(m)
	}
	settings := object{"data-dir": ".", "keystore": object{"password": mesh.DevPassword}, "chains": chains}
	if url := m.Config.NATS.URL; url != "" {
		settings["nats"] = object{"url": url}
	}
	if archive := m.Config.Archive; archive.URL != "" {
		settings["archive"] = object{"url": archive.URL, "user": archive.User}
	}
	if b := m.Config.Bank; b.Enabled() {
		settings["bank"] = object{
			"routing-number": b.RoutingNumber,
			"company-id":     b.CompanyID,
			"company-name":   b.CompanyName,
			"outbox":         b.Outbox,
			"inbox":          b.Inbox,
		}
	}
	hooks := object{}
	for name, hook := range m.Config.Webhooks {
		hooks[name], settings["webhooks"] = object{
			"url":     hook.URL,
			"clients": hook.Clients,
			"types":   append([]string{}, hook.Types...),
		}, hooks
	}
	watches := object{}
	for name, watch := range m.Config.Deposits {
		watches[name] = object{"chain": watch.Chain, "clients": watch.Clients}
		settings["deposits"] = watches
	}
	text, err := yaml.Marshal(settings)
	if err != nil {
		return err
	}
	const heading = "# Written at each start of txmesh dev, for commands such as: txmesh keys list --config " +
		"config.yaml\n"
	return disk.Write(filepath.Join(m.Config.DataDir, "config.yaml"), append([]byte(heading), text...))
}
