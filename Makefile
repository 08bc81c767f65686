PYTHON ?= python3
VENV ?= .venv
JAX_PYTHON ?= python3.13
JAX_VENV ?= .venv-jax
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint docs bench

demo: $(VENV)/.has-base
	$(BIN)/evocontrol evolve examples/cart_and_rod.py

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto -q -m "not slow"

test-slow: $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto -q -m slow

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: $(VENV)/.has-test
	$(BIN)/python tools/run_docs.py

# ARGS takes names and options: make bench ARGS="engine --write"
bench: $(VENV)/.has-bench $(JAX_VENV)/.has-jax
	$(BIN)/python -m benchmarks --jax-python $(JAX_VENV)/bin/python $(ARGS)

# gymnax asks for an older JAX, so the newer one comes in a second step.
$(JAX_VENV)/.has-jax: pyproject.toml
	$(JAX_PYTHON) -m venv $(JAX_VENV)
	$(JAX_VENV)/bin/python -m pip install --quiet --editable . evosax gymnax
	$(JAX_VENV)/bin/python -m pip install --quiet "jax>=0.12.2"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
