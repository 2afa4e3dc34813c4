"""Writes, reads and batches in the order of a CUDA stream."""

import gc
import weakref

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.arrays import MIB, assert_same, noise
from support.devices import Node, on

import skiff
from devices.streams import (  # noqa: F401
    capture,
    contents,
    gpu,
    host,
    is_busy,
    keep_busy,
    load_a_new_kernel,
    load_kernels,
    register,
    torch,
    watchdog,
)

both_links = on(cuda="shm tcp")


@pytest.fixture
def grid(target, peer):
    """Eight rows of 1,000, to which one call has been enqueued already."""
    target.call(register, (8, 1000))
    load_kernels()
    window = peer.window("grid")
    window.enqueue_write(torch().zeros(8, 1000, device="cuda"))
    peer.fence(PATIENCE)
    return window


def tags(target, count):
    return target.call(lambda here: [here.windows["grid"].wait(PATIENCE) for _ in range(count)])


def has_no_notification(here):
    with pytest.raises(TimeoutError):
        here.windows["grid"].wait(0.05)
    return True


@both_links
def test_they_return_at_once_and_keep_the_streams_order(grid, target, peer):
    row, out = torch().zeros(1000, device="cuda"), torch().zeros(8, 1000, device="cuda")
    keep_busy()
    for at in range(8):
        row.add_(1)
        grid.enqueue_write(row, at=at, notify=True, tag=at)
    assert grid.enqueue_read(out=out) is out
    out.mul_(2)
    assert is_busy()
    expected = np.repeat(np.arange(1, 9, dtype="float32"), 1000).reshape(8, 1000)
    assert tags(target, 8) == list(range(8))
    assert_same(contents(target), expected)
    assert_same(host(out), 2 * expected)
    peer.fence(PATIENCE)
    assert peer.stats()["bytes_written"] == 2 * expected.nbytes


@both_links
@pytest.mark.parametrize("size", [1, 4099, 40 * MIB + 3])
@pytest.mark.parametrize("shifts", [(0, 0), (4, 8), (1, 2)])
def test_sizes_and_alignments(serve, target, peer, size, shifts):
    values, (ours, theirs) = noise(size + 8, "uint8"), shifts
    window, source = serve(np.zeros(size + 16, "uint8")), gpu(values)
    out = torch().zeros_like(source)
    window.enqueue_write(source[ours:][:size], at=np.s_[theirs : theirs + size])
    window.enqueue_read(np.s_[theirs : theirs + size], out=out[ours:][:size])
    peer.fence(PATIENCE)
    expected = np.zeros(size + 16, "uint8")
    expected[theirs : theirs + size] = values[ours:][:size]
    assert_same(target.contents(), expected)
    values[:ours] = values[ours + size :] = 0
    assert_same(host(out), values)


@both_links
def test_strides_indexes_operations_and_conversions(grid, target, peer):
    values = noise((1000, 8), "float32")
    source, halves = gpu(values), torch().zeros(8, 1000, dtype=torch().float16, device="cuda")
    double = skiff.Kernel("float *dst, const float *src", "dst[i] = 2 * dst[i] + src[i];")
    grid.enqueue_write(source.T)
    grid.enqueue_write(source.T, at=[5, 0], local_at=[1, 2])
    grid.enqueue_write(source.T, op="sum", scale=2.0)
    grid.enqueue_write(source.T, op=double)
    grid.enqueue_read(out=halves, narrow=True)
    model = values.T.copy()
    model[[5, 0]] = values.T[[1, 2]]
    model = 2 * (model + 2 * values.T) + values.T
    assert_same(host(halves), model.astype("float16"))
    peer.fence(PATIENCE)
    assert_same(contents(target), model)


@both_links
def test_host_memory_at_either_end(grid, serve, target, peer):
    stream, pinned = torch().cuda.current_stream(), torch().zeros(8, 1000).pin_memory()
    source = torch().zeros(8, 1000, device="cuda")
    on_host = serve(np.zeros((8, 1000), "float32"), "host", device="cpu")
    keep_busy()
    pinned.copy_(source.fill_(3), non_blocking=True)
    grid.enqueue_write(pinned, stream=stream)
    on_host.enqueue_write(source)
    peer.fence(PATIENCE)
    assert (contents(target) == 3).all() and (target.contents("host") == 3).all()


@both_links
def test_a_batch_runs_on_the_current_stream(target, peer):
    def register_all(here):
        here.arrays = {str(at): torch().zeros(2, 64, 100 + at, device="cuda") for at in range(40)}
        here.set = here.listener.register_all(here.arrays, "cache", "rw")
        here.windows["grid"] = here.set["0"]

    target.call(register_all)
    load_kernels()
    remote = peer.windows("cache", timeout=PATIENCE)
    mine = {key: torch().zeros(window.shape, device="cuda") for key, window in remote.items()}
    with peer.batch() as batch, torch().cuda.stream(torch().cuda.Stream()):
        for key, window in remote.items():
            batch.write(window, mine[key], at=np.s_[:, [9, 3]], local_at=np.s_[:, [0, 1]])
        batch.notify(remote["0"], tag=7)
        for step in (1, 2):
            keep_busy()
            for key, tensor in mine.items():
                tensor.fill_(step * int(key))
            batch.enqueue()
    assert tags(target, 2) == [7, 7]
    for key in remote:
        expected = np.zeros(remote[key].shape, "float32")
        expected[:, [9, 3]] = 2 * int(key)
        assert_same(contents(target, key), expected)


@both_links
@pytest.mark.parametrize("op", [None, "max"])
def test_a_graph_repeats_them(grid, target, peer, op):
    row, out = torch().zeros(1000, device="cuda"), torch().zeros(1000, device="cuda")

    def launch():
        for at in range(3):
            grid.enqueue_write(row.add_(1), at=at, op=op, notify=True, tag=at)
        grid.enqueue_read(2, out=out)

    graph = capture(launch)
    assert target.call(has_no_notification)
    for _ in range(50):
        graph.replay()
    assert (host(out) == 150).all()
    assert tags(target, 150) == [0, 1, 2] * 50
    assert_same(contents(target)[:4, 0], np.array([148, 149, 150, 0], "float32"))


@on(cuda="shm")
def test_a_graph_may_run_more_calls_than_can_be_enqueued_at_once(grid, target):
    row = torch().zeros(1000, device="cuda")
    graph = capture(lambda: [grid.enqueue_write(row, at=0, notify=True) for _ in range(1000)])
    for _ in range(140):
        graph.replay()
    assert len(tags(target, 140_000)) == 140_000
    assert target.call(has_no_notification)


@both_links
def test_an_array_is_held_until_the_stream_or_the_graph_is_done_with_it(grid, target, peer):
    keep_busy()
    grid.enqueue_write(torch().zeros(8, 1000, device="cuda").fill_(5))
    with torch().cuda.stream(torch().cuda.Stream()):
        torch().cuda.empty_cache()
    peer.fence(PATIENCE)
    assert (contents(target) == 5).all()

    rows = [torch().ones(1000, device="cuda")]
    alive = weakref.ref(rows[0])
    graph = capture(lambda: grid.enqueue_write(rows.pop(), at=0))
    gc.collect()
    assert alive() is not None
    del graph
    assert eventually(lambda: alive() is None)


@both_links
@pytest.mark.parametrize("in_graph", [False, True])
def test_a_closed_window_is_left_alone_and_the_next_call_says_so(grid, target, peer, in_graph):
    ones = torch().ones(8, 1000, device="cuda")
    blocker = peer.register(torch().zeros(1, device="cuda"), "blocker", "rw", stream=False)
    if in_graph:
        graph = capture(lambda: grid.enqueue_write(ones, notify=True))
    else:
        blocker.enqueue_wait(timeout=PATIENCE)
        grid.enqueue_write(ones, notify=True)
    target.call(lambda here: here.windows["grid"].close(timeout=PATIENCE))
    if in_graph:
        graph.replay()
    else:
        target.keep("peer", lambda here: here.listener.accept(PATIENCE))
        target.call(lambda here: here.peer.window("blocker", timeout=PATIENCE).notify())
    torch().cuda.synchronize()
    assert not contents(target).any()
    with pytest.raises(skiff.ClosedError, match=r"an enqueued transfer failed.*closed"):
        peer.fence(PATIENCE)
    with pytest.raises(skiff.ClosedError):
        grid.enqueue_write(ones)


@both_links
def test_a_graph_outlives_its_endpoint_without_writing(grid, target, peer):
    ones = torch().ones(8, 1000, device="cuda")
    graph = capture(lambda: grid.enqueue_write(ones))
    peer.close()
    graph.replay()
    torch().cuda.synchronize()
    assert not contents(target).any()


@both_links
def test_close_waits_for_them(grid, target, peer):
    ones = torch().ones(8, 1000, device="cuda")
    keep_busy()
    grid.enqueue_write(ones, notify=True)
    peer.close()
    assert tags(target, 1) == [None]
    assert (contents(target) == 1).all()


@both_links
def test_ordinary_transfers_before_and_after_keep_their_order(grid, target, peer):
    rows = [torch().full((1000,), float(value), device="cuda") for value in range(4)]
    keep_busy()
    grid.post_write(rows[1], at=0)
    grid.post_write(rows[1], at=1)
    grid.enqueue_write(rows[2], at=1)
    grid.enqueue_write(rows[2], at=2, op="sum")
    grid.write(rows[3], at=2, timeout=PATIENCE)
    assert_same(contents(target)[:3, 0], np.array([1, 2, 3], "float32"))


@both_links
def test_the_owners_work_before_a_message_comes_first(grid, target, peer):
    def fill_and_tell(here):
        here.peer = here.listener.accept(PATIENCE)
        keep_busy()
        here.arrays["grid"].fill_(4)
        here.peer.send(b"ready")

    out = torch().zeros(8, 1000, device="cuda")
    target.call(fill_and_tell)
    peer.recv(timeout=PATIENCE)
    assert (host(grid.enqueue_read(out=out)) == 4).all()


@both_links
def test_the_program_may_load_a_kernel_while_the_stream_waits(target, peer):
    pytest.importorskip("cupy")
    target.call(register, 4 * MIB)
    window, ones = peer.window("grid"), torch().ones(4 * MIB, device="cuda")
    for _ in range(2):
        keep_busy()
        window.enqueue_write(ones, op="sum")
        window.enqueue_read(out=ones)
        load_a_new_kernel()
    assert (host(ones) == 2).all()


@on(cuda="shm")
def test_a_plain_copy_needs_no_thread_of_the_owner(grid, target):
    ones, out = torch().ones(8, 1000, device="cuda"), torch().zeros(8, 1000, device="cuda")
    target.freeze()
    grid.enqueue_write(ones, notify=True)
    assert (host(grid.enqueue_read(out=out)) == 1).all()
    target.thaw()
    assert tags(target, 1) == [None]


@on(cuda="tcp")
def test_a_timeout_or_a_lost_peer_releases_the_stream(spawn, device, link, connect):
    other = spawn(Node).listen()
    other.register(np.zeros(8, "float32"), "cpu")
    peer = connect(other)
    window, out = peer.window("grid"), torch().ones(8, device="cuda")
    other.freeze()
    window.enqueue_read(out=out, timeout=0.05)
    torch().cuda.synchronize()
    with pytest.raises(TimeoutError, match="an enqueued transfer failed"):
        window.enqueue_read(out=out)
    window.enqueue_read(out=out)
    assert is_busy()
    other.kill()
    torch().cuda.synchronize()
    with pytest.raises(ConnectionError, match="an enqueued transfer failed"):
        peer.fence(PATIENCE)


@both_links
def test_an_empty_array_still_notifies(grid, target):
    grid.enqueue_write(torch().zeros(0, 1000, device="cuda"), at=np.s_[:0], notify=True, tag=3)
    assert tags(target, 1) == [3]


@on(cuda="shm")
def test_mistakes_are_refused_at_the_call(grid, peer):
    row = torch().zeros(1000, device="cuda")
    with pytest.raises(ValueError, match="pass stream="):
        grid.enqueue_write(np.zeros(1000, "float32"), at=0)
    with pytest.raises(ValueError, match="needs a stream"):
        grid.enqueue_write(row, at=0, stream=False)
    with pytest.raises(TypeError, match="CUDA stream"):
        grid.enqueue_write(row, at=0, stream="default")
    with pytest.raises(IndexError):
        grid.enqueue_write(row, at=8)
    with pytest.raises(ValueError, match="needs out="):
        peer.batch().read(grid).enqueue()
    with pytest.raises(ValueError, match="twice"):
        grid.enqueue_write(row.expand(2, -1).contiguous(), at=[1, 1])
    peer.fence(PATIENCE)
