#!/usr/bin/env bash
# Quotes a payment, makes it and follows it, with curl and jq. It needs TXMESH_URL and TXMESH_API_KEY.
set -euo pipefail

# The key comes through a pipe, which keeps it out of the process list. Every call is safe to repeat.
api() { curl -sS --fail-with-body -H @<(echo "Authorization: Bearer $TXMESH_API_KEY") "$TXMESH_URL$1" "${@:2}"; }

request='{"chain": "alpha", "idempotency_key": "example-curl",
  "issue": {"token": "DEMO", "to": "0x5555555555555555555555555555555555555555", "amount": "12.50"}}'

api /v1/transactions:dry-run -d "$request" | jq '{expected_fee, failure, message} | del(.[] | nulls)'
id=$(api /v1/transactions -d "$request" | jq -er '.id // error(.message)')
api "/v1/transactions/$id:watch" --no-buffer | jq --unbuffered -r .result.state
api "/v1/transactions/$id" | jq -e 'select(.state == "STATE_SUCCEEDED") | .certificate.hash'
