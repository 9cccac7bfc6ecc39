# For another Python, name an environment too: `make test PYTHON=python3.15 VENV=.venv-newest`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := 3.11

# The engine adapters' modules import their engines, so their examples run with the heavy tests.
LIGHT := --ignore tests/heavy --ignore aggregators/engines
# These need no engine, so their tests may be spread evenly over the cores.
SWEEPS := $(addprefix tests/heavy/test_,coverage.py display_everything.py online_sweeps.py)

.PHONY: demo test test-floors test-heavy lint bench

# The example file through the command line, then through worker processes in Python.
demo: $(VENV)/has-cli
	$(BIN)/aggregators evaluate binary examples/predictions.csv --y-true label --y-pred score --interval 0.95
	$(BIN)/python examples/workers.py

test: $(VENV)/has-test
	$(BIN)/pytest -q -n 2 $(LIGHT)

# The same tests on the oldest Python, and the lowest version of each dependency, that pyproject.toml admits.
test-floors: .venv-floors/has-test
	.venv-floors/bin/pytest -q -n 2 $(LIGHT)

# Needs Java 17, redis-server, prometheus and chromium on the PATH. A file's tests share its engine.
test-heavy: $(VENV)/has-test-heavy
	$(BIN)/pytest -q -n 2 --dist loadfile --durations 5 tests/heavy aggregators/engines $(SWEEPS:%=--ignore %)
	$(BIN)/pytest -q -n 2 --dist worksteal --durations 5 $(SWEEPS)

lint: $(VENV)/has-test-heavy
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

# `make bench ONLY="offline sketch"` runs some of the benchmarks.
bench: $(VENV)/has-peers
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/python
	$(BIN)/pip install -q uv

$(VENV)/has-peers: benchmarks/requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -r $< -e ".[test,spark]"
	touch $@

# pip takes minutes over so many packages.
$(VENV)/has-test-heavy: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(VENV) -e ".[test-heavy]"
	touch $@

.venv-floors/has-test: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv -q --clear --python $(OLDEST) $(@D)
	$(BIN)/uv pip install -q --python $(@D) --resolution lowest-direct -r $< --extra test -e .
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
