"""Links that fail while both processes live."""

import contextlib
import time

import numpy as np
import pytest
from support import OWN_NETWORK, PATIENCE, SOAK
from support.arrays import MIB
from support.roles import Client, Target
from support.variants import flaky_transport

import skiff
from faults import workloads
from faults.parties import Server, network_cut

STEPS = [workloads.transfer, workloads.fused, workloads.posted, workloads.chained]


@pytest.mark.parametrize("repeat", range(25 if SOAK else 2))
@pytest.mark.parametrize("step", STEPS)
def test_short_reads_and_delays_and_then_an_error(spawn, draw, monkeypatch, step, repeat):
    monkeypatch.setenv("SKIFF_TRANSPORT", flaky_transport())
    monkeypatch.setenv("SKIFF_TCP_STREAMS", draw.choice("13"))
    monkeypatch.setenv("FLAKY_SEED", str(seed := draw.randrange(1 << 30)))
    lives = [0, draw.randrange(1000, 1000 << draw.randrange(1, 15))]
    draw.shuffle(lives)
    monkeypatch.setenv("FLAKY_BYTES", str(lives[0]))
    target = spawn(Target)
    target.register_full(workloads.COUNT, 0)
    server = Server(target)
    monkeypatch.setenv("FLAKY_BYTES", str(lives[1]))
    client = spawn(Client, address=target.address, window="grid")
    with pytest.raises(OSError, match=r"flaky has failed|closed the connection"):
        client.call(workloads.use_a_window, step, seed)
    server.assert_cleaned_up()


@pytest.mark.skipif(not OWN_NETWORK, reason="it needs tools/own-network")
def test_a_sleeping_listener_lets_go_of_a_client_whose_machine_has_vanished(spawn):
    target = spawn(Target, transport="tcp", peer_timeout=1)
    target.register_full(1, 0)
    server = Server(target)
    spawn(Client, address=target.address, window="grid")
    with network_cut():
        server.assert_cleaned_up()


def write_until_lost(here):
    values = np.ones(16 * MIB, "uint8")
    with pytest.raises(ConnectionError):
        while True:
            for request in [here.remote.post_write(values) for _ in range(2)]:
                request.wait()
    with contextlib.suppress(ConnectionError):  # for the write that was not waited for
        here.peer.close()
    return "survived"


@pytest.mark.soak
@pytest.mark.skipif(not OWN_NETWORK, reason="it needs tools/own-network")
@pytest.mark.parametrize("repeat", range(30))  # libfabric's rendezvous crashes in one of ten
@pytest.mark.parametrize("transport", ["fabric"], indirect=True)
def test_a_cut_while_both_sides_write_crashes_neither(transport, spawn, repeat):
    first, second = sides = spawn(), spawn()
    first.keep("listener", lambda here: skiff.listen(peer_timeout=2))
    address = first.call(lambda here: here.listener.address)
    second.keep("peer", lambda here: skiff.connect(address, peer_timeout=2))
    first.keep("peer", lambda here: here.listener.accept(PATIENCE))
    for side in sides:
        side.keep("window", lambda here: here.peer.register(np.zeros(16 * MIB, "uint8"), "w", "w"))
    for side in sides:
        side.keep("remote", lambda here: here.peer.window("w", PATIENCE))
        side.start(write_until_lost)
    time.sleep(0.2)
    with network_cut():
        assert [side.result() for side in sides] == ["survived"] * 2
