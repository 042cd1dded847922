#!/usr/bin/env bash
# Quotes a payment, makes it and follows it, with grpcurl and jq. It needs TXMESH_URL and TXMESH_API_KEY.
set -euo pipefail

# grpcurl reads the key from the environment itself, which keeps it out of the process list.
options=(-expand-headers -H 'Authorization: Bearer ${TXMESH_API_KEY}')
[[ $TXMESH_URL == https://* ]] || options+=(-plaintext)
rpc() { grpcurl "${options[@]}" -d "$2" "${TXMESH_URL#*://}" "txmesh.v1.$1"; }

request='{"chain": "alpha", "idempotency_key": "example-grpcurl",
  "issue": {"token": "DEMO", "to": "0x6666666666666666666666666666666666666666", "amount": "12.50"}}'

rpc InspectService/DryRunTransaction "$request" | jq '{expectedFee, failure} | del(.[] | nulls)'
id=$(rpc MeshService/SubmitTransaction "$request" | jq -er .id)
rpc MeshService/WatchTransactions "{\"id\": \"$id\"}" | jq --unbuffered -r .state
rpc MeshService/GetTransaction "{\"id\": \"$id\"}" | jq -e 'select(.state == "STATE_SUCCEEDED") | .certificate.hash'
