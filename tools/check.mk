# The jobs of `make check`: the linters, and a few tests of each layer.
include tools/test.mk

ENGINE := $(addprefix tests/conformance/test_,fused.py messages.py order.py requests.py windows.py)
OTHERS := $(addprefix tests/,\
	devices/test_chains.py::test_write_kernel_read_again_and_again \
	devices/test_triggered_chains.py::test_through_two_nodes_and_back \
	groups/test_collectives.py::test_every_rank_gets_the_same_bits \
	services/test_calls.py::test_every_kind_of_value_comes_back \
	c/test_c_api.py::test_between_two_processes \
	scif/test_programs.py::test_case \
	opencl/test_programs.py::test_commands \
	test_cli.py::test_info_as_json \
	test_cli.py::test_demo_obeys_the_settings)

.PHONY: check engine others

check: others engine lint

engine:
	$(PYTEST) --transports shm,tcp $(ENGINE) $(LABELLED)

others:
	$(PYTEST) --transports general,tcp $(OTHERS) $(LABELLED)
