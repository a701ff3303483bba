PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint release-check gpu-check

demo: $(READY)
	$(BIN)/python -m d2gcn_pl fit --config configs/demo.yaml

test: $(READY)
	$(BIN)/python -m pytest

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
