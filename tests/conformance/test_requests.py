"""Posted transfers: their results, their buffers, and their errors."""

import contextlib
import weakref

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.arrays import BULK, assert_same, noise
from support.roles import Client

import skiff


def test_a_request_gives_its_result_as_often_as_asked(serve):
    grid = serve(np.zeros((5, 3), "int64"))
    out = np.empty(3, "int64")
    write, read = grid.post_write(np.arange(3), at=3), grid.post_read(at=3, out=out)
    for _ in range(2):
        assert read.wait() is out and write.wait(timeout=0) is None
    assert write.done() and read.done()
    assert out.tolist() == [0, 1, 2]


def test_a_wait_that_times_out_leaves_the_request_under_way(serve, target):
    grid = serve(np.zeros(1))
    target.freeze()
    request = grid.post_write(np.ones(1), op="sum")
    for timeout in (0, 0.02):
        with pytest.raises(TimeoutError):
            request.wait(timeout)
    target.thaw()
    request.wait(PATIENCE)
    assert target.holds_only(1)


def test_posting_never_waits(memory, target, connect):
    target.register_full(8192, 0)
    peer = connect(target, queue_depth=4)
    grid, ones = peer.window("grid"), np.ones(8192, "int64")
    target.freeze()
    requests = [grid.post_write(ones, op="sum") for _ in range(500)]
    assert not any(request.done() for request in requests)
    target.thaw()
    peer.fence()
    assert all(request.done() for request in requests)
    assert target.holds_only(500)


def test_the_buffers_of_dropped_requests_are_held_until_they_are_done(serve, target, peer):
    grid = serve(np.zeros(2 * BULK, "int64"))
    source, out = noise(2 * BULK), np.empty(2 * BULK, "int64")
    held = [weakref.ref(source), weakref.ref(out)]
    target.freeze()
    grid.post_write(source, op="sum")
    grid.post_read(out=out)
    del source, out
    assert all(reference() is not None for reference in held)
    target.thaw()
    peer.fence()
    assert_same(target.contents(), noise(2 * BULK))
    assert eventually(lambda: all(reference() is None for reference in held))


def test_a_posted_index_array_may_change_at_once(serve, target, peer):
    grid = serve(np.zeros(4))
    rows = np.array([0, 2])
    target.freeze()
    grid.post_write(np.ones(2), at=rows, op="sum")
    grid.post_write(np.full(2, 5.0), at=rows)
    rows += 1
    target.thaw()
    peer.fence()
    assert target.contents().tolist() == [5, 0, 5, 0]


@pytest.mark.parametrize("reporter", ["fence", "close", "request"])
def test_a_late_refusal_is_reported(target, spawn, reporter):
    # The window closes while a write to it is stuck behind one too large for any link to buffer.
    target.register_full(8 * BULK, 0, name="large")
    target.register_full(1, 0)
    client = spawn(Client, address=target.address, window="grid")
    client.keep("large", lambda here: here.peer.window("large"))

    def post(here):
        here.large.post_write(np.ones(8 * BULK, "int64"), op="sum")
        request = here.grid.post_write(np.ones(1, "int64"), op="sum")
        return request.wait if reporter == "request" else getattr(here.peer, reporter)

    target.freeze()
    client.keep("report", post)
    client.freeze()
    target.thaw()
    with contextlib.suppress(TimeoutError):
        target.call(lambda here: here.windows["grid"].close(timeout=0.02))
    client.thaw()

    with pytest.raises(skiff.ClosedError, match="window"):
        client.call(lambda here: here.report())
    assert target.holds_only(0) and target.holds_only(1, "large")
    if reporter != "close":
        assert client.call(lambda here: (here.peer.fence(), here.large[0])) == (None, 1)


def test_close_fences(serve, target, peer):
    grid, ones = serve(np.zeros(BULK // 4)), np.ones(BULK // 4)
    for _ in range(10):
        grid.post_write(ones, op="sum")
    read = grid.post_read()
    peer.close()
    assert target.holds_only(10)
    assert (read.wait(timeout=0) == 10).all()


def test_stats_count_what_was_done(serve, peer):
    grid = serve(np.zeros(100))
    grid.write(np.ones(100))
    grid.read(np.s_[:10])
    grid.reduce("sum")
    grid.fetch_add(1, at=0)
    peer.send(b"x")
    stats = peer.stats()
    counted = ("writes", "reads", "fused", "atomics", "messages_sent")
    assert [stats[name] for name in counted] == [1] * 5
    assert stats["mapped"] + stats["native"] + stats["framed"] == 4
    assert 800 <= stats["bytes_written"] <= 808 and 80 <= stats["bytes_read"] <= 96


@pytest.mark.full_size
@pytest.mark.not_in_guest
def test_very_many_dropped_requests_are_let_go_when_a_close_gives_up(serve, target, peer):
    grid, one = serve(np.zeros(1)), np.ones(1)
    held = weakref.ref(one)
    target.freeze()
    for _ in range(200_000):
        grid.post_write(one, op="sum")
    del one
    with pytest.raises(TimeoutError):
        peer.close(timeout=0)
    assert held() is None
