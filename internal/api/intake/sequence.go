package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
)

const maxSteps = 50

// eachStep checks every step as a request of its own, and names the first that is wrong.
func eachStep(request *Request, check func(i int, part *Request) error) (first error) {
	for i, part := range token.Parts(request) {
		err := check(i, part)
		if e, ok := errors.AsType[*fault.Error](err); ok {
			err = &fault.Error{Kind: e.Kind, Field: fmt.Sprintf("sequence.steps[%d].%s", i, e.Field), Cause: e.Cause}
		}
		first = cmp.Or(first, err)
	}
	return first
}

func normalizeSequence(request *Request) error {
	steps := request.GetSequence().Steps
	if len(steps) == 0 || len(steps) > maxSteps {
		return invalid("sequence.steps", "has %d, and takes from 1 to %d", len(steps), maxSteps)
	}
	return eachStep(request, func(i int, part *Request) error {
		switch err := Known(steps[i]); {
		case err != nil:
			return err
		case part.Action == nil:
			return invalid("action", "is missing; give one of issue, redeem, transfer or call")
		case lifecycle.BankAccount(part) != "":
			return invalid("bank_account",
				"cannot be in a sequence, since dollars do not move with the chain; use after")
		case namesDeposit(part):
			return invalid("redeem.deposit", "cannot be in a sequence; submit that redeem by itself, with after")
		case part.GetCall() != nil && part.GetCall().To == "":
			return invalid("call.to", "is missing; a sequence cannot deploy")
		case len(part.GetCall().GetAccessList()) > 0:
			return invalid("call.access_list", "belongs to a whole transaction, so a step cannot have one")
		}
		return normalizeAction(part)
	})
}

// admitSequence fixes the executor, and each step's contract, base units and function.
func (a *admission) admitSequence(ctx context.Context, client *chain.Client, r *lifecycle.Record) error {
	if client.Executor == "" {
		return fault.New(fault.Precondition, "sequence",
			"%s has no executor; its operator can run: txmesh executor deploy", client.Name)
	}
	r.Sequence = &recordpb.Sequence{Executor: client.Executor}
	value := new(big.Int)
	err := eachStep(r.Transaction.Request, func(_ int, part *Request) (err error) {
		move := new(recordpb.TokenMove)
		if part.GetCall() == nil {
			move, err = a.move(ctx, client, part, false)
		}
		r.Sequence.Moves = append(r.Sequence.Moves, move)
		value.Add(value, units.Stored(part.GetCall().GetValue()))
		// The calldata must name the key whose tokens move, so that is chosen now.
		if part.GetTransfer() != nil && part.GetTransfer().From == "" && r.Pin == "" {
			keys := slices.DeleteFunc(a.Flow.KeysOf(client.Name), func(key *recordpb.Key) bool {
				return !lifecycle.Serves(key)
			})
			if len(keys) != 1 {
				return invalid("transfer.from", "is missing, and %s has %d keys; give it, or signer", client.Name,
					len(keys))
			}
			r.Pin = keys[0].Address
		}
		return err
	})
	if err == nil && value.BitLen() > 256 {
		err = invalid("sequence.steps", "send more coins than there can be")
	}
	if err != nil {
		return err
	}
	return dataSize("sequence.steps", token.Payload(r).Data)
}
