# Each target sets up what it needs; see tools/setup. PYTHON=... chooses the interpreter for .venv.
# FILE=x.npy goes to the demo, ARGS=... to pytest, and LANES=... to the soak.
BIN := .venv/bin
WITH_VENV := PATH="$$PWD/$(BIN):$$PATH:/usr/sbin:/sbin"
BARE_CYTHON := $(filter-out pyx/binding,$(wildcard pyx/*)) transports forwarder tests/fuzz/rig
ALL_CYTHON := $$(find $(BARE_CYTHON) pyx/binding -name '*.pyx' -o -name '*.px[di]')
# cython-lint's own list. Left to itself, it starts pycodestyle once for each file.
NOT_FOR_CYTHON := E121,E123,E126,E133,E203,E211,E225,E226,E227,E241,E242,E251,E271,E272,E275,E4,E704,E9,W5

.PHONY: demo test soak lint strict-build linters bench dist clean
.NOTPARALLEL:

demo:
	@tools/setup
	@$(BIN)/skiff demo $${FILE:+-- "$$FILE"}

test: strict-build
	@$(WITH_VENV) $(MAKE) --no-print-directory --keep-going --jobs 4 -f tools/lanes.mk

soak: strict-build
	@tools/setup soak
	@$(WITH_VENV) $(MAKE) --no-print-directory --keep-going --jobs 2 -f tools/soak.mk $(or $(LANES),soak)

lint: strict-build linters

strict-build:
	@SKIFF_DEBUG=ON tools/setup test -Ccmake.define.SKIFF_WERROR=ON

linters:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint --no-pycodestyle $(ALL_CYTHON)
	$(BIN)/pycodestyle --max-line-length 100 --ignore $(NOT_FOR_CYTHON) $(ALL_CYTHON)
	$(BIN)/python tools/check_bare_cython.py $(BARE_CYTHON)
	$(BIN)/python tools/check_layers.py
	$(BIN)/mypy
	$(BIN)/stubtest skiff._core

bench:
	@tools/setup bench
	$(WITH_VENV) bench/run $(ARGS)

# The wheel is built from the sdist, which shows that the sdist is complete.
dist:
	@tools/setup
	@$(BIN)/python -m pip install -q --disable-pip-version-check build
	$(BIN)/python -m build --outdir dist

clean:
	rm -rf .venv build dist .benchmarks .hypothesis .*_cache
	find . -name __pycache__ -prune -exec rm -rf {} +
