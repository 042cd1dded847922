package dev

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"math/big"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	txmesh "github.com/txmesh/txmesh/client"
	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/fees"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/dev/devchain"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const (
	alice = "0x1111111111111111111111111111111111111111"
	bob   = "0x2222222222222222222222222222222222222222"
	carol = "0x3333333333333333333333333333333333333333"
	// demoReplaceAfter spares the demo a wait of 80 blocks.
	demoReplaceAfter = 5
)

type request = txmeshv1.SubmitTransactionRequest

// tour is a client of the public API that tells what it does.
type tour struct {
	out   io.Writer
	api   txmeshv1.MeshServiceClient
	chain string
}

// demo shows the main job. It can make a transaction stick only on an embedded chain, which may be nil.
func demo(
	ctx context.Context, out io.Writer, cfg *config.Config, info *Info, chain string, embedded *devchain.Chain,
) error {
	conn, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(info.URL, "http://"),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+info.APIKey)
	t := tour{out: out, api: txmeshv1.NewMeshServiceClient(conn), chain: chain}
	issue := func(to, amount string) *request {
		return &request{
			Action: &txmeshv1.SubmitTransactionRequest_Issue{
				Issue: &txmeshv1.Issue{Token: TokenName, To: to, Amount: amount},
			},
		}
	}
	funded, err := t.fund(ctx, txmeshv1.NewBankServiceClient(conn), carol)
	if err != nil {
		return err
	}
	transfer := &txmeshv1.Transfer{Token: TokenName, From: alice, To: bob, Amount: "25"}
	redeem := &txmeshv1.Redeem{Token: TokenName, From: bob, Amount: "10"}
	for _, step := range []struct {
		title   string
		request *request
	}{
		{"Issue 100 DEMO to " + alice, issue(alice, "100")},
		{"Transfer 25 DEMO from there to " + bob, txmesh.NewRequest(chain, "", transfer)},
		{"Redeem 10 DEMO from " + bob, txmesh.NewRequest(chain, "", redeem)},
	} {
		if _, err := t.show(ctx, step.title, step.request, nil); err != nil {
			return err
		}
	}
	if embedded == nil {
		fmt.Fprint(out, "No transaction is made to stick, since that needs one of dev's own chains.\n\n")
	} else if err := t.stick(ctx, issue(bob, "1"), embedded); err != nil {
		return err
	}
	if err := t.relay(ctx, txmeshv1.NewRelayerServiceClient(conn), cfg, info); err != nil {
		return err
	}
	paid, err := t.show(ctx, "Issue 20 DEMO to "+carol+", for $20 from an account at the simulated bank", funded, nil)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Its debit has the trace number %s, in a NACHA file under %s\n\n", paid.Bank.TraceNumber,
		filepath.Dir(cfg.Bank.Outbox))
	if cfg.Ledgers[ledgerName] != nil {
		if err := t.bridge(ctx, alice, info.Chains[ledgerName].Accounts[0]); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "Balances, read from %s\n", chain)
	for _, holder := range []string{alice, bob, carol} {
		balances, err := t.api.GetBalances(ctx, &txmeshv1.GetBalancesRequest{Chain: chain, Address: holder})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "  %s  %s DEMO at block %d\n", holder, balances.Tokens[TokenName], balances.BlockNumber)
	}
	fmt.Fprintln(out)
	return nil
}

// stick has the chain's blocks want a higher tip than the first attempt offers.
func (t tour) stick(ctx context.Context, r *request, embedded *devchain.Chain) (err error) {
	if err := embedded.SetMinTip(new(big.Int).Lsh(big.NewInt(1), 128)); err != nil {
		return err
	}
	defer func() { _ = embedded.SetMinTip(big.NewInt(1)) }()
	_, err = t.show(ctx, "Issue 1 DEMO to "+bob+", while blocks want a higher tip than it offers", r,
		func(first *txmeshv1.Attempt) error {
			return embedded.SetMinTip(fees.Raise(lifecycle.FeesOf(first).Tip, 1))
		})
	return err
}

// show submits a request and prints its history as that grows. It calls signed once there is an attempt.
func (t tour) show(
	ctx context.Context, title string, r *request, signed func(*txmeshv1.Attempt) error,
) (*txmeshv1.Transaction, error) {
	fmt.Fprintln(t.out, title)
	r.Chain, r.IdempotencyKey = t.chain, cmp.Or(r.IdempotencyKey, "demo-"+rand.Text())
	tx, err := t.api.SubmitTransaction(ctx, r, grpc.WaitForReady(true))
	if err != nil {
		return nil, err
	}
	stream, err := t.api.WatchTransactions(ctx, &txmeshv1.WatchTransactionsRequest{Id: tx.Id})
	for shown := 0; err == nil && (shown == 0 || !lifecycle.Terminal(tx.State)); shown = len(tx.GetHistory()) {
		tx, err = stream.Recv()
		if signed != nil && len(tx.GetAttempts()) > 0 {
			err, signed = signed(tx.Attempts[0]), nil
		}
		for _, step := range tx.GetHistory()[min(shown, len(tx.GetHistory())):] {
			line := fmt.Sprintf("  %-10s %s", lifecycle.Name(step.State), step.Detail)
			fmt.Fprintln(t.out, strings.TrimRight(line, " "))
		}
	}
	if err != nil {
		return nil, err
	}
	if tx.Failure != nil {
		return nil, fmt.Errorf("transaction %s failed: %s", tx.Id, tx.Failure.Detail)
	}
	for _, attempt := range tx.Attempts {
		outcome := "replaced"
		if attempt.Hash == tx.Certificate.Hash {
			outcome = "certified"
		}
		if tx.Certificate.Ledger != nil {
			fmt.Fprintf(t.out, "  %-10s %s, sequence number %d\n", outcome, attempt.Hash, attempt.Nonce)
			continue
		}
		fmt.Fprintf(t.out, "  %-10s %s, nonce %d, tip %s\n", outcome, attempt.Hash, attempt.Nonce,
			units.Gwei(lifecycle.FeesOf(attempt).Tip))
	}
	fmt.Fprintln(t.out)
	return tx, nil
}
