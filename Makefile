PYTHON ?= python3
BIN := .venv/bin
STUBS := worker_sdk/evalplane/v1
TYPESCRIPT := examples/typescript_worker

.PHONY: help demo test check format generate bench robustness constraints typescript-worker breaking \
	stored-database

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-18s %s\n", $$1, $$2 }' Makefile

demo: .venv/installed ## See a good change go live and a bad one rejected
	@$(BIN)/evalplane demo

test: .venv/installed ## Run the tests, on SQLite and on PostgreSQL if it is installed
	$(BIN)/pytest --numprocesses 2 $(ARGS)

check: .venv/installed .venv-protoc/installed breaking ## Check style, types, imports, protos and stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/buf format --diff --exit-code
	@fresh=$$(mktemp -d) && trap 'rm -r $$fresh' EXIT && $(call protoc,$$fresh) && \
	diff -r -x __pycache__ -x __init__.py $$fresh/evalplane/v1 $(STUBS) || \
	{ echo "The stubs are out of date: run make generate"; exit 1; }

breaking: .venv/installed ## Check that the protos still suit clients of the latest release
	@release=$$(git tag --list 'v[0-9]*' --merged HEAD --sort=-version:refname | head -n 1); \
	if [ -n "$$release" ]; then $(BIN)/buf breaking --against ".git#tag=$$release"; \
	else echo "Nothing is released (no tag such as v1.0.0), so the protos were not compared."; fi

format: .venv/installed ## Format the code and the protos
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/buf format --write

generate: .venv-protoc/installed ## Generate the stubs from the protos
	rm -f $(STUBS)/*_pb2*
	$(call protoc,worker_sdk)

typescript-worker: $(TYPESCRIPT)/dist/worker.js ## Build the TypeScript worker, with Node

bench: .venv/installed .venv-pgqueuer/installed .venv-inspect/installed ## Measure speed against peers
	$(BIN)/python -m benchmarks $(ARGS)

robustness: .venv/installed typescript-worker ## Check the lease promises under 1,000 faults
	GRPC_VERBOSITY=error $(BIN)/python -m tests.robustness $(ARGS)

stored-database: .venv/installed ## Store a database of this release, for later ones to migrate
	$(BIN)/python -m tests.server.releases.store

constraints: .venv/installed ## Pin the versions that are installed now
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[server,dev]'
	@touch $@

# An older generator, so that apps on protobuf 5.29 can import the stubs.
.venv-protoc/installed:
	$(PYTHON) -m venv .venv-protoc
	.venv-protoc/bin/pip install --quiet grpcio-tools==1.71.2 mypy-protobuf==3.6.0
	@touch $@

.venv-pgqueuer/installed:
	$(PYTHON) -m venv .venv-pgqueuer
	.venv-pgqueuer/bin/pip install --quiet 'pgqueuer[asyncpg]==1.6.0' uvloop
	@touch $@

.venv-inspect/installed:
	$(PYTHON) -m venv .venv-inspect
	.venv-inspect/bin/pip install --quiet inspect_ai==0.3.299
	@touch $@

$(TYPESCRIPT)/node_modules/installed: $(TYPESCRIPT)/package-lock.json
	cd $(TYPESCRIPT) && npm ci --ignore-scripts --no-audit --no-fund
	@touch $@

$(TYPESCRIPT)/dist/worker.js: $(TYPESCRIPT)/node_modules/installed buf.gen.yaml \
		$(wildcard $(TYPESCRIPT)/src/*.ts protos/evalplane/v1/*.proto)
	cd $(TYPESCRIPT) && npm run --silent generate && npm run --silent build

protoc = PATH="$(CURDIR)/.venv-protoc/bin:$$PATH" python -m grpc_tools.protoc --proto_path=protos \
	--python_out=$(1) --grpc_python_out=$(1) --mypy_out=quiet:$(1) --mypy_grpc_out=quiet:$(1) \
	protos/evalplane/v1/*.proto
