package chain_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/ethereum/go-ethereum/core/vm"

	"github.com/txmesh/txmesh/internal/evm/chain"
)

func TestAnErrorIsReadByItsWordsWhateverItsCode(t *testing.T) {
	for want, messages := range map[chain.Class][]string{
		chain.AlreadyKnown: {
			"already known", "AlreadyKnown", "Known transaction: 0xab", "transaction already imported",
			"tx already in mempool",
		},
		chain.NonceTooLow: {
			"nonce too low: next nonce 5, tx nonce 4", "OldNonce", "NONCE_EXPIRED",
			"forwarding failed: 'Nonce too low'", "invalid nonce; got 3, expected 5: invalid sequence",
			"account sequence mismatch, expected 10, got 9: incorrect account sequence",
		},
		chain.NonceTooHigh: {
			"nonce too high", "NonceGap", "gapped-nonce tx", "nonce too far in future", "invalid sequence",
			"invalid nonce; got 10, expected 9: invalid sequence",
		},
		chain.ReplacementUnderpriced: {
			"replacement transaction underpriced", "could not replace existing tx",
			"gas price is too low; there is another with same nonce", "An existing transaction had higher priority",
		},
		chain.Underpriced: {
			"provided fee < minimum global fee (1 < 2): insufficient fee", "gas tip cap 1, minimum needed 2",
			"transaction underpriced", "FeeTooLow", "max fee per gas less than block base fee",
			"gas price below minimum",
		},
		chain.InsufficientFunds: {
			"insufficient funds for gas * price + value", "InsufficientFunds", "sender doesn't have enough funds",
			"cost exceeds account balance",
		},
		chain.PoolFull: {
			"txpool is full", "account limit exceeded", "in-flight transaction limit reached",
			"too many transactions in the queue",
		},
		chain.FeeCapExceeded: {"tx fee (2 ether) exceeds the configured cap (1 ether)", "fee cap exceeded"},
		chain.GasTooLow: {
			"intrinsic gas too low", "Intrinsic gas exceeds gas limit", "insufficient gas for floor data gas cost",
			"requires at least 21000 gas but got 100",
		},
		chain.Invalid: {
			"exceeds block gas limit", "gas limit is 9 and exceeds block gas limit of 8", "oversized data",
			"invalid sender", "Wrong chainId",
			"transaction type not supported", "tip higher than fee cap", "max initcode size exceeded",
			"Plugin has marked the transaction as invalid",
		},
		chain.Reverted: {
			"execution reverted", "VM Exception while processing transaction", "out of gas",
			"gas required exceeds allowance (100)", "invalid opcode: INVALID",
		},
		chain.RateLimited: {
			"Too Many Requests", "request rate exceeded", "out of compute units", "rate limit reached for batch",
			"Payment Required", "insufficient credits balance", "account limit of 15 requests per second",
			"please slow down", "over rate limit", "server is too busy", "You have reached your monthly limit",
		},
		chain.NotReady: {
			"transaction indexing is in progress", "header not found", "missing trie node", "node is syncing",
			"pruned history unavailable",
		},
		chain.TooLarge: {
			"batch too large", "response too large", "query returned more than 10000 results",
			"query exceeds limit of 100", "exceed maximum block range: 10",
		},
		chain.Unsupported: {
			"Method not found", "the method eth_feeHistory does not exist/is not available",
			"unsupported method: eth_getBlockReceipts",
		},
		chain.Unknown: {"", "internal error", "something new", "unknown transaction"},
	} {
		for _, message := range messages {
			for _, code := range []int{0, -32000, -32603} {
				if got := chain.Classify(code, message); got != want {
					t.Errorf("%d %q: got %s, want %s", code, message, got, want)
				}
			}
		}
	}
}

func TestAContractsWordsAreNotTakenForTheNodes(t *testing.T) {
	for _, reason := range []string{
		"nonce too low", "already known", "insufficient balance", "rate limit", "batch too large", "method not found",
	} {
		if got := chain.Classify(-32000, "execution reverted: "+reason); got != chain.Reverted {
			t.Errorf("%q: got %s", reason, got)
		}
	}
}

func TestACodeDecidesWhereTheWordsDoNot(t *testing.T) {
	for _, c := range []struct {
		code    int
		message string
		want    chain.Class
	}{
		{3, "", chain.Reverted},
		{402, "insufficient balance", chain.RateLimited},
		{429, "slow down", chain.RateLimited},
		{-32005, "limit exceeded", chain.RateLimited},
		{-32005, "batch too large", chain.TooLarge},
		{-32601, "not available on this plan", chain.Unsupported},
	} {
		if got := chain.Classify(c.code, c.message); got != c.want {
			t.Errorf("%d %q: got %s, want %s", c.code, c.message, got, c.want)
		}
	}
}

func TestAClassSurvivesWrapping(t *testing.T) {
	for want, err := range map[chain.Class]error{
		"":                nil,
		chain.PoolFull:    fmt.Errorf("sending: %w", &chain.Error{Class: chain.PoolFull}),
		chain.Unreachable: context.Canceled,
	} {
		if got := chain.ClassOf(err); got != want {
			t.Errorf("%v: got %q, want %q", err, got, want)
		}
	}
}

func TestEveryFailureOfTheEVMIsARevert(t *testing.T) {
	messages := []string{
		"stack underflow (0 <=> 2)", "stack limit reached 1024 (1023)", "invalid opcode: opcode 0xef not defined",
		"bn256: malformed point", "bad elliptic curve pairing size", "out of gas: not enough gas for reentrancy sentry",
	}
	for _, err := range []error{
		vm.ErrOutOfGas, vm.ErrCodeStoreOutOfGas, vm.ErrDepth, vm.ErrContractAddressCollision, vm.ErrExecutionReverted,
		vm.ErrMaxCodeSizeExceeded, vm.ErrInvalidJump, vm.ErrWriteProtection, vm.ErrReturnDataOutOfBounds,
		vm.ErrGasUintOverflow, vm.ErrInvalidCode, vm.ErrNonceUintOverflow,
	} {
		messages = append(messages, err.Error(), "failed with 16777216 gas: "+err.Error())
	}
	for _, halt := range []string{
		"OutOfGas(Basic)", "MemoryOOG", "MemoryLimitOOG", "PrecompileOOG", "InvalidOperandOOG", "ReentrancySentryOOG",
		"OpcodeNotFound", "InvalidFEOpcode", "InvalidJump", "NotActivated", "StackUnderflow", "StackOverflow",
		"OutOfOffset", "CreateCollision", "PrecompileError", "NonceOverflow", "CreateContractSizeLimit",
		"CreateContractStartingWithEF", "CreateInitCodeSizeLimit", "OverflowPayment", "StateChangeDuringStaticCall",
		"CallNotAllowedInsideStatic", "CallTooDeep",
	} {
		messages = append(messages, halt, "EVM error: "+halt, "EVM error "+halt)
	}
	for _, message := range messages {
		if got := chain.Classify(-32000, message); got != chain.Reverted {
			t.Errorf("%q: got %s", message, got)
		}
	}
}

func TestAHaltForLackOfFundsIsNoRevert(t *testing.T) {
	for _, message := range []string{"EVM error: OutOfFunds", "EVM error OutOfFund", vm.ErrInsufficientBalance.Error()} {
		if got := chain.Classify(-32003, message); got != chain.InsufficientFunds {
			t.Errorf("%q: got %s", message, got)
		}
	}
	if got := chain.Classify(3, "execution reverted: EVM error: OutOfFunds"); got != chain.Reverted {
		t.Errorf("a contract's words: got %s", got)
	}
}
