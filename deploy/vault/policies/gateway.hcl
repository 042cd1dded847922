# It stores account numbers, and cannot read one back.
path "transit/encrypt/txmesh-bank" { capabilities = ["update"] }
