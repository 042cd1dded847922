package rig

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math/big"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	bls "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/txmesh/txmesh/contracts"
)

// WarpPrecompile is its address on Avalanche's chains.
var WarpPrecompile = common.HexToAddress("0x0200000000000000000000000000000000000005")

// Place puts a contract's code at an address of anvil.
func (n *Node) Place(artifact contracts.Artifact, address common.Address) *Contract {
	n.t.Helper()
	n.Do("anvil_setCode", address, Ask[hexutil.Bytes](n, "eth_getCode", n.Deploy(artifact).Address, "latest"))
	return n.At(artifact, address)
}

// StandInWarp gives anvil a stand-in for the Warp precompile, with a blockchain id.
func (n *Node) StandInWarp(blockchain int64) *Contract {
	n.t.Helper()
	warp := n.Place(n.Artifact("StandInWarp"), WarpPrecompile)
	warp.Store(0, blockchain)
	return warp
}

// Validators stands in for a subnet's four equal validators, with real BLS keys, and for the P-Chain that lists them.
type Validators struct {
	// PChain is the URL of its API.
	PChain string
	t      testing.TB
	// warp is the destination's stand-in precompile, which learns of each signature.
	warp *Contract

	mu      sync.Mutex
	secrets []*big.Int
	changes int64
}

// StartValidators serves until the test ends.
func StartValidators(t testing.TB, warp *Contract) *Validators {
	v := &Validators{t: t, warp: warp}
	v.Change()
	v.PChain = v.serve("/ext/bc/P", v.answerPChain)
	return v
}

func publicKey(secret *big.Int) *bls.G1Affine {
	return new(bls.G1Affine).ScalarMultiplicationBase(secret)
}

// Change puts new validators in the place of all, which makes every earlier signature stale.
func (v *Validators) Change() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.secrets = nil
	for range 4 {
		v.secrets = append(v.secrets, new(big.Int).SetBytes([]byte(rand.Text())))
	}
	slices.SortFunc(v.secrets, func(a, b *big.Int) int {
		return bytes.Compare(publicKey(a).Marshal(), publicKey(b).Marshal())
	})
	v.changes++
	v.warp.Store(1, v.changes)
}

func (v *Validators) serve(path string, handle http.HandlerFunc) string {
	routes := http.NewServeMux()
	routes.Handle("POST "+path, handle)
	server := httptest.NewServer(routes)
	v.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

func (v *Validators) answerPChain(w http.ResponseWriter, r *http.Request) {
	var call struct{ Method string }
	_ = json.NewDecoder(r.Body).Decode(&call)
	result := Object{"subnetID": common.Hash{1}}
	if call.Method == "platform.getValidatorsAt" {
		v.mu.Lock()
		defer v.mu.Unlock()
		result = Object{}
		for _, secret := range v.secrets {
			key := publicKey(secret).Bytes()
			result["NodeID-"+rand.Text()] = Object{"publicKey": hexutil.Bytes(key[:]), "weight": "100"}
		}
	}
	_ = json.NewEncoder(w).Encode(Object{"result": result})
}

// Sign returns a Warp message with the signatures of the first so many validators.
func (v *Validators) Sign(unsigned []byte, signers int) []byte {
	v.mu.Lock()
	defer v.mu.Unlock()
	sum := new(big.Int)
	for _, secret := range v.secrets[:signers] {
		sum.Add(sum, secret)
	}
	hashed, _ := bls.HashToG2(unsigned, []byte("BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_"))
	signature := hashed.ScalarMultiplication(&hashed, sum).Bytes()
	return slices.Concat(unsigned, binary.BigEndian.AppendUint64(nil, 1), []byte{1<<signers - 1}, signature[:])
}

// Honest is an aggregator's answer with a quorum.
func (v *Validators) Honest(unsigned []byte) ([]byte, error) {
	const sourceAt, senderAt, payloadAt = 6, 52, 76
	signed := v.Sign(unsigned, 3)
	lastKey := len(signed) / common.HashLength * common.HashLength
	data := v.warp.Data("offer", common.Hash(signed[lastKey-common.HashLength:]), common.Hash(unsigned[sourceAt:]),
		common.Address(unsigned[senderAt:]), unsigned[payloadAt:])
	// This runs in a server's goroutine, which must not end the test.
	var accounts []common.Address
	var hash common.Hash
	node := v.warp.node.RPC
	err := node.Call(&accounts, "eth_accounts")
	if err == nil {
		err = node.Call(&hash, "eth_sendTransaction", Object{"from": accounts[9], "to": v.warp.Address, "data": data})
	}
	for receipt := (*Receipt)(nil); err == nil && receipt == nil; time.Sleep(25 * time.Millisecond) {
		err = errors.Join(v.t.Context().Err(), node.Call(&receipt, "eth_getTransactionReceipt", hash))
	}
	return signed, err
}

// Aggregator serves the signature aggregator's API under a path, and returns its URL.
func (v *Validators) Aggregator(path string, answer func(unsigned []byte) ([]byte, error)) string {
	return v.serve(path+"/aggregate-signatures", func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Message string }
		_ = json.NewDecoder(r.Body).Decode(&request)
		signed, err := []byte(nil), errors.New("no message")
		if request.Message != "" {
			signed, err = answer(common.FromHex(request.Message))
		}
		reply := Object{"signed-message": hex.EncodeToString(signed)}
		if err != nil {
			w.WriteHeader(http.StatusInternalServerError)
			reply = Object{"error": err.Error()}
		}
		_ = json.NewEncoder(w).Encode(reply)
	}) + path
}
