version: v2
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=github.com/txmesh/txmesh
  - local: protoc-gen-go-grpc
    out: .
    opt: module=github.com/txmesh/txmesh
  - local: protoc-gen-grpc-gateway
    strategy: all
    out: .
    opt: [module=github.com/txmesh/txmesh, grpc_api_configuration=proto/txmesh/v1/http.yaml]
  - local: protoc-gen-openapiv2
    out: proto/txmesh/v1
    strategy: all
    exclude_types: [txmesh.record.v1]
    opt:
      - grpc_api_configuration=proto/txmesh/v1/http.yaml
      - openapi_configuration=proto/txmesh/v1/openapi.yaml
      - json_names_for_fields=false
      - allow_merge=true
      - merge_file_name=txmesh
