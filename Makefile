# Each target sets up what it needs; see tools/setup. PYTHON=... chooses the interpreter for .venv.
# FILE=x.npy goes to the demo and ARGS=... to pytest. LANES=... picks jobs of the soak.
BIN := .venv/bin
WITH_VENV := PATH="$$PWD/$(BIN):$$PATH:/usr/sbin:/sbin"
JOBS := --no-print-directory --keep-going --jobs
# The debug build has the engine's assertions, which cost time.
DEBUG_SETUP := SKIFF_DEBUG=ON tools/setup
RELEASE_SETUP := SKIFF_DEBUG=OFF tools/setup

.PHONY: demo check test soak lint strict-build linters bench dist clean
.NOTPARALLEL:

demo:
	@$(RELEASE_SETUP)
	@$(BIN)/skiff demo $${FILE:+-- "$$FILE"}

check: strict-build
	@$(WITH_VENV) $(MAKE) $(JOBS) 4 -f tools/check.mk check

test: strict-build
	@$(WITH_VENV) $(MAKE) $(JOBS) 5 -f tools/test.mk

soak: strict-build
	@$(DEBUG_SETUP) soak
	@$(WITH_VENV) $(MAKE) $(JOBS) 2 -f tools/soak.mk $(or $(LANES),soak)

lint: strict-build linters

strict-build:
	@$(DEBUG_SETUP) test -Ccmake.define.SKIFF_WERROR=ON

linters:
	@$(MAKE) $(JOBS) 4 -f tools/lint.mk

bench:
	@$(RELEASE_SETUP) bench
	$(WITH_VENV) bench/run $(ARGS)

# The wheel is built from the sdist, which shows that the sdist is complete.
dist:
	@$(RELEASE_SETUP)
	@$(BIN)/python -m pip install -q --disable-pip-version-check build
	$(BIN)/python -m build --outdir dist

clean:
	rm -rf .venv build dist .benchmarks .hypothesis .*_cache
	find . -name __pycache__ -prune -exec rm -rf {} +
