package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/ledger"
	"github.com/txmesh/txmesh/internal/core/ledgerpb"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
)

// Sighting is what validators show of a try's attempts. It may lack any of them.
type Sighting struct {
	// Success is nil unless one is certified as OK.
	Success  *ledger.Execution
	Failures []ledger.Execution
	// Unknown means that a validator answered NOT_FOUND for the newest, and Pending that one has it under way.
	Unknown, Pending bool
	// Trouble is why an endpoint told nothing, or why its proof does not hold.
	Trouble error
}

// Failure returns a failed execution of the bytes with a hash, or nil.
func (s Sighting) Failure(hash string) *ledger.Execution {
	i := slices.IndexFunc(s.Failures, func(e ledger.Execution) bool { return e.Certificate.Hash == hash })
	if i < 0 {
		return nil
	}
	return &s.Failures[i]
}

// Hashes lists those of a record's present try, oldest first.
func Hashes(r *lifecycle.Record) (hashes []string) {
	for _, attempt := range lifecycle.Attempts(r) {
		hashes = append(hashes, attempt.Hash)
	}
	return hashes
}

// Look asks the first endpoint that answers, starting at one.
func (c *Client) Look(ctx context.Context, hashes []string, first int) (seen Sighting) {
	for _, i := range c.order(first) {
		if c.look(ctx, hashes, i, &seen) {
			break
		}
	}
	return seen
}

// LookEverywhere asks every endpoint, until one shows a success.
func (c *Client) LookEverywhere(ctx context.Context, hashes []string) (seen Sighting) {
	for _, i := range c.order(0) {
		if seen.Success == nil {
			c.look(ctx, hashes, i, &seen)
		}
	}
	return seen
}

// look reports whether the endpoint answered.
func (c *Client) look(ctx context.Context, hashes []string, endpoint int, seen *Sighting) bool {
	for i, hash := range hashes {
		answer, err := call(ctx, c, endpoint, "endpoint", func(
			ctx context.Context, api ledgerpb.UniversalLedgerClient, name string,
		) (*ledgerpb.QueryTransactionStateResponse, error) {
			digest := strings.TrimPrefix(hash, "0x")
			return api.QueryTransactionState(ctx,
				&ledgerpb.QueryTransactionStateRequest{Endpoint: name, TransactionDigestHex: digest})
		})
		if err != nil && !notFound(err) {
			seen.Trouble = err
			return false
		}
		newest := i == len(hashes)-1
		seen.Unknown = seen.Unknown || (newest && len(answer.GetTransactionAttempts()) == 0)
		for _, shown := range answer.GetTransactionAttempts() {
			if shown.Status != ledgerpb.TransactionAttempt_FINALIZED {
				seen.Pending = seen.Pending || newest
				continue
			}
			switch execution, err := ledger.Certify(hash, shown.ProofOfInclusion); {
			case err != nil:
				seen.Trouble = fmt.Errorf("the proof of inclusion from %s does not hold: %w", c.Endpoints[endpoint].Name, err)
			case execution.Succeeded():
				seen.Success = &execution
			default:
				seen.Failures = append(seen.Failures, execution)
			}
		}
	}
	return true
}

// Spending finds the round that spent a try's sequence number, which a later round shows as spent.
func (c *Client) Spending(ctx context.Context, r *lifecycle.Record, spentBy uint64) (s ledger.Spending, err error) {
	s = ledger.Spending{Sender: r.Pin, Number: r.Try.GetNonce(), Round: spentBy}
	for unspent := r.Try.FromBlock; unspent+1 < s.Round; {
		middle := unspent + (s.Round-unspent)/2
		account, err := c.At(ctx, r.Pin, middle)
		switch {
		case err != nil:
			return s, err
		case uint64(account.SequenceNumber) > s.Number:
			s.Round = middle
		default:
			unspent = middle
		}
	}
	s.Before, s.After = ledger.Accounts{}, ledger.Accounts{}
	for _, id := range c.Currencies.Witnesses(r.Pin, ledger.Moves(r)) {
		if s.Before[id], err = c.At(ctx, id, s.Round-1); err != nil {
			return s, err
		}
		if s.After[id], err = c.At(ctx, id, s.Round); err != nil {
			return s, err
		}
	}
	return s, nil
}
