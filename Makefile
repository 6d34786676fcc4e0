PYTHON ?= python3
TORCH ?= 2.13.0
# One more than the cores of a small machine, since many tests wait for a deadline or for a process.
JOBS ?= 3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

# Some of the environment's commands import torch, which fails beside torch_npu when there is no CANN.
export TORCH_DEVICE_BACKEND_AUTOLOAD = 0
# The tests start thousands of Python processes. Without cached bytecode each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow lint acceptance rehearsal bench schema catalogue env

run: $(READY)
	$(BIN)/ascendbench run $(ARGS)

test: $(READY)
	$(BIN)/pytest tests -m "not acceptance and not slow" -n $(JOBS) --dist loadfile $(ARGS)

test-slow: $(READY)
	$(BIN)/pytest tests -m "slow and not acceptance" -n $(JOBS) $(ARGS)

acceptance: $(READY)
	$(BIN)/pytest tests -m acceptance -n 2 $(ARGS)

rehearsal: $(READY)
	$(BIN)/python -m benchmarks host_work

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

schema: $(READY)
	$(BIN)/python -c 'import json, msgspec, ascendbench.results as r; \
		print(json.dumps(msgspec.json.schema(r.Report), indent=1))' > docs/report.schema.json

catalogue: $(READY)
	$(BIN)/python -m ascendbench.language.extraction

env: $(READY)

# torch_npu needs the CPU build of torch, and a plain `torch` would bring gigabytes of CUDA.
$(READY): pyproject.toml Makefile
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "torch==$(TORCH)+cpu" \
		|| $(BIN)/pip install --quiet "torch==$(TORCH)+cpu" --index-url https://download.pytorch.org/whl/cpu
	$(BIN)/pip install --quiet "torch==$(TORCH)+cpu" "torch_npu==$(TORCH).*" --editable ".[npu,dev]"
	touch $@
