package dev

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	random "math/rand/v2"
	"os"
	"path/filepath"
	"time"

	txmesh "github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/dev/devledger"
	"github.com/txmesh/txmesh/internal/mesh"
	"github.com/txmesh/txmesh/internal/state/disk"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	ledgerName = "ledger"
	currency   = "USD"
	// issuanceLimit is a trillion dollars.
	issuanceLimit = 1e14
)

// LedgerInfo is the simulated ledger's part of a ChainInfo.
type LedgerInfo struct {
	Endpoints []string `json:"endpoints"`
	Manager   string   `json:"manager"`
	// Accounts are two whose keys the mesh holds, and Outsider is one whose key it lacks.
	Accounts []string `json:"accounts"`
	Outsider string   `json:"outsider"`
}

// ledgerAccounts is DIR/ledger/accounts.json. The mesh is not given the outsider's key.
type ledgerAccounts struct {
	Manager, Outsider config.Account
	Users             [2]config.Account
}

func (a *ledgerAccounts) all() []*config.Account {
	return []*config.Account{&a.Manager, &a.Users[0], &a.Users[1], &a.Outsider}
}

func ledgerFile(dir, name string) string { return filepath.Join(dir, "ledger", name) }

// addLedger adds the simulated ledger to the settings, if it is asked for or the folder has one. Its rounds are
// quick, and so are the mesh's polls.
func addLedger(cfg *config.Config, wanted bool) error {
	if _, err := os.Stat(ledgerFile(cfg.DataDir, "accounts.json")); err != nil && !wanted {
		return nil
	}
	if cfg.Chains[ledgerName] != nil {
		return fmt.Errorf("--rpc %s: is the name of the simulated ledger; choose another", ledgerName)
	}
	c := cfg.AddChain(ledgerName)
	c.Ledger = config.UniversalLedger
	for _, region := range devledger.Regions {
		c.Endpoints = append(c.Endpoints, config.Endpoint{URL: unstartedURL + "/" + devledger.Endpoint(region), Name: region})
	}
	c.Recheck = []time.Duration{15 * time.Millisecond, 90 * time.Millisecond, 270 * time.Millisecond, time.Second}
	c.FailoverAfter = 10 * time.Second
	c.AddToken(currency, "")
	c.Tokens[currency].Dollars = true
	return nil
}

// startLedger starts the simulated ledger, and completes its settings. The caller must close it.
func startLedger(ctx context.Context, cfg *config.Config) (*devledger.Server, *LedgerInfo, error) {
	files := &keys.P256Files{Keystore: keys.NewKeystore(filepath.Join(cfg.DataDir, "keys"), cfg.Keystore.Password, true)}
	custody := keys.P256Custody{"file": func() (keys.Custodian, error) { return files, nil }}
	accounts, err := readAccounts(ctx, ledgerFile(cfg.DataDir, "accounts.json"), custody)
	if err != nil {
		return nil, nil, err
	}
	behaviour := cfg.Dev.Ledger
	network := devledger.New(devledger.Rules{FailureSpends: behaviour.FailureSpends, AcceptsAhead: behaviour.AcceptsAhead})
	network.Chance = func(devledger.Fault) bool { return random.IntN(100) < behaviour.FaultPercent }
	server, err := devledger.Serve(network, ledgerFile(cfg.DataDir, "rounds"))
	if err != nil {
		return nil, nil, err
	}
	for _, account := range accounts.all() {
		if network.Account(account.ID) != nil {
			continue
		}
		key, err := custody.Open(ctx, account.Key)
		if err == nil && account == &accounts.Manager {
			err = network.Put(account.ID, devledger.Manager(key.PEM(), issuanceLimit))
		} else if err == nil {
			err = network.Put(account.ID, devledger.User(key.PEM(), accounts.Manager.ID))
		}
		if err != nil {
			return nil, nil, errors.Join(err, server.Close())
		}
	}
	c := cfg.Ledgers[ledgerName]
	for i := range c.Endpoints {
		c.Endpoints[i].URL = server.URLs[i%len(server.URLs)]
	}
	c.Tokens[currency].Manager, c.Tokens[currency].Accounts = accounts.Manager, accounts.Users[:]
	return server, &LedgerInfo{
		Endpoints: server.URLs,
		Manager:   accounts.Manager.ID,
		Accounts:  []string{accounts.Users[0].ID, accounts.Users[1].ID},
		Outsider:  accounts.Outsider.ID,
	}, nil
}

// readAccounts makes the accounts' ids and keys, if there is no file yet.
func readAccounts(ctx context.Context, path string, custody keys.P256Custody) (*ledgerAccounts, error) {
	accounts := new(ledgerAccounts)
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, accounts)
	}
	if err == nil {
		return accounts, nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, account := range accounts.all() {
		kind := "USR"
		if account == &accounts.Manager {
			kind = "TKM"
		}
		account.ID = fmt.Sprintf("1:%s:%s:022u%s", kind, currency, rand.Text())
		if account.Key, err = custody.Create(ctx, "file"); err != nil {
			return nil, err
		}
	}
	text, _ = json.Marshal(accounts) // It has only strings.
	return accounts, disk.Write(path, text)
}

// ledgerSettings is a ledger as a settings file has it.
func ledgerSettings(m *mesh.Mesh) map[string]any {
	c := m.Config.Ledgers[ledgerName]
	var endpoints []map[string]string
	for _, endpoint := range c.Endpoints {
		endpoints = append(endpoints, map[string]string{"url": endpoint.URL, "name": endpoint.Name})
	}
	token := c.Tokens[currency]
	return map[string]any{
		"ledger":         c.Ledger,
		"endpoints":      endpoints,
		"failover-after": c.FailoverAfter.String(),
		"tokens": map[string]any{
			currency: map[string]any{"dollars": token.Dollars, "manager": token.Manager, "accounts": token.Accounts},
		},
	}
}

// bridge redeems on the tour's EVM chain, and issues as much on the ledger once that has succeeded.
func (t tour) bridge(ctx context.Context, holder, account string) error {
	redeem := txmesh.NewRequest(t.chain, "", &txmeshv1.Redeem{Token: TokenName, From: holder, Amount: "5"})
	redeemed, err := t.show(ctx, "Redeem 5 DEMO from "+holder+" on "+t.chain, redeem, nil)
	if err != nil {
		return err
	}
	t.chain = ledgerName
	issue := txmesh.NewRequest(t.chain, "", &txmeshv1.Issue{Token: currency, To: account, Amount: "5"})
	issue.After = []string{redeemed.Id}
	issued, err := t.show(ctx, "After that, issue 5 USD to "+account+" on the simulated Universal Ledger", issue, nil)
	if err != nil {
		return err
	}
	round := fmt.Sprint(issued.Certificate.BlockNumber)
	balances, err := t.api.GetBalances(ctx, &txmeshv1.GetBalancesRequest{Chain: t.chain, Address: account, Block: round})
	if err == nil {
		has := balances.Tokens[currency]
		fmt.Fprintf(t.out, "The account has %s USD at round %s, that of the certificate\n\n", has, round)
	}
	return err
}
