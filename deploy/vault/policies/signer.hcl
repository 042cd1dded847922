# The one policy that opens signing keys. A running signer needs only the first path.
path "transit/decrypt/txmesh" { capabilities = ["update"] }

# txmesh keys create, import and rewrap
path "transit/datakey/wrapped/txmesh" { capabilities = ["update"] }
path "transit/encrypt/txmesh" { capabilities = ["update"] }
path "transit/rewrap/txmesh" { capabilities = ["update"] }
