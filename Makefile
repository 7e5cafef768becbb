PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench writeup

demo: .venv/with-study
	$(BIN)/python examples/boston/study.py
	$(BIN)/steadfit compare

test: .venv/with-test
	$(BIN)/python -m pytest -q

lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-bench
	$(BIN)/python -m benchmarks $(ONLY)

writeup: .venv/with-study
	$(BIN)/python examples/boston/study.py --update

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
