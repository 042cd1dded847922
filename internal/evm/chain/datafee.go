package chain

import (
	"fmt"
	"math/big"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/internal/core/fees"
)

// DataFeeOracles are where the OP Stack and Scroll tell what they charge for posting a transaction to Ethereum.
// Other rollups put that into the gas.
var DataFeeOracles = []string{
	"0x420000000000000000000000000000000000000F",
	"0x5300000000000000000000000000000000000002",
}

// The fee is asked for two sizes of calldata, each with the rest of a transaction around it.
const (
	envelopeBytes = 128
	sampleBytes   = 1024
)

var dataFeeSamples = [2][]byte{getL1Fee(envelopeBytes), getL1Fee(envelopeBytes + sampleBytes)}

// getL1Fee encodes a call with so many bytes that do not compress, which is the dearest kind.
func getL1Fee(size int64) []byte {
	var noise []byte
	for int64(len(noise)) < size {
		noise = append(noise, crypto.Keccak256(noise)...)
	}
	offset, length := common.Hash{31: 32}, common.BigToHash(big.NewInt(size))
	return slices.Concat(crypto.Keccak256([]byte("getL1Fee(bytes)"))[:4], offset[:], length[:], noise)
}

// dataFeeSearch remembers the oracles that a chain lacks, so that they are asked for once.
type dataFeeSearch struct {
	absent sync.Map
	// last holds the fees.DataPrice that an oracle last gave.
	last sync.Map
}

// ask adds its calls to a batch, and returns the way to read their answers.
func (s *dataFeeSearch) ask(b *batch) func() (fees.DataPrice, error) {
	var reads []func() (fees.DataPrice, error)
	for _, oracle := range DataFeeOracles {
		if _, absent := s.absent.Load(oracle); absent {
			continue
		}
		small := enqueue[hexutil.Bytes](b, "eth_call", Message{To: oracle, Data: dataFeeSamples[0]}, Latest)
		large := enqueue[hexutil.Bytes](b, "eth_call", Message{To: oracle, Data: dataFeeSamples[1]}, Latest)
		reads = append(reads, func() (fees.DataPrice, error) { return s.read(oracle, small, large) })
	}
	return func() (found fees.DataPrice, _ error) {
		for _, read := range reads {
			price, err := read()
			if err != nil {
				return price, fmt.Errorf("the L1 fee: %w", err)
			}
			if price.Fixed != nil {
				found = price
			}
		}
		return found, nil
	}
}

func (s *dataFeeSearch) read(oracle string, samples ...*promise[hexutil.Bytes]) (fees.DataPrice, error) {
	var wei []*big.Int
	for _, sample := range samples {
		word, err := sample.get()
		last, known := s.last.Load(oracle)
		switch class := ClassOf(err); {
		case err == nil && len(word) == common.HashLength:
			wei = append(wei, new(big.Int).SetBytes(word))
			continue
		case known:
			return last.(fees.DataPrice), nil
		case err == nil, IsMissing(err), class == Reverted, class == Unsupported:
			s.absent.Store(oracle, true)
		case class == Unreachable, class == RateLimited:
			return fees.DataPrice{}, err
		}
		// A node that objects to this one call must not stop the chain. It is asked again next time.
		return fees.DataPrice{}, nil
	}
	price := fees.DataPriceOf(wei[0], wei[1], sampleBytes)
	s.last.Store(oracle, price)
	return price, nil
}
