PYTHON ?= python3
BIN := .venv/bin

# A process for each core, so BLAS gets one thread. Beyond four, each would only compile the same kernels again.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo lint check test bench

demo: .venv/.installed
	$(BIN)/downslope fit examples/houses.csv --target price

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint
	$(PYTEST) --quick

test: lint
	$(PYTEST)

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ONLY)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.test .venv/.bench: .venv/.%: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable ".[dask]" --group $*
	touch $@
