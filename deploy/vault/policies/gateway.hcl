# It stores account numbers, and cannot read one back.
path "transit/encrypt/txmesh-bank" { capabilities = ["update"] }
# It tells a repeated registration from another under the same idempotency key.
path "transit/hmac/txmesh-bank" { capabilities = ["update"] }
# It stores and shows the accounts' holders.
path "transit/encrypt/txmesh-bank-holders" { capabilities = ["update"] }
path "transit/decrypt/txmesh-bank-holders" { capabilities = ["update"] }
# It refuses a revoked API key, whatever NATS says.
path "txmesh-marks/data/revocations" { capabilities = ["read"] }
