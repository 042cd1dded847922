package chain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
)

var isSanctioned = crypto.Keccak256([]byte("isSanctioned(address)"))[:4]

// Screened is an oracle's answers, by address.
type Screened map[string]Answer[hexutil.Bytes]

// Screen asks an oracle about some addresses, in one round trip.
func (c *Client) Screen(ctx context.Context, oracle string, addresses []string) Screened {
	addresses = slices.Compact(slices.Sorted(slices.Values(addresses)))
	params := func(address string) []any {
		data := slices.Concat(isSanctioned, common.LeftPadBytes(common.FromHex(address), 32))
		return []any{Message{To: oracle, Data: data}, Latest}
	}
	screened := Screened{}
	for i, answer := range askEach[hexutil.Bytes](ctx, c, "eth_call", addresses, params) {
		screened[addresses[i]] = answer
	}
	return screened
}

// Among returns those of some addresses that are listed. Anything but a plain yes or no is an error.
func (s Screened) Among(addresses []string) (listed []string, _ error) {
	for _, address := range addresses {
		answer := s[address]
		word := common.BytesToHash(answer.Value).Big()
		switch {
		case answer.Err != nil:
			return nil, fmt.Errorf("the oracle does not answer: %w", answer.Err)
		case len(answer.Value) != 32 || word.BitLen() > 1:
			return nil, errors.New("the oracle's address does not answer isSanctioned(address)")
		case word.Sign() > 0:
			listed = append(listed, address)
		}
	}
	return listed, nil
}
