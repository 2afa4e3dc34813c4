"""A client, its gateway and the card on one host."""

import pytest
from support.variants import VARIANTS

from gateway.running import cases_in, check_case, gateway

CASES = [(source, name) for source in ("shadow.c", "waits.c") for name in cases_in(source)]


def test_the_whole_interface(transport, home, request):
    variant = VARIANTS[request.node.callspec.params["transport"]]
    with gateway(home, SKIFF_TRANSPORT=transport, **variant.environment) as served:
        check_case("whole_interface.c", "the_whole_interface", SKIFF_SCIF_GATEWAY=served.address)


@pytest.mark.parametrize(("source", "name"), CASES)
def test_case(source, name, address):
    check_case(source, name, SKIFF_SCIF_GATEWAY=address)
