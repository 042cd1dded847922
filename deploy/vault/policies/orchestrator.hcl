# It writes account numbers into the bank's files, and stores those that the bank corrects.
path "transit/decrypt/txmesh-bank" { capabilities = ["update"] }
path "transit/encrypt/txmesh-bank" { capabilities = ["update"] }
path "transit/encrypt/txmesh-bank-holders" { capabilities = ["update"] }
path "transit/decrypt/txmesh-bank-holders" { capabilities = ["update"] }
