// Package deposits keeps the tokens that have arrived at watched addresses, and the redeems that draw on them.
package deposits

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/recordpb"
	"github.com/txmesh/txmesh/internal/state/archive"
	"github.com/txmesh/txmesh/internal/state/flow"
	"github.com/txmesh/txmesh/internal/state/queue"
	"github.com/txmesh/txmesh/internal/state/store"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// groupDigits of the receiving address begin an id and name its group, so that NATS finds an address's deposits.
const groupDigits = 4

// Stored is named by a group and an id.
var Stored = store.Collection[*recordpb.DepositRecord]{Prefix: "deposit.", SkipsDamage: true}

func groupOf(address string) string { return strings.ToLower(address[len(address)-groupDigits:]) }

func nameOf(id string) string { return id[:groupDigits] + "." + id }

// ID names a transaction's nth transfer of a token to an address, whichever block has it. It is part of the stored
// format: a change would store every deposit that is read again a second time.
func ID(d *txmeshv1.Deposit, nth int) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "deposit %s %s %s %s %d", d.Chain, d.Hash, d.Contract, d.To, nth))
	return groupOf(d.To) + hex.EncodeToString(digest[:14])
}

// Deposits is a mesh's.
type Deposits struct {
	*flow.Flow
	Books   *archive.Books
	Watches map[string]*config.Watch
}

// Sound reports whether a stored value is a deposit that the relayer has found.
func (d Deposits) Sound(record *recordpb.DepositRecord) bool {
	return record.Deposit != nil && d.Seals.TrustsDeposit(record)
}

// ClientsOf returns who may see and redeem a deposit.
func (d Deposits) ClientsOf(deposit *txmeshv1.Deposit) []string {
	if watch := d.Watches[deposit.GetWatch()]; watch != nil {
		return watch.Clients
	}
	return nil
}

// Add stores the deposits that are new. One takes the place of anything that is not sound.
func (d Deposits) Add(ctx context.Context, records []*recordpb.DepositRecord) error {
	for chunk := range slices.Chunk(records, queue.MaxBatch) {
		names := make([]string, len(chunk))
		for i, record := range chunk {
			names[i] = nameOf(record.Deposit.Id)
		}
		documents, err := Stored.Read(ctx, d.Store, names...)
		if err != nil {
			return err
		}
		var added []store.Document[*recordpb.DepositRecord]
		for i, document := range documents {
			if !d.Sound(document.Value) {
				d.Seals.SealDeposit(chunk[i])
				document.Value = chunk[i]
				added = append(added, document)
			}
		}
		if len(added) == 0 {
			continue
		}
		if err := store.PutEach(ctx, d.Store, added); err != nil {
			return err
		}
	}
	return nil
}

// Find returns nil unless an id is that of a sound deposit which a client may see. With no client, it may be any.
func (d Deposits) Find(ctx context.Context, client, id string) (*recordpb.DepositRecord, error) {
	if !queue.ValidID.MatchString(id) {
		return nil, nil
	}
	document, err := Stored.Fetch(ctx, d.Store, nameOf(id))
	if err != nil || !d.shows(client, document.Value) {
		return nil, err
	}
	return document.Value, nil
}

func (d Deposits) shows(client string, record *recordpb.DepositRecord) bool {
	return (client == "" || slices.Contains(d.ClientsOf(record.Deposit), client)) && d.Sound(record)
}

// Reseal seals a deposit on the operator's word, unless it has changed since it was shown.
func (d Deposits) Reseal(ctx context.Context, record *recordpb.DepositRecord, revision uint64) error {
	document, err := Stored.Fetch(ctx, d.Store, nameOf(record.Deposit.Id))
	if err != nil {
		return err
	}
	d.Seals.SealDeposit(record)
	document.Value, document.Revision = record, revision
	return d.PutAll(ctx, document)
}
