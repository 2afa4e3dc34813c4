"""Links and streams that a firewall blocks, or whose state it expires."""

import os
import re
import subprocess
import time

import numpy as np
import pytest
from support import PATIENCE, PEER_TIMEOUT, namespaces
from support.arrays import MIB
from support.waiting import assert_all_raise, in_thread

import skiff

pytestmark = pytest.mark.not_in_guest

STRIPED = 16 * MIB
NETWORKED = ["tcp", "tls", "ucx-tcp", "udp", "fabric"]


def behind_a_firewall(here):
    namespaces.isolate(here)
    os.environ.update(SKIFF_TCP_STREAMS="2", PATH=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    namespaces.run("nft add table inet f")
    namespaces.run("nft 'add chain inet f input { type filter hook input priority 0; }'")
    with skiff.listen() as listener:  # loading libraries could outlast PEER_TIMEOUT
        skiff.connect(listener.address).close()


def drop(rule):
    namespaces.run(f"nft add rule inet f input {rule} drop")


def client_ports(listener):
    port = listener.address.rpartition(":")[2]
    table = subprocess.check_output(["ss", "-Htn", "state", "established", f"dport = :{port}"])
    return map(int, re.findall(r":(\d+) +\S+:\d+", table.decode()))


class Pair:
    """Both ends of one connection."""

    def __init__(self):
        self.listener = skiff.listen(peer_timeout=PEER_TIMEOUT)
        self.array = np.zeros(STRIPED, "uint8")
        self.listener.register(self.array, "grid", access="rw")
        self.client = skiff.connect(self.listener.address, peer_timeout=PEER_TIMEOUT)
        self.server = self.listener.accept(PATIENCE)
        self.grid = self.client.window("grid")
        self.control = int(self.server.address.rpartition(":")[2])

    def streams(self):
        """The client's ports: the handshake's, and then the stripes'."""
        return sorted(client_ports(self.listener), key=lambda port: port != self.control)

    def write(self):
        self.grid.write(np.ones(STRIPED, "uint8"))

    def read(self):
        self.grid.read()


def assert_noticed(*calls, cause="check the firewall"):
    waits = [in_thread(call) for call in calls]
    assert_all_raise(waits, ConnectionError, timeout=PATIENCE)
    for wait in waits:
        assert cause in str(wait.exception()), wait.exception()


@pytest.mark.soak("tls")
@pytest.mark.parametrize("transport", ["tcp", "tls"], indirect=True)
def test_each_stream_is_monitored_in_both_directions(transport, spawn):
    def cut_one_of_each(here):
        behind_a_firewall(here)
        calls = [[], [], []]
        for stream in range(3):
            for call, way in (Pair.write, "sport"), (Pair.read, "dport"):
                pair = Pair()
                call(pair)
                drop(f"tcp {way} {pair.streams()[stream]}")
                calls[stream].append(lambda call=call, pair=pair: call(pair))
        probes_lost_too = in_thread(lambda: assert_noticed(*calls[0], cause=""))
        assert_noticed(*calls[1], *calls[2])
        probes_lost_too.result(PATIENCE)

    spawn().call(cut_one_of_each)


@pytest.mark.soak("fabric")
@pytest.mark.parametrize("transport", ["ucx-tcp", "udp", "fabric"], indirect=True)
def test_a_link_that_carries_nothing_is_noticed_by_whoever_waits(transport, spawn):
    def cut_all_but_the_probes(here):
        behind_a_firewall(here)
        writing, receiving = Pair(), Pair()
        for pair in writing, receiving:
            for way in "sport", "dport":
                namespaces.run(f"nft add rule inet f input tcp {way} {pair.control} accept")
        drop("")
        receiving.client.send(b"lost")
        assert_noticed(writing.write, receiving.server.recv)

    spawn().call(cut_all_but_the_probes)


@pytest.mark.parametrize("transport", ["tcp"], indirect=True)
def test_stripes_that_a_firewall_drops_cost_one_short_wait(transport, spawn):
    def only_one_connection(here):
        behind_a_firewall(here)
        pair = Pair()
        drop("tcp flags syn / syn,ack")
        pair.write()
        assert pair.grid.read().all() and pair.client.stats()["striped"] == 0

    spawn().call(only_one_connection)


@pytest.mark.soak("tls", "ucx-tcp", "fabric")
@pytest.mark.parametrize("transport", ["shm", *NETWORKED], indirect=True)
def test_an_idle_connection_outlasts_a_firewalls_timeout(transport, spawn):
    def idle(here):
        behind_a_firewall(here)
        drop("ct state invalid")
        namespaces.run("""cd /proc/sys/net/netfilter; echo 0 > nf_conntrack_tcp_loose
            for each in tcp_timeout_established udp_timeout udp_timeout_stream; do
                echo 3 > nf_conntrack_$each
            done""")
        pair = Pair()
        pair.write()
        drop("ct state new")
        time.sleep(4)
        pair.write()
        assert pair.grid.read().all()
        if pair.client.transport == "shm":  # only probes use its socket
            with pytest.raises(TimeoutError):
                pair.client.recv(timeout=1.25 * PEER_TIMEOUT)

    spawn().call(idle)


@pytest.mark.soak("tls", "ucx-tcp", "udp", "fabric")
@pytest.mark.parametrize("transport", NETWORKED, indirect=True)
def test_a_slow_link_is_not_lost(transport, spawn):
    def write_slowly(here):
        behind_a_firewall(here)
        namespaces.run("ip link set lo mtu 1500")
        pair = Pair()
        namespaces.run("tc qdisc add dev lo root tbf rate 12mbit burst 16k latency 100ms")
        size = MIB if transport == "udp" else STRIPED // 2  # it resends each packet many times
        pair.grid.write(np.ones(size, "uint8"), at=np.s_[:size])
        assert pair.array.sum() == size

    spawn().call(write_slowly)
