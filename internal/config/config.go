// Package config reads the mesh's settings from YAML, TXMESH_* variables and --set, in that order.
package config

import (
	"math/big"
	"time"
)

// Config is every setting. A field's key tag is its name in YAML, and its default tag is read like a --set value.
type Config struct {
	Include   []string            `key:"include"`
	DataDir   string              `key:"data-dir" default:"txmesh-data"`
	API       API                 `key:"api"`
	NATS      NATS                `key:"nats"`
	Archive   Archive             `key:"archive"`
	Redis     Redis               `key:"redis"`
	Vault     Vault               `key:"vault"`
	Keystore  Keystore            `key:"keystore"`
	Custody   Custody             `key:"custody"`
	Log       Log                 `key:"log"`
	Telemetry Telemetry           `key:"telemetry"`
	Chains    map[string]*Chain   `key:"chains"`
	Signer    Signer              `key:"signer"`
	Seals     Seals               `key:"seals"`
	Controls  Controls            `key:"controls"`
	Relayer   Relayer             `key:"relayer"`
	Deposits  map[string]*Watch   `key:"deposits"`
	Bank      Bank                `key:"bank"`
	Events    Events              `key:"events"`
	Webhooks  map[string]*Webhook `key:"webhooks"`
	Dev       Dev                 `key:"dev"`

	// Ledgers are the chains that set ledger. Check moves them here, so that Chains has only EVM chains.
	Ledgers map[string]*Chain
	// files are the files and folders that the settings came from, and reload reads them again.
	files  []string
	reload func() (*Config, error)
}

// API is the gateway's settings.
type API struct {
	Listen     string `key:"listen" default:"127.0.0.1:8080"`
	MaxBacklog int    `key:"max-backlog" default:"250000"`
	TLS        TLS    `key:"tls"`
}

// NATS names the servers. With no URL, one is embedded.
type NATS struct {
	URL      string        `key:"url"`
	User     string        `key:"user"`
	Password string        `key:"password"`
	Monitors []string      `key:"monitors"`
	Replicas int           `key:"replicas" default:"1"`
	QueueAge time.Duration `key:"queue-age" default:"24h"`
	TLS      TLS           `key:"tls"`
}

// Redis names the server. With no URL, the nonce scripts run in the process.
type Redis struct {
	URL      string `key:"url"`
	Password string `key:"password"`
	TLS      TLS    `key:"tls"`
}

// Vault names the server and how to log in. With no address, keys are keystore files.
type Vault struct {
	Address    string `key:"address"`
	Token      string `key:"token"`
	RoleID     string `key:"role-id"`
	SecretID   string `key:"secret-id"`
	Mount      string `key:"mount" default:"transit"`
	TransitKey string `key:"transit-key" default:"txmesh"`
	TLS        TLS    `key:"tls"`
}

// Keystore protects the key files under the data folder.
type Keystore struct {
	Password string `key:"password"`
}

// Log is what goes to standard error.
type Log struct {
	Level  string `key:"level" default:"info"`
	Format string `key:"format" default:"text"`
}

// Telemetry is where a process serves its health and metrics, and where it sends traces.
type Telemetry struct {
	Listen       string `key:"listen" default:"127.0.0.1:0"`
	TracesURL    string `key:"traces-url"`
	Profiles     bool   `key:"profiles"`
	TracePercent int    `key:"trace-percent" default:"100"`
}

// Dev applies to the dev command alone.
type Dev struct {
	Signers int       `key:"signers" default:"1"`
	Ledger  DevLedger `key:"ledger"`
}

// Chain is one EVM chain, or one Universal Ledger.
type Chain struct {
	// Name is the chain's key under chains.
	Name               string
	ID                 uint64            `key:"id"`
	Ledger             string            `key:"ledger"`
	Endpoints          []Endpoint        `key:"endpoints"`
	Tokens             map[string]*Token `key:"tokens"`
	Executor           string            `key:"executor"`
	Packer             string            `key:"packer"`
	Pack               int               `key:"pack"`
	Explorer           string            `key:"explorer"`
	ABIs               []string          `key:"abis"`
	Finality           Finality          `key:"finality" default:"finalized"`
	Legacy             bool              `key:"legacy"`
	ReplaceAfterBlocks uint64            `key:"replace-after-blocks" default:"80"`
	ReplaceAfter       time.Duration     `key:"replace-after"`
	Recheck            []time.Duration   `key:"recheck" default:"3s,9s,27s,60s"`
	FailoverAfter      time.Duration     `key:"failover-after" default:"60s"`
	FillGapAfter       time.Duration     `key:"fill-gap-after" default:"10s"`
	MaxFee             *big.Int          `key:"max-fee" default:"500 gwei"`
	MaxMarketMultiple  uint64            `key:"max-market-multiple" default:"10"`
	MaxInFlight        int               `key:"max-in-flight" default:"64"`
	GasMarginPercent   uint64            `key:"gas-margin-percent" default:"20"`
	MinGasMargin       uint64            `key:"min-gas-margin" default:"25000"`
	PollInterval       time.Duration     `key:"poll-interval" default:"250ms"`
	RPCTimeout         time.Duration     `key:"rpc-timeout" default:"10s"`
	LowBalance         *big.Int          `key:"low-balance" default:"0.05 ether"`
	TopUp              TopUp             `key:"top-up"`
}

// Endpoint is one JSON-RPC URL. The URL may hold a secret, so messages use the name.
type Endpoint struct {
	URL string `key:"url"`
	// WSURL is where the same provider announces new blocks, if URL is no WebSocket itself.
	WSURL  string `key:"ws-url"`
	Name   string `key:"name"`
	Region string `key:"region"`
}

// IsSocket reports whether calls go over a WebSocket.
func (e Endpoint) IsSocket() bool { return hasScheme(e.URL, "ws", "wss") }

// Subscriptions returns the endpoint's WebSocket URL, or "".
func (e Endpoint) Subscriptions() string {
	if e.WSURL == "" && e.IsSocket() {
		return e.URL
	}
	return e.WSURL
}

// TopUp lets the treasury key refill lanes that fall below the low balance. A zero amount turns it off.
type TopUp struct {
	Amount   *big.Int `key:"amount" default:"0"`
	DailyCap *big.Int `key:"daily-cap" default:"0"`
}

// Finality is a block tag, or else a count of blocks that includes the transaction's own.
type Finality struct {
	Tag   string
	Depth uint64
}
