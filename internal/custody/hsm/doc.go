// Package hsm has a PKCS#11 token hold signing keys, in builds with the tag pkcs11. A reference is a key's label.
package hsm
