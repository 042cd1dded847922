package payout

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/txmesh/txmesh/internal/core/books"
	"github.com/txmesh/txmesh/internal/core/units"
	"github.com/txmesh/txmesh/internal/state/disk"
)

// WriteResults replaces a file with one line for each row. If sending, it calls the rows that are about to
// go unknown, which stays true if the process is killed.
func (t Terms) WriteResults(path string, rows []*Row, sending bool) error {
	return disk.Stream(path, func(file io.Writer) error {
		// Without the byte-order mark, Excel misreads UTF-8.
		if _, err := io.WriteString(file, "\ufeff"); err != nil {
			return err
		}
		out := csv.NewWriter(file)
		_ = out.Write(strings.Fields(
			"line address amount reference status date transaction_id hash idempotency_key detail fee_wei"))
		for _, row := range rows {
			status, date := row.Status, ""
			if sending && status == NotSent {
				status = Unknown
			}
			if !row.At.IsZero() {
				date = row.At.Format(time.RFC3339)
			}
			_ = out.Write([]string{
				strconv.Itoa(row.Line), row.Address, row.Amount, books.NoFormula(row.Reference), string(status), date,
				row.ID, row.Hash, t.Key(row), books.NoFormula(units.Printable(row.Detail)), row.fee(),
			})
		}
		out.Flush()
		return out.Error()
	})
}
