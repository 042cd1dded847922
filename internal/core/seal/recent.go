package seal

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync"
)

// recent remembers the seals that this process has made, which it then need not check. A later one may take the place
// of an earlier.
type recent struct {
	mu     sync.Mutex
	places [1 << 16][sha256.Size]byte
}

func fingerprint(digest, seal []byte) (sum [sha256.Size]byte, place uint16) {
	sum = sha256.Sum256(slices.Concat(digest, seal))
	return sum, binary.BigEndian.Uint16(sum[:])
}

func (r *recent) add(digest, seal []byte) {
	sum, place := fingerprint(digest, seal)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.places[place] = sum
}

func (r *recent) has(digest, seal []byte) bool {
	sum, place := fingerprint(digest, seal)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.places[place] == sum
}
