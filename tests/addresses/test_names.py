"""Which address a listener binds and gives out, and which ones a client tries."""

import os
from pathlib import Path

import pytest
from support import PATIENCE, eventually, namespaces
from support.waiting import blocked

import skiff

pytestmark = pytest.mark.not_in_guest

IPV6 = "ip address add fd09::{}/64 dev wire nodad"
SIDE_LINK = "ip link add {0} type veth peer {0}p; ip link set {0} up; ip link set {0}p up"


def listen(here, address):
    here.listener = skiff.listen(address)
    return here.listener.address


def reach(here, address):
    """Checks too that the attempts that lost have left no descriptor."""
    skiff.connect(address, PATIENCE).close()
    assert eventually(lambda: skiff.live_resources()["connections"] == 0)
    return len(os.listdir("/proc/self/fd"))  # noqa: PTH208


def test_silent_addresses_do_not_hold_up_one_that_answers(machines):
    silent = ["fd09::7", "fd09::8", "10.9.2.3"]
    hosts = "".join(f"{host} alpha\n" for host in [*silent, "10.9.2.2"])
    to_nobody = [f"ip neigh add {host} lladdr 02:00:00:00:00:07 dev wire" for host in silent]
    alpha, beta = machines(beta=(hosts, ";".join([IPV6.format(1), *to_nobody])))
    alpha.call(listen, "10.9.2.2:7600")
    descriptors = beta.call(reach, "10.9.2.2:7600")
    beta.call(reach, "alpha:7600")  # sooner than peer_timeout
    assert beta.call(lambda here: eventually(lambda: reach(here, "10.9.2.2:7600") <= descriptors))


def test_a_refusal_is_reported_before_a_missing_route(machines):
    _, beta = machines(beta=("10.9.2.2 alpha\nfd77::1 alpha\n", ":"))
    with pytest.raises(ConnectionRefusedError, match="nothing is listening"):
        beta.call(reach, "alpha:7600")


def test_addresses_that_other_machines_can_dial(machines):
    hosts = "127.0.1.1 alpha.example alpha other\n127.0.0.1 alias\n"
    alpha, beta = machines((hosts, IPV6.format(2)), ("10.9.2.2 alpha\n", IPV6.format(1)))
    for given, host in {
        "0.0.0.0": "10.9.2.2",
        "[::]": "[fd09::2]",
        "alpha": "10.9.2.2",
        "other": "10.9.2.2",
    }.items():
        address = alpha.call(listen, f"{given}:0")
        assert address.startswith(f"{host}:"), given
        beta.call(reach, address)
        beta.call(reach, address.replace(host, "alpha"))
    assert alpha.call(lambda here: here.listener.stats()["total_peers"]) == 2

    for given in ("", "localhost", "alias", "127.0.1.1"):
        address = alpha.call(listen, f"{given}:0")
        assert address.startswith("127."), given
        with pytest.raises(ConnectionRefusedError):
            beta.call(reach, f"alpha:{address.rpartition(':')[2]}")


def test_a_wildcard_goes_by_the_default_route_and_passes_over_bridges(spawn):
    def address_after(here, commands):
        namespaces.run(commands)
        with skiff.listen("0.0.0.0:0") as listener, skiff.listen("[::]:0") as both:
            return [each.address.rpartition(":")[0] for each in (listener, both)]

    def link(name, host):
        return f"{SIDE_LINK.format(name)}; ip address add {host}/24 dev {name}"

    machine = spawn()
    machine.call(namespaces.isolate)
    assert machine.call(address_after, ":") == ["127.0.0.1", "[::1]"]
    links = [link("docker0", "172.17.0.1"), link("usb0", "169.254.3.1"), link("ib0", "10.1.0.1")]
    assert machine.call(address_after, ";".join(links)) == ["10.1.0.1"] * 2
    routed = f"{link('eth0', '10.2.0.1')}; ip route add default via 10.2.0.9"
    assert machine.call(address_after, routed) == ["10.2.0.1"] * 2


def test_link_local_addresses_whatever_the_interfaces_are_called(machines):
    def only_link_local(name, host):
        return (
            f"ip link set wire down; ip address flush wire; ip link set wire name {name} "
            f"addrgenmode none; ip address add fe80::{host}/64 dev {name} nodad; "
            f"ip link set {name} up"
        )

    decoy = f"{SIDE_LINK.format('side')}; ip address add fe80::9/64 dev side nodad"
    alpha, beta = machines(
        ("", only_link_local("east", 2)), ("", f"{decoy}; {only_link_local('west', 1)}")
    )
    for given in ("[fe80::2%east]:7600", "[::]:7601"):
        address = alpha.call(listen, given)
        assert address == f"[fe80::2%east]{given[-5:]}"
        for zone in ("%west", "%east", ""):
            beta.call(reach, address.replace("%east", zone))
    with pytest.raises(OSError, match="needs its interface"):
        alpha.call(listen, "[fe80::2]:0")


def test_waiting_for_a_name_to_resolve(machines):
    def connect_early(here):
        [attempt] = blocked(lambda: skiff.connect("alpha:7600", PATIENCE, wait=True))
        Path("/etc/hosts").write_text("10.9.2.2 alpha\n")
        attempt.result(PATIENCE).close()

    alpha, beta = machines()
    alpha.call(listen, "0.0.0.0:7600")
    with pytest.raises(TimeoutError, match="cannot resolve"):
        beta.call(lambda here: skiff.connect("alpha:7600", 0.3, wait=True))
    beta.call(connect_early)
