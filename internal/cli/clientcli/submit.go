package clientcli

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/internal/core/accesslist"
	"github.com/txmesh/txmesh/internal/core/calldata"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	alice = "0x1111111111111111111111111111111111111111"
	bob   = "0x2222222222222222222222222222222222222222"
)

func required(command *cobra.Command, name, usage string) *string {
	value := command.Flags().String(name, "", usage)
	_ = command.MarkFlagRequired(name)
	return value
}

func tokenCommand(use, short, example string) *cobra.Command {
	return &cobra.Command{
		Use:               use,
		Short:             short,
		Example:           example,
		Args:              takes(2, 2),
		ValidArgsFunction: completeAmountAndToken,
	}
}

func issueCommand() *cobra.Command {
	command := tokenCommand("issue AMOUNT TOKEN --to ADDRESS", "Create tokens",
		"  txmesh issue 12.50 DEMO --to "+alice+"\n  txmesh issue 12.50 DEMO --to "+alice+" --chain beta --dry-run")
	to := required(command, "to", "the `ADDRESS` that gets them")
	account := command.Flags().String("bank-account", "", "the `ID` of a bank account to debit first, which takes days")
	return submitting(command, func(args []string) (*txmeshv1.Issue, error) {
		return &txmeshv1.Issue{Amount: args[0], Token: args[1], To: *to, BankAccount: *account}, nil
	})
}

func redeemCommand() *cobra.Command {
	command := tokenCommand("redeem AMOUNT TOKEN --from ADDRESS", "Destroy a holder's tokens",
		"  txmesh redeem 2 DEMO --from "+alice)
	from := required(command, "from", "the holder's `ADDRESS`")
	account := command.Flags().String("bank-account", "",
		"the `ID` of a bank account to credit once the tokens are gone")
	deposit := command.Flags().String("deposit", "", "the `ID` of the deposit that brought them, which it cannot exceed")
	return submitting(command, func(args []string) (*txmeshv1.Redeem, error) {
		return &txmeshv1.Redeem{Amount: args[0], Token: args[1], From: *from, BankAccount: *account, Deposit: *deposit}, nil
	})
}

const fromUsage = "the holder's `ADDRESS` (default whichever key signs)"

func transferCommand() *cobra.Command {
	command := tokenCommand("transfer AMOUNT TOKEN [--from ADDRESS] --to ADDRESS", "Move tokens",
		"  txmesh transfer 0.25 DEMO --from "+alice+" --to "+bob)
	from := command.Flags().String("from", "", fromUsage)
	to := required(command, "to", "the `ADDRESS` that gets them")
	return submitting(command, func(args []string) (*txmeshv1.Transfer, error) {
		return &txmeshv1.Transfer{Amount: args[0], Token: args[1], From: *from, To: *to}, nil
	})
}

func callCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "call --to ADDRESS [SIGNATURE [ARGUMENT]...]",
		Short: "Call a contract, send coins, or deploy a contract",
		Long: "Call a contract, send coins, or deploy a contract. Integers are in base units, and " +
			"arrays and tuples are JSON lists.\nPut -- before a negative number.",
		Args:              takes(0, math.MaxInt),
		ValidArgsFunction: cobra.NoFileCompletions,
		Example: "  txmesh call --to " + alice + " --value '0.1 ether'\n  txmesh call --to " + bob +
			" 'approve(address,uint256)' " + alice + " 1000000",
	}
	flags, call := command.Flags(), new(txmeshv1.Call)
	flags.StringVar(&call.To, "to", "", "the contract's or the recipient's `ADDRESS`")
	flags.StringVar(&call.Value, "value", "", "the `AMOUNT` of coins: wei, or with the unit gwei or ether")
	flags.StringVar(&call.Data, "data", "", "calldata as `HEX`, in place of a signature")
	list := flags.String("access-list", "", "an access list as `JSON`, such as eth_createAccessList gives")
	// A forgotten --to would otherwise deploy the calldata, with the value locked in it.
	flags.Bool("deploy", false, "deploy --data as a contract")
	command.MarkFlagsOneRequired("to", "deploy")
	command.MarkFlagsMutuallyExclusive("to", "deploy")
	return submitting(command, func(args []string) (_ *txmeshv1.Call, err error) {
		if flags.Changed("access-list") {
			if call.AccessList, err = accesslist.Parse(*list); err != nil {
				return nil, fmt.Errorf("--access-list %w", err)
			}
		}
		if len(args) > 0 {
			call.Function = args[0]
			call.Args, err = calldata.Arguments(args[0], args[1:])
		}
		return call, err
	})
}

func speedFlag(command *cobra.Command) *string {
	return choiceFlag(command, "speed", "`SPEED`: slow, standard or fast (default standard)", "slow", "standard",
		"fast")
}

const signerUsage = "the `ADDRESS` of the key that must sign (default any)"

// submitting gives a command the options of a request, and submits the action that its arguments make.
func submitting[A client.Action](command *cobra.Command, action func(args []string) (A, error)) *cobra.Command {
	flags := command.Flags()
	chain := chainFlag(command, oneChain)
	speed := speedFlag(command)
	noWait := noWaitFlag(command)
	key := flags.String("idempotency-key", "",
		"the `KEY` that makes it safe to repeat (default a new one, which is printed)")
	signer := flags.String("signer", "", signerUsage)
	gasLimit := flags.Uint64("gas-limit", 0, "the `GAS` to use in place of the estimate")
	retries := flags.Uint32("max-retries", 3, "the `COUNT` of further tries after a revert")
	expires := flags.String("expires-at", "", "the `TIME` at which to give up, such as 2030-01-31T12:00:00Z")
	labels := flags.StringArray("metadata", nil, "a label of your own, as `NAME=VALUE`; may be repeated")
	after := flags.StringArray("after", nil, "the `ID` of a transaction that must succeed first; may be repeated")
	alone := flags.Bool("no-pack", false, "give it a transaction of its own, also on a chain that packs")
	dryRun := flags.Bool("dry-run", false, "simulate it and quote the fee; store and send nothing")
	return connected(command, func(r *run) error {
		made, err := action(r.args)
		if err != nil {
			return err
		}
		request := client.NewRequest("", *key, made)
		request.Speed = *speed
		request.Signer = *signer
		request.GasLimit = *gasLimit
		request.MaxRetries = retries
		request.After = *after
		if *alone {
			request.Pack = new(false)
		}
		request.Chain, err = r.chain(*chain)
		if err != nil {
			return err
		}
		request.ExpiresAt, err = readTime("expires-at", *expires)
		if err != nil {
			return err
		}
		request.Metadata, err = readLabels(*labels)
		if err != nil {
			return err
		}
		if *dryRun {
			return r.dryRun(request)
		}
		return r.submit(request, *noWait)
	})
}

func readLabels(given []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, label := range given {
		name, value, ok := strings.Cut(label, "=")
		if _, twice := labels[name]; !ok || twice {
			return nil, fmt.Errorf("--metadata %s: write NAME=VALUE, with each name once", units.Quote(label))
		}
		labels[name] = value
	}
	return labels, nil
}

func (r *run) dryRun(request *client.Request) error {
	quote, err := r.mesh.DryRun(r.ctx, request)
	if err != nil {
		return err
	}
	r.warn(quote.Warnings)
	r.show(quote, describeQuote(quote))
	if quote.Failure != nil {
		return exit(failed, "it would fail")
	}
	return nil
}

func (r *run) warn(warnings []string) {
	for _, warning := range warnings {
		r.note("Warning: %s.", warning)
	}
}

// warnOfDeadEnd does not insist: the key may lack the scope read, and the submit reports any other trouble.
func (r *run) warnOfDeadEnd(request *client.Request) {
	_, name := lifecycle.TokenOf(request)
	if name == nil {
		return
	}
	ctx, cancel := context.WithTimeout(r.ctx, 3*time.Second)
	defer cancel()
	if known, err := r.mesh.Token(ctx, request.Chain, *name); err == nil {
		r.warn(token.Warnings(request, known.DeadEnds))
	}
}

func (r *run) submit(request *client.Request, noWait bool) error {
	// The key is printed first, so that it is known however the command ends.
	if request.IdempotencyKey == "" {
		request.IdempotencyKey = "cli-" + strings.ToLower(rand.Text())
		r.note("To repeat this without paying twice, add: --idempotency-key %s", request.IdempotencyKey)
	}
	r.warnOfDeadEnd(request)
	tx, err := r.mesh.Submit(r.ctx, request)
	if is[*client.UnreachableError](err) {
		return fmt.Errorf("%w\nIt may have been stored. Repeat it with the same --idempotency-key, and no other", err)
	} else if err != nil {
		return err
	}
	return r.follow(tx, noWait, func(changed func(*client.Transaction)) (*client.Transaction, error) {
		return r.mesh.Wait(r.ctx, tx, changed)
	})
}
