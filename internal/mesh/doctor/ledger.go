package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/ledgerpb"
	"github.com/txmesh/txmesh/internal/custody/keys"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/mesh"
)

func (r *Report) ledgers(ctx context.Context, m *mesh.Mesh) {
	custody := m.LedgerKeys()
	for _, name := range m.Ledgers.Names() {
		client := m.Ledgers[name]
		reached := r.ledgerEndpoints(ctx, client)
		if len(client.Accounts()) == 0 {
			r.fail("chains."+name, "no token lists an account, so nothing can be sent", "run: txmesh keys create --chain "+name)
		}
		for _, account := range client.Accounts() {
			key, err := custody.Open(ctx, account.Key)
			if err != nil {
				r.fail("account "+account.ID, "its key does not sign: "+err.Error(),
					"use the signer's login, and check the account's key in the settings")
			} else if reached {
				r.account(ctx, client, account, key)
			}
		}
	}
}

// ledgerEndpoints reports whether any answers.
func (r *Report) ledgerEndpoints(ctx context.Context, client *ledger.Client) (reached bool) {
	regions := map[string]bool{}
	for i, endpoint := range client.Endpoints {
		subject := "endpoint " + endpoint.Name
		regions[endpoint.Region] = true
		err := client.Probe(ctx, i)
		reached = reached || err == nil
		switch {
		case err != nil:
			r.fail(subject, err.Error(), "check its URL, and that Google's default credentials may use the ledger")
		case strings.HasPrefix(endpoint.URL, "http:"):
			r.warn(subject, "it answers, without TLS or credentials", "use https for anything but a simulated ledger")
		default:
			r.ok(subject, "it takes our credentials")
		}
	}
	if len(regions) < 2 {
		r.warn("chains."+client.Name+".endpoints", "all are in one region, so nothing can fail over", "add another region's")
	}
	return reached
}

func (r *Report) account(ctx context.Context, client *ledger.Client, held config.Account, key *keys.P256Key) {
	subject := "account " + held.ID
	account, err := client.Latest(ctx, held.ID, 0)
	if errors.Is(err, ledger.ErrNotFound) {
		r.fail(subject, err.Error(), "correct its id, whose letter case counts")
		return
	} else if err != nil {
		r.fail(subject, err.Error(), "try again")
		return
	}
	currency := client.Currencies.Of(held.ID)
	manages := client.Currencies[currency].Manager == held.ID
	user := account.GetUserDetails()
	_, unreadable := keys.ParseP256(account.PublicKey)
	switch {
	case key.Contradicts(account.PublicKey):
		r.fail(subject, "the ledger has another public key for it", "give it the key that it was made with")
	case manages && account.GetTokenManagerDetails() == nil:
		r.fail(subject, "it is no token manager", "list it under accounts")
	case !manages && user == nil:
		r.fail(subject, "it is not a user's account", "a token manager goes under manager")
	case !strings.EqualFold(strings.Split(held.ID, ":")[2], currency):
		r.warn(subject, "its id does not name "+currency+", and the ledger moves whichever currency the account is in",
			"make sure that it is listed under the right token")
	case user.GetAccountStatus() == ledgerpb.AccountStatus_ACCOUNT_STATUS_INACTIVE:
		r.warn(subject, "it is inactive", "have its account manager activate it")
	case !manages && !slices.Contains(user.Roles, ledgerpb.Role_ROLE_PAYER):
		r.warn(subject, "it lacks ROLE_PAYER, so it can neither transfer nor redeem", "have its account manager add it")
	case unreadable != nil:
		r.warn(subject, "the ledger's key for it is not in PEM, so it is not compared with ours",
			"make sure that they are the same: a wrong key holds up the account")
	default:
		r.ok(subject, fmt.Sprintf("its key is the ledger's, and it has sent %d transactions", account.SequenceNumber))
	}
}
