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
# The guest is slow to start the examples and the gateway, and even to collect the others.
NOT_ON_VERBS := $(addprefix --ignore tests/,test_examples.py scif/test_copy_file.py scif/gateway \
	daemon devices opencl services cluster groups/test_faults.py groups/test_launchers.py \
	groups/test_scale.py faults load security test_cli.py test_logging.py test_settings.py \
	test_outside_plugin.py test_packages.py addresses test_cgroups.py test_references.py \
	groups/test_descriptors.py groups/test_networks.py groups/test_stores.py docs)
# The tests of what is built on the engine, which are about half of those that take no transport.
UPPER_LAYERS := $(addprefix tests/,cluster daemon groups opencl scif services)
# Importing PyTorch takes seconds, and its tensors reach every transport as any array does.
NO_TORCH := $(addprefix --ignore tests/conformance/test_,moving_memory.py torch.py)
unexport PYTHONDONTWRITEBYTECODE
export SOFTROCE_VM_TIMEOUT ?= 1800

# The longest come first, so that all end at about the same time.
TEST_JOBS := rdma general shm upper-layers signals devices lossy ucx lint tcp udp quick-faults \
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
	tools/with-rdma $(PYTEST) --shorten --transports rdma --briefly ucx-verbs $(NOT_ON_VERBS) \
		$(LABELLED)

shm: prepared
	$(NICE_PYTEST) --transports shm $(LABELLED)

ucx: prepared
	$(NICE_PYTEST) --shorten --transports ucx $(NO_TORCH) $(LABELLED)

upper-layers: prepared
	$(NICE_PYTEST) --transports general $(UPPER_LAYERS) $(LABELLED)

general: prepared
	$(NICE_PYTEST) --transports general $(addprefix --ignore ,tests/devices $(UPPER_LAYERS)) \
		$(LABELLED)

devices: prepared
	$(NICE_PYTEST) --transports general tests/devices $(LABELLED)

tcp: prepared
	$(NICE_PYTEST) --transports tcp --briefly tls,flaky,ucx-tcp,fabric \
		--ignore tests/conformance $(LABELLED)

signals: prepared
	$(NICE_PYTEST) --signals --transports tcp --briefly tls,flaky,ucx-tcp,fabric \
		tests/conformance $(LABELLED)

quick-faults: prepared
	$(NICE) tools/own-network $(PYTEST) --transports general,shm,tcp tests/faults $(LABELLED)

# What the lossy job leaves out.
udp: prepared
	TEST_SHRINK=8 $(NICE) $(PYTEST) --transports udp tests/c tests/scif \
		tests/transports/test_firewalls.py $(LABELLED)

lossy: prepared
	TEST_SHRINK=8 $(NICE) tools/lossy-link $(PYTEST) --shorten --transports udp-lossy \
		--ignore tests/c --ignore tests/scif --ignore tests/faults $(NO_TORCH) $(LABELLED)

newer-ucx: prepared
	$(NICE_PYTEST) --briefly ucx-1.22 tests/conformance $(LABELLED)
