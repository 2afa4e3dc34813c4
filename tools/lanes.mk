# The runs of pytest that make up `make test`, which starts four at a time: most tests spend
# their time waiting. Each line of output is labelled with its lane. See docs/internals/testing.md.
SHELL := bash
.SHELLFLAGS := -o pipefail -c
PYTEST := .venv/bin/python -m pytest -q -p no:cacheprovider --durations 5
# ARGS may leave a lane with no test, which pytest reports with status 5.
LABELLED = $(ARGS) 2>&1 | sed -u 's/^/$@: /' $(if $(ARGS),|| [ $$? = 5 ])
# The guest takes longest, so the other lanes give way to it.
BESIDE := nice -n 5
PYTEST_BESIDE := $(BESIDE) $(PYTEST) --ignore tests/faults
# The guest is slow to start the examples and the gateway, and even to collect the others.
NOT_ON_VERBS := $(addprefix --ignore tests/,test_examples.py scif/test_copy_file.py scif/gateway \
	daemon devices opencl services cluster groups/test_faults.py groups/test_launchers.py \
	groups/test_scale.py faults load security test_cli.py test_logging.py test_settings.py \
	test_outside_plugin.py test_packages.py addresses test_cgroups.py test_references.py \
	groups/test_descriptors.py groups/test_networks.py groups/test_stores.py)
unexport PYTHONDONTWRITEBYTECODE
export SOFTROCE_VM_TIMEOUT ?= 1800

.PHONY: all programs byte-code prepared lint device local general kernels sockets datagrams \
	lossy newer-ucx faulty signals
.SILENT:

# The longest come first, so that all end at about the same time.
all: general device local kernels lint lossy signals sockets faulty datagrams newer-ucx

# The guest would take minutes over C programs and byte code.
prepared: programs byte-code

programs:
	PYTHONPATH=tests .venv/bin/python -m support.compiler

byte-code:
	.venv/bin/python -m compileall -q skiff tests
	$(PYTEST) --collect-only >/dev/null || true  # a lane will show the error

lint:
	$(BESIDE) $(MAKE) linters 2>&1 | sed -u 's/^/$@: /'

device: prepared
	tools/with-rdma $(PYTEST) --shorten --transports rdma --briefly ucx-verbs $(NOT_ON_VERBS) \
		$(LABELLED)

local: prepared
	$(PYTEST_BESIDE) --shorten --transports shm,ucx $(LABELLED)

general: prepared
	$(PYTEST_BESIDE) --transports general --ignore tests/devices $(LABELLED)

kernels: prepared
	$(PYTEST_BESIDE) --transports general tests/devices $(LABELLED)

sockets: prepared
	$(PYTEST_BESIDE) --transports tcp --briefly tls,flaky,ucx-tcp,fabric \
		--ignore tests/conformance $(LABELLED)

signals: prepared
	$(PYTEST_BESIDE) --signals --transports tcp --briefly tls,flaky,ucx-tcp,fabric \
		tests/conformance $(LABELLED)

faulty: prepared
	$(BESIDE) tools/own-network $(PYTEST) --transports general,shm,tcp tests/faults $(LABELLED)

# What the lossy lane leaves out.
datagrams: prepared
	TEST_SHRINK=8 $(BESIDE) $(PYTEST) --transports udp tests/c tests/scif \
		tests/transports/test_firewalls.py $(LABELLED)

lossy: prepared
	TEST_SHRINK=8 $(BESIDE) tools/lossy-link $(PYTEST) --shorten --transports udp-lossy \
		--ignore tests/c --ignore tests/scif --ignore tests/faults $(LABELLED)

newer-ucx: prepared
	$(PYTEST_BESIDE) --briefly ucx-1.22 $(LABELLED)
