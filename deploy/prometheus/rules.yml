# docs/guides/runbook.md has an entry for each.
groups:
  - name: txmesh
    rules:
      - alert: TxmeshServiceDown
        expr: |
          max by (service) (txmesh_ready) == 0
          or absent(txmesh_ready{service="gateway"})
          or absent(txmesh_ready{service="orchestrator"})
          or absent(txmesh_ready{service="signer"})
          or absent(txmesh_ready{service="sender"})
          or absent(txmesh_ready{service="pending-watcher"})
          or absent(txmesh_ready{service="replacer"})
          or absent(txmesh_ready{service="relayer"})
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No {{ $labels.service }} is ready."}
      - alert: TxmeshNeedsAPerson
        expr: max by (chain, kind) (txmesh_alerts_open{kind=~"DEEP_REORG|EFFECT_UNCONFIRMED|KEY_USED_ELSEWHERE|KEY_UNAVAILABLE|UNSEALED|ORACLE_DOWN|MARKS_UNAVAILABLE|SET_ASIDE|RECORD_TOO_LARGE|NO_FUNDS|TOKEN_WAIT|NO_PROOF|LEDGER_(STALLED|UNPROVEN)|RESTORED|DOUBTFUL|BANK_(STALLED|FILE_.*|INBOX|SHORTFALL)"}) > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.kind }} is open. {{ $labels.chain }}"}
      - alert: TxmeshAlertLasts
        expr: max by (chain, kind) (txmesh_alerts_open{kind!~"DEEP_REORG|EFFECT_UNCONFIRMED|KEY_USED_ELSEWHERE|KEY_UNAVAILABLE|UNSEALED|ORACLE_DOWN|MARKS_UNAVAILABLE|SET_ASIDE|RECORD_TOO_LARGE|NO_FUNDS|TOKEN_WAIT|NO_PROOF|LEDGER_(STALLED|UNPROVEN)|RESTORED|DOUBTFUL|BANK_(STALLED|FILE_.*|INBOX|SHORTFALL)"}) > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.kind }} has been open for ten minutes. {{ $labels.chain }}"}
      - alert: TxmeshQueueStalled
        expr: max by (chain, queue) (txmesh_queue_age_seconds) > 120
        for: 2m
        labels: {severity: page}
        annotations: {summary: "The {{ $labels.queue }} queue of {{ $labels.chain }} is not worked off."}
      - alert: TxmeshTransactionStuck
        expr: max by (chain, state) (txmesh_oldest_seconds{state=~"queued|signed|pending"}) > 1800
        for: 5m
        labels: {severity: page}
        annotations: {summary: "A transaction on {{ $labels.chain }} has been {{ $labels.state }} for half an hour."}
      - alert: TxmeshManyFail
        expr: sum by (chain) (increase(txmesh_transactions_total{state="failed"}[15m])) > 5 + 0.05 * sum by (chain) (increase(txmesh_transactions_total{state="succeeded"}[15m]))
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "More than one in twenty transactions on {{ $labels.chain }} fail."}
      - alert: TxmeshDeadLetters
        expr: max(txmesh_dead_letters) > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Messages could not be handled."}
      - alert: TxmeshRelayerLags
        expr: max by (chain, messenger, sender) (txmesh_relayer_lag_blocks) > 1000
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "The relayer is more than 1,000 blocks behind on {{ $labels.chain }}."}
