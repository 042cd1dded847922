package intake

import (
	"cmp"
	"errors"
	"maps"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"google.golang.org/protobuf/proto"

	"github.com/txmesh/txmesh/internal/core/accesslist"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// Request is what a client submits.
type Request = txmeshv1.SubmitTransactionRequest

const (
	defaultRetries = 3
	maxRetries     = 10
	maxKeyBytes    = 512
	maxLabels      = 32
	maxLabelKey    = 64
	maxLabelValue  = 1024
)

func invalid(field, format string, args ...any) error {
	return fault.New(fault.Invalid, field, format, args...)
}

// Chain finds a chain by its name, in any letter case.
func Chain(chains chain.Set, name string) (*chain.Client, error) {
	if client := chains[strings.ToLower(strings.TrimSpace(name))]; client != nil {
		return client, nil
	}
	return nil, unknown("chain", name, chains.Names())
}

func unknown(field, name string, known []string) error {
	problem := units.Quote(name) + " is unknown"
	if name == "" {
		problem = "is missing"
	}
	return invalid(field, "%s; this mesh has: %s", problem, cmp.Or(strings.Join(known, ", "), "none"))
}

// normalize checks all that needs neither a node nor the store, and returns the one spelling that every
// request with the same meaning has. That spelling is stored and compared, so it must never change.
func normalize(given *Request) (request *Request, err error) {
	if err := Known(given); err != nil {
		return nil, err
	}
	request = proto.CloneOf(cmp.Or(given, new(Request)))
	request.Chain, request.IdempotencyKey = strings.ToLower(strings.TrimSpace(request.Chain)),
		strings.TrimSpace(request.IdempotencyKey)
	switch {
	case request.GetRaw() != nil:
		return request, cmp.Or(normalizeRaw(request), labels(request))
	case request.GetSequence() != nil:
		err = normalizeSequence(request)
	default:
		err = normalizeAction(request)
	}
	if err == nil && request.IdempotencyKey == "" {
		err = invalid("idempotency_key", "is missing; without one, a repeated request would pay twice")
	}
	return request, cmp.Or(err, options(request), dependencies(request), labels(request))
}

func normalizeAction(request *Request) error {
	switch action := request.Action.(type) {
	case *txmeshv1.SubmitTransactionRequest_Issue:
		issue := action.Issue
		return cmp.Or(party("issue.to", &issue.To), amount("issue", &issue.Amount),
			dollars("issue", &issue.BankAccount, issue.Amount))
	case *txmeshv1.SubmitTransactionRequest_Redeem:
		redeem := action.Redeem
		return cmp.Or(party("redeem.from", &redeem.From), amount("redeem", &redeem.Amount),
			dollars("redeem", &redeem.BankAccount, redeem.Amount), depositID(&redeem.Deposit))
	case *txmeshv1.SubmitTransactionRequest_Transfer:
		transfer := action.Transfer
		err := cmp.Or(party("transfer.to", &transfer.To), amount("transfer", &transfer.Amount))
		if err == nil && transfer.From != "" {
			return party("transfer.from", &transfer.From)
		}
		return err
	case *txmeshv1.SubmitTransactionRequest_Call:
		return normalizeCall(action.Call)
	}
	return invalid("action", "is missing; give one of issue, redeem, transfer, call, sequence or raw")
}

// configured checks a request's chain and token against the settings, and spells the token as they do.
func configured(chains chain.Set, request *Request) error {
	client, err := Chain(chains, request.Chain)
	if request.GetSequence() != nil {
		return cmp.Or(err, eachStep(request, func(_ int, part *Request) error { return configured(chains, part) }))
	}
	action, name := lifecycle.TokenOf(request)
	if name == nil {
		return err
	}
	*name = strings.TrimSpace(*name)
	if err != nil {
		return err
	}
	return spellToken(client, action+".token", name)
}

func spellToken(client *chain.Client, field string, name *string) error {
	for known := range client.Tokens {
		if strings.EqualFold(known, *name) {
			*name = known
			return nil
		}
	}
	return unknown(field, *name, slices.Sorted(maps.Keys(client.Tokens)))
}

func address(field string, text *string) error {
	parsed, err := units.Address(*text)
	*text = parsed.Hex()
	return fault.In(field, err)
}

func party(field string, text *string) error {
	if err := address(field, text); err != nil || *text != (common.Address{}).Hex() {
		return err
	}
	return invalid(field, "is the zero address, which holds no tokens")
}

func amount(action string, text *string) error {
	number, err := units.Decimal(*text)
	if err == nil && number.IsZero() {
		err = errors.New("is zero")
	}
	*text = number.String()
	return fault.In(action+".amount", err)
}

func normalizeCall(call *txmeshv1.Call) (err error) {
	value := new(big.Int)
	if call.Value != "" {
		if value, err = units.Wei(call.Value); err != nil {
			return fault.In("call.value", err)
		}
	}
	var data []byte
	switch {
	case call.Function != "" && call.Data != "":
		return invalid("call.data", "cannot be given together with call.function")
	case call.Function != "" && call.To == "":
		return invalid("call.to", "is missing; a function needs a contract")
	case call.Function != "":
		data, err = calldata.Encode(call.Function, call.Args)
	case len(call.Args) > 0:
		return invalid("call.args", "need call.function")
	case call.Data != "":
		data, err = units.Hex(call.Data)
		err = fault.In("call.data", err)
	}
	if err = cmp.Or(err, dataSize("call.data", data), normalizeAccessList(call, data)); err != nil {
		return err
	}
	if call.To != "" {
		err = address("call.to", &call.To)
	} else if len(data) == 0 {
		err = invalid("call.to", "is missing, and call.data has no code to deploy")
	}
	if err == nil && value.Sign() > 0 && call.To == (common.Address{}).Hex() {
		err = invalid("call.to", "is the zero address, where the value would be lost")
	}
	call.Value = value.String()
	call.Data = hexutil.Encode(data)
	call.Function = ""
	call.Args = nil
	return err
}

func normalizeAccessList(call *txmeshv1.Call, data []byte) error {
	const field = "call.access_list"
	if err := accesslist.Normalize(field, call.AccessList); err != nil {
		return err
	}
	for _, entry := range call.AccessList {
		if err := known(entry.ProtoReflect(), field); err != nil {
			return err
		}
	}
	if size := len(data) + len(accesslist.Encode(accesslist.FromEntries(call.AccessList))); size > calldata.MaxBytes {
		return invalid(field, "has %d bytes with the calldata, and the limit is %d (120 KiB)", size, calldata.MaxBytes)
	}
	return nil
}

func dataSize(field string, data []byte) error {
	if len(data) > calldata.MaxBytes {
		return invalid(field, "has %d bytes of calldata, and the limit is %d (120 KiB)", len(data), calldata.MaxBytes)
	}
	return nil
}

func options(request *Request) error {
	if request.MaxRetries == nil {
		request.MaxRetries = new(uint32(defaultRetries))
	}
	if request.GetPack() {
		request.Pack = nil
	}
	given := request.Speed
	request.Speed = cmp.Or(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(given)), "speed_"), "standard")
	_, knownSpeed := fees.Speeds[request.Speed]
	switch {
	case *request.MaxRetries > maxRetries:
		return invalid("max_retries", "is %d, and the limit is %d", *request.MaxRetries, maxRetries)
	case !knownSpeed:
		return invalid("speed", "%s is not slow, standard or fast", units.Quote(given))
	case request.ExpiresAt != nil && !request.ExpiresAt.IsValid():
		return invalid("expires_at", "is not a valid time")
	case request.Signer != "":
		return address("signer", &request.Signer)
	}
	return nil
}

// labels bounds the text that a client may attach.
func labels(request *Request) error {
	if len(request.IdempotencyKey) > maxKeyBytes {
		return invalid("idempotency_key", "has %d bytes, and the limit is %d", len(request.IdempotencyKey), maxKeyBytes)
	}
	// A key from a header has passed no protobuf decoder, and one that cannot be stored would fail its whole batch.
	if !utf8.ValidString(request.IdempotencyKey) {
		return invalid("idempotency_key", "is not UTF-8")
	}
	if len(request.Metadata) > maxLabels {
		return invalid("metadata", "has %d entries, and the limit is %d", len(request.Metadata), maxLabels)
	}
	for key, value := range request.Metadata {
		if len(key) > maxLabelKey || len(value) > maxLabelValue {
			return invalid("metadata", "%s is too long; a key may have %d bytes, and a value %d", units.Quote(key),
				maxLabelKey, maxLabelValue)
		}
	}
	return nil
}
