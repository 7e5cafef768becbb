PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel bench docs writeup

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

wheel: .venv/with-lint
	place=$$(mktemp -d) && trap 'rm -rf "$$place"' EXIT && \
	$(BIN)/python -m build --outdir "$$place" . > /dev/null && \
	$(BIN)/python -m venv "$$place/env" && cd "$$place" && \
	env/bin/python -m pip install --quiet ./*.whl && env/bin/steadfit compare

bench: .venv/with-bench
	$(BIN)/python -m benchmarks $(ONLY)

docs: .venv/with-test
	$(BIN)/python docs/pages.py

writeup: .venv/with-study
	$(BIN)/python examples/boston/study.py --update

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
