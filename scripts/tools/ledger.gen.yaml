version: v2
managed:
  enabled: true
  disable:
    - path: google/api
  override:
    - { file_option: go_package, value: github.com/txmesh/txmesh/internal/core/ledgerpb }
plugins:
  - { local: protoc-gen-go, out: ., opt: module=github.com/txmesh/txmesh }
  - { local: protoc-gen-go-grpc, out: ., opt: module=github.com/txmesh/txmesh }
