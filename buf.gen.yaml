# Stubs for the TypeScript worker: `make typescript-worker`. For another language, put its plugins
# here. The Python stubs come from `make generate`.
version: v2
clean: true
inputs:
  - directory: protos
    paths:
      - protos/evalplane/v1/leases.proto
plugins:
  - local: examples/typescript_worker/node_modules/.bin/protoc-gen-ts_proto
    out: examples/typescript_worker/src/generated
    include_imports: true
    opt:
      - outputServices=grpc-js
      - outputJsonMethods=false
      - importSuffix=.js
      - esModuleInterop=true
