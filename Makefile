PYTHON ?= python3
BIN := .venv/bin
ENGINE_TESTS := tests/base/test_lanes.py tests/local/test_engines.py tests/linear/test_against_references.py

.PHONY: demo test test-generic lint wheel bench docs writeup

demo: .venv/with-study
	$(BIN)/python examples/boston/study.py
	$(BIN)/steadfit compare

# The workers would otherwise each compile the same code.
test: .venv/with-test
	$(BIN)/steadfit warm
	$(BIN)/python -m pytest -q --numprocesses=auto --dist=loadfile

# The compiled loops again, with the narrowest lanes and none of this processor's extensions.
test-generic: .venv/with-test
	NUMBA_CPU_NAME=generic $(BIN)/python -m pytest -q --numprocesses=auto --dist=loadfile $(ENGINE_TESTS)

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
