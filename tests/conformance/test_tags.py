"""Notifications that carry a number."""

import asyncio
import errno

import numpy as np
import pytest
from support import PATIENCE
from support.arrays import BULK
from support.errors import assert_each_raises
from support.roles import Client, Target

import skiff

MAX_TAGS = 1 << 16


def take(target, count, name="grid"):
    return target.call(lambda here: [here.windows[name].wait(PATIENCE) for _ in range(count)])


def assert_none_waits(target, name="grid"):
    with pytest.raises(TimeoutError):
        target.call(lambda here: here.windows[name].wait(0))


@pytest.mark.skiff_memory_too
def test_each_way_to_notify_keeps_its_place(serve, target, peer):
    grid, data = serve(np.zeros(BULK // 2)), np.ones(BULK // 2)
    for _ in range(20):
        grid.write(data[:1], np.s_[:1], notify=True)
        grid.write(data[:1], np.s_[:1], notify=True, tag=0)
        grid.post_write(data[:1], np.s_[:1], notify=True)
    grid.write(data, notify=True, tag=2**64 - 1)
    grid.post_write(data, op="sum", notify=True, tag=np.uint8(3))
    grid.notify()
    grid.notify(tag=4)
    asyncio.run(grid.notify_async(tag=5))
    peer.chain().write(grid, data, notify=True, tag=6).notify(grid).notify(grid, tag=7).run()
    peer.batch().notify(grid, tag=8).write(grid, data, notify=True, tag=9).run()
    assert take(target, 70) == [*[None, 0, None] * 20, 2**64 - 1, 3, None, 4, 5, 6, None, 7, 8, 9]
    assert_none_waits(target)


def test_a_tag_arrives_after_its_data(serve, target):
    grid = serve(np.zeros((20, BULK // 32), "int64"))

    def check(here):
        rows = (here.windows["grid"].wait(PATIENCE) for _ in range(20))
        return [bool((here.arrays["grid"][row] == row + 1).all()) for row in rows]

    target.start(check)
    for row in range(20):
        grid.post_write(np.full(BULK // 32, row + 1), row, notify=True, tag=row)
    assert target.result() == [True] * 20


def test_each_peers_tags_keep_their_order(listener, spawn):
    window = listener.register(np.zeros(1), "grid", "rw")
    for first in (0, 1000):
        client = spawn(Client, address=listener.address, window="grid")
        client.start(
            lambda here, first: [here.grid.notify(tag=first + n) for n in range(50)], first
        )

    async def take_all():
        return [await window.wait_async(PATIENCE) for _ in range(100)]

    tags = asyncio.run(take_all())
    assert sorted(tags, key=lambda tag: tag >= 1000) == [*range(50), *range(1000, 1050)]


@pytest.mark.skiff_memory_too
@pytest.mark.parametrize("transport", ["shm", "tcp"], indirect=True)
def test_too_many_unread_tags_fail_the_call_before_it_moves_data(serve, target, peer):
    grid, other = serve(np.zeros(4)), serve(np.zeros(4), "other")
    many = peer.batch()
    for tag in range(MAX_TAGS - 1):
        many.notify(other, tag=tag)
    many.run()
    two = peer.batch().write(grid, np.ones(4)).notify(grid, tag=1).notify(grid, tag=2)

    def assert_refused(call):
        with pytest.raises(OSError, match="65536 tags") as caught:
            call()
        assert caught.value.errno == errno.ENOSPC
        assert target.holds_only(0)

    assert_refused(two.run)
    grid.notify(tag=0)
    assert_refused(lambda: grid.write(np.ones(4), notify=True, tag=9))
    grid.notify()
    assert take(target, 2) == [0, None]
    assert take(target, 1, "other") == [0]
    two.run()
    assert take(target, 2) == [1, 2]
    target.call(lambda here: here.windows["other"].close(PATIENCE))  # which frees its tags
    for tag in range(10):
        grid.notify(tag=tag)
    assert take(target, 10) == [*range(10)]


@pytest.mark.parametrize("transport", ["shm", "tcp"], indirect=True)
def test_no_tag_follows_a_step_that_failed(transport, spawn, connect):
    target = spawn(Target)  # which runs no kernels
    target.register(np.zeros(4, "float32"))
    peer = connect(target)
    grid, data = peer.window("grid"), np.ones(4, "float32")
    kernel = skiff.Kernel("float* dst, const float* src", "dst[i] = src[i];")
    for failing in (
        lambda: grid.write(data, op=kernel, notify=True, tag=1),
        peer.batch().write(grid, data, op=kernel).notify(grid, tag=2).run,
        peer.chain().write(grid, data, op=kernel).notify(grid, tag=3).run,
    ):
        with pytest.raises(PermissionError):
            failing()
    assert_none_waits(target)
    grid.notify()
    assert take(target, 1) == [None]


@pytest.mark.parametrize("transport", ["tcp"], indirect=True)
def test_a_triggered_chain_sends_tags(transport, spawn, connect):
    target = spawn(Target, allow_kernels=True)
    for name in ("grid", "done"):
        target.register(np.zeros(2), name)
    peer = connect(target)
    grid, done = peer.window("grid"), peer.window("done")
    ours = peer.register(np.zeros(2), "ours", "rw")
    with peer.chain().wait(grid).forward(grid, ours, tag=5).notify(done, tag=6).leave():
        grid.write(np.ones(2), notify=True, tag=4)
        assert ours.wait(PATIENCE) == 5
        assert take(target, 1, "done") == [6]


@pytest.mark.parametrize("transport", ["shm"], indirect=True)
def test_bad_tags_are_refused(target, peer):
    target.register(np.zeros(1))
    grid, one = peer.window("grid"), np.ones(1)
    assert_each_raises(
        (ValueError, "notify=True", lambda: grid.write(one, tag=1)),
        (ValueError, "notify=True", lambda: grid.post_write(one, tag=0)),
        (TypeError, "tag=", lambda: grid.write(one, notify=7)),
        (ValueError, "from 0 to", lambda: grid.write(one, notify=True, tag=-1)),
        (ValueError, "from 0 to", lambda: grid.notify(tag=2**64)),
        *(
            (TypeError, "integers", lambda tag=tag: grid.notify(tag=tag))
            for tag in (1.0, "1", True)
        ),
    )
    assert target.holds_only(0)
    assert_none_waits(target)
