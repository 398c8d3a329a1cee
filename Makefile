PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNELS := $(wildcard backends/native/csrc/*)

.PHONY: test test-rigs lint env clean

test: env
	$(BIN)/pytest -m "not rig and not gpu" $(PYTEST_FLAGS)

test-rigs: env
	$(BIN)/pytest -m "rig and not gpu" $(PYTEST_FLAGS)

lint: env
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict -p sightd
	$(BIN)/lint-imports

env: $(VENV)/installed

# An editable install, made again when the kernels or the dependencies change.
$(VENV)/installed: pyproject.toml setup.py $(KERNELS)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

clean:
	rm -rf $(VENV) .rigs build dist src/*.egg-info backends/native/*.so
