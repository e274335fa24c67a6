PYTHON ?= python3
BIN := .venv/bin
STACK := tests/test_stack.py tests/reporting/test_tracking.py
# The install compiles no bytecode. If none were kept, each process of a test would compile PyTorch.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-stack lint pytest check-wheel

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/gmtctr train -m model=gmt,lightgbm,autoint,interhat,ehafm out=outputs/demo_$$(date +%Y-%m-%d_%H-%M-%S)

test: lint pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(STACK:%=--ignore %)

test-stack: install
	$(BIN)/pytest $(STACK)

check-wheel: install
	PYTHON=$(CURDIR)/$(BIN)/python scripts/check_install.sh quick
