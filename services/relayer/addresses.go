package relayer

import (
	"fmt"
	"os"
	"slices"

	"github.com/txmesh/txmesh/internal/config"
	"github.com/txmesh/txmesh/internal/core/controls"
)

// watched is the tokens and the addresses of one watch. Its file is read again whenever that has changed.
type watched struct {
	*config.Watch
	tokens []*config.Token
	listed controls.List
	file   os.FileInfo
	read   bool
}

func (w *watched) refresh() error {
	// A file that is missing is reported by the reading.
	file, _ := os.Stat(w.AddressesFile)
	same := file != nil && w.file != nil && os.SameFile(file, w.file) && file.ModTime().Equal(w.file.ModTime()) &&
		file.Size() == w.file.Size()
	if w.read && (same || w.AddressesFile == "") {
		return nil
	}
	listed, err := w.ReadAddresses()
	if err != nil {
		return err
	}
	// A shell empties a file before the program that fills it has run.
	if len(listed) <= len(w.Addresses) && len(listed) < len(w.listed) {
		return fmt.Errorf("deposits.%s.addresses-file: %s has lost all its addresses; if that is meant, restart the relayer",
			w.Name, w.AddressesFile)
	}
	w.listed, w.file, w.read = listed, file, true
	return nil
}

// covers reports whether a token's arrival at an address, which may be one of the mesh's keys, is this watch's.
func (w *watched) covers(contract, to string, isKey bool) bool {
	isToken := func(token *config.Token) bool { return token.Address == contract }
	return ((w.Keys && isKey) || w.listed.Has(to)) && slices.ContainsFunc(w.tokens, isToken)
}
