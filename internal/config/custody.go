package config

import (
	"regexp"
	"slices"
	"strings"
)

// Custodies are the custodians that can hold a key, as people name them.
var Custodies = []string{"vault", "aws", "gcp", "pkcs11"}

// Custody is how to reach the custodians. AWS needs no setting, since its own variables and files say all.
type Custody struct {
	// Default is for new keys. Without one they are wrapped.
	Default    string `key:"default"`
	VaultMount string `key:"vault-mount" default:"txmesh"`
	GCP        GCP    `key:"gcp"`
	PKCS11     PKCS11 `key:"pkcs11"`
}

// GCP is Google Cloud KMS.
type GCP struct {
	KeyRing  string `key:"key-ring"`
	Endpoint string `key:"endpoint"`
}

// PKCS11 is a token of a module, such as a hardware security module's.
type PKCS11 struct {
	Module string `key:"module"`
	Token  string `key:"token"`
	PIN    string `key:"pin"`
}

var keyRing = regexp.MustCompile(`^projects/[^/]+/locations/[^/]+/keyRings/[^/]+$`)

func (c *Custody) check(m *problems) {
	c.Default = strings.ToLower(c.Default)
	m.unless(c.Default == "" || slices.Contains(Custodies, c.Default), "custody.default", "must be one of: %s",
		strings.Join(Custodies, ", "))
	c.VaultMount = strings.Trim(c.VaultMount, "/")
	m.unless(c.VaultMount != "", "custody.vault-mount", "is empty")
	m.unless(c.GCP.KeyRing == "" || keyRing.MatchString(c.GCP.KeyRing), "custody.gcp.key-ring",
		"must be projects/PROJECT/locations/LOCATION/keyRings/NAME")
	m.unless((c.PKCS11.Module == "") == (c.PKCS11.Token == ""), "custody.pkcs11.token",
		"goes together with custody.pkcs11.module")
}
