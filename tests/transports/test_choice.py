"""A client falls back from a transport that does not work, and says why."""

import os
import re

import numpy as np
import pytest
from support import PATIENCE, SLOWNESS, namespaces
from support.roles import Target

import skiff


def listen(here, host):
    here.listener = skiff.listen(f"{host}:0")
    here.window = here.listener.register(np.arange(4), "grid")
    return here.listener.address


def connect_and_report(here, address, settings):
    with skiff.connect(address, timeout=PATIENCE * SLOWNESS, **settings) as peer:
        assert peer.window("grid").reduce("sum") == 6
        return peer.transport, peer.refused


def between_two_hosts(spawn, **settings):
    client, server = spawn(), spawn()
    address = server.call(listen, namespaces.wire(client, server))
    return client.call(connect_and_report, address, settings)


def test_auto_between_hosts_with_no_rdma_path_ends_at_tcp(spawn):
    transport, refused = between_two_hosts(spawn)
    assert (transport, list(refused)) == ("tcp", ["shm", "rdma", "ucx"])
    assert all(refused.values())


@pytest.mark.rdma
def test_auto_skips_an_rdma_device_between_hosts_and_says_what_to_add(spawn):
    transport, refused = between_two_hosts(spawn)
    advice = "cannot encrypt.* add the line `transport = shm, {}, tcp`"
    assert transport == "tcp"
    for name in "rdma", "ucx":
        assert re.search(advice.format(name), refused[name])
    (row,) = (each for each in skiff.transports() if each.name == "rdma")
    assert row.usable and re.search(advice.format("rdma"), row.detail)


@pytest.mark.rdma
def test_auto_falls_back_from_a_device_that_is_listed_but_unusable(spawn, monkeypatch):
    monkeypatch.setenv("SKIFF_ENCRYPT", "false")
    transport, refused = between_two_hosts(spawn)
    assert transport == "tcp"
    assert "a device is listed, but" in refused["rdma"]
    assert refused["ucx"]  # it fails to start, or it starts and carries nothing


@pytest.mark.parametrize("name", ["ucx", "udp"])
def test_a_named_transport_works_between_hosts(spawn, monkeypatch, name):
    monkeypatch.setenv("UCX_TLS", "tcp")
    assert between_two_hosts(spawn, transport=name) == (name, {})


def test_auto_follows_the_listeners_list(spawn, connect):
    peer = connect(spawn(Target, transport="udp,tcp"))
    assert (peer.transport, peer.refused) == ("udp", {})


def test_a_link_that_carries_nothing_is_abandoned(spawn):
    def behind_a_firewall(here):
        namespaces.isolate(here)
        namespaces.run("""
            nft add table inet wall
            nft add chain inet wall input '{ type filter hook input priority 0; }'
            nft add rule inet wall input meta l4proto udp drop
        """)
        address = listen(here, "127.0.0.1")
        both = {"transport": "udp,tcp", "peer_timeout": 3}
        reports = [connect_and_report(here, address, both) for _ in range(2)]
        with pytest.raises(ConnectionError, match=r"udp: nothing came back over it in .*firewall"):
            connect_and_report(here, address, {"transport": "udp", "peer_timeout": 3})
        return reports

    first, second = spawn().call(behind_a_firewall)
    assert first[0] == second[0] == "tcp"
    assert "nothing came back over it in" in first[1]["udp"]
    assert "within the last 300 s" in second[1]["udp"]


def test_the_config_file_alone_changes_the_transport(spawn, home):
    config = home / "skiff.conf"
    address = spawn().call(listen, "127.0.0.1")
    client = spawn()
    client.call(lambda here: os.environ.update(SKIFF_CONFIG=str(config)))
    for name in ("udp", "ucx", "tcp"):
        config.write_text(f'transport = "{name}"\n')
        assert client.call(connect_and_report, address, {})[0] == name
