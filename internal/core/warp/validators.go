package warp

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"slices"

	bls "github.com/consensys/gnark-crypto/ecc/bls12-381"
)

// Ciphersuite is the BLS scheme with which validators sign.
const Ciphersuite = "BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_"

// Stake is one node's part in a subnet.
type Stake struct {
	// PublicKey is compressed. A node without one signs nothing, and still counts towards the total.
	PublicKey []byte
	Weight    uint64
}

// Validators is a subnet's set, in the order of a signature's bits.
type Validators struct {
	signers []*signer
	total   *big.Int
}

type signer struct {
	key    bls.G1Affine
	weight *big.Int
}

// NewValidators orders a set by its uncompressed keys. Nodes that share a key are one signer.
func NewValidators(stakes []Stake) (*Validators, error) {
	v := &Validators{total: new(big.Int)}
	byKey := map[bls.G1Affine]*signer{}
	for _, stake := range stakes {
		weight := new(big.Int).SetUint64(stake.Weight)
		v.total.Add(v.total, weight)
		if len(stake.PublicKey) == 0 {
			continue
		}
		var key bls.G1Affine
		if _, err := key.SetBytes(stake.PublicKey); err != nil || key.IsInfinity() {
			return nil, errors.New("names a validator whose key is not a BLS key")
		}
		if byKey[key] == nil {
			byKey[key] = &signer{key: key, weight: new(big.Int)}
			v.signers = append(v.signers, byKey[key])
		}
		byKey[key].weight.Add(byKey[key].weight, weight)
	}
	if len(v.signers) == 0 || v.total.Sign() == 0 {
		return nil, errors.New("names no validator that can sign")
	}
	slices.SortFunc(v.signers, func(a, b *signer) int {
		first, second := a.key.RawBytes(), b.key.RawBytes()
		return bytes.Compare(first[:], second[:])
	})
	return v, nil
}

// Len counts the signers.
func (v *Validators) Len() int { return len(v.signers) }

var errOtherValidators = errors.New("answers with a signature that is not the current validators'")

// Verify checks signed bytes as a chain does whose quorum is so many percent of the stake. No node does that in a
// simulation. An error completes a sentence about whoever gave the bytes.
func (v *Validators) Verify(m Message, signed []byte, quorumPercent uint64) error {
	bits, aggregate, err := m.signature(signed)
	if err != nil {
		return err
	}
	if bits.BitLen() > len(v.signers) {
		return errOtherValidators
	}
	var key bls.G1Affine
	weight := new(big.Int)
	for i, s := range v.signers {
		if bits.Bit(i) == 1 {
			key.Add(&key, &s.key)
			weight.Add(weight, s.weight)
		}
	}
	percent := weight.Div(weight.Mul(weight, big.NewInt(100)), v.total).Uint64()
	if percent < quorumPercent {
		return fmt.Errorf("has the signatures of %d%% of the stake, and the quorum is %d%%", percent, quorumPercent)
	}
	if !signedBy(key, m.Unsigned, aggregate) {
		return errOtherValidators
	}
	return nil
}

func signedBy(key bls.G1Affine, text, compressed []byte) bool {
	var signature bls.G2Affine
	if _, err := signature.SetBytes(compressed); err != nil || key.IsInfinity() {
		return false
	}
	hashed, err := bls.HashToG2(text, []byte(Ciphersuite))
	if err != nil {
		return false
	}
	_, _, generator, _ := bls.Generators()
	generator.Neg(&generator)
	equal, err := bls.PairingCheck([]bls.G1Affine{key, generator}, []bls.G2Affine{hashed, signature})
	return err == nil && equal
}
