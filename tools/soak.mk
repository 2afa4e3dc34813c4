# The lanes of `make soak`, which runs LANES two at a time. See docs/internals/testing.md.
include tools/lanes.mk

export TEST_SOAK := 1
FUZZ_SECONDS ?= 600
FAULTED := $(addprefix faults-,general shm tcp tls flaky ucx ucx-tcp udp fabric)
NOT_FAULTS := --ignore tests/faults --ignore tests/load
# The tests in which several of the program's threads use one object, or Skiff's share a transfer.
THREADED := $(addprefix tests/conformance/test_,asyncio.py connecting.py fused.py interruption.py \
	lost_peers.py messages.py requests.py windows.py) tests/load

.PHONY: soak faults $(FAULTED) faults-rdma load matrix matrix-rdma address thread fuzz install

soak: fuzz faults load matrix matrix-rdma address thread install

faults: $(FAULTED) faults-rdma

$(FAULTED): faults-%: prepared
	tools/own-network $(PYTEST) --transports $* tests/faults $(LABELLED)

faults-rdma: prepared
	tools/with-rdma $(PYTEST) --transports rdma tests/faults/test_random_faults.py $(LABELLED)

load: prepared
	$(PYTEST) --transports shm,tcp,tls tests/load $(LABELLED)

matrix: prepared
	$(PYTEST) --transports general,shm,tls,flaky,ucx,ucx-tcp $(NOT_FAULTS) $(LABELLED)
	TEST_SHRINK=8 $(PYTEST) --transports udp,fabric $(NOT_FAULTS) $(LABELLED)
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

fuzz:
	tools/fuzz $(FUZZ_SECONDS)

install:
	tools/check-install $(PYTHONS) 2>&1 | sed -u 's/^/$@: /'
