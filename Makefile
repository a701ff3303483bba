PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# A worker for each core, up to four, and a thread for each worker.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

# Each is a version, which uv finds or downloads, or the path of an interpreter.
OLDEST_PYTHON ?= 3.14
NEWEST_PYTHON ?= 3.15
ENVS ?= .venvs
UV := $(ENVS)/uv/bin/uv

.PHONY: demo docs test test-slow test-all test-oldest test-newest lint release-check gpu-check

demo: $(READY)
	$(BIN)/python -m d2gcn_pl fit --config configs/demo.yaml

test: $(READY)
	$(PYTEST) -m "not slow" $(PYTEST_ARGS)

# The tests that start processes or are exhaustive.
test-slow: $(READY)
	$(PYTEST) -m slow $(PYTEST_ARGS)

test-all: test test-slow

# The lowest version of each dependency that pyproject.toml allows, on the oldest Python.
# Those call what their own, newer dependencies have deprecated, which is no fault of ours.
test-oldest: $(UV)
	$(call test_in,$(ENVS)/oldest,$(OLDEST_PYTHON),lowest-direct,-W ignore::DeprecationWarning)

# The latest releases, with the Triton that torch ships, on the newest Python that torch supports.
test-newest: $(UV)
	$(call test_in,$(ENVS)/newest,$(NEWEST_PYTHON),highest)

# Arguments: the environment's folder, its Python, how uv chooses versions, and pytest's options.
define test_in
$(UV) venv --clear --python $(2) $(1)
$(UV) pip install --python $(1) --resolution $(3) --editable ".[test]"
$(1)/bin/python -m pytest $(4) $(PYTEST_ARGS)
endef

# Regenerates the API reference and the tables of the README and docs/few_labels.md.
docs: $(READY)
	$(BIN)/python -m docs.generate

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the wheel, the sdist and the git URL, and trains with each. Needs a clean work tree.
release-check: $(READY)
	$(BIN)/python .ci/release_check.py

# Uses the packages of $(PYTHON), as a GPU machine has its own torch. Writes gpu-check.json.
gpu-check:
	PYTHONPATH=.:kernels$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON) -m benchmarks.gpu_check

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

$(UV):
	$(PYTHON) -m venv $(ENVS)/uv
	$(ENVS)/uv/bin/python -m pip install uv
