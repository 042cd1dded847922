version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # Methods answer with the resource itself, so that REST clients get a Transaction with no wrapper.
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_RESPONSE_STANDARD_NAME]
breaking:
  use: [WIRE_JSON]
