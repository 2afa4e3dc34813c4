"""Counts what would cost time on a real card: registrations and work requests."""

import mmap

import numpy as np
import pytest
from support import PATIENCE, kernel
from support.arrays import MIB, assert_same, noise

import skiff

pytestmark = [pytest.mark.rdma, pytest.mark.parametrize("transport", ["rdma"], indirect=True)]


def registrations(peer):
    return peer.stats()["registrations"]


def locked():
    """The kernel's own count."""
    return kernel.status_bytes("VmPin")


def test_skiffs_memory_is_registered_once_and_small_arrays_never(target, peer):
    target.register_full(MIB, 0, "uint8")
    grid, ours, small = peer.window("grid"), skiff.zeros(MIB, "uint8"), noise(32 << 10, "uint8")
    count, before = registrations(peer), locked()
    for turn in range(50):
        ours[:] = turn
        grid.write(ours)
        grid.write(small, at=np.s_[: len(small)])
        assert grid.read(out=ours)[-1] == turn
    assert_same(ours[: len(small)], small)
    assert peer.stats()["framed"] == 0
    assert (registrations(peer) - count, locked() - before) == (1, MIB)
    del ours
    assert locked() == before


def test_only_the_parts_of_an_allocation_that_are_used_are_registered(target, peer):
    target.register_full(MIB, 0, "uint8")
    grid, ours, before = peer.window("grid"), skiff.zeros(100 * MIB, "uint8"), locked()
    across = ours[32 * MIB - 1000 :][:MIB]
    across[:] = noise(MIB, "uint8")
    grid.write(across)
    assert_same(target.contents(), across)
    assert locked() - before == 32 * MIB
    peer.close()
    assert locked() < before


def test_a_pinned_array_stays_registered_until_it_is_closed(target, peer):
    target.register_full(MIB, 0, "uint8")
    grid, data = peer.window("grid"), np.frombuffer(mmap.mmap(-1, 2 * MIB), "uint8")
    count, before = registrations(peer), locked()
    with skiff.pin(data):
        for turn in range(4):
            data[turn:][:MIB] = turn
            grid.write(data[turn:][:MIB])
            assert (grid.read(out=data[MIB:]) == turn).all()
        assert (registrations(peer) - count, locked() - before) == (1, 2 * MIB)
        data[:] = 9
        request = grid.post_write(data[:MIB])
    request.wait(PATIENCE)
    assert target.holds_only(9) and locked() == before
    grid.write(data[:MIB])
    assert (registrations(peer) - count, locked()) == (2, before)


def test_read_only_memory_can_be_pinned(target, peer):
    target.register_full(MIB, 1, "uint8")
    data = np.frombuffer(mmap.mmap(-1, MIB, prot=mmap.PROT_READ), "uint8")
    grid, count = peer.window("grid"), registrations(peer)
    with skiff.pin(data):
        grid.write(data)
        grid.write(data)
    assert target.holds_only(0) and registrations(peer) - count == 1


@pytest.mark.parametrize(("step", "expected"), [(2, 1), (8, 0)])
def test_scattered_rows_are_registered_together_or_else_copied(target, peer, step, expected):
    target.register(np.zeros((1024, 5000), "uint8"))
    table = np.zeros((1024 * step, 5000), "uint8")
    rows = np.random.default_rng(0).permutation(1024) * step
    table[rows] = values = noise((1024, 5000), "uint8")
    grid, count, before = peer.window("grid"), registrations(peer), locked()
    grid.write(table, local_at=rows)
    assert registrations(peer) - count == expected
    table[rows] = 0
    grid.read(out=table, local_at=rows)
    assert_same(table[rows], values)
    assert registrations(peer) - count == 2 * expected
    assert peer.stats()["framed"] == 0 and locked() == before


def test_a_large_sum_takes_few_work_requests(target, peer):
    def at_target():
        return target.call(lambda here: here.listener.stats()["work_requests"])

    target.register_full(8 * MIB, 1)
    grid, data = peer.window("grid"), np.arange(8 * MIB)
    before = peer.stats()["work_requests"] + at_target()
    grid.write(data, op="sum")
    assert peer.stats()["work_requests"] + at_target() - before < 300
    assert target.call(lambda here: np.array_equal(here.arrays["grid"] - 1, np.arange(8 * MIB)))


def test_a_ping_pong_by_notification_takes_two_work_requests(target, peer):
    def respond(here, turns):
        theirs = here.peer.window("ours", timeout=PATIENCE)
        before = here.peer.stats()["work_requests"]
        for _ in range(turns):
            here.windows["grid"].wait(PATIENCE)
            theirs.write(here.arrays["grid"] + 1, notify=True)
        return here.peer.stats()["work_requests"] - before

    target.register_full(1, 0)
    target.accept()
    ball, turns = np.zeros(1, "int64"), 200
    ours, grid = peer.register(ball, "ours", "rw"), peer.window("grid")
    peer.fence(PATIENCE)
    target.start(respond, turns)
    before = peer.stats()["work_requests"]
    for _ in range(turns):
        grid.write(ball + 1, notify=True)
        ours.wait(PATIENCE)
    assert peer.stats()["work_requests"] - before + target.result() == 2 * turns
    assert ball[0] == 2 * turns


def test_notifications_keep_their_order_when_the_peer_has_no_room(target, peer):
    target.register_full(1, 0)
    grid, tags = peer.window("grid"), [turn if turn % 45 == 44 else None for turn in range(100)]
    target.freeze()
    for tag in tags:
        grid.post_write(np.ones(1, "int64"), notify=True, tag=tag)
    target.thaw()
    peer.fence(PATIENCE)
    assert target.call(lambda here: [here.windows["grid"].wait(0) for _ in tags]) == tags
