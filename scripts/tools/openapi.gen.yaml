# What OpenAPI 3 is converted from. Unlike the published Swagger file, it has the events and marks optional fields.
version: v2
plugins:
  - local: protoc-gen-openapiv2
    out: .
    strategy: all
    exclude_types: [txmesh.record.v1]
    opt:
      - grpc_api_configuration=proto/txmesh/v1/http.yaml
      - openapi_configuration=proto/txmesh/v1/openapi.yaml
      - json_names_for_fields=false
      - allow_merge=true
      - merge_file_name=txmesh
      - generate_unbound_methods=true
      - proto3_optional_nullable=true
