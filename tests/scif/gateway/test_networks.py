"""Three networks in a row, client - gateway - card, with no route from one end to the other."""

import contextlib
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import eventually, namespaces
from support.processes import Process

from gateway.running import check_case, gateway

GATEWAY_HOST, CARD_HOST = "10.9.4.1", "10.9.4.2"  # on `bus`, a veth that stands in for PCIe
NODES = f"{GATEWAY_HOST},{CARD_HOST}"
TRANSPORTS = ["tcp", "udp", "ucx"]
OVER_TCP = {"UCX_TLS": "tcp"}


def join_bus(here, host):
    # A new network may inherit forwarding from the machine's.
    Path("/proc/sys/net/ipv4/ip_forward").write_text("0")
    namespaces.run(f"ip address add {host}/24 dev bus; ip link set bus up")


def await_bus(here):
    assert eventually(lambda: Path("/sys/class/net/bus/operstate").read_text() == "up\n")


def connect_bus(middle, card):
    card.call(namespaces.isolate_beside, middle.pid)
    veth = f"ip link add bus type veth peer name bus netns {card.pid}"
    middle.call(lambda here: namespaces.run(veth))
    middle.call(join_bus, GATEWAY_HOST)
    card.call(join_bus, CARD_HOST)
    for side in (middle, card):
        side.call(await_bus)


def start_gateway(here, home, host):
    settings = {"SKIFF_NODES": NODES, "SKIFF_TRANSPORT": ",".join(TRANSPORTS), **OVER_TCP}
    here.gateway = gateway(home, address=f"{host}:0", **settings)
    return here.gateway.address


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    home = tmp_path_factory.mktemp("networks")
    with contextlib.ExitStack() as stack:
        client, middle, card = (stack.enter_context(contextlib.closing(Process())) for _ in "123")
        host = namespaces.wire(client, middle)
        connect_bus(middle, card)
        address = middle.call(start_gateway, home, host)
        stack.callback(middle.call, lambda here: here.gateway.__exit__())
        yield SimpleNamespace(home=home, address=address, client=client, middle=middle, card=card)


def check_with_card(rig, place, source, name, **variables):
    """The first side of the PAIR runs on the network of `place`, and the second on the card's."""

    def check(here, environment):
        os.environ.clear()
        os.environ.update(environment)
        check_case(source, name)

    variables |= OVER_TCP
    card = {"TEST_CHILD_NAMESPACES": f"/proc/{rig.card.pid}/ns", "TEST_CARD_HOST": CARD_HOST}
    place.call(
        check, {**os.environ, "HOME": str(rig.home), "SKIFF_NODES": NODES, **card, **variables}
    )


@pytest.mark.parametrize("transport", TRANSPORTS, indirect=True)
def test_the_whole_interface(rig, transport):
    check_with_card(
        rig, rig.client, "whole_interface.c", "the_whole_interface", SKIFF_SCIF_GATEWAY=rig.address
    )


@pytest.mark.parametrize("transport", ["tcp"], indirect=True)
@pytest.mark.parametrize(
    "name", ["only_the_gateway_reaches_the_card", "only_changed_bytes_cross_the_network"]
)
def test_case(rig, transport, name):
    check_with_card(rig, rig.client, "networks.c", name, SKIFF_SCIF_GATEWAY=rig.address)


def test_mmap_is_unsupported_between_networks_without_a_gateway(rig):
    check_with_card(rig, rig.middle, "failures.c", "mmap_is_unsupported")
