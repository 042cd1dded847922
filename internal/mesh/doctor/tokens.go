package doctor

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/mesh"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// stranger has no tokens, and has allowed nothing.
const stranger = "0x7478000000000000000000000000000000007478"

// tokenCheck finds out about a token by simulating, which works through a proxy and whatever the token calls its roles.
type tokenCheck struct {
	*Report
	client   *chain.Client
	decoder  *calldata.Decoder
	settings *config.Token
	// callers are the signing keys, and the executor.
	callers []common.Address
	// subject names the token in the report, and key in the settings.
	subject, key string
}

func (r *Report) tokens(ctx context.Context, m *mesh.Mesh, client *chain.Client) {
	callers := m.Addresses(client.Name, lifecycle.Serves)
	keys := slices.Clone(callers)
	if client.Pack > 1 {
		r.calledByKeys(ctx, client, "packer", client.Packer, keys)
	}
	if client.Executor != "" {
		r.calledByKeys(ctx, client, "executor", client.Executor, keys)
		callers = append(callers, common.HexToAddress(client.Executor))
	}
	decoder, _ := calldata.NewDecoder(nil, nil) // Only a file can fail.
	for _, name := range slices.Sorted(maps.Keys(client.Tokens)) {
		t := tokenCheck{
			Report:   r,
			client:   client,
			decoder:  decoder,
			settings: client.Tokens[name],
			callers:  callers,
			subject:  "token " + name + " on " + client.Name,
			key:      "chains." + client.Name + ".tokens." + name,
		}
		t.check(ctx)
		if client.Pack > 1 && len(keys) > 0 {
			t.packs(ctx, keys)
		}
	}
}

func (t tokenCheck) check(ctx context.Context) {
	if _, err := t.client.Decimals(ctx, t.settings.Address); err != nil {
		t.fail(t.subject, err.Error(), "check "+t.key+".address")
		return
	}
	if len(t.callers) == 0 {
		t.warn(t.subject, "no key serves clients here", "run: txmesh keys create")
		return
	}
	functions := t.settings.Functions
	t.has(ctx, "transfer", functions.Transfer, true)
	t.has(ctx, "transfer-from", functions.TransferFrom, functions.TransferFrom != "transferFrom(address,address,uint256)")
	if t.has(ctx, "mint", functions.Mint, t.settings.Dollars || functions.Mint != "mint(address,uint256)") {
		t.issuers(ctx)
	}
	burns := t.has(ctx, "burn-from", functions.BurnFrom,
		t.settings.Dollars || functions.BurnFrom != "burnFrom(address,uint256)")
	if why := t.whyNoClawback(ctx, burns); t.settings.Dollars && why != "" {
		t.warn(t.subject, "it cannot be clawed back after a late return: "+why,
			"issue it against debits only to accounts whose returns you can bear, or to the mesh's own keys")
	}
}

// simulate calls a function that moves base units from the stranger to its caller.
func (t tokenCheck) simulate(ctx context.Context, caller common.Address, function, amount string) ([]byte, error) {
	transfer := &txmeshv1.Transfer{From: stranger, To: caller.Hex()}
	request := &txmeshv1.SubmitTransactionRequest{Action: &txmeshv1.SubmitTransactionRequest_Transfer{Transfer: transfer}}
	if function == t.settings.Functions.BurnFrom {
		request.Action = &txmeshv1.SubmitTransactionRequest_Redeem{Redeem: &txmeshv1.Redeem{From: stranger}}
	}
	data := token.Calldata(&recordpb.TokenMove{Amount: amount, Function: function}, request)
	return t.client.Simulate(ctx, chain.Message{From: caller.Hex(), To: t.settings.Address, Data: data}, chain.Latest)
}

// has reports whether the token answers a function in any other way than one that it surely lacks. If it does not, that
// is a failure where the function is needed, and a warning where it is only the default.
func (t tokenCheck) has(ctx context.Context, setting, function string, needed bool) bool {
	lacked, lackedErr := t.simulate(ctx, t.callers[0], "noSuchFunctionOfAnyToken(address,address,uint256)", "0")
	for _, caller := range t.callers {
		returned, err := t.simulate(ctx, caller, function, "0")
		if err != nil && chain.ClassOf(err) != chain.Reverted {
			t.fail(t.subject, err.Error(), "check the endpoints")
			return false
		}
		sameRevert := bytes.Equal(chain.Returned(err), chain.Returned(lackedErr)) && fmt.Sprint(err) == fmt.Sprint(lackedErr)
		if !sameRevert || !bytes.Equal(returned, lacked) {
			return true
		}
	}
	finding := "it has no function " + function + ", or refuses it to every key without a word"
	fix := "correct " + t.key + ".functions." + setting
	if needed {
		t.fail(t.subject, finding, fix)
	} else {
		t.warn(t.subject, finding, "if no request needs it, nothing; else "+fix)
	}
	return false
}

// issuers simulates an issue of one base unit with each key.
func (t tokenCheck) issuers(ctx context.Context) {
	var lacking []string
	var revert *txmeshv1.Failure
	for _, caller := range t.callers {
		if _, err := t.simulate(ctx, caller, t.settings.Functions.Mint, "1"); err != nil {
			lacking = append(lacking, caller.Hex())
			revert = chain.Revert(t.decoder, err)
		}
	}
	role, _ := contracts.Token().ABI.Pack("OPERATOR_ROLE")
	word, _ := t.client.Simulate(ctx, chain.Message{To: t.settings.Address, Data: role}, chain.Latest)
	switch finding := strings.Join(lacking, ", ") + " cannot issue it"; {
	case len(lacking) == 0:
		t.ok(t.subject, "every key can issue it")
	case revert.Kind == calldata.KindPaused:
		t.warn(t.subject, "it is paused", "have its issuer unpause it")
	case revert.Kind == calldata.KindAllowance:
		t.warn(t.subject, finding+": "+revert.Detail, "have its issuer raise the key's allowance to mint")
	case common.BytesToHash(word) == contracts.OperatorRole:
		t.fail(t.subject, finding, fmt.Sprintf("have its admin call grantRole(%s, KEY)", contracts.OperatorRole))
	case len(lacking) < len(t.callers):
		t.fail(t.subject, finding, "give every key the role that the others have")
	default:
		t.warn(t.subject, "no key can issue it",
			"if it is only to be transferred, nothing; else give the keys its minter's role")
	}
}

// whyNoClawback is empty if a key gets as far as the balance, in burning from a holder who has allowed nothing.
func (t tokenCheck) whyNoClawback(ctx context.Context, burns bool) (why string) {
	function := t.settings.Functions.BurnFrom
	switch {
	case !burns:
		return "it has no function to burn with"
	case !token.NamesHolder(function):
		return function + " burns only the caller's own tokens"
	}
	for _, caller := range t.callers {
		_, err := t.simulate(ctx, caller, function, "1")
		if err == nil {
			return ""
		}
		switch chain.Revert(t.decoder, err).Kind {
		case calldata.KindAllowance:
			why = function + " needs an allowance from the holder"
		case calldata.KindRole:
			why = "no key has the role for " + function
		default:
			return ""
		}
	}
	return why
}
