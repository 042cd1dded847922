// Package policy holds what a key is about to sign against the signer's own settings.
package policy

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
)

// Chain is what a policy allows on one chain. A limit that is nil is none.
type Chain struct {
	MaxFee, MaxValue, MaxValuePerDay *big.Int
	Deploy                           bool
	Contracts                        []Contract
	// AccessList has the addresses that an access list may name.
	AccessList []string
}

// Contract is the calls that one contract may get.
type Contract struct {
	Name, Address string
	Decimals      uint8
	// Limit and LimitPerDay are in base units.
	Limit, LimitPerDay *big.Int
	// AmountAt has the allowed selectors, each with its amount's place in the calldata, or 0 if it has no amount.
	AmountAt map[[4]byte]int
}

// Rules are those of one key on one chain. The zero value allows everything.
type Rules struct {
	signer string
	// path is the settings' key of the chain's rules, which are nil if the policy lacks the chain.
	path  string
	chain *Chain
	// executor is the contract whose steps are each held against the rules.
	executor string
	// packer is the contract whose members the signer holds against the rules, each as the call that it stands for.
	packer string
	// fences is set for the rules of a recovery.
	fences bool
	// pack is set for those of a pack.
	pack bool
}

// FenceMark is the calldata that tells a recovery's fence from a cancellation of the old mesh.
const FenceMark = "txmesh recover"

// For returns a key's rules on a chain. Refusals name path, the chain's key in the settings. A nil chain allows
// nothing.
func For(signer, path string, chain *Chain) Rules {
	return Rules{signer: signer, path: path, chain: chain}
}

// WithExecutor returns the rules for a chain that has an executor.
func (r Rules) WithExecutor(address string) Rules {
	r.executor = address
	return r
}

// WithPacker returns the rules for a chain that has a packer.
func (r Rules) WithPacker(address string) Rules {
	r.packer = address
	return r
}

// ForPack returns the rules for a pack whose members have passed. Only the ceiling is left.
func (r Rules) ForPack() Rules {
	if r.MaxFee() == nil {
		return Rules{signer: r.signer}
	}
	return Rules{signer: r.signer, path: r.path, chain: &Chain{MaxFee: r.MaxFee()}, pack: true}
}

// ForFences returns rules under which a fence passes the lists too. It gets no bump above the ceiling.
func (r Rules) ForFences() Rules {
	r.fences = true
	return r
}

// steps returns a sequence's steps as transactions, or nil if it is none.
func (r Rules) steps(tx *types.Transaction) (steps []*types.Transaction) {
	if tx.To() == nil || tx.To().Hex() != r.executor {
		return nil
	}
	calls, ok := token.Steps(tx.Data())
	total := new(big.Int)
	for _, call := range calls {
		steps = append(steps, types.NewTx(&types.LegacyTx{To: &call.Target, Value: call.Value, Data: call.Data}))
		total.Add(total, call.Value)
	}
	// Coins that no step takes would leave the key uncounted.
	if !ok || total.Cmp(tx.Value()) < 0 {
		return nil
	}
	return steps
}

func (r Rules) refuse(rule, format string, args ...any) error {
	return fmt.Errorf("%s%s: %s", r.path, rule, fmt.Sprintf(format, args...))
}

// MaxFee returns the policy's max-fee, or nil.
func (r Rules) MaxFee() *big.Int {
	if r.chain == nil {
		return nil
	}
	return r.chain.MaxFee
}

// Ceiling returns the most fee per gas for a transaction, or nil.
func (r Rules) Ceiling(tx *types.Transaction) *big.Int {
	if r.MaxFee() != nil && r.empty(tx) && !r.fences {
		return fees.Raise(r.MaxFee(), fees.MinBumpPercent)
	}
	return r.MaxFee()
}

// empty reports whether a transaction only spends a nonce.
func (r Rules) empty(tx *types.Transaction) bool {
	if tx.To() == nil || tx.To().Hex() != r.signer || tx.Value().Sign() != 0 || len(tx.AccessList()) > 0 {
		return false
	}
	return len(tx.Data()) == 0 || (r.fences && string(tx.Data()) == FenceMark)
}

// Check names the first rule that a transaction breaks by itself. So that no lane can jam, one that only spends a
// nonce passes the lists, and the ceiling by one bump.
func (r Rules) Check(tx *types.Transaction) error {
	switch ceiling := r.Ceiling(tx); {
	case ceiling != nil && tx.GasFeeCap().Cmp(ceiling) > 0:
		return r.refuse(".max-fee", "it offers %s, and the limit is %s", units.Gwei(tx.GasFeeCap()),
			units.Gwei(r.chain.MaxFee))
	case r.callsPacker(tx):
		return errors.New("only packs may call the packer")
	case r.path == "" || r.pack || r.empty(tx):
		return nil
	case r.chain == nil:
		return r.refuse("", "is missing, so %s signs nothing on this chain", r.signer)
	}
	for _, entry := range tx.AccessList() {
		if !slices.Contains(r.chain.AccessList, entry.Address.Hex()) {
			return r.refuse(".access-list", "does not have %s", entry.Address.Hex())
		}
	}
	steps := r.steps(tx)
	for i, step := range steps {
		if err := r.WithExecutor("").Check(step); err != nil {
			return fmt.Errorf("step %d (steps[%d]): %w", i+1, i, err)
		}
	}
	switch {
	case steps != nil:
		return nil
	case tx.Value().Cmp(r.chain.MaxValue) > 0:
		return r.refuse(".max-value", "it sends %s, and the limit is %s", units.Ether(tx.Value()),
			units.Ether(r.chain.MaxValue))
	case tx.To() == nil && !r.chain.Deploy:
		return r.refuse(".deploy", "is not set")
	case tx.To() == nil, len(tx.Data()) == 0 && tx.Value().Sign() > 0:
		return nil
	}
	contract, amount, err := r.call(tx)
	if err == nil && contract.Limit != nil && amount.Cmp(contract.Limit) > 0 {
		err = r.refuse(".contracts."+contract.Name+".max-amount", "it moves %s, and the limit is %s",
			units.Whole(amount, contract.Decimals), units.Whole(contract.Limit, contract.Decimals))
	}
	return err
}

func (r Rules) callsPacker(tx *types.Transaction) bool {
	calls := func(tx *types.Transaction) bool { return tx.To() != nil && tx.To().Hex() == r.packer }
	return r.packer != "" && (calls(tx) || slices.ContainsFunc(r.steps(tx), calls))
}

// call finds a call's contract in the policy, and its amount, which is zero if its function has none.
func (r Rules) call(tx *types.Transaction) (*Contract, *big.Int, error) {
	data := tx.Data()
	for _, contract := range r.chain.Contracts {
		if contract.Address != tx.To().Hex() {
			continue
		}
		var selector [4]byte
		copy(selector[:], data)
		at, listed := contract.AmountAt[selector]
		switch {
		case !listed || len(data) < 4:
			return nil, nil, r.refuse(".contracts."+contract.Name+".functions", "has none with the selector 0x%x",
				data[:min(len(data), 4)])
		case at == 0:
			return &contract, new(big.Int), nil
		case len(data) < at+32:
			// An old contract would read the missing bytes as zeros, and so a far larger amount.
			return nil, nil, r.refuse(".contracts."+contract.Name+".functions",
				"the calldata ends before its amount does")
		}
		return &contract, new(big.Int).SetBytes(data[at : at+32]), nil
	}
	return nil, nil, r.refuse(".contracts", "has none at %s", tx.To().Hex())
}

// Spend adds a transaction that has passed Check to what the key has signed in the day, unless that would pass a
// daily cap. It reports whether it added anything.
func (r Rules) Spend(day *recordpb.Spending, tx *types.Transaction, now time.Time) (bool, error) {
	if r.chain == nil || r.empty(tx) {
		return false, nil
	}
	if steps := r.steps(tx); steps != nil {
		after := proto.CloneOf(day)
		for i, step := range steps {
			if _, err := r.WithExecutor("").Spend(after, step, now); err != nil {
				return false, fmt.Errorf("step %d (steps[%d]): %w", i+1, i, err)
			}
		}
		day.Day = after.Day
		day.Value = after.Value
		day.Amounts = after.Amounts
		return true, nil
	}
	if today := Today(day.Day, now); today != day.Day {
		day.Day, day.Value, day.Amounts = today, "", nil
	}
	value := new(big.Int).Add(units.Stored(day.Value), tx.Value())
	if limit := r.chain.MaxValuePerDay; limit != nil && tx.Value().Sign() > 0 && value.Cmp(limit) > 0 {
		return false, r.refuse(".max-value-per-day", "it would make %s today, and the limit is %s", units.Ether(value),
			units.Ether(limit))
	}
	changed := tx.Value().Sign() > 0
	if tx.To() != nil && len(tx.Data()) > 0 {
		contract, amount, err := r.call(tx)
		if err != nil {
			return false, err
		}
		amount.Add(amount, units.Stored(day.Amounts[contract.Address]))
		if contract.LimitPerDay != nil {
			if amount.Cmp(contract.LimitPerDay) > 0 {
				return false, r.refuse(".contracts."+contract.Name+".max-amount-per-day",
					"it would make %s today, and the limit is %s",
					units.Whole(amount, contract.Decimals), units.Whole(contract.LimitPerDay, contract.Decimals))
			}
			if day.Amounts == nil {
				day.Amounts = map[string]string{}
			}
			day.Amounts[contract.Address] = amount.String()
			changed = true
		}
	}
	day.Value = value.String()
	return changed, nil
}
