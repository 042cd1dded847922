version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, durationcheck, errorlint, exhaustive, forbidigo, gocritic, lll, misspell, nilnesserr, noctx, nolintlint, revive, unconvert, usestdlibvars]
  # go vet runs by itself.
  disable: [govet]
  settings:
    lll:
      line-length: 120
      tab-width: 1
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(types\.(Must)?Sign\w*(Tx|Code)|(crypto|ecdsa|secp256k1)\.Sign\w*|bind\.New\w*Transactor\w*|keystore\.NewKeyStore|.*\.SignDigests?)$
          msg: only the signer signs, and only through its policy
    gocritic:
      # Tables of inputs have such keys on purpose.
      disabled-checks: [mapKey]
    misspell:
      # "spelt" and "cancelled" are meant.
      mode: restricted
    depguard:
      rules:
        # Imports go one way. An area may import itself and the areas above it here, and only tests import testing.
        area-core:
          files: ["**/internal/core/**", "!$test"]
          list-mode: lax
          allow: [&core github.com/txmesh/txmesh/internal/core]
          deny: &one-way [{ pkg: github.com/txmesh/txmesh/internal, desc: an area imports only those above it }]
        area-config:
          files: ["**/internal/config/**", "!$test"]
          list-mode: lax
          allow: [*core, &config github.com/txmesh/txmesh/internal/config]
          deny: *one-way
        area-state:
          files: ["**/internal/state/**", "!$test"]
          list-mode: lax
          allow: [*core, *config, &state github.com/txmesh/txmesh/internal/state]
          deny: *one-way
        area-custody:
          files: ["**/internal/custody/**", "!$test"]
          list-mode: lax
          allow: [*core, *config, *state, &custody github.com/txmesh/txmesh/internal/custody]
          deny: *one-way
        area-evm:
          files: ["**/internal/evm/**", "!$test"]
          list-mode: lax
          allow: [*core, *config, *state, *custody, &evm github.com/txmesh/txmesh/internal/evm]
          deny: *one-way
        area-ledger:
          files: ["**/internal/ledger/**", "!$test"]
          list-mode: lax
          allow: [*core, *config, *state, &ledger github.com/txmesh/txmesh/internal/ledger]
          deny: *one-way
        area-bank:
          files: ["**/internal/bank/**", "!$test"]
          list-mode: lax
          allow: [*core, *config, *state, *custody, *evm, *ledger, &bank github.com/txmesh/txmesh/internal/bank]
          deny: *one-way
        area-api:
          files: ["**/internal/api/**", "!$test"]
          list-mode: lax
          allow: [*core, *config, *state, *custody, *evm, *ledger, *bank, &api github.com/txmesh/txmesh/internal/api]
          deny: *one-way
        area-relay:
          files: ["**/internal/relay/**", "!$test"]
          list-mode: lax
          allow: [*core, *config, *state, *custody, *evm, *ledger, *bank, *api, &relay github.com/txmesh/txmesh/internal/relay]
          deny: *one-way
        area-ops:
          files: ["**/internal/ops/**", "!$test"]
          list-mode: lax
          allow: [*core, *config, *state, *custody, *evm, *ledger, *bank, *api, *relay, &ops github.com/txmesh/txmesh/internal/ops]
          deny: *one-way
        area-mesh:
          files: ["**/internal/mesh/**", "!$test"]
          list-mode: lax
          allow: [*core, *config, *state, *custody, *evm, *ledger, *bank, *api, *relay, *ops, &mesh github.com/txmesh/txmesh/internal/mesh]
          deny: *one-way
        area-dev:
          files: ["**/internal/dev/**", "!$test"]
          list-mode: lax
          allow: [*core, *config, *state, *custody, *evm, *ledger, *bank, *api, *relay, *ops, *mesh, &dev github.com/txmesh/txmesh/internal/dev]
          deny: *one-way
        area-cli:
          files: ["**/internal/cli/**", "!$test"]
          list-mode: lax
          allow: [*core, *config, *state, *custody, *evm, *ledger, *bank, *api, *relay, *ops, *mesh, *dev, &cli github.com/txmesh/txmesh/internal/cli]
          deny: *one-way
        services:
          files: ["**/services/**", "!$test"]
          list-mode: lax
          allow: [*core, *config, *state, *custody, *evm, *ledger, *bank, *api, *relay]
          deny: *one-way
        only-the-mesh-runs-services:
          files: ["**/internal/**", "!**/internal/mesh/**", "!$test"]
          deny:
            - { pkg: github.com/txmesh/txmesh/services, desc: the mesh wires the services together }
        services-do-not-import-each-other:
          files: ["**/services/**", "!$test"]
          deny:
            - pkg: github.com/txmesh/txmesh/services
              desc: services talk only through JetStream
        only-the-signer-holds-keys:
          files: ["**/services/**", "!**/services/signer/**"]
          list-mode: lax
          # The marks hold counts and revocations, and no key.
          allow: [github.com/txmesh/txmesh/internal/custody/marks]
          deny:
            - pkg: github.com/txmesh/txmesh/internal/custody
              desc: only the signer may unwrap a key
        recovery-holds-no-key:
          files: ["**/internal/ops/recovery/**"]
          deny:
            - { pkg: github.com/txmesh/txmesh/internal/custody, desc: the signer signs its fences }
            - { pkg: crypto/ecdsa, desc: the signer signs its fences }
        the-signer-reaches-no-node:
          files: ["**/services/signer/**"]
          deny:
            - pkg: github.com/txmesh/txmesh/internal/evm
              desc: the record carries what the signer must know of the chain
            - pkg: github.com/txmesh/txmesh/internal/ledger
              desc: the record carries what the signer must know of the ledger
        decisions-are-pure:
          files: ["**/internal/core/**", "!$test"]
          deny:
            - { pkg: context, desc: nothing here waits }
            - { pkg: net, desc: nothing here reaches the network }
            - { pkg: os, desc: nothing here reaches the disk }
            - { pkg: github.com/nats-io, desc: nothing here reaches NATS }
        the-client-is-light:
          files: ["**/client/*.go"]
          deny:
            - { pkg: github.com/ethereum/go-ethereum, desc: a program that pays needs no node's code }
            - { pkg: github.com/nats-io, desc: the client knows only the API }
            - { pkg: github.com/txmesh/txmesh/internal, desc: the client knows only the API }
        the-auditor-stands-apart:
          files: ["**/internal/testing/audit/**", "!$test"]
          deny:
            - pkg: github.com/txmesh/txmesh/internal
              desc: the auditor shares no code with what it judges
  exclusions:
    presets: [std-error-handling]
    rules:
      # A row of a test's data, or a pinned text, stays on its line.
      - { linters: [lll], path: '_test\.go$', source: '^\s*(const .*)?[`"{]' }
      # Tests sign as clients and strangers do, and a development chain's node signs for its faucet.
      - { linters: [forbidigo], path: '(services/signer/(sign|ledger_keys)\.go|internal/custody/keys/p256\.go|internal/custody/keys/sign\.go|internal/custody/keys/custody\.go|vaultplugin/sign\.go|internal/dev/devchain/devchain\.go|_test\.go)$' }
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
