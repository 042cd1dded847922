// Package preset knows the common public chains, and writes a first settings file for each. Nothing reads a preset
// after that: the file holds every value.
package preset

import (
	"fmt"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/units"
)

// Chain is one network. Its id, explorer and USDC are facts, and its Family is advice.
type Chain struct {
	Name, Title string
	ID          uint64
	Explorer    string
	// USDC is the contract that Circle lists, or "" where it issues none.
	USDC string
	Family
}

// Family is what a chain shares with its test network.
type Family struct {
	Coin                            string
	MaxFee, LowBalance              string
	PollInterval                    string
	ReplaceAfterBlocks, MaxInFlight int
	// Wait is about how long a block takes to be final.
	Wait string
}

var (
	ethereum = Family{
		Coin: "ETH", MaxFee: "500 gwei", LowBalance: "0.05 ether", PollInterval: "1s",
		ReplaceAfterBlocks: 10, MaxInFlight: 16, Wait: "13 to 19 minutes",
	}
	opStack = Family{
		Coin: "ETH", MaxFee: "50 gwei", LowBalance: "0.002 ether", PollInterval: "500ms",
		ReplaceAfterBlocks: 15, MaxInFlight: 16, Wait: "15 to 30 minutes",
	}
	arbitrum = Family{
		Coin: "ETH", MaxFee: "50 gwei", LowBalance: "0.002 ether", PollInterval: "500ms",
		ReplaceAfterBlocks: 120, MaxInFlight: 64, Wait: "15 to 30 minutes",
	}
	polygon = Family{
		Coin: "POL", MaxFee: "5000 gwei", LowBalance: "2 ether", PollInterval: "500ms",
		ReplaceAfterBlocks: 15, MaxInFlight: 16, Wait: "a few seconds",
	}
	avalanche = Family{
		Coin: "AVAX", MaxFee: "500 gwei", LowBalance: "0.1 ether", PollInterval: "500ms",
		ReplaceAfterBlocks: 30, MaxInFlight: 16, Wait: "a few seconds",
	}
	bnb = Family{
		Coin: "BNB", MaxFee: "50 gwei", LowBalance: "0.01 ether", PollInterval: "500ms",
		ReplaceAfterBlocks: 60, MaxInFlight: 16, Wait: "a few seconds",
	}
)

// Chains has each network, and after it its test network.
var Chains = []Chain{
	{"ethereum", "Ethereum", 1,
		"https://etherscan.io", "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48", ethereum},
	{"ethereum-sepolia", "Ethereum Sepolia", 11155111,
		"https://sepolia.etherscan.io", "0x1c7D4B196Cb0C7B01d743Fbc6116a902379C7238", ethereum},
	{"base", "Base", 8453,
		"https://basescan.org", "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913", opStack},
	{"base-sepolia", "Base Sepolia", 84532,
		"https://sepolia.basescan.org", "0x036CbD53842c5426634e7929541eC2318f3dCF7e", opStack},
	{"optimism", "OP Mainnet", 10,
		"https://optimistic.etherscan.io", "0x0b2C639c533813f4Aa9D7837CAf62653d097Ff85", opStack},
	{"optimism-sepolia", "OP Sepolia", 11155420,
		"https://sepolia-optimism.etherscan.io", "0x5fd84259d66Cd46123540766Be93DFE6D43130D7", opStack},
	{"arbitrum", "Arbitrum One", 42161,
		"https://arbiscan.io", "0xaf88d065e77c8cC2239327C5EDb3A432268e5831", arbitrum},
	{"arbitrum-sepolia", "Arbitrum Sepolia", 421614,
		"https://sepolia.arbiscan.io", "0x75faf114eafb1BDbe2F0316DF893fd58CE46AA4d", arbitrum},
	{"polygon", "Polygon PoS", 137,
		"https://polygonscan.com", "0x3c499c542cEF5E3811e1192ce70d8cC03d5c3359", polygon},
	{"polygon-amoy", "Polygon Amoy", 80002,
		"https://amoy.polygonscan.com", "0x41E94Eb019C0762f9Bfcf9Fb1E58725BfB0e7582", polygon},
	{"avalanche", "Avalanche C-Chain", 43114,
		"https://snowtrace.io", "0xB97EF9Ef8734C71904D8002F8b6Bc66Dd9c48a6E", avalanche},
	{"avalanche-fuji", "Avalanche Fuji", 43113,
		"https://testnet.snowtrace.io", "0x5425890298aed601595a70AB815c96711a31Bc65", avalanche},
	{"bnb", "BNB Smart Chain", 56, "https://bsctrace.com", "", bnb},
	{"bnb-testnet", "BNB Smart Chain Testnet", 97, "https://testnet.bsctrace.com", "", bnb},
}

// nicknames are what people also call them.
var nicknames = map[string]string{
	"mainnet": "ethereum", "eth": "ethereum", "sepolia": "ethereum-sepolia",
	"op": "optimism", "op-sepolia": "optimism-sepolia",
	"amoy": "polygon-amoy", "avax": "avalanche", "fuji": "avalanche-fuji",
	"bsc": "bnb", "bnb-chain": "bnb", "bsc-testnet": "bnb-testnet",
}

// Names lists the presets.
func Names() (names []string) {
	for _, c := range Chains {
		names = append(names, c.Name)
	}
	return names
}

// Find returns a preset by its name, title, nickname or chain id.
func Find(given string) (Chain, error) {
	name := slug(given)
	for _, c := range Chains {
		if slices.Contains([]string{c.Name, c.Name + "-mainnet", slug(c.Title), fmt.Sprint(c.ID)}, name) ||
			nicknames[name] == c.Name {
			return c, nil
		}
	}
	// It may be a URL in the wrong place.
	shown := "that"
	if !strings.ContainsAny(given, "/:.") {
		shown = units.Quote(given)
	}
	const format = "%s is not one of %s; for another chain, start from txmesh.example.yaml"
	return Chain{}, fmt.Errorf(format, shown, strings.Join(Names(), ", "))
}

// WithID returns the preset with a chain id, if there is one.
func WithID(id uint64) (Chain, bool) {
	c, err := Find(fmt.Sprint(id))
	return c, err == nil
}

func slug(text string) string {
	return strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(text, "_", " "))), "-")
}
