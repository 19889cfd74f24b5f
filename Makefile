PYTHON ?= python3
BIN := .venv/bin
UV := $(shell command -v uv 2>/dev/null || echo .uv/bin/uv)

.PHONY: demo setup test test-all check bench lock

demo: setup
	$(BIN)/harness up --demo $(ARGS)

setup: .venv/.ready

test: setup
	$(BIN)/pytest -n 3 -m "not slow" $(ARGS)

test-all: setup
	$(BIN)/pytest -n 3 $(ARGS)

check: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers bring many packages, so they get environments of their own.
bench: benchmarks/.venv/.ready benchmarks/.litellm/.ready
	benchmarks/.venv/bin/python -m benchmarks $(ARGS)

# Versions and hashes only, so the lock files work with any package index.
COMPILE = $(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--no-header --no-annotate
lock: | $(UV)
	$(COMPILE) pyproject.toml --all-extras --group dev --output-file requirements.lock
	$(COMPILE) pyproject.toml --group peers --output-file benchmarks/requirements.lock
	$(COMPILE) --group litellm --output-file benchmarks/litellm.lock

.venv/.ready: requirements.lock
benchmarks/.venv/.ready: benchmarks/requirements.lock
.venv/.ready benchmarks/.venv/.ready: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(@D)
	$(UV) pip sync --quiet --compile-bytecode --python $(@D)/bin/python $(filter %.lock,$^)
	$(UV) pip install --quiet --python $(@D)/bin/python --no-deps --editable .
	@touch $@

benchmarks/.litellm/.ready: benchmarks/litellm.lock | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(@D)
	$(UV) pip sync --quiet --compile-bytecode --python $(@D)/bin/python $<
	@touch $@

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv
