openapiOptions:
  file:
    - file: txmesh/v1/service.proto
      option:
        info:
          title: txmesh
          description: Gets transactions onto EVM chains exactly once.
          version: v1
        securityDefinitions:
          security:
            ApiKey:
              type: TYPE_API_KEY
              in: IN_HEADER
              name: Authorization
              description: "`Bearer API_KEY`"
        security:
          - securityRequirement:
              ApiKey: {}
