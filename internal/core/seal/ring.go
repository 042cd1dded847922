// Package seal tells what the mesh has stored from what someone else has put into NATS. A seal is an Ed25519
// signature, so a service can check those of another role and cannot make them.
//
// A nil *Ring is a mesh with seals off: it makes none, and believes everything.
package seal

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Role is who seals. Each has a key of its own.
type Role string

// The roles. But for the operator's commands, they are named after their services.
const (
	Operator     Role = "operator"
	Gateway      Role = "gateway"
	Orchestrator Role = "orchestrator"
	Relayer      Role = "relayer"
	Replacer     Role = "replacer"
)

// Roles lists them all. A seal starts with its role's place here, so the order is part of the stored format.
var Roles = []Role{Operator, Gateway, Orchestrator, Relayer, Replacer}

// Keys are written as ROLE:BASE64.
type Keys struct{ Private, Public []string }

// Derive returns a key for each role from one secret.
func Derive(secret []byte) (keys Keys) {
	for _, role := range Roles {
		seed := sha256.Sum256(fmt.Appendf(nil, "txmesh seal key %s %s", role, secret))
		keys.Private = append(keys.Private, writeKey(role, seed[:]))
		keys.Public = append(keys.Public, writeKey(role, ed25519.NewKeyFromSeed(seed[:]).Public().(ed25519.PublicKey)))
	}
	return keys
}

// Of returns what some services need: their own private keys, and every public one.
func (k Keys) Of(services ...string) Keys {
	foreign := func(key string) bool {
		role, _, _ := strings.Cut(key, ":")
		return !slices.Contains(services, role)
	}
	return Keys{Private: slices.DeleteFunc(slices.Clone(k.Private), foreign), Public: k.Public}
}

func writeKey(role Role, key []byte) string {
	return string(role) + ":" + base64.RawURLEncoding.EncodeToString(key)
}

// readKey's error has no part of the text, which may be a secret.
func readKey(text string) (Role, []byte, error) {
	role, encoded, _ := strings.Cut(text, ":")
	key, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || len(key) != ed25519.SeedSize || !slices.Contains(Roles, Role(role)) {
		return "", nil, errors.New("is not a key as txmesh seals export prints it")
	}
	return Role(role), key, nil
}

// Ring checks the seals of every role, and makes those of one.
type Ring struct {
	role    Role
	private map[Role]ed25519.PrivateKey
	public  map[Role][]ed25519.PublicKey
	mesh    string
	chains  map[string]uint64
	// proven has the valid seals of what is checked again and again.
	proven *sync.Map
	made   *recent
}

// NewRing returns the operator's ring for a mesh, whose chains have these ids.
func NewRing(keys Keys, mesh string, chains map[string]uint64) (*Ring, error) {
	r := &Ring{
		role:    Operator,
		private: map[Role]ed25519.PrivateKey{},
		public:  map[Role][]ed25519.PublicKey{},
		mesh:    mesh,
		chains:  chains,
		proven:  new(sync.Map),
		made:    new(recent),
	}
	for i, text := range keys.Public {
		role, key, err := readKey(text)
		if err != nil {
			return nil, fmt.Errorf("public[%d]: %w", i, err)
		}
		r.public[role] = append(r.public[role], key)
	}
	for i, text := range keys.Private {
		role, seed, err := readKey(text)
		if err != nil {
			return nil, fmt.Errorf("private[%d]: %w", i, err)
		}
		r.private[role] = ed25519.NewKeyFromSeed(seed)
		own := func(public ed25519.PublicKey) bool { return public.Equal(r.private[role].Public()) }
		if !slices.ContainsFunc(r.public[role], own) {
			return nil, fmt.Errorf("private[%d]: belongs to none of the public keys", i)
		}
	}
	return r, nil
}

// As returns the ring that seals for a role.
func (r *Ring) As(role Role) *Ring {
	if r == nil {
		return nil
	}
	narrowed := *r
	narrowed.role = role
	return &narrowed
}

// CanSeal fails if the ring lacks its role's private key.
func (r *Ring) CanSeal() error {
	if r != nil && r.private[r.role] == nil {
		return fmt.Errorf("seals.private: lacks the %s's key; get it with: txmesh seals export %[1]s", r.role)
	}
	return nil
}

// statement is what a seal says: its kind, and its facts. It is part of the stored format.
type statement []any

func (r *Ring) digest(s statement) []byte {
	digest := sha256.New()
	for _, fact := range append(statement{"txmesh seal", r.mesh}, s...) {
		text := fmt.Sprint(fact)
		fmt.Fprintf(digest, "%d:%s", len(text), text)
	}
	return digest.Sum(nil)
}

func (r *Ring) seal(s statement) []byte {
	if r == nil || r.private[r.role] == nil {
		return nil
	}
	digest := r.digest(s)
	seal := append([]byte{byte(slices.Index(Roles, r.role))}, ed25519.Sign(r.private[r.role], digest)...)
	r.made.add(digest, seal)
	return seal
}

// sealer returns the role that made a seal, or "" if the seal is not for this statement.
func (r *Ring) sealer(s statement, seal []byte) Role {
	if len(seal) == 0 || int(seal[0]) >= len(Roles) {
		return ""
	}
	role, digest := Roles[seal[0]], r.digest(s)
	if r.made.has(digest, seal) {
		return role
	}
	// A key always gives the same signature, and making it costs less than half of checking it.
	if own := r.private[role]; own != nil && subtle.ConstantTimeCompare(ed25519.Sign(own, digest), seal[1:]) == 1 {
		return role
	}
	for _, key := range r.public[role] {
		if ed25519.Verify(key, digest, seal[1:]) {
			return role
		}
	}
	return ""
}

// holds reports whether the operator or one of some roles has sealed a statement.
func (r *Ring) holds(s statement, seal []byte, roles ...Role) bool {
	if r == nil {
		return true
	}
	role := r.sealer(s, seal)
	return role == Operator || slices.Contains(roles, role)
}

// holdsOften is holds for the operator's few statements that are checked at every call.
func (r *Ring) holdsOften(s statement, seal []byte) bool {
	if r == nil {
		return true
	}
	name := string(r.digest(s)) + string(seal)
	_, proven := r.proven.Load(name)
	if !proven && r.holds(s, seal) {
		r.proven.Store(name, nil)
		return true
	}
	return proven
}
