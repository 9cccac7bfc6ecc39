PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-heavy lint bench

# The example file through the command line, then through worker processes in Python.
demo: .venv/has-cli
	$(BIN)/aggregators evaluate binary examples/predictions.csv --y-true label --y-pred score --interval 0.95
	$(BIN)/python examples/workers.py

# The engine adapters' modules import their engines, so their examples run with the heavy tests.
test: .venv/has-test
	$(BIN)/pytest -q -n 2 --ignore tests/heavy --ignore aggregators/engines

# Needs Java 17, redis-server and chromium on the PATH.
test-heavy: .venv/has-test-heavy
	$(BIN)/pytest -q --durations 5 tests/heavy aggregators/engines

lint: .venv/has-test-heavy
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# `make bench ONLY="offline sketch"` runs some of the benchmarks.
bench: .venv/has-peers
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-peers: benchmarks/requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -r $< -e ".[cli,spark]"
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
