package fees

import "math/big"

// DataPrice is what a rollup takes from a sender, on top of gas, for posting a transaction to Ethereum: the L1 fee.
// Amounts are wei. The zero value is a chain without one.
type DataPrice struct {
	Fixed, PerByte *big.Int
}

// DataPriceOf draws a line through the fees of a transaction without calldata, and of one with size bytes.
func DataPriceOf(empty, filled *big.Int, size int64) DataPrice {
	perByte := new(big.Int).Sub(Max(filled, empty), empty)
	perByte.Add(perByte, big.NewInt(size-1)).Div(perByte, big.NewInt(size))
	return DataPrice{Fixed: empty, PerByte: perByte}
}

// DataFee is the most that a transaction with so many bytes of calldata now costs on top of its gas.
func (m Market) DataFee(size int) *big.Int {
	if m.Data.Fixed == nil {
		return new(big.Int)
	}
	fee := big.NewInt(int64(size))
	return fee.Mul(fee, m.Data.PerByte).Add(fee, m.Data.Fixed)
}
