"""An endpoint says which path it uses, and why each faster one was refused."""

import errno
import os

import numpy as np
import pytest
from support import TRANSPORTS, kernel
from support.arrays import BULK, assert_same, noise
from support.roles import Client, Target

# For each transport and kind of memory: the path's name, and the counter that proves it was taken.
PATHS = {
    "shm": {
        "skiff": ("mapped", "mapped"),
        "user": ("cross-memory", "native"),
        "unattachable": ("ring", "framed"),
    },
    "tcp": dict.fromkeys(["skiff", "user"], ("stream", "framed")),
    "flaky": dict.fromkeys(["skiff", "user"], ("stream", "framed")),
    "rdma": dict.fromkeys(["skiff", "user"], ("rdma", "native")),
    "ucx": dict.fromkeys(["skiff", "user"], ("put-get", "native")),
    "udp": dict.fromkeys(["skiff", "user"], ("datagrams", "framed")),
    "fabric": dict.fromkeys(["skiff", "user"], ("datagrams", "framed")),
}


@pytest.mark.skiff_memory_too
def test_the_path_named_is_the_path_taken(transport, memory, serve, peer):
    grid = serve(np.zeros(BULK // 8))
    grid.write(np.ones(BULK // 8))
    grid.read()
    path, counter = PATHS[transport][memory]
    if transport == "ucx" and os.environ.get("UCX_TLS") == "tcp":
        path, counter = "active-messages", "framed"
    assert grid.path == ("tls" if peer.encrypted else path)
    assert peer.stats()[counter] == 2


def test_a_slower_shared_memory_path_comes_with_its_reason(memory, spawn, connect):
    target = spawn(Target, memory=memory)
    target.register(np.zeros(4))
    peer = connect(target)
    assert (peer.transport, peer.refused) == ("shm", {})
    reason = peer.window("grid").path_reason
    assert ("skiff.zeros" in reason or "skiff_alloc" in reason) == (memory != "skiff")
    assert ("cross-memory" in reason) == (memory == "unattachable")


def test_cross_memory_attach_can_be_turned_off(spawn, connect):
    target = spawn(Target)
    target.register(np.arange(4))
    grid = connect(target, shm_cross_memory=False).window("grid")
    assert grid.path == "ring" and "shm_cross_memory" in grid.path_reason
    assert_same(grid.read(), np.arange(4))


def round_trip(here, count):
    data = noise(count)
    here.grid.post_write(data, at=np.s_[:count])
    here.grid.post_write(data, at=np.s_[:count], op="sum")
    intact = np.array_equal(here.grid.read(np.s_[:count]), data + data)
    return intact, here.grid.path, here.grid.path_reason


# A polling owner may make a smaller copy itself, and then the kernel is never asked.
@pytest.mark.parametrize("count", [300, 2 * BULK])
@pytest.mark.parametrize("refusal", ["undumpable", "EPERM", "ENOSYS"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_the_ring_takes_over_when_the_kernel_refuses_attach(spawn, when, refusal, count):
    target = spawn(Target, transport="shm")
    client = spawn(Client, address=target.address)

    def refuse():
        if refusal == "undumpable":
            target.call(lambda here: kernel.refuse_attach())
        else:
            client.call(lambda here: kernel.forbid_attach_calls(getattr(errno, refusal)))

    if when == "before":
        refuse()
    target.register_full(count, 0)
    client.keep("grid", lambda here: here.peer.window("grid"))
    if when == "after":
        assert client.call(round_trip, 1)[:2] == (True, "cross-memory")
        refuse()

    intact, path, reason = client.call(round_trip, count)
    assert intact and path == "ring" and "cross-memory" in reason
    assert_same(target.contents(), 2 * noise(count))


def test_a_read_is_the_first_to_meet_a_refusal(spawn, connect):
    target = spawn(Target, transport="shm")
    target.register(noise((BULK // 2, 2)))
    grid = connect(target).window("grid")
    target.call(lambda here: kernel.refuse_attach())
    assert_same(grid.read(), noise((BULK // 2, 2)))
    assert grid.path == "ring"


def test_either_side_can_name_the_transport(transport, monkeypatch, spawn, connect):
    monkeypatch.delenv("SKIFF_TRANSPORT")
    assert connect(spawn(Target), transport=transport).transport == transport
    assert connect(spawn(Target, transport=transport)).transport == transport


def test_a_list_is_tried_in_order_and_says_what_it_passed_over(spawn, connect):
    assert connect(spawn(Target), transport=["tcp", "shm"]).transport == "tcp"
    peer = connect(spawn(Target, transport="tcp"), transport="shm,tcp")
    assert peer.transport == "tcp"
    assert list(peer.refused) == ["shm"] and peer.refused["shm"]


def test_a_named_transport_is_used_or_the_call_fails(transport, spawn, connect):
    others = [name for name in TRANSPORTS if name != transport]
    target = spawn(Target, address="127.0.0.1:0", transport=others)
    with pytest.raises(ConnectionError, match=transport):
        connect(target, transport=transport)
    assert connect(target, transport=others).transport in others


@pytest.mark.parametrize(
    "settings",
    [{"spin_time": 0}, {"tcp_zero_copy": False}, {"progress_threads": 3}, {"queue_depth": 1}],
    ids=lambda settings: next(iter(settings)),
)
def test_tuning_changes_no_result(transport, spawn, settings):
    target = spawn(Target, **settings)
    target.register_full(BULK, 0)
    client = spawn(Client, address=target.address, window="grid", **settings)
    assert all(client.call(round_trip, count)[0] for count in (1, 1000, BULK))
