PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))

.PHONY: demo test lint setup

demo: .venv/.product
	$(BIN)/slatewise demo

# Tests that need a program or a data set which is not here are skipped, except in CI.
test: setup
	tests/offline $(BIN)/pytest $(ARGS)

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/.development $(if $(CONDA),.tools/bin/jaeger-all-in-one)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.development: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev,feast,onnx]'
	touch $@ .venv/.product

.tools/bin/jaeger-all-in-one:
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/.tools --override-channels \
		--channel conda-forge jaeger-all-in-one grpcurl docker-compose
