package e2e

import (
	"crypto/ecdsa"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/accounts"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/txmesh/txmesh/e2e/proxy"
	"github.com/txmesh/txmesh/e2e/rig"
)

// The domains differ from the chains' ids, as some of Hyperlane's do.
const (
	alphaDomain uint32 = 1000
	betaDomain  uint32 = 2000
)

// hyperlane is a route whose messengers are Hyperlane's own mailboxes. Beta's trusts the mesh's relayer key.
type hyperlane struct {
	*route
	tree *rig.Contract
}

func startHyperlane(t *testing.T) *hyperlane {
	h := &hyperlane{route: ownRoute(t)}
	mailbox := func(node *rig.Node, domain uint32) *rig.Contract {
		box, hook := node.Deploy(node.Hyperlane("Mailbox"), domain), node.Deploy(node.Hyperlane("TestPostDispatchHook"))
		module := node.Deploy(node.Hyperlane("TrustedRelayerIsm"), box.Address, h.dev.Info.Chains["beta"].Relayers[0])
		box.Write("initialize", rig.Ask[[]common.Address](node, "eth_accounts")[0], module.Address, hook.Address,
			hook.Address)
		return box
	}
	h.gateway, h.exit = mailbox(h.alpha, alphaDomain), mailbox(h.beta, betaDomain)
	// This comes before the tree, so that a message's index there is not its nonce.
	h.dispatchTo(betaDomain, common.Hash{}, nil)
	h.tree = h.alpha.Deploy(h.alpha.Hyperlane("MerkleTreeHook"), h.gateway.Address)
	h.gateway.Write("setRequiredHook", h.tree.Address)
	return h
}

func (*hyperlane) sets(settings ...string) []string {
	return rig.SourceSets("alpha",
		append(settings, "protocol=hyperlane", fmt.Sprint("destinations.beta.domain=", betaDomain))...)
}

func (h *hyperlane) start(settings ...string) { h.instance(nil, h.sets(settings...)...) }

// module has one of Hyperlane's factories make a module that wants so many of its members.
func (h *hyperlane) module(factoryName string, threshold uint8, members ...common.Address) common.Address {
	factory := h.beta.Deploy(h.beta.Hyperlane(factoryName))
	factory.Write("deploy", members, threshold)
	return common.BytesToAddress(factory.Word("getAddress", members, threshold).Bytes())
}

func (h *hyperlane) dispatchTo(domain uint32, recipient common.Hash, body []byte) *rig.Receipt {
	for name, method := range h.gateway.ABI.Methods {
		if method.Sig == "dispatch(uint32,bytes32,bytes)" {
			return h.gateway.Write(name, domain, recipient, body)
		}
	}
	panic("the mailbox has no dispatch")
}

func word(address common.Address) common.Hash { return common.BytesToHash(address[:]) }

func (h *hyperlane) dispatch() *rig.Receipt {
	h.sent++
	return h.dispatchTo(betaDomain, word(h.tally.Address), number(h.sent-1))
}

// sign returns a validator's file for the newest message, and that message's index.
func (h *hyperlane) sign(key *ecdsa.PrivateKey, root common.Hash) (file []byte, index int64) {
	id, index := h.gateway.Word("latestDispatchedId"), h.tree.Read("count")-1
	domain := crypto.Keccak256(number(int64(alphaDomain))[28:], word(h.tree.Address).Bytes(), []byte("HYPERLANE"))
	signature, err := crypto.Sign(accounts.TextHash(crypto.Keccak256(domain, root[:], number(index)[28:], id[:])), key)
	rig.Must(h.t, err)
	signature[64] += 27
	short := func(bytes []byte) string { return hexutil.EncodeBig(new(big.Int).SetBytes(bytes)) }
	return proxy.JSON(rig.Object{
		"value": rig.Object{
			"checkpoint": rig.Object{
				"merkle_tree_hook_address": word(h.tree.Address), "mailbox_domain": alphaDomain, "root": root,
				"index": index,
			},
			"message_id": id,
		},
		"signature": rig.Object{
			"r": short(signature[:32]), "s": short(signature[32:64]), "v": signature[64],
		},
		"serialized_signature": hexutil.Bytes(signature),
	}), index
}

func TestHyperlaneDeliversThroughTheTrustedRelayerModule(t *testing.T) {
	h := startHyperlane(t)
	h.start()
	sent := h.dispatch()
	m := h.reach(sent, delivered)
	equal(t, "its id", m.Id, h.gateway.Word("latestDispatchedId").Hex())
	equal(t, "the mailbox calls it delivered", h.exit.Read("delivered", common.HexToHash(m.Id)), 1)

	contains(t, h.reach(h.dispatchTo(7, word(h.tally.Address), nil), parked).Cause, "destination 7")
	contains(t, h.reach(h.dispatchTo(betaDomain, common.Hash{1}, nil), parked).Cause, "not an EVM address")
	h.tally.Write("setModule", h.exit.Address)
	odd := h.dispatch()
	contains(t, h.reach(odd, parked).Cause, "does not answer moduleType()")
	h.tally.Write("setModule",
		h.beta.Deploy(h.beta.Hyperlane("TrustedRelayerIsm"), h.exit.Address, h.dev.Signers[0]).Address)
	h.dev.Command("messages", "retry", h.message(odd).Id)
	equal(t, "the key that its module trusts", h.reach(odd, delivered).Delivery.Attempts[0].Signer,
		h.dev.Signers[0].Hex())
	h.settled(h.sent)
}

func TestHyperlaneWaitsForValidatorsSignaturesAndHoldsUpNoOtherMessage(t *testing.T) {
	h := startHyperlane(t)
	var keys []*ecdsa.PrivateKey
	var validators []common.Address
	for range 4 {
		key, err := crypto.GenerateKey()
		rig.Must(t, err)
		keys, validators = append(keys, key), append(validators, crypto.PubkeyToAddress(key.PublicKey))
	}
	h.tally.Write("setModule", h.module("StaticMessageIdMultisigIsmFactory", 2, validators[:3]...))

	const secret = "s3cr3t-bucket-path"
	folder, bucket, other := t.TempDir(), t.TempDir(), t.TempDir()
	server := httptest.NewServer(http.StripPrefix("/"+secret, http.FileServer(http.Dir(bucket))))
	defer server.Close()
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
	}))
	defer silent.Close()
	h.start("validators=" + strings.Join([]string{
		silent.URL + "/" + secret, server.URL + "/" + secret, "file://" + folder, other,
	}, ","))
	put := func(dir, name string, file []byte, index int64) {
		rig.Must(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf(name, index)), file, 0o600))
	}
	const local, remote = "%d_with_id.json", "checkpoint_%d_with_id.json"

	// One validator signs, one signs another root, and a stranger signs the right one.
	late := h.dispatch()
	root := h.tree.Word("root")
	lateFile, lateIndex := h.sign(keys[2], root)
	for i, dir := range []string{folder, bucket, other} {
		file, index := h.sign(keys[[]int{0, 1, 3}[i]], []common.Hash{root, {1}, root}[i])
		put(dir, []string{local, remote, local}[i], file, index)
	}
	rig.Eventually(t, "it says what it waits for", func() bool {
		return strings.Contains(h.message(late).GetCause(), "1 of the 2 validators' signatures")
	})
	contains(t, h.message(late).Cause, "validators[0] does not answer")
	equal(t, "the secret is shown", strings.Contains(h.message(late).Cause, secret), false)

	prompt := h.dispatch()
	for i, dir := range []string{folder, bucket} {
		file, index := h.sign(keys[i], h.tree.Word("root"))
		put(dir, []string{local, remote}[i], file, index)
	}
	h.reach(prompt, delivered)
	equal(t, "the first one's state", h.message(late).State, waiting)
	put(other, local, lateFile, lateIndex)
	h.settled(h.sent)
}

func TestHyperlaneFollowsRoutingAndAggregationModules(t *testing.T) {
	h := startHyperlane(t)
	key, err := crypto.GenerateKey()
	rig.Must(t, err)
	validator, owner := crypto.PubkeyToAddress(key.PublicKey), rig.Ask[[]common.Address](h.beta, "eth_accounts")[0]
	aggregate := func(threshold uint8, modules ...common.Address) common.Address {
		return h.module("StaticAggregationIsmFactory", threshold, modules...)
	}
	trusting := func(relayer common.Address) common.Address {
		return h.beta.Deploy(h.beta.Hyperlane("TrustedRelayerIsm"), h.exit.Address, relayer).Address
	}
	byRoot := h.module("StaticMerkleRootMultisigIsmFactory", 1, validator)
	byID := h.module("StaticMessageIdMultisigIsmFactory", 1, validator)
	pausable := h.beta.Deploy(h.beta.Hyperlane("PausableIsm"), owner)
	paused := h.beta.Deploy(h.beta.Hyperlane("PausableIsm"), owner)
	paused.Write("pause")
	router := h.beta.Deploy(h.beta.Hyperlane("DomainRoutingIsm"))
	for name, method := range router.ABI.Methods {
		if method.Sig == "initialize(address)" {
			router.Write(name, owner)
		}
	}
	// This is the shape of the default module on public chains.
	h.exit.Write("setDefaultIsm", aggregate(2, pausable.Address, router.Address))
	folder := t.TempDir()
	h.start("validators=" + folder)
	sign := func() {
		file, index := h.sign(key, h.tree.Word("root"))
		rig.Must(t, os.WriteFile(filepath.Join(folder, fmt.Sprint(index, "_with_id.json")), file, 0o600))
	}

	sent := h.dispatch()
	id := h.reach(sent, parked).Id
	contains(t, h.message(sent).Cause, "wants 2 of its 2 modules, and has 1", router.Address.Hex()+" has no route")
	for cause, module := range map[string]common.Address{
		"more than 8 deep": router.Address, "has type 4, which is not supported": aggregate(2, byRoot, byID),
	} {
		router.Write("set", alphaDomain, module)
		h.dev.Command("messages", "retry", id)
		contains(t, h.reach(sent, parked).Cause, cause)
	}
	router.Write("set", alphaDomain, aggregate(1, byRoot, byID))
	h.dev.Command("messages", "retry", id)
	rig.Eventually(t, "it says what it waits for", func() bool {
		return strings.Contains(h.message(sent).Cause, "0 of the 1 validators' signatures")
	})
	sign()
	h.reach(sent, delivered)

	// It gives no more than the threshold, and passes over a module that is paused or trusts a stranger.
	router.Write("set", alphaDomain, aggregate(2, paused.Address, trusting(rig.Fresh()), byID, trusting(h.dev.Signers[0])))
	sent = h.dispatch()
	sign()
	equal(t, "the key that it trusts", h.reach(sent, delivered).Delivery.Attempts[0].Signer, h.dev.Signers[0].Hex())
	router.Write("set", alphaDomain, aggregate(1, pausable.Address, trusting(h.dev.Signers[0])))
	h.dispatch()
	h.settled(h.sent)
}
