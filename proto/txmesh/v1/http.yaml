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
    - selector: txmesh.v1.MeshService.ExportTransactions
      get: /v1/transactions:export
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
    - selector: txmesh.v1.ApprovalService.ListApprovals
      get: /v1/approvals
    - selector: txmesh.v1.ApprovalService.ApproveTransaction
      post: /v1/transactions/{id}:approve
      body: "*"
    - selector: txmesh.v1.ApprovalService.RejectTransaction
      post: /v1/transactions/{id}:reject
      body: "*"
    - selector: txmesh.v1.MeshService.GetBalances
      get: /v1/chains/{chain}/accounts/{address}/balances
    - selector: txmesh.v1.MeshService.ListAlerts
      get: /v1/alerts
    - selector: txmesh.v1.RelayerService.ListRelayers
      get: /v1/relayers
    - selector: txmesh.v1.RelayerService.BackfillBlocks
      post: /v1/relayers:backfill
      body: "*"
    - selector: txmesh.v1.RelayerService.RewindRelayer
      post: /v1/relayers:rewind
      body: "*"
    - selector: txmesh.v1.RelayerService.GetMessage
      get: /v1/messages/{id}
    - selector: txmesh.v1.RelayerService.ListMessages
      get: /v1/messages
    - selector: txmesh.v1.RelayerService.RelayMessage
      post: /v1/messages:relay
      body: "*"
    - selector: txmesh.v1.RelayerService.RetryMessage
      post: /v1/messages/{id}:retry
      body: "*"
    - selector: txmesh.v1.InspectService.GetMesh
      get: /v1/mesh
    - selector: txmesh.v1.InspectService.GetToken
      get: /v1/chains/{chain}/tokens/{token}
    - selector: txmesh.v1.InspectService.DryRunTransaction
      post: /v1/transactions:dry-run
      body: "*"
    - selector: txmesh.v1.InspectService.BatchGetTransactions
      post: /v1/transactions:batch-get
      body: "*"
    - selector: txmesh.v1.InspectService.ListLanes
      get: /v1/lanes
    - selector: txmesh.v1.BankService.CreateBankAccount
      post: /v1/bank-accounts
      body: "*"
    - selector: txmesh.v1.BankService.GetBankAccount
      get: /v1/bank-accounts/{id}
    - selector: txmesh.v1.BankService.ListBankAccounts
      get: /v1/bank-accounts
    - selector: txmesh.v1.BankService.CloseBankAccount
      post: /v1/bank-accounts/{id}:close
      body: "*"
    - selector: txmesh.v1.BankService.ReopenBankAccount
      post: /v1/bank-accounts/{id}:reopen
      body: "*"
    - selector: txmesh.v1.BankService.DeleteBankAccount
      delete: /v1/bank-accounts/{id}
    - selector: txmesh.v1.BankService.GetReturnRates
      get: /v1/bank-return-rates
    - selector: txmesh.v1.BankService.ListBankFiles
      get: /v1/bank-files
    - selector: txmesh.v1.ConsoleService.GetOverview
      get: /v1/overview
    - selector: txmesh.v1.ConsoleService.SearchTransactions
      get: /v1/transactions:search
    - selector: txmesh.v1.ConsoleService.ListExplorers
      get: /v1/explorers
    - selector: txmesh.v1.ConsoleService.ListDeadLetters
      get: /v1/dead-letters
    - selector: txmesh.v1.ConsoleService.RedriveDeadLetter
      post: /v1/dead-letters/{sequence}:redrive
      body: "*"
    - selector: txmesh.v1.DepositService.GetDeposit
      get: /v1/deposits/{id}
    - selector: txmesh.v1.DepositService.ListDeposits
      get: /v1/deposits
