# The whole stack, on two development chains. docs/guides/deploying.md explains it.
# It has been checked by "docker compose config" and run by scripts/stack. The images have not been run.
name: txmesh

x-txmesh: &txmesh
  image: txmesh:local
  pull_policy: never
  entrypoint: [txmesh]
  working_dir: /etc/txmesh
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *txmesh
  restart: unless-stopped
  expose: ["9100"]
  depends_on:
    bootstrap: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9100/readyz"]
    <<: &probe {interval: 2s, timeout: 5s, retries: 30}

x-nats: &nats
  image: nats:2.15.3-alpine
  entrypoint: [nats-server, --config, /etc/nats/nats.conf]
  restart: unless-stopped
  expose: ["4222", "6222", "8222"]
  depends_on:
    secrets: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz?js-server-only=true"]
    <<: *probe

x-anvil: &anvil
  image: ghcr.io/foundry-rs/foundry:v1.7.1
  entrypoint: [anvil, --silent, --host, 0.0.0.0, --port, "8545", --block-time, "1", --state, /home/foundry/chain.json]
  restart: unless-stopped
  # It writes its chain out when it stops.
  stop_grace_period: 1m
  healthcheck:
    test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8545"]
    <<: *probe

services:
  gateway:
    <<: *service
    command: [run, gateway]
    # Each replica takes a port of the range.
    ports: ["127.0.0.1:8080-8089:8080"]
    volumes: [&settings "./deploy/txmesh:/etc/txmesh:ro", &contracts "contracts:/contracts:ro", "gateway-secrets:/secrets:ro"]
  orchestrator:
    <<: *service
    command: [run, orchestrator]
    volumes: [*settings, *contracts, "orchestrator-secrets:/secrets:ro", "bank:/bank"]
  signer:
    <<: *service
    command: [run, signer]
    volumes: [*settings, *contracts, "signer-secrets:/secrets:ro"]
  sender:
    <<: *service
    command: [run, sender]
    volumes: [*settings, *contracts, "sender-secrets:/secrets:ro"]
  pending-watcher:
    <<: *service
    command: [run, pending-watcher]
    volumes: [*settings, *contracts, "pending-watcher-secrets:/secrets:ro"]
  replacer:
    <<: *service
    command: [run, replacer]
    volumes: [*settings, *contracts, "replacer-secrets:/secrets:ro"]
  relayer:
    <<: *service
    command: [run, relayer]
    volumes: [*settings, *contracts, "relayer-secrets:/secrets:ro"]

  bank:
    <<: *txmesh
    command: [bank, simulate]
    restart: unless-stopped
    volumes: [*settings, *contracts, "bank:/bank", "bank-secrets:/secrets:ro"]
    depends_on:
      bootstrap: {condition: service_completed_successfully}
  # The operator's commands: docker compose run --rm txmesh doctor
  txmesh:
    <<: *txmesh
    profiles: [tools]
    read_only: false
    volumes: [*settings, *contracts, "operator-secrets:/secrets:ro", "bank:/bank:ro"]
  # The nats CLI, and the first API key: docker compose exec nats nats stream report
  nats:
    image: natsio/nats-box:0.19.2
    entrypoint: [sleep, "2147483647"]
    init: true
    environment:
      NATS_URL: nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
      NATS_CONTEXT: /secrets/context.json
    volumes: ["cli-secrets:/secrets:ro"]
    depends_on:
      bootstrap: {condition: service_completed_successfully}

  # It runs first, so it builds the image for all.
  secrets:
    <<: *txmesh
    build: {context: ., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [bootstrap, secrets, --volumes, /volumes, "nats-1:6222", "nats-2:6222", "nats-3:6222"]
    volumes:
      - bootstrap-secrets:/volumes/bootstrap
      - cli-secrets:/volumes/cli
      - nats-secrets:/volumes/nats
      - redis-secrets:/volumes/redis
      - postgres-secrets:/volumes/postgres
      - operator-secrets:/volumes/operator
      - gateway-secrets:/volumes/gateway
      - orchestrator-secrets:/volumes/orchestrator
      - signer-secrets:/volumes/signer
      - sender-secrets:/volumes/sender
      - pending-watcher-secrets:/volumes/pending-watcher
      - replacer-secrets:/volumes/replacer
      - relayer-secrets:/volumes/relayer
  # It gives Vault the plugin that the image has.
  plugin:
    <<: *txmesh
    entrypoint: [sh, -c, 'cp -f "$$(command -v txmesh-vault-plugin)" /plugins/new && mv -f /plugins/new /plugins/txmesh-vault-plugin']
    volumes: ["plugins:/plugins"]
    depends_on:
      secrets: {condition: service_completed_successfully}
  # It runs at every "up", and unseals Vault.
  bootstrap:
    <<: *txmesh
    command: [bootstrap, stack, --volumes, /volumes, --policies, /etc/policies, --plugin, /plugins/txmesh-vault-plugin]
    volumes:
      - *settings
      - *contracts
      - ./deploy/vault/policies:/etc/policies:ro
      - plugins:/plugins:ro
      - operator-secrets:/secrets:ro
      - bootstrap-secrets:/volumes/bootstrap
      - cli-secrets:/volumes/cli
      - contracts:/volumes/contracts
    depends_on:
      nats-1: {condition: service_healthy}
      nats-2: {condition: service_healthy}
      nats-3: {condition: service_healthy}
      redis: {condition: service_healthy}
      postgres: {condition: service_healthy}
      vault: {condition: service_healthy}
      alpha: {condition: service_healthy}
      beta: {condition: service_healthy}

  nats-1:
    <<: *nats
    command: [--name, nats-1]
    volumes: ["./deploy/nats:/etc/nats:ro", "nats-secrets:/secrets:ro", "nats-1:/data"]
  nats-2:
    <<: *nats
    command: [--name, nats-2]
    volumes: ["./deploy/nats:/etc/nats:ro", "nats-secrets:/secrets:ro", "nats-2:/data"]
  nats-3:
    <<: *nats
    command: [--name, nats-3]
    volumes: ["./deploy/nats:/etc/nats:ro", "nats-secrets:/secrets:ro", "nats-3:/data"]
  # It has no volume, since nothing in it is the truth.
  redis:
    image: redis:8.8.0-alpine
    user: redis
    entrypoint: [redis-server, /secrets/password.conf, --bind, 0.0.0.0, --port, "6379", --save, ""]
    restart: unless-stopped
    expose: ["6379"]
    volumes: ["redis-secrets:/secrets:ro"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q NOAUTH"]
      <<: *probe
  postgres:
    image: postgres:18.6-alpine
    user: postgres
    entrypoint: [sh, /etc/postgres/start.sh]
    restart: unless-stopped
    expose: ["5432"]
    volumes: ["./deploy/postgres:/etc/postgres:ro", "postgres-secrets:/secrets:ro", "postgres:/var/lib/postgresql"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, reader, -d, txmesh]
      <<: *probe
  vault:
    image: hashicorp/vault:2.0.1
    user: vault
    # The image's binary asks for this capability, and does not start without it.
    cap_add: [IPC_LOCK]
    entrypoint: [vault, server, -config, /etc/vault/vault.hcl]
    restart: unless-stopped
    expose: ["8200", "8201"]
    volumes: ["./deploy/vault:/etc/vault:ro", "vault:/vault/file", "plugins:/plugins:ro"]
    depends_on:
      plugin: {condition: service_completed_successfully}
    healthcheck:
      # 2 means sealed, which the bootstrap mends.
      test: [CMD-SHELL, "vault status -address http://127.0.0.1:8200; case $$? in 0|2) ;; *) exit 1 ;; esac"]
      <<: *probe
  alpha:
    <<: *anvil
    command: [--chain-id, "31337"]
    ports: ["127.0.0.1:8545:8545"]
    volumes: ["alpha:/home/foundry"]
  beta:
    <<: *anvil
    command: [--chain-id, "31338"]
    ports: ["127.0.0.1:8546:8545"]
    volumes: ["beta:/home/foundry"]

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      <<: *probe
  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/txmesh.json
    volumes: ["./deploy/grafana:/etc/grafana/provisioning:ro", "grafana:/var/lib/grafana"]
    depends_on:
      prometheus: {condition: service_healthy}

volumes:
  nats-1:
  nats-2:
  nats-3:
  postgres:
  vault:
  plugins:
  alpha:
  beta:
  contracts:
  bank:
  bank-secrets:
  prometheus:
  grafana:
  bootstrap-secrets:
  cli-secrets:
  nats-secrets:
  redis-secrets:
  postgres-secrets:
  operator-secrets:
  gateway-secrets:
  orchestrator-secrets:
  signer-secrets:
  sender-secrets:
  pending-watcher-secrets:
  replacer-secrets:
  relayer-secrets:
