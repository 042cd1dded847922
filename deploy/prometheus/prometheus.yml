global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  # A service's name resolves to each of its replicas.
  - job_name: txmesh
    dns_sd_configs:
      - names: [gateway, orchestrator, signer, sender, pending-watcher, replacer, relayer]
        type: A
        port: 9100
        refresh_interval: 10s
