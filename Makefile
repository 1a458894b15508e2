PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
NNUNET_ENV ?= benchmarks/work/nnunet-env

.PHONY: install demo lint test test-full benchmarks

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/locum run demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 -m 'not slow'

test-full: test
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[browser,ray]'
	$(BIN)/pytest --numprocesses 3 -m slow

$(NNUNET_ENV)/bin/nnUNetv2_train:
	$(PYTHON) -m venv $(NNUNET_ENV)
	$(NNUNET_ENV)/bin/python -m pip install --quiet torch==2.14.1 torchvision==0.29.1 nnunetv2==2.8.1

benchmarks: install $(NNUNET_ENV)/bin/nnUNetv2_train
	NNUNET_ENV=$(abspath $(NNUNET_ENV)) $(BIN)/python -m benchmarks $(ROWS)
