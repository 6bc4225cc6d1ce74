version: v2
modules:
  - path: protos
lint:
  use:
    - STANDARD
  # The lease stream carries frames, which are neither requests nor responses.
  ignore_only:
    RPC_REQUEST_STANDARD_NAME:
      - protos/evalplane/v1/leases.proto
    RPC_RESPONSE_STANDARD_NAME:
      - protos/evalplane/v1/leases.proto
breaking:
  use:
    - FILE
