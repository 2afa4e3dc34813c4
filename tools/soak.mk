# The jobs of `make soak`, which runs two at a time. See docs/internals/testing.md.
include tools/test.mk

export TEST_SOAK := 1
FUZZ_SECONDS ?= 600
FAULTED := $(addprefix faults-,general shm tcp tls flaky ucx ucx-tcp udp fabric)
NOT_FAULTS := --ignore tests/faults --ignore tests/load
# The tests in which several of the program's threads use one object, or Skiff's share a transfer.
THREADED := $(addprefix tests/conformance/test_,asyncio.py connecting.py fused.py interruption.py \
	lost_peers.py messages.py requests.py windows.py) tests/load
# The guest is slow to start the examples and the gateway, and even to collect the others.
NOT_ON_VERBS := $(addprefix --ignore tests/,test_examples.py scif/test_copy_file.py scif/gateway \
	daemon devices opencl services cluster groups/test_faults.py groups/test_launchers.py \
	groups/test_scale.py faults load security test_cli.py test_logging.py test_settings.py \
	test_outside_plugin.py test_packages.py addresses test_cgroups.py test_references.py \
	groups/test_descriptors.py groups/test_networks.py groups/test_stores.py docs)
MATRIX := $(addprefix matrix-,general shm tcp tls flaky ucx ucx-tcp ucx-1.22 udp fabric)

.PHONY: soak faults $(FAULTED) faults-rdma load matrix $(MATRIX) matrix-lossy matrix-rdma address \
	matrix-signals thread fuzz install

# The longest come first. All wait for `prepared`, or those that did not would start first.
soak: matrix-rdma install fuzz matrix faults address thread load

faults: $(FAULTED) faults-rdma

$(FAULTED): faults-%: prepared
	tools/own-network $(PYTEST) --transports $* tests/faults $(LABELLED)

faults-rdma: prepared
	tools/with-rdma $(PYTEST) --transports rdma tests/faults/test_random_faults.py $(LABELLED)

load: prepared
	$(PYTEST) --transports shm,tcp,tls tests/load $(LABELLED)

matrix: $(MATRIX) matrix-lossy matrix-signals

matrix-signals: prepared
	$(PYTEST) --signals --briefly ucx-tcp,fabric tests/conformance $(LABELLED)

matrix-udp matrix-fabric: SHRINK := TEST_SHRINK=8
$(MATRIX): matrix-%: prepared
	$(SHRINK) $(PYTEST) --transports $* $(NOT_FAULTS) $(LABELLED)

matrix-lossy: prepared
	TEST_SHRINK=8 tools/lossy-link $(PYTEST) --transports udp-lossy tests/conformance tests/opencl \
		$(LABELLED)

matrix-rdma: prepared
	SOFTROCE_VM_TIMEOUT=7200 tools/with-rdma $(PYTEST) --transports rdma,ucx-verbs \
		$(NOT_ON_VERBS) $(LABELLED)

address: prepared
	TEST_SHRINK=8 tools/instrumented address python -m pytest -q -p no:cacheprovider --capture sys \
		--transports general,shm,tcp,tls tests/conformance tests/faults/test_lifetimes.py $(LABELLED)

thread: prepared
	TEST_SHRINK=8 tools/instrumented thread python -m pytest -q -p no:cacheprovider \
		--transports shm,tcp,tls $(THREADED) $(LABELLED)

fuzz: prepared
	tools/fuzz $(FUZZ_SECONDS) $(LABEL)

install: prepared
	tools/check-install $(PYTHONS) $(LABEL)
