"""Small posted writes that are coalesced into the engine's request for a dropped one."""

import asyncio
import errno
import threading
import weakref

import numpy as np
import pytest
from support import PATIENCE

from skiff._core import live_resources

pytestmark = pytest.mark.parametrize("transport", ["tcp", "tls"], indirect=True)

DROPPED, KEPT = 10, 5


@pytest.fixture
def kept(target, peer):
    """Coalesced requests, at a frozen target. Element n is to become n + 1."""
    target.register_full(DROPPED + KEPT, 0)
    grid = peer.window("grid")
    target.freeze()
    for at in range(DROPPED):
        grid.post_write(np.array(at + 1), at)
    requests = [grid.post_write(np.array(at + 1), at) for at in range(DROPPED, DROPPED + KEPT)]
    yield requests
    requests.clear()


def test_each_has_a_request_of_its_own(kept, target):
    assert live_resources()["requests"] < DROPPED + KEPT
    with pytest.raises(TimeoutError):
        kept[0].wait(0.01)
    assert not any(request.done() for request in kept)
    target.thaw()
    assert [request.wait(PATIENCE) for request in kept] == KEPT * [None]
    assert target.contents().tolist() == list(range(1, DROPPED + KEPT + 1))


def test_cancelling_one_leaves_the_others(kept, target, peer):
    kept[-1].cancel()
    assert kept[-1].done() and not kept[-2].done()
    target.thaw()
    peer.fence()
    with pytest.raises(OSError, match="cancelled") as raised:
        kept[-1].wait()
    assert raised.value.errno == errno.ECANCELED
    assert kept[-2].wait() is None
    assert target.contents().tolist()[:-1] == list(range(1, DROPPED + KEPT))


def test_cancelling_one_ends_a_threads_wait(kept):
    threading.Timer(0.05, kept[0].cancel).start()
    with pytest.raises(OSError, match="cancelled"):
        kept[0].wait()


def test_tasks_hear_of_a_cancel_a_timeout_and_the_end(kept, target):
    async def wait_for_three():
        asyncio.get_running_loop().call_later(0.02, kept[0].cancel)
        with pytest.raises(OSError, match="cancelled"):
            await kept[0]
        with pytest.raises(TimeoutError):
            await kept[1].wait_async(0.01)
        asyncio.get_running_loop().call_later(0.02, target.thaw)
        assert await kept[2] is None

    asyncio.run(wait_for_three())


def test_a_kept_request_holds_no_later_buffer_after_a_close(kept, peer):
    later = np.ones(DROPPED + KEPT, "int64")
    held = weakref.ref(later)
    peer.window("grid").post_write(later, op="sum")
    del later
    with pytest.raises(TimeoutError):
        peer.close(timeout=0)
    assert held() is None and all(request.done() for request in kept)


def test_each_fails_when_the_peer_dies(kept, target, peer):
    target.kill()
    for request in kept:
        with pytest.raises(ConnectionError):
            request.wait(PATIENCE)
    with pytest.raises(ConnectionError):
        peer.fence()


def test_a_mistake_in_a_run_is_refused_by_its_own_call(kept, target, peer):
    grid = peer.window("grid")
    with pytest.raises(IndexError):
        grid.post_write(np.array(1), DROPPED + KEPT)
    target.thaw()
    target.register(np.zeros(1, "int64"), "locked", access="r")
    locked = peer.window("locked")
    target.freeze()
    for _ in range(DROPPED):
        grid.post_write(np.array(1), 0)
    with pytest.raises(PermissionError):
        locked.post_write(np.array(1), 0)
    target.thaw()
    peer.fence()
    assert target.holds_only(0, "locked")
