package calldata_test

import (
	"testing"

	"github.com/txmesh/txmesh/internal/core/calldata"
)

func TestTheWordsOfCommonTokensHaveTheirKinds(t *testing.T) {
	for kind, samples := range map[string][]string{
		"paused": {"Pausable: paused", "EnforcedPause", "ERC20Pausable: token transfer while paused", "CONTRACT_PAUSED"},
		"blocked": {
			"Blacklistable: account is blacklisted", "FiatTokenV2_2: Account is blacklisted", "AddressFrozen",
			"TetherToken: from is blocked", "Blocklistable: account is blocklisted",
		},
		"balance": {
			"ERC20: transfer amount exceeds balance", "FiatToken: burn amount exceeds balance", "ERC20InsufficientBalance",
			"Dai/insufficient-balance", "InsufficientFunds", "execution reverted: not enough balance",
		},
		"allowance": {
			"FiatToken: mint amount exceeds minterAllowance", "ERC20: insufficient allowance", "Dai/insufficient-allowance",
			"ERC20InsufficientAllowance", "Uni::transferFrom: transfer amount exceeds spender allowance",
		},
		"role": {
			"FiatToken: caller is not a minter", "Blacklistable: caller is not the blacklister", "Dai/not-authorized",
			"Pausable: caller is not the pauser", "AccessControlUnauthorizedAccount", "NotOwner",
			"AccessControl: account 0x12 is missing role 0x9f", "ERC20PresetMinterPauser: must have minter role to mint",
		},
		"": {
			"Pausable: not paused", "ExpectedPause", "ERC20: transfer to the zero address", "execution reverted",
			"FiatTokenV2_2: Balance exceeds (2^255 - 1)", "FiatToken: mint amount not greater than 0", "",
			"gas required exceeds allowance (30000)", "Out of gas: gas required exceeds allowance: 30000",
		},
	} {
		for _, words := range samples {
			if got := calldata.KindOf(words); got != kind {
				t.Errorf("%q: got %q, want %q", words, got, kind)
			}
		}
	}
}
