PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: setup demo generate lint test

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

generate: $(READY)
	$(BIN)/popgen generate
	$(BIN)/python tools/write_references.py
	$(BIN)/python -m compileall -q popgen generated/python

demo: generate
	mkdir -p build
	$(BIN)/popgen export examples/demo.py:model -o build/demo.onnx --verify

lint: $(READY)
	$(BIN)/popgen generate --check
	$(BIN)/python tools/write_references.py --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest -n 2 --dist loadgroup
