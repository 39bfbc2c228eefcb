# Needs only Python 3.11 or later and make. Node comes as a Python package, into the environment.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
WITH_NODE := PATH="$(BIN):$$PATH"
INSTALL := "$(BIN)/uv" pip install --quiet --compile-bytecode
VIEWS := $(shell find extension/src extension/style -type f) extension/package-lock.json labgraph/widgets/graph.css

.PHONY: lab test test-full lint benchmarks gpu-check lock

lab: .venv/installed
	"$(BIN)/jupyter" lab --allow-root --LabApp.default_url=/lab/tree/examples/01-first-model.ipynb $(LAB_OPTIONS)

test: lint
	"$(BIN)/pytest"

test-full: lint
	"$(BIN)/pytest" -m ""

lint: .venv/installed
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/lint-imports"
	"$(BIN)/mypy"
	cd extension && $(WITH_NODE) npm run --silent check

benchmarks: .venv-peers/installed
	.venv-peers/bin/python -m compileall -q labgraph benchmarks
	.venv-peers/bin/python -m benchmarks $(BENCHMARK_OPTIONS)

# Installs nothing, so that it runs with no network. docs/gpu.md says what GPU_PYTHON must have.
GPU_PYTHON ?= $(BIN)/python
gpu-check:
	"$(GPU_PYTHON)" -m tests.cuda.gpu_check $(GPU_CHECK_OPTIONS)

lock: .venv/pyvenv.cfg
	"$(BIN)/uv" pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command "make lock" \
		pyproject.toml --group dev --output-file requirements-dev.lock

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check uv

.venv/installed: .venv/pyvenv.cfg pyproject.toml requirements-dev.lock $(VIEWS)
	$(INSTALL) --python .venv --requirements requirements-dev.lock
	$(INSTALL) --python .venv --no-deps --reinstall --editable .
	"$(BIN)/python" -m compileall -q labgraph
	touch $@

# The peers pin their own versions of llvmlite and NumPy, so they get an environment of their own.
.venv-peers/installed: .venv/pyvenv.cfg pyproject.toml
	"$(BIN)/uv" venv --quiet --allow-existing --python .venv .venv-peers
	$(INSTALL) --python .venv-peers --requirements pyproject.toml --group peers
	touch $@

.DELETE_ON_ERROR:
