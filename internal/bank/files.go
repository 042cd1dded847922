package bank

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/txmesh/txmesh/internal/fault"
	"github.com/txmesh/txmesh/internal/queue"
	"github.com/txmesh/txmesh/internal/recordpb"
	"github.com/txmesh/txmesh/internal/store"
	"github.com/txmesh/txmesh/internal/units"
	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

// The states of a file.
const (
	Cut       = txmeshv1.BankFileState_BANK_FILE_STATE_CUT
	Staged    = txmeshv1.BankFileState_BANK_FILE_STATE_STAGED
	Delivered = txmeshv1.BankFileState_BANK_FILE_STATE_DELIVERED
	Unknown   = txmeshv1.BankFileState_BANK_FILE_STATE_UNKNOWN
)

// File is one of ours as of one revision. Its text is stored nowhere, since that has account numbers.
type File = store.Document[*recordpb.File]

// FetchFile returns the file with a number.
func FetchFile(ctx context.Context, s *store.Store, number uint64) (File, error) {
	return store.Files.Fetch(ctx, s, strconv.FormatUint(number, 10))
}

// ListFiles returns a page of them, newest first.
func ListFiles(ctx context.Context, s *store.Store, token string) (*txmeshv1.ListBankFilesResponse, error) {
	const pageSize = 50
	number := store.Banks.Get(s, store.Only).Value.LastFile
	if token != "" {
		from, err := strconv.ParseUint(token, 10, 64)
		if err != nil || from > number {
			return nil, fault.In("page_token", store.ErrPageToken)
		}
		number = from
	}
	page := new(txmeshv1.ListBankFilesResponse)
	for ; number > 0 && len(page.Files) < pageSize; number-- {
		file, err := FetchFile(ctx, s, number)
		if err != nil {
			return nil, err
		}
		page.Files = append(page.Files, file.Value.Shown)
	}
	if number > 0 {
		page.NextPageToken = strconv.FormatUint(number, 10)
	}
	return page, nil
}

// Decide takes an operator's word on a file whose delivery is unknown.
func Decide(ctx context.Context, s *store.Store, name string, bankHasIt bool, now time.Time) error {
	for _, number := range store.Banks.Get(s, store.Only).Value.Undelivered {
		file, err := FetchFile(ctx, s, number)
		if shown := file.Value.GetShown(); err != nil {
			return err
		} else if shown.Name == name && shown.State == Unknown {
			if shown.State = Cut; bankHasIt {
				shown.State, shown.DeliveredAt = Delivered, timestamppb.New(now)
			} else if err := unanswered(ctx, s, number, file.Value); err != nil {
				return err
			}
			return s.PutAll(ctx, file)
		}
	}
	return fmt.Errorf("no file of unknown delivery is named %s; txmesh bank files lists them", units.Quote(name))
}

// unanswered fails if the bank has returned or corrected an entry of a file, which proves that it has the file.
func unanswered(ctx context.Context, s *store.Store, number uint64, file *recordpb.File) error {
	for ids := range slices.Chunk(file.Ids, queue.MaxBatch) {
		records, err := s.Read(ctx, ids, true)
		if err != nil {
			return err
		}
		for _, held := range records {
			for _, entry := range []*recordpb.Entry{held.GetLeg().GetMain(), held.GetLeg().GetRefund()} {
				if entry.GetFile() == number && (entry.ReturnCode != "" || entry.Corrected) {
					return fmt.Errorf("the bank has this file, since it has answered its entry %s; run: txmesh bank confirm %s", entry.Trace, file.Shown.Name)
				}
			}
		}
	}
	return nil
}
