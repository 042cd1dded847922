package bank

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/shopspring/decimal"

	"github.com/txmesh/txmesh/contracts"
	"github.com/txmesh/txmesh/internal/core/lifecycle"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/core/token"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/evm/chain"
	"github.com/txmesh/txmesh/internal/ledger"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/deposits"
	"github.com/txmesh/txmesh/internal/state/store"
)

// Books holds the dollar tokens' supply against the dollars that the bank has moved for us.
type Books struct {
	// Supply is each token's, by its name and chain.
	Supply map[string]decimal.Decimal
	// In is the debits that the bank has and has not returned, and Out the same of credits and refunds.
	In, Out decimal.Decimal
	// Differences are tokens less dollars, by their cause.
	Differences map[string]*Difference
	// Unexplained is what is left: tokens that something else made or burnt.
	Unexplained decimal.Decimal
	// Deposits are by their token and chain. Exceeded has the ids of those that are smaller than their redeems.
	Deposits map[string]*Deposited
	Exceeded []string
}

// Difference is the sum of one cause, with some of its transactions.
type Difference struct {
	Amount   decimal.Decimal
	Count    int
	Examples []string
}

func (b *Books) explain(cause, id string, amount decimal.Decimal) {
	if amount.IsZero() {
		return
	}
	d := cmp.Or(b.Differences[cause], new(Difference))
	d.Amount = d.Amount.Add(amount)
	d.Count++
	b.Differences[cause] = d
	if len(d.Examples) < 3 {
		d.Examples = append(d.Examples, id)
	}
	b.Unexplained = b.Unexplained.Sub(amount)
}

// reconciler knows the block at which each chain's supply was read.
type reconciler struct {
	*Books
	chains  chain.Set
	ledgers ledger.Set
	heads   map[string]uint64
	// decimals has the dollar tokens, by chain and address.
	decimals map[[2]string]int32
	// orphans has the entries that went out after a backup and that no record is known to have, by their names.
	orphans  map[string]*recordpb.Orphan
	followed followed
	packKey  []byte
	// packs has the receipts of packs by their hashes, since each has many members.
	packs map[string]*chain.Receipt
}

// Reconcile reads the supply first and the records after it. An attempt is stored before it is sent, so the records
// then know every transaction of ours that the supply counts.
func Reconcile(ctx context.Context, arrived deposits.Deposits, chains chain.Set, ledgers ledger.Set) (*Books, error) {
	records := arrived.Books
	a := reconciler{
		&Books{Supply: map[string]decimal.Decimal{}, Differences: map[string]*Difference{}}, chains, ledgers,
		map[string]uint64{}, map[[2]string]int32{}, map[string]*recordpb.Orphan{}, followed{},
		store.Meshes.Get(records.Store, store.Only).Value.PackKey, map[string]*chain.Receipt{},
	}
	if err := a.readSupply(ctx); err != nil {
		return nil, err
	}
	changing := map[string]*lifecycle.Record{}
	rejected := map[string]bool{}
	countWithLinked := func(r *lifecycle.Record) error {
		id := r.Transaction.Bank.GetLinkedId()
		if id == "" || changing[id] != nil {
			return a.count(ctx, r, changing[id])
		}
		linked, err := records.Read(ctx, []string{id}, true)
		if err != nil {
			return err
		}
		return a.count(ctx, r, linked[0].Record)
	}
	err := records.Dump(ctx, func(message store.Message) error {
		if number, file, ok := Files.Of(message); ok && file.Shown.GetState() == Rejected && file.Recalling {
			rejected[number] = true
		}
		if name, orphan, ok := Orphans.Of(message); ok {
			a.orphans[name] = orphan
		}
		if _, deposit, ok := deposits.Stored.Of(message); ok && arrived.Sound(deposit) {
			a.followed.receive(deposit)
		}
		record, err := store.RecordOf(message)
		if errors.Is(err, store.ErrNewerFormat) {
			return err
		} else if record.Record == nil || !lifecycle.MovesTokens(record.Record) {
			return nil
		}
		// Any other has its last revision, so it need not be kept.
		changing[record.ID()] = record.Record
		if record.Leg == nil && record.Transaction.ParentId == "" && lifecycle.Terminal(record.Transaction.State) {
			delete(changing, record.ID())
			return a.count(ctx, record.Record, nil)
		}
		return nil
	}, func(row archive.Row) error {
		record, err := row.Record()
		if errors.Is(err, store.ErrNewerFormat) {
			return err
		} else if err != nil || !lifecycle.MovesTokens(record.Record) || record.Transaction.ParentId != "" {
			return nil
		}
		delete(changing, record.ID())
		return countWithLinked(record.Record)
	})
	for _, id := range slices.Sorted(maps.Keys(changing)) {
		if r := changing[id]; err == nil && r.Transaction.ParentId == "" {
			err = countWithLinked(r)
		}
	}
	for name, orphan := range a.orphans {
		if !orphan.Adopted && !rejected[fmt.Sprint(orphan.File)] {
			a.explain("sent after a backup, for a request that no record has", orphan.Trace,
				a.move(strings.HasSuffix(name, "debit"), orphan.Cents).Neg())
		}
	}
	a.Unexplained = a.Unexplained.Sub(a.In).Add(a.Out)
	a.Deposits, a.Exceeded = a.followed.sum()
	return a.Books, err
}

func (a reconciler) readSupply(ctx context.Context) error {
	for name, client := range a.chains {
		var head *chain.Block
		for symbol, settings := range client.Tokens {
			if !settings.Dollars {
				continue
			}
			decimals, err := client.Decimals(ctx, settings.Address)
			if err == nil && head == nil {
				head, err = client.Block(ctx, chain.Latest)
			}
			var word []byte
			if data, _ := contracts.Token().ABI.Pack("totalSupply"); err == nil {
				word, err = client.Simulate(ctx, chain.Message{To: settings.Address, Data: data},
					chain.AtHash(head.Hash))
			}
			if err != nil {
				return fmt.Errorf("reading the supply of %s on %s: %w", symbol, name, err)
			}
			supply := decimal.NewFromBigInt(new(big.Int).SetBytes(word), -int32(decimals))
			a.heads[name] = head.Height()
			a.decimals[[2]string{name, settings.Address}] = int32(decimals)
			a.Supply[fmt.Sprintf("%s on %s, at block %d", symbol, name, head.Height())], a.Unexplained = supply,
				a.Unexplained.Add(supply)
		}
	}
	if err := a.readLedgerSupply(ctx); err != nil {
		return err
	}
	if len(a.Supply) == 0 {
		return errors.New("no token has dollars: true in the settings")
	}
	return nil
}

// move books an entry, and returns the dollars that it brought us.
func (a reconciler) move(debit bool, cents uint64) decimal.Decimal {
	dollars := decimal.New(int64(cents), -2)
	if debit {
		a.In = a.In.Add(dollars)
		return dollars
	}
	a.Out = a.Out.Add(dollars)
	return dollars.Neg()
}

// count explains one transaction, together with the one that undoes it.
func (a reconciler) count(ctx context.Context, r, linked *lifecycle.Record) error {
	difference, err := a.minted(ctx, r)
	if linked != nil && err == nil {
		var undone decimal.Decimal
		undone, err = a.minted(ctx, linked)
		difference = difference.Add(undone)
	}
	for i, entry := range []*recordpb.Entry{r.Leg.GetMain(), r.Leg.GetRefund()} {
		name := OrphanName(r.Transaction.Id, i == 0 && lifecycle.Debits(r))
		if entry != nil && a.orphans[name].GetTrace() == entry.Trace {
			delete(a.orphans, name)
		}
		if entry.GetSettlesAt() != nil && entry.ReturnCode == "" {
			difference = difference.Sub(a.move(i == 0 && lifecycle.Debits(r), r.Leg.Cents))
		}
	}
	a.explain(cause(r), r.Transaction.Id, difference)
	a.followed.redeem(r)
	return err
}

// minted returns what a record had added to the supply when that was read.
func (a reconciler) minted(ctx context.Context, r *lifecycle.Record) (sum decimal.Decimal, err error) {
	tx := r.Transaction
	for _, part := range token.Split(r) {
		decimals, counts := a.decimals[[2]string{tx.Chain, part.Token.GetContract()}]
		switch amount := decimal.NewFromBigInt(units.Stored(part.Token.GetAmount()), -decimals); {
		case counts && part.Transaction.Request.GetIssue() != nil:
			sum = sum.Add(amount)
		case counts && part.Transaction.Request.GetRedeem() != nil:
			sum = sum.Sub(amount)
		}
	}
	took := tx.State == lifecycle.Succeeded && tx.Certificate.BlockNumber <= a.heads[tx.Chain]
	for _, attempt := range lifecycle.Attempts(r) {
		counts := attempt.Kind != lifecycle.Cancellation && !sum.IsZero()
		if counts && r.Ledger {
			took = took || a.tookOnLedger(ctx, tx.Chain, attempt.Hash)
		} else if counts {
			answer := a.chains[tx.Chain].Receipts(ctx, []common.Hash{common.HexToHash(attempt.Hash)})[0]
			if answer.Err != nil && !chain.IsMissing(answer.Err) {
				return sum, answer.Err
			}
			succeeded := answer.Value.Status != nil && *answer.Value.Status == 1
			took = took || (succeeded && uint64(answer.Value.BlockNumber) <= a.heads[tx.Chain])
		}
	}
	if !took && !sum.IsZero() {
		took, err = a.tookInPack(ctx, r)
	}
	if !took {
		return decimal.Zero, err
	}
	return sum, nil
}

// tookInPack reports whether the supply counts a record whose pack is not final yet.
func (a reconciler) tookInPack(ctx context.Context, r *lifecycle.Record) (bool, error) {
	tx := r.Transaction
	for _, attempt := range lifecycle.PackAttempts(r) {
		client := a.chains[tx.Chain]
		if a.packs[attempt.Hash] == nil {
			answer := client.Receipts(ctx, []common.Hash{common.HexToHash(attempt.Hash)})[0]
			if answer.Err != nil && !chain.IsMissing(answer.Err) {
				return false, answer.Err
			}
			a.packs[attempt.Hash] = &answer.Value
		}
		receipt := a.packs[attempt.Hash]
		if receipt.Moved(client.Packer, token.TagOf(a.packKey, tx.Id)) {
			return uint64(receipt.BlockNumber) <= a.heads[tx.Chain], nil
		}
	}
	return false, nil
}

func cause(r *lifecycle.Record) string {
	leg, tx := r.Leg, r.Transaction
	switch returned := lifecycle.CameBack(r); {
	case leg == nil:
		return "issued or redeemed without a bank account"
	case returned && leg.Refund != nil:
		return "lost: returned after its refund"
	case returned && leg.Undone:
		return "returned, with a shortfall"
	case returned:
		return "in flight: returned, and being undone on chain"
	case !lifecycle.Debits(r):
		return "in flight: burnt, and not credited yet"
	case tx.Failure.GetReason() == lifecycle.ReasonEffectUnconfirmed:
		return "debited, and the mint is unconfirmed"
	case leg.Refund.GetReturnCode() != "" || leg.Withheld:
		return "owed: its refund was returned"
	case leg.Main.GetSettlesAt() == nil:
		return "in flight: its debit was rejected, and is to go out again"
	case tx.Failure != nil:
		return "in flight: debited, and not refunded yet"
	}
	return "in flight: debited, and not minted yet"
}
