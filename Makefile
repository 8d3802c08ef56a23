# docs/development.md describes each target.
.PHONY: help up down env test test-unit test-newest test-alerts test-e2e lint lint-scripts generate lock bench soak venv sandbox
.NOTPARALLEL:
SHELL := bash

BIN := .venv/bin
WITH_SANDBOX := assignments=$$(sandbox/stack.sh env) && eval "$$assignments" &&
WORKERS ?= 3
ROUNDS ?= 10

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 20

up: ## start the local cluster and deploy the local stack (CONTEXT=name: use your own cluster)
	@sandbox/stack.sh up

down: ## destroy the stack and stop the local cluster
	@sandbox/stack.sh down

env: ## for your shell: eval "$(make -s env)"
	@sandbox/stack.sh env

test: lint lint-scripts test-unit test-alerts test-e2e ## everything that CI runs

lint: venv ## style, types and layering
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

lint-scripts: ## shell scripts and workflows
	sandbox/lint-scripts.sh

test-unit: venv ## needs no cluster and no root
	$(BIN)/pytest -q tests/unit -n 2 -m 'not soak'

test-newest: ## the unit tests on the newest Python
	@python=$$(sandbox/python.sh newest)/bin/python && home=$$(mktemp -d) && trap 'rm -rf "$$home"' EXIT && \
		$$python -m venv --system-site-packages "$$home" && \
		"$$home/bin/pip" install --quiet --no-deps --no-build-isolation --editable . && \
		"$$home/bin/python" -m pytest -q tests/unit -n 2 -m 'not soak' $(ARGS)

test-alerts: ## the Prometheus alert rules, with promtool
	sandbox/test-alerts.sh

test-e2e: sandbox ## the real Pulumi CLI, Kubernetes, Kueue and Dask
	@$(WITH_SANDBOX) pytest tests/e2e -m 'not serial and not soak' -n $(WORKERS) --dist loadfile --durations 10
	@$(WITH_SANDBOX) pytest tests/e2e -m 'serial and not soak' --durations 10

soak: sandbox test-newest ## the slow tests, and the property and fault tests for longer and with new seeds (ROUNDS=10)
	$(BIN)/pytest -q tests/unit -n 2 -m soak
	@# Building it would use up the time of the first test that has a second node.
	@sandbox/go-tools.sh kube-router >/dev/null
	@$(WITH_SANDBOX) pytest tests/e2e -m 'soak and not serial' -n $(WORKERS) --dist loadfile
	@$(WITH_SANDBOX) pytest tests/e2e -m 'soak and serial'
	SOAK_ROUNDS=$(ROUNDS) $(BIN)/pytest -q -n 2 $$(grep -rlE 'SOAK_ROUNDS|tests.seeds' tests/unit --include='test_*.py')
	@$(WITH_SANDBOX) SOAK_ROUNDS=$(ROUNDS) pytest tests/e2e/faults tests/e2e/operator/test_pipelines.py -m 'not soak'

bench: sandbox ## measure against dask-kubernetes, KubeRay and plain Kubernetes (ARGS=--help)
	@$(WITH_SANDBOX) python -m benchmarks $(ARGS)

generate: venv ## rewrite the CRDs, schemas, types and reference pages from the models
	$(BIN)/python -m codegen

lock: venv ## rewrite the requirements files (ARGS=--upgrade)
	sandbox/lock.sh $(ARGS)

venv:
	@sandbox/python.sh project >/dev/null

sandbox:
	@sandbox/stack.sh prepare-tests
