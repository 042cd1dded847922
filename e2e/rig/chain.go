package rig

import (
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"path/filepath"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/testing/audit"
	"github.com/txmesh/txmesh/internal/testing/testtool"
)

// Object is a JSON object.
type Object = map[string]any

// Ether returns so many ether in wei.
func Ether(count int64) *big.Int { return new(big.Int).Mul(big.NewInt(count), big.NewInt(1e18)) }

// Receipt is what tests read of one.
type Receipt struct {
	TransactionHash     common.Hash
	Status, BlockNumber hexutil.Uint64
	ContractAddress     *common.Address
	Logs                []struct {
		Address common.Address
		Topics  []common.Hash
		Data    hexutil.Bytes
	}
}

// Send has the node sign a transaction, by default from its first account, and returns the hash.
func (n *Node) Send(tx Object) common.Hash {
	n.t.Helper()
	if tx["from"] == nil {
		tx["from"] = Ask[[]common.Address](n, "eth_accounts")[0]
	}
	return Ask[common.Hash](n, "eth_sendTransaction", tx)
}

// Mined waits for a transaction, which must succeed.
func (n *Node) Mined(hash common.Hash) (receipt *Receipt) {
	n.t.Helper()
	Eventually(n.t, "a transaction of the test's own is mined", func() bool {
		return n.RPC.Call(&receipt, "eth_getTransactionReceipt", hash) == nil && receipt != nil
	})
	if receipt.Status != 1 {
		n.t.Fatalf("%s reverted", hash)
	}
	return receipt
}

// Fund sends wei from the node's first account.
func (n *Node) Fund(account common.Address, wei *big.Int) {
	n.t.Helper()
	n.Mined(n.Send(Object{"to": account, "value": (*hexutil.Big)(wei)}))
}

// Balance returns an account's wei.
func (n *Node) Balance(account common.Address) *big.Int {
	n.t.Helper()
	return Ask[*hexutil.Big](n, "eth_getBalance", account, "latest").ToInt()
}

// Contract is a deployed contract.
type Contract struct {
	contracts.Artifact
	Address common.Address
	node    *Node
}

// ArtifactPath is the file of a contract in e2e/contracts.
func ArtifactPath(name string) string {
	return filepath.Join(testtool.Root(), "e2e", "contracts", "artifacts", name+".json")
}

// Artifact reads a contract of e2e/contracts.
func (n *Node) Artifact(name string) contracts.Artifact {
	n.t.Helper()
	return n.artifactAt(ArtifactPath(name))
}

// Hyperlane reads one of Hyperlane's own contracts, which scripts/test installs.
func (n *Node) Hyperlane(name string) contracts.Artifact {
	n.t.Helper()
	path := filepath.Join(testtool.Root(), ".tools", "hyperlane", name+".json")
	if _, err := os.Stat(path); err != nil {
		Must(n.t, fmt.Errorf("@hyperlane-xyz/core %w", testtool.ErrMissing))
	}
	return n.artifactAt(path)
}

func (n *Node) artifactAt(path string) (artifact contracts.Artifact) {
	n.t.Helper()
	text, err := os.ReadFile(path)
	Must(n.t, err)
	Must(n.t, json.Unmarshal(text, &artifact))
	return artifact
}

// Deploy deploys a contract from the node's first account.
func (n *Node) Deploy(artifact contracts.Artifact, args ...any) *Contract {
	n.t.Helper()
	code, err := artifact.Deploy(args...)
	Must(n.t, err)
	return n.At(artifact, *n.Mined(n.Send(Object{"data": hexutil.Bytes(code)})).ContractAddress)
}

// At names a contract that is deployed.
func (n *Node) At(artifact contracts.Artifact, address common.Address) *Contract {
	return &Contract{Artifact: artifact, Address: address, node: n}
}

// Data encodes a call.
func (c *Contract) Data(method string, args ...any) hexutil.Bytes {
	c.node.t.Helper()
	data, err := c.ABI.Pack(method, args...)
	Must(c.node.t, err)
	return data
}

// Write calls a method from the node's first account, and waits for it.
func (c *Contract) Write(method string, args ...any) *Receipt {
	c.node.t.Helper()
	return c.node.Mined(c.node.Send(Object{"to": c.Address, "data": c.Data(method, args...)}))
}

// Read returns the number that a method returns.
func (c *Contract) Read(method string, args ...any) int64 {
	c.node.t.Helper()
	return c.Word(method, args...).Big().Int64()
}

// Store sets a word of the contract's storage. Only anvil can.
func (c *Contract) Store(slot, value int64) {
	c.node.t.Helper()
	c.node.Do("anvil_setStorageAt", c.Address, (*hexutil.Big)(big.NewInt(slot)), common.BigToHash(big.NewInt(value)))
}

// Word returns the one word that a method returns.
func (c *Contract) Word(method string, args ...any) common.Hash {
	c.node.t.Helper()
	return common.BytesToHash(Ask[hexutil.Bytes](c.node, "eth_call", Object{
		"to":   c.Address,
		"data": c.Data(method, args...),
	}, "latest"))
}

var transferTopic = crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))

// Chain reads every transaction of the canonical chain.
func (n *Node) Chain() (chain []audit.Mined) {
	n.t.Helper()
	for height := range n.Head() + 1 {
		block := Ask[struct {
			Hash         common.Hash
			Transactions []struct {
				Hash  common.Hash
				From  common.Address
				To    *common.Address
				Nonce hexutil.Uint64
				Value hexutil.Big
				Input hexutil.Bytes

				AccessList types.AccessList
			}
		}](n, "eth_getBlockByNumber", hexutil.Uint64(height), true)
		if len(block.Transactions) == 0 {
			continue
		}
		var receipts []Receipt
		// Hardhat lacks this method.
		singly := n.RPC.Call(&receipts, "eth_getBlockReceipts", block.Hash) != nil
		for i, tx := range block.Transactions {
			if singly {
				receipts = append(receipts, Ask[Receipt](n, "eth_getTransactionReceipt", tx.Hash))
			}
			mined := audit.Mined{
				Hash:       tx.Hash,
				BlockHash:  block.Hash,
				Block:      height,
				Nonce:      uint64(tx.Nonce),
				From:       tx.From,
				To:         tx.To,
				Value:      tx.Value.ToInt(),
				Data:       tx.Input,
				AccessList: tx.AccessList,
				Succeeded:  receipts[i].Status == 1,
			}
			assigned := 0
			for _, log := range receipts[i].Logs {
				if len(log.Topics) == 1 && (log.Topics[0] == audit.MovedTopic || log.Topics[0] == audit.RevertedTopic) {
					member := audit.Member{Succeeded: log.Topics[0] == audit.MovedTopic, Transfers: mined.Transfers[assigned:]}
					mined.Members, assigned = append(mined.Members, member), len(mined.Transfers)
				}
				if len(log.Topics) == 3 && log.Topics[0] == transferTopic {
					from := common.BytesToAddress(log.Topics[1][:])
					to := common.BytesToAddress(log.Topics[2][:])
					mined.Transfers = append(mined.Transfers, audit.Transfer{
						Token:  log.Address,
						From:   from,
						To:     to,
						Amount: new(big.Int).SetBytes(log.Data),
					})
				}
			}
			chain = append(chain, mined)
		}
	}
	return chain
}
