package main

import (
	"context"
	"time"

	"github.com/ava-labs/avalanchego/genesis"
	"github.com/ava-labs/avalanchego/ids"
	"github.com/ava-labs/avalanchego/upgrade"
	"github.com/ava-labs/avalanchego/utils/constants"
	"github.com/ava-labs/avalanchego/utils/crypto/bls/signer/localsigner"
	"github.com/ava-labs/avalanchego/utils/crypto/secp256k1"
	"github.com/ava-labs/avalanchego/utils/formatting/address"
	"github.com/ava-labs/avalanchego/utils/units"
	"github.com/ava-labs/avalanchego/vms/platformvm/reward"
	"github.com/ava-labs/avalanchego/vms/platformvm/signer"
	"github.com/ava-labs/avalanchego/vms/platformvm/txs"
	"github.com/ava-labs/avalanchego/vms/secp256k1fx"
	"github.com/ava-labs/avalanchego/wallet/subnet/primary"
)

const (
	networkID     = 1337
	cChainID      = 43112
	subnetChainID = 99999
	day           = 24 * time.Hour
)

var faucet = get(secp256k1.NewPrivateKey())

func evmGenesis(chainID int) []byte {
	return encode(object{
		"config":     object{"chainId": chainID},
		"difficulty": "0x0",
		"gasLimit":   20_000_000,
		"timestamp":  upgrade.InitiallyActiveTime.Unix(),
		"alloc":      object{faucet.EthAddress().Hex(): object{"balance": "0x1000000000000000000000000"}},
	})
}

func primaryGenesis(node ids.NodeID, key *localsigner.LocalSigner) []byte {
	named := func(id ids.ShortID) string { return get(address.Format("X", constants.GetHRP(networkID), id[:])) }
	allocation := func(owner ids.ShortID) genesis.UnparsedAllocation {
		return genesis.UnparsedAllocation{
			ETHAddr:        faucet.EthAddress().Hex(),
			AVAXAddr:       named(owner),
			InitialAmount:  units.Avax,
			UnlockSchedule: []genesis.LockedAmount{{Amount: units.MegaAvax}},
		}
	}
	staker := ids.ShortID{1}
	return encode(genesis.UnparsedConfig{
		NetworkID:   networkID,
		Allocations: []genesis.UnparsedAllocation{allocation(staker), allocation(faucet.Address())},
		// The P-Chain's capacity for transactions builds up from its start.
		StartTime:            uint64(time.Now().Add(-time.Hour).Unix()),
		InitialStakeDuration: uint64((30 * day).Seconds()),
		InitialStakedFunds:   []string{named(staker)},
		InitialStakers: []genesis.UnparsedStaker{
			{NodeID: node, RewardAddress: named(staker), Signer: get(signer.NewProofOfPossession(key))},
		},
		CChainGenesis: string(evmGenesis(cChainID)),
	})
}

// populate adds the absent validators, and a subnet that the node validates, with its chain.
func populate(
	ctx context.Context, uri string, node ids.NodeID, absent []*localsigner.LocalSigner,
) (subnet, chain ids.ID) {
	wallet := get(primary.MakePWallet(ctx, uri, secp256k1fx.NewKeychain(faucet), primary.WalletConfig{}))
	owner := &secp256k1fx.OutputOwners{Threshold: 1, Addrs: []ids.ShortID{faucet.Address()}}
	validator := func(id ids.NodeID, subnet ids.ID) *txs.SubnetValidator {
		end := uint64(time.Now().Add(15 * day).Unix())
		return &txs.SubnetValidator{Validator: txs.Validator{NodeID: id, End: end, Wght: 2 * units.KiloAvax}, Subnet: subnet}
	}
	subnet = get(wallet.IssueCreateSubnetTx(owner)).ID()
	get(wallet.IssueAddSubnetValidatorTx(validator(node, subnet)))
	chain = get(wallet.IssueCreateChainTx(subnet, evmGenesis(subnetChainID), constants.EVMID, nil, "subnet")).ID()
	asset := wallet.Builder().Context().AVAXAssetID
	for i, key := range absent {
		get(wallet.IssueAddPermissionlessValidatorTx(validator(ids.NodeID{byte(1 + i)}, constants.PrimaryNetworkID),
			get(signer.NewProofOfPossession(key)), asset, owner, owner, reward.PercentDenominator))
	}
	return subnet, chain
}
