PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PYTEST := PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest -n 2 --dist loadgroup
LIBRARIES := $(VENV)/libraries
SWEEP_LIBRARIES := PYTHONPATH=$(LIBRARIES) $(BIN)/python -m tests.models.sweep --library torchvision timm diffusers
# How long each random search of `make sweep` runs, and its first seed.
MINUTES ?= 10
SEED ?= 1000

export ORT_DISABLE_TELEMETRY := 1

.PHONY: setup demo generate lint quick quick-tests test sweep

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -q popgen generated/python targets
	touch $@

generate: $(READY)
	$(BIN)/popgen generate
	$(BIN)/python tools/write_references.py
	$(BIN)/python -m compileall -q popgen generated/python targets

# The tests of what popgen asks of its dependencies, with each dependency at its lower bound.
.PHONY: test-lowest
test-lowest: LOWEST := build/lowest
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python tools/lowest_versions.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/constraints.txt --editable ".[cpu,hf,show,test]" \
		pytest pytest-xdist hypothesis
	$(LOWEST)/bin/popgen generate --check
	$(LOWEST)/bin/pytest -n 2 --dist loadgroup tests/cli tests/exporting tests/loading tests/maintaining \
		tests/onnx_writer tests/onnx_reader/test_load.py tests/surface/test_programs.py

demo: generate
	mkdir -p build
	$(BIN)/popgen export examples/demo.py:model -o build/demo.onnx --verify

lint: $(READY)
	$(BIN)/popgen generate --check
	$(BIN)/python tools/write_references.py --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# One process runs the tests, since each further one would collect them all again. The linters take the other core.
quick: $(READY)
	$(MAKE) -j2 --output-sync lint quick-tests

quick-tests: $(READY)
	$(PYTEST) -n 0 --quick

# Each of the first two keeps one core busy.
test: $(READY)
	$(MAKE) -j2 --output-sync lint test-libraries
	$(PYTEST)

# These get a folder of their own. Beside a CPU build of torch, an installed torchvision would break `transformers`.
$(LIBRARIES)/.ready: $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps --no-compile --upgrade --target $(LIBRARIES) \
		torchvision timm diffusers pillow importlib_metadata zipp requests urllib3 charset_normalizer certifi idna
	touch $@

.PHONY: test-libraries
test-libraries: $(LIBRARIES)/.ready
	$(SWEEP_LIBRARIES) --slice

sweep: $(LIBRARIES)/.ready
	$(PYTEST) --sweep -m sweep
	$(PYTEST) tests/specs --compare-backend cpp
	$(BIN)/python -m tests.models.sweep --library transformers transformers-base
	$(SWEEP_LIBRARIES)
	$(BIN)/python -m tests.files.stress
	$(BIN)/python -m tests.chains.search --minutes $(MINUTES) --seed $(SEED)
	$(BIN)/python -m tests.programs.search --minutes $(MINUTES) --seed $(SEED)
