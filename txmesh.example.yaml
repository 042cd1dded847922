# Copy this to txmesh.yaml, and start it with: txmesh run all
# As it stands it serves a local anvil from one machine. docs/reference/configuration.md has every setting.
# A variable overrides a key (TXMESH_KEYSTORE_PASSWORD), and --set overrides both (--set api.listen=:9000).

# Holds the embedded NATS, its archive and the key files. The keys are nowhere else, so run: txmesh backup FILE
data-dir: txmesh-data

api:
  listen: 127.0.0.1:8080

# Without these three, the mesh embeds NATS, runs the nonce scripts itself and keeps keys in files, under the
# password in TXMESH_KEYSTORE_PASSWORD. Services in separate processes need nats.
#nats:
#  url: nats://127.0.0.1:4222     # The server needs sync_interval: always.
#  replicas: 1                    # 3 on a cluster.
#archive:                         # With nats and without this, every record stays in NATS.
#  url: postgres://txmesh@127.0.0.1:5432/txmesh
#redis:
#  url: redis://127.0.0.1:6379
#vault:
#  address: http://127.0.0.1:8200 # Give TXMESH_VAULT_TOKEN to the signer alone.

chains:
  local:
    id: 31337
    # In order of preference. A dead one fails over to its own region first.
    endpoints:
      - url: http://127.0.0.1:8545
        name: anvil
        region: here
    # finalized, safe, or a count of blocks. 1 suits only a chain that never reorgs.
    finality: 1
    max-fee: 500 gwei
    replace-after-blocks: 80
    # Many public nodes keep only 16 transactions of one account.
    max-in-flight: 64
    # Files with the ABIs whose events and errors are decoded.
    abis: []
    # txmesh token deploy prints an address. Any other ERC-20 works if its functions are named.
    #tokens:
    #  USDX:
    #    address: "0x5FbDB2315678afecb367f032d93F642f64180aa3"
    #    functions: {mint: mint, burn-from: burnFrom, transfer: transfer, transfer-from: transferFrom}

# docs/guides/bank.md explains this. Set dollars: true on each token that stands for dollars.
#bank:
#  routing-number: "991000012"
#  company-id: "1000000001"
#  company-name: Example Inc
#  cutoffs: ["10:00", "16:00"]
#  outbox: bank/outbox
#  inbox: bank/inbox
#  acknowledged-by: pickup
#  ignored-files: ["*.pdf"]

# docs/guides/relayer.md explains these.
#relayer:
#  sources:
#    local:
#      protocol: erc7786
#      messenger: "0xe7f1725E7734CE288F8367e1Bb143E90bb3F0512"
#      allowed-origin-sender-addresses: []   # Empty means all, and the mesh pays for their deliveries.
#      destinations:
#        local: {messenger: "0xe7f1725E7734CE288F8367e1Bb143E90bb3F0512"}
