SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.PHONY: help demo build dist modules test lint test-install test-oldest-envoy bench bench-adaptive fuzz soak screenshots configs

export PATH := $(CURDIR)/.tools/bin:$(PATH)
export CARGO_TARGET_DIR := $(CURDIR)/target

# The modules are built once, here, and not again by each run of admin-api/build.rs.
WASM := wasm32-unknown-unknown
export PENSTOCK_FILTER := $(CARGO_TARGET_DIR)/$(WASM)/filter/penstock_filter.wasm
export PENSTOCK_DASHBOARD := $(CARGO_TARGET_DIR)/$(WASM)/dashboard/penstock_dashboard.wasm

# Every command for the host takes the same crates, so that they agree on their dependencies'
# features and build them once.
WASM_CRATES := penstock-filter penstock-floor penstock-dashboard
HOST := --locked --workspace $(addprefix --exclude ,$(WASM_CRATES))
CASES := 5000
SEED := $(shell echo $$RANDOM)
RELEASE := target/release/penstock

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 20

demo: build ## Run Envoy, the server and sample traffic, and print the dashboard's link
	@scripts/setup envoy
	@exec $(RELEASE) demo $(ARGS)

build: modules ## Build target/release/penstock
	cargo build --locked --release -p penstock

dist: build ## Pack the binary, the module, checksums and the licence into dist/
	scripts/dist $(RELEASE) dist

modules:
	@scripts/setup rust
	cargo build --locked --target $(WASM) --profile filter -p penstock-filter
	cargo build --locked --target $(WASM) --profile dashboard -p penstock-dashboard

test: lint ## Lint, and run every quick test. ARGS=NAME picks tests by name
	@scripts/setup tests
	cargo build $(HOST) --bins --tests
	cargo test --locked -p penstock-dashboard -- $(ARGS)
	cargo test $(HOST) --no-fail-fast -- $(ARGS)

lint: modules ## Check formatting, and run each language's linter and type checker
	@scripts/setup linters
	cargo fmt --all --check
	cargo clippy $(HOST) --all-targets -- -D warnings
	cargo clippy --locked --target $(WASM) $(addprefix -p ,$(WASM_CRATES)) -- -D warnings
	cargo clippy --locked -p penstock-dashboard --all-targets -- -D warnings
	shellcheck .ci/run scripts/*
	hadolint Dockerfile
	yamllint --strict --config-file .lint/yamllint.yaml compose.yaml envoy admin-api/src/demo
	scripts/lint-lua
	ruff check --no-cache envoy
	ruff format --no-cache --check envoy
	mypy --strict --untyped-calls-exclude locust --cache-dir target/mypy envoy/load/locustfile.py

test-install: dist ## Install from the last commit and from the archive, and run the demo of each
	@scripts/setup envoy
	cargo test $(HOST) --test e2e -- --ignored install::

test-oldest-envoy: modules ## Run the end-to-end tests on the oldest Envoy that Penstock supports
	@scripts/setup tests oldest-envoy
	cargo build $(HOST) --bins --tests
	ENVOY_BIN=$(CURDIR)/.tools/bin/oldest-envoy cargo test $(HOST) --test e2e -- $(ARGS)

bench: build ## Measure speed against the targets. ARGS=NAME picks sections
	@scripts/setup benchmarks
	cargo build --locked --target $(WASM) --profile filter -p penstock-floor
	PENSTOCK_BIN=$(RELEASE) cargo run --locked -p penstock-tests --example bench -- $(ARGS)

bench-adaptive: build ## Measure adaptive limits under overload, for about 15 minutes
	@scripts/setup benchmarks
	PENSTOCK_BIN=$(RELEASE) cargo run --locked -p penstock-tests --example bench-adaptive -- $(ARGS)

fuzz: ## Run the property tests of the engine and its parsers for longer, from a new seed
	PROPTEST_CASES=$(CASES) PROPTEST_RNG_SEED=$(SEED) cargo test --locked --profile quick -p penstock-engine

soak: build fuzz ## Run the long tests of faults and memory
	@scripts/setup tests
	PENSTOCK_BIN=$(RELEASE) cargo test --locked -p penstock-tests --test soak -- --no-capture $(ARGS)

screenshots: build ## Make the dashboard's pictures in docs/images again, from the demo
	@scripts/setup tests
	PENSTOCK_BIN=$(RELEASE) cargo run --locked -p penstock-tests --example screenshots

configs: modules ## Write the generated files of envoy/ again
	cargo build $(HOST) --bins --tests
	scripts/write-configs target/debug/penstock envoy
