PYTHON ?= python3
VENV ?= .venv
# Extra requirements for the test environment, such as "numpy==1.24.*".
PINS ?=
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml setup.py $(wildcard backends/native/csrc/*)
WHEEL_MACHINES ?= x86_64 aarch64
# The tests start hundreds of processes, and each would compile sightd anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-rigs lint wheels env clean

demo: $(VENV)/installed
	@$(BIN)/sightd demo

# Two processes, and no more, since a test of full YOLOv3 takes over a gigabyte.
test: env
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m "not rig and not gpu" $(PYTEST_FLAGS)

# A file at a time for each of two processes, in the order that tests/rigs/conftest.py gives. The libraries get one
# thread, since theirs spin while they wait for a core.
test-rigs: $(VENV)/installed-rigs
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder \
	    -m "rig and not gpu" $(PYTEST_FLAGS)

lint: env
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict -p sightd
	$(BIN)/lint-imports

# The compiler is tried first, since without one the build would succeed and leave the kernels out.
wheels: | $(BIN)/pip
	@for machine in $(WHEEL_MACHINES); do \
	    echo '#include <pthread.h>' | $$machine-linux-gnu-gcc -fsyntax-only -x c - || { \
	        echo "install a compiler for $$machine: on Debian, crossbuild-essential-arm64 or -amd64" >&2; exit 1; }; \
	    rm -rf build; \
	    CC=$$machine-linux-gnu-gcc $(BIN)/pip wheel --quiet --no-deps --wheel-dir dist \
	        --config-settings=--build-option=--plat-name=linux-$$machine . || exit 1; \
	done; rm -rf build; ls dist/*.whl

env: $(VENV)/installed-dev

# picamera2 comes from apt, and a virtual environment sees it only when asked to.
$(BIN)/pip:
	$(PYTHON) -m venv $$($(PYTHON) -c 'import importlib.util as u; u.find_spec("picamera2") and print("--system-site-packages")') $(VENV)

# Editable installs, made again when the kernels or the dependencies change.
$(VENV)/installed: $(BUILD_INPUTS) | $(BIN)/pip
	@echo "Installing sightd into $(VENV) and building its kernels..."
	@$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/installed-dev: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]" $(foreach pin,$(PINS),"$(pin)")
	@touch $@ $(VENV)/installed

$(VENV)/installed-rigs: $(VENV)/installed-dev
	$(BIN)/pip install --quiet --editable ".[rigs]"
	@touch $@

clean:
	rm -rf $(VENV) .rigs build dist src/*.egg-info backends/native/*.so backends/native/_declarations.py
