"""What a listener counts of its peers, past and present."""

import numpy as np
from support import PATIENCE, eventually, network

import skiff


def test_the_sums_outlast_the_peers(listener, connect):
    listener.register(np.arange(4), "grid")
    first, second = connect(listener), connect(listener)
    for peer in (first, second):
        assert [peer.window("grid").reduce("sum") for _ in range(5)] == 5 * [6]
    before = listener.stats()
    assert before.keys() > first.stats().keys()
    assert (before["peers"], before["total_peers"], before["windows"]) == (2, 2, 1)
    assert before["served"] >= 10 and before["link_bytes_sent"] > 0

    first.close()
    second.close()
    assert eventually(lambda: skiff.live_resources()["connections"] == 1)
    after = listener.stats()
    assert (after["peers"], after["total_peers"], after["turned_away"]) == (0, 2, 0)
    assert {name for name in before if after[name] < before[name]} <= {"peers", "kept"}
    assert after["served"] <= before["served"] + 2  # on some transports a close makes a request


def test_a_message_counts_when_it_is_read_after_its_sender_has_left(listener, connect):
    with connect(listener) as client:
        client.send(b"last one")
    assert eventually(lambda: skiff.live_resources()["connections"] == 1)
    with listener.accept(PATIENCE) as peer:
        assert peer.recv(PATIENCE) == b"last one"
        assert listener.stats()["messages_received"] == 1


def test_allocations_and_unauthenticated_clients_are_counted():
    with skiff.listen(allow_allocation=True) as listener, skiff.connect(listener.address) as peer:
        peer.zeros(1 << 20, "uint8", name="grid")
        with network.dial(listener.address) as raw:
            raw.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert eventually(lambda: listener.stats()["turned_away"] == 1)
        counts = listener.stats()
        assert (counts["allocated"], counts["windows"], counts["total_peers"]) == (1 << 20, 1, 1)
