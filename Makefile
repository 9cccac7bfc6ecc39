# .python-version has the newest Python for which Apache Beam is built, as the heavy tests need it.
PYTHON ?= python3
NEWEST := 3.15
OLDEST := 3.11
BIN := .venv/bin

# The engine adapters' modules import their engines, so their examples run with the heavy tests.
LIGHT := --ignore tests/heavy --ignore aggregators/engines

.PHONY: demo test test-newest test-floors test-heavy lint bench

# The example file through the command line, then through worker processes in Python.
demo: .venv/has-cli
	$(BIN)/aggregators evaluate binary examples/predictions.csv --y-true label --y-pred score --interval 0.95
	$(BIN)/python examples/workers.py

test: .venv/has-test
	$(BIN)/pytest -q -n 2 $(LIGHT)

# The same tests on the newest Python.
test-newest: .venv-newest/has-test
	.venv-newest/bin/pytest -q -n 2 $(LIGHT)

# The same tests on the oldest Python, and the lowest version of each dependency, that pyproject.toml admits.
test-floors: .venv-floors/has-test
	.venv-floors/bin/pytest -q -n 2 $(LIGHT)

# Needs Java 17, redis-server, prometheus and chromium on the PATH. A file's tests share its engine.
test-heavy: .venv/has-test-heavy
	$(BIN)/pytest -q -n 2 --dist loadfile --durations 10 tests/heavy aggregators/engines

lint: .venv/has-test-heavy
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

# `make bench ONLY="offline sketch"` runs some of the benchmarks.
bench: .venv/has-peers
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-peers: benchmarks/requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -r $< -e ".[test,spark]"
	touch $@

.venv-newest/has-test: pyproject.toml | .venv/has-test-heavy
	$(BIN)/uv venv -q --clear --python $(NEWEST) $(@D)
	$(BIN)/uv pip install -q --python $(@D) -e ".[test]"
	touch $@

.venv-floors/has-test: pyproject.toml | .venv/has-test-heavy
	$(BIN)/uv venv -q --clear --python $(OLDEST) $(@D)
	$(BIN)/uv pip install -q --python $(@D) --resolution lowest-direct -r $< --extra test -e .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
