"""The udp and fabric transports, on each of libfabric's providers."""

import time
from pathlib import Path

import pytest
from support.arrays import assert_same, noise
from support.roles import Client, Target

import skiff


def describe(name, **settings):
    return next(each for each in skiff.transports(**settings) if each.name == name)


def test_udp_keeps_its_provider_and_fabric_takes_the_setting():
    assert describe("udp", fabric_provider="tcp;ofi_rxm").detail.endswith("udp;ofi_rxd")
    assert describe("fabric", fabric_provider="tcp;ofi_rxm").detail.endswith("tcp;ofi_rxm")


@pytest.mark.parametrize("provider", ["udp;ofi_rxd", "tcp;ofi_rxm", "net", "sockets"])
def test_a_provider_carries_data_and_then_uses_no_cpu(spawn, provider):
    settings = {"transport": "fabric", "fabric_provider": provider}
    target = spawn(Target, **settings)
    target.register_full(100_000, 0)
    client = spawn(Client, address=target.address, window="grid", **settings)
    client.call(lambda here: here.grid.write(noise(100_000)))
    assert_same(target.contents(), noise(100_000))

    def idle_cpu_share(here):
        time.sleep(0.5)
        before = time.process_time()
        time.sleep(0.5)
        return 2 * (time.process_time() - before)

    assert client.call(idle_cpu_share) < 0.1


def test_an_unknown_provider_is_named(spawn, connect):
    unknown = describe("fabric", fabric_provider="carrier-pigeon")
    assert not unknown.usable and "'carrier-pigeon'" in unknown.detail
    with pytest.raises(ConnectionError, match="'carrier-pigeon'"):
        connect(spawn(Target), transport="fabric", fabric_provider="carrier-pigeon")


def test_two_providers_do_not_mix(spawn, connect):
    target = spawn(Target, fabric_provider="tcp;ofi_rxm")
    with pytest.raises(ConnectionError, match=r"udp;ofi_rxd here and tcp;ofi_rxm"):
        connect(target, transport="fabric")


@pytest.mark.parametrize("transport", ["udp", "ucx-tcp", "fabric"], indirect=True)
def test_a_link_on_loopback_opens_no_port_elsewhere(target, peer):
    sockets = {str(each.readlink()) for each in Path(f"/proc/{target.pid}/fd").iterdir()}
    rows = [
        line.split()
        for table in ("tcp", "udp", "tcp6", "udp6")
        for line in Path(f"/proc/{target.pid}/net/{table}").read_text().splitlines()[1:]
    ]
    bound = [row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in sockets]
    assert len(bound) > 2 and set(bound) == {"0100007F"}
