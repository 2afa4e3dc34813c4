# The jobs of `make test`, which starts five at a time: most tests spend their time waiting.
# Each line of output is labelled with its job. See docs/internals/testing.md.
SHELL := bash
.SHELLFLAGS := -o pipefail -c
PYTEST := .venv/bin/python -m pytest -q -p no:cacheprovider --durations 5
LABEL = 2>&1 | sed -u 's/^/$@: /'
# ARGS may leave a job with no test, which pytest reports with status 5.
LABELLED = $(ARGS) $(LABEL) $(if $(ARGS),|| [ $$? = 5 ])
# The guest takes longest, so the other jobs run at a lower priority.
NICE := nice -n 5
NICE_PYTEST := $(NICE) $(PYTEST) --ignore tests/faults
# The tests of what is built on the engine, which are about half of those that take no transport.
UPPER_LAYERS := $(addprefix tests/,cluster daemon groups opencl scif services)
# Importing PyTorch takes seconds, and its tensors reach every transport as any array does.
NO_TORCH := $(addprefix --ignore tests/conformance/test_,moving_memory.py torch.py)
NO_PROGRAMS := $(addprefix --ignore tests/,opencl scif)
unexport PYTHONDONTWRITEBYTECODE
export SOFTROCE_VM_TIMEOUT ?= 1800

# The longest come first, so that all end at about the same time.
TEST_JOBS := general upper-layers rdma shm signals devices lint tcp ucx lossy quick-faults udp \
	newer-ucx

.PHONY: all programs byte-code prepared $(TEST_JOBS)
.SILENT:

all: $(TEST_JOBS)

# The guest would take minutes over C programs and byte code.
prepared: programs byte-code

programs:
	PYTHONPATH=tests .venv/bin/python -m support.compiler

byte-code:
	.venv/bin/python -m compileall -q skiff tests
	$(PYTEST) --collect-only >/dev/null || true  # a job will show the error

lint:
	$(NICE) $(MAKE) -f tools/lint.mk $(LABEL)

rdma: prepared
	tools/with-rdma $(PYTEST) --briefly rdma tests/conformance tests/transports $(LABELLED)

shm: prepared
	$(NICE_PYTEST) --transports shm $(LABELLED)

ucx: prepared
	$(NICE_PYTEST) --shorten --transports ucx $(NO_TORCH) $(NO_PROGRAMS) $(LABELLED)

upper-layers: prepared
	$(NICE_PYTEST) --transports general $(UPPER_LAYERS) $(LABELLED)

general: prepared
	$(NICE_PYTEST) --transports general $(addprefix --ignore ,tests/devices $(UPPER_LAYERS)) \
		$(LABELLED)

devices: prepared
	$(NICE_PYTEST) --transports general tests/devices $(LABELLED)

tcp: prepared
	$(NICE_PYTEST) --transports tcp --briefly tls,flaky,ucx-tcp,fabric \
		--ignore tests/conformance --ignore tests/load $(LABELLED)

signals: prepared
	$(NICE_PYTEST) --signals --transports tcp --briefly tls,flaky tests/conformance $(NO_TORCH) \
		$(LABELLED)

quick-faults: prepared
	$(NICE) tools/own-network $(PYTEST) --transports general,shm,tcp tests/faults $(LABELLED)

udp: prepared
	TEST_SHRINK=8 $(NICE_PYTEST) --transports udp tests/transports $(LABELLED)

lossy: prepared
	TEST_SHRINK=8 $(NICE) tools/lossy-link $(PYTEST) --briefly udp-lossy tests/conformance \
		$(LABELLED)

newer-ucx: prepared
	$(NICE_PYTEST) --briefly ucx-1.22 tests/conformance $(LABELLED)
