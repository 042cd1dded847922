package apikey

import (
	"fmt"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/core/fault"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// The scopes. Submit may be narrowed, as submit:ACTION or submit:ACTION:CHAIN, where * is any action.
const (
	Read    = "read"
	Submit  = "submit"
	Admin   = "admin"
	Approve = "approve"
	// ReadAll is Read, also of other clients' transactions.
	ReadAll = "read-all"
)

// Every is all that a key can be allowed.
var Every = []string{Read, Submit, Admin, Approve, ReadAll}

// Unscoped is what a key is allowed that was stored without scopes.
var Unscoped = []string{Read, Submit, Admin}

var actions = []string{"*", "issue", "redeem", "transfer", "call", "raw"}

// ParseScopes returns the normal form of scopes.
func ParseScopes(given, chains []string) (scopes []string, err error) {
	for _, text := range given {
		scope := strings.ToLower(strings.ReplaceAll(text, " ", ""))
		switch parts := strings.Split(scope, ":"); {
		case slices.Contains(Every, scope):
		case parts[0] != Submit || len(parts) > 3 || !slices.Contains(actions, parts[1]):
			return nil,
				fmt.Errorf(
					"%s is not read, read-all, admin, approve, submit, submit:ACTION or submit:ACTION:CHAIN, where "+
						"ACTION is one of %s",
					units.Quote(text), strings.Join(actions, " "))
		case len(parts) == 3 && !slices.Contains(chains, parts[2]):
			return nil, fmt.Errorf("%s names no chain of this mesh, which has: %s", units.Quote(text),
				strings.Join(chains, ", "))
		}
		scopes = append(scopes, scope)
	}
	return scopes, nil
}

// Allows fails unless the key has one of some scopes, the first of which the error names.
func (k Key) Allows(scopes ...string) error {
	granted := func(scope string) bool {
		implied := (len(k.Scopes) == 0 && slices.Contains(Unscoped, scope)) || (scope == Read && k.ReadsAll())
		return implied || slices.Contains(k.Scopes, scope)
	}
	if slices.ContainsFunc(scopes, granted) {
		return nil
	}
	return fault.New(fault.Forbidden, "authorization", "the API key lacks the scope %s", units.Quote(scopes[0]))
}

// ReadsAll reports whether the key may read every client's transactions.
func (k Key) ReadsAll() bool { return slices.Contains(k.Scopes, ReadAll) }

// AllowsSomeRequest fails unless the key may submit anything at all.
func (k Key) AllowsSomeRequest() error {
	narrowed := func(scope string) bool { return strings.HasPrefix(scope, Submit+":") }
	if slices.ContainsFunc(k.Scopes, narrowed) {
		return nil
	}
	return k.Allows(Submit)
}

// AllowsRequest fails unless the key may submit a request, and so cancel it or speed it up.
func (k Key) AllowsRequest(request *txmeshv1.SubmitTransactionRequest) error {
	for _, part := range token.Parts(request) {
		if err := k.allowsAction(part); err != nil {
			return err
		}
	}
	return nil
}

// AllowsBank fails unless the key may issue or redeem on one of some chains.
func (k Key) AllowsBank(chains []string) error {
	scopes := []string{Submit + ":issue", Submit + ":redeem", Submit + ":*", Submit}
	for _, chain := range chains {
		scopes = append(scopes, Submit+":issue:"+chain, Submit+":redeem:"+chain, Submit+":*:"+chain)
	}
	return k.Allows(scopes...)
}

func (k Key) allowsAction(request *txmeshv1.SubmitTransactionRequest) error {
	action := "*"
	chain := strings.ToLower(strings.TrimSpace(request.GetChain()))
	message := request.ProtoReflect()
	if field := message.WhichOneof(message.Descriptor().Oneofs().ByName("action")); field != nil {
		action = string(field.Name())
	}
	return k.Allows(Submit+":"+action+":"+chain, Submit+":"+action, Submit+":*:"+chain, Submit+":*", Submit)
}
