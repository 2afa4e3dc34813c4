"""Links that fail while both processes live."""

import pytest
from support import OWN_NETWORK, SOAK
from support.roles import Client, Target
from support.variants import flaky_transport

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
