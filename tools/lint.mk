# The linters, as separate jobs so that they run side by side. The longest come first.
BIN := .venv/bin
BARE_CYTHON := $(filter-out pyx/binding/,$(wildcard pyx/*/)) transports forwarder tests/fuzz/rig
ALL_CYTHON := $$(find $(BARE_CYTHON) pyx/binding -name '*.pyx' -o -name '*.px[di]')
# cython-lint's own list. Left to itself, it starts pycodestyle once for each file.
NOT_FOR_CYTHON := E121,E123,E126,E133,E203,E211,E225,E226,E227,E241,E242,E251,E271,E272,E275,E4,E704,E9,W5
LINTERS := cython-lint pycodestyle mypy bare-cython stubtest layers ruff

.PHONY: all $(LINTERS)
.SILENT:

all: $(LINTERS)

cython-lint:
	$(BIN)/cython-lint --no-pycodestyle $(ALL_CYTHON)

pycodestyle:
	$(BIN)/pycodestyle --max-line-length 100 --ignore $(NOT_FOR_CYTHON) $(ALL_CYTHON)

mypy:
	$(BIN)/mypy

bare-cython:
	$(BIN)/python tools/check_bare_cython.py $(BARE_CYTHON)

stubtest:
	$(BIN)/stubtest skiff._core

layers:
	$(BIN)/python tools/check_layers.py

ruff:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
