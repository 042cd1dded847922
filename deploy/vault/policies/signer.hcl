# The one policy that signs. A running signer needs only the first three paths, and the third only for wrapped keys.
path "txmesh-marks/data/counts" { capabilities = ["create", "read", "update"] }
path "txmesh/sign/+" { capabilities = ["update"] }
path "transit/decrypt/txmesh" { capabilities = ["update"] }

# txmesh keys create, import, move and rewrap
path "txmesh/keys/*" { capabilities = ["read", "update"] }
path "transit/datakey/wrapped/txmesh" { capabilities = ["update"] }
path "transit/encrypt/txmesh" { capabilities = ["update"] }
path "transit/rewrap/txmesh" { capabilities = ["update"] }

# The keys of a Universal Ledger's accounts. With no other parameter, none can be made exportable.
path "transit/sign/txmesh-ledger-*" { capabilities = ["update"] }
path "transit/keys/txmesh-ledger-*" {
  capabilities       = ["create", "read", "update"]
  allowed_parameters = { "type" = ["ecdsa-p256"] }
}

# txmesh api-keys revoke
path "txmesh-marks/data/revocations" { capabilities = ["create", "read", "update"] }
