# The runs of pytest that make up `make test`, which starts them side by side: most tests spend
# their time waiting. Each line of output is labelled with its lane. See docs/testing.md.
SHELL := bash
.SHELLFLAGS := -o pipefail -c
PYTEST := .venv/bin/python -m pytest -q -p no:cacheprovider --durations 5
# ARGS may leave a lane with no test, which pytest reports with status 5.
RUN = { $(1) $(PYTEST) --transports $(2) $(ARGS) $(if $(ARGS),|| [ $$? = 5 ]); } 2>&1 \
	| sed -u 's/^/$@: /'

.PHONY: all prepared device local datagrams
.SILENT:

all: device local datagrams

# The guest would take minutes over C programs and byte code.
prepared:
	PYTHONPATH=tests .venv/bin/python -m support.compiler
	$(PYTEST) --collect-only >/dev/null || true  # a lane will show the error

device: prepared
	$(call RUN,SOFTROCE_VM_TIMEOUT=$${SOFTROCE_VM_TIMEOUT:-1500} tools/with-rdma,$(ON_DEVICE))

local: prepared
	$(call RUN,,$(LOCAL))

datagrams: prepared
	$(call RUN,TEST_SHRINK=8 tools/lossy-link,udp-lossy)
	$(call RUN,TEST_SHRINK=8,udp)

ON_DEVICE := rdma,ucx-verbs
LOCAL := general,shm,tcp,ucx,ucx-tcp,fabric
