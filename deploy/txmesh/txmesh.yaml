# The settings of every service in docker-compose.yml. docs/reference/configuration.md explains them.

# Each container has its own logins in the first. The bootstrap puts the tokens and the messengers in the second.
include: [/secrets, /contracts]

api:
  listen: 0.0.0.0:8080
telemetry:
  listen: 0.0.0.0:9100
log:
  format: json

nats:
  url: nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
  monitors: ["http://nats-1:8222", "http://nats-2:8222", "http://nats-3:8222"]
  replicas: 3
archive:
  url: postgres://postgres:5432/txmesh?sslmode=disable
redis:
  url: redis://redis:6379
vault:
  address: http://vault:8200
custody:
  default: vault
# Each container has its own keys of the seals among its logins.
seals:
  vault-mount: txmesh-marks

# The container "bank" simulates it.
bank:
  routing-number: "991000012"
  company-id: "1000000001"
  company-name: txmesh stack
  outbox: /bank/outbox
  inbox: /bank/inbox
  simulated-day: 2s
  poll-interval: 500ms

chains:
  alpha:
    id: 31337
    endpoints: [{url: "http://alpha:8545", name: alpha-anvil}]
    finality: 2
  beta:
    id: 31338
    endpoints: [{url: "http://beta:8545", name: beta-anvil}]
    finality: 2
