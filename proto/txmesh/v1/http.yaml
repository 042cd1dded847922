type: google.api.Service
config_version: 3
http:
  rules:
    - selector: txmesh.v1.MeshService.SubmitTransaction
      post: /v1/transactions
      body: "*"
    - selector: txmesh.v1.MeshService.BatchSubmitTransactions
      post: /v1/transactions:batch
      body: "*"
    - selector: txmesh.v1.MeshService.GetTransaction
      get: /v1/transactions/{id}
      additional_bindings:
        - get: /v1/transactions:lookup
    - selector: txmesh.v1.MeshService.ListTransactions
      get: /v1/transactions
    - selector: txmesh.v1.MeshService.WatchTransactions
      get: /v1/transactions/{id}:watch
      additional_bindings:
        - get: /v1/transactions:watch
    - selector: txmesh.v1.MeshService.CancelTransaction
      post: /v1/transactions/{id}:cancel
      body: "*"
    - selector: txmesh.v1.MeshService.SpeedUpTransaction
      post: /v1/transactions/{id}:speed-up
      body: "*"
    - selector: txmesh.v1.MeshService.GetBalances
      get: /v1/chains/{chain}/accounts/{address}/balances
    - selector: txmesh.v1.MeshService.ListAlerts
      get: /v1/alerts
