"""Enqueued calls. tests/devices has more, which need a real GPU."""

import gc
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.arrays import assert_same
from support.compiler import compile_c, cuda_headers

import skiff
from several_gpus.stand_in import library
from several_gpus.streams import Stream
from several_gpus.transfers import address_of, contents, put

pytestmark = pytest.mark.not_in_guest
both_links = pytest.mark.parametrize("link", ["shm", "tcp"])
ROWS, COLUMNS = SHAPE = 4, 1000
VALUES = np.random.default_rng(0).integers(1, 256, SHAPE, "uint8")


def zeros(shape=SHAPE, device="cuda:0"):
    return skiff.zeros(shape, "uint8", device=device)


def register_grid(here):
    here.stream, here.arrays["grid"] = Stream(here.driver), zeros()
    here.windows["grid"] = here.listener.register(
        here.arrays["grid"], "grid", "rw", stream=here.stream.handle
    )


@pytest.fixture
def link():
    return "shm"


@pytest.fixture
def owner(node, link, monkeypatch):
    """Its window "grid" is on GPU 0, and follows `here.stream`."""
    monkeypatch.setenv("SKIFF_TRANSPORT", link)
    process = node().listen()
    process.call(register_grid)
    return process


@pytest.fixture
def initiator(node, owner):
    """It has `here.stream`, and VALUES in `here.source`. Both are on GPU 1."""
    process = node().connect(owner)
    process.keep("stream", lambda here: Stream(here.driver, 1))
    process.keep("source", lambda here: put(VALUES, "cuda:1"))
    return process


def tags(owner, count):
    """Those of the window's notifications, of which there must be no more."""

    def take(here):
        taken = [here.windows["grid"].wait(PATIENCE) for _ in range(count)]
        with pytest.raises(TimeoutError):
            here.windows["grid"].wait(0)
        return taken

    return owner.call(take)


def enqueue_wait(here):
    here.windows["grid"].enqueue_wait(stream=here.stream.handle)


def release(here):
    here.stream.release()
    here.stream.synchronize()


def fence(here):
    here.peer.fence(PATIENCE)


@both_links
def test_they_return_at_once_and_keep_the_streams_order(owner, initiator, link):
    def enqueue(here):
        stream, row = here.stream, zeros(COLUMNS, "cuda:1")
        out, here.copy = zeros(device="cuda:1"), zeros(device="cuda:1")
        stream.hold()
        for at in range(ROWS):
            stream.fill(row, at + 1)
            here.grid.enqueue_write(row, at=at, notify=True, tag=at, stream=stream.handle)
        here.grid.enqueue_read(out=out, stream=stream.handle)
        stream.copy(here.copy, out)

    initiator.call(enqueue)
    assert not contents(owner).any() and tags(owner, 0) == []
    initiator.call(release)
    expected = np.arange(1, ROWS + 1, dtype="uint8").repeat(COLUMNS).reshape(SHAPE)
    assert tags(owner, ROWS) == list(range(ROWS))
    assert_same(contents(owner), expected)
    assert_same(initiator.call(lambda here: here.copy.numpy()), expected)
    assert len(initiator.calls("cuStreamWaitValue32")) == (0 if link == "shm" else ROWS + 1)


@both_links
def test_a_batch(owner, initiator):
    def enqueue(here):
        with here.peer.batch() as batch:
            batch.write(here.grid, here.source, at=3, local_at=0, notify=True, tag=6)
            batch.write(here.grid, here.source, at=0, local_at=2)
            batch.notify(here.grid, tag=7)
            for _ in range(2):
                batch.enqueue(stream=here.stream.handle)
        fence(here)

    initiator.call(enqueue)
    expected = np.zeros_like(VALUES)
    expected[[3, 0]] = VALUES[[0, 2]]
    assert tags(owner, 4) == [6, 7, 6, 7]
    assert_same(contents(owner), expected)


def test_a_copy_to_the_other_gpu_is_one_launch_and_makes_no_context_there(owner, initiator):
    def enqueue(here):
        at = np.s_[[3, 1, 0, 2], ::-1]
        here.grid.enqueue_write(here.source, at=at, stream=here.stream.handle)
        fence(here)

    with initiator.watching("cuMemcpy") as copies:
        initiator.call(enqueue)
    assert copies == owner.calls("cuMemcpy") == owner.calls("cuLaunchKernel") == []
    assert [(each.gpu, each.in_primary) for each in initiator.calls("cuLaunchKernel")] == [
        (1, True)
    ]
    assert_same(contents(owner)[[3, 1, 0, 2], ::-1], VALUES)
    assert (owner.contexts(), initiator.contexts()) == ({0}, {1})
    assert owner.calls("cuCtxCreate") == initiator.calls("cuCtxCreate") == []


def test_a_stream_of_another_gpu_than_the_arrays_waits_for_the_copy(owner, initiator):
    def enqueue(here):
        here.stream = Stream(here.driver, 0)
        here.stream.hold()
        here.grid.enqueue_write(here.source, stream=here.stream.handle)

    initiator.call(enqueue)
    assert not contents(owner).any()
    initiator.call(release)
    assert_same(contents(owner), VALUES)
    initiator.call(fence)
    assert [each.gpu for each in initiator.calls("cuStreamWaitValue32")] == [0]
    assert [(each.gpu, each.in_primary) for each in initiator.calls("cuMemcpyDtoD")] == [(1, True)]


def test_a_device_array_takes_the_default_stream_of_its_gpu(owner, initiator):
    def enqueue(here):
        here.stream = Stream(here.driver, 1, default=True)
        here.stream.hold()
        here.grid.enqueue_write(here.source)

    initiator.call(enqueue)
    assert not contents(owner).any()
    initiator.call(release)
    assert_same(contents(owner), VALUES)


@both_links
def test_a_graph_repeats_them_and_holds_their_arrays(owner, initiator):
    def capture(here):
        here.row, out = zeros(COLUMNS, "cuda:1"), zeros(COLUMNS, "cuda:1")
        with here.stream.capturing() as here.graph:
            here.grid.enqueue_write(here.row, at=1, notify=True, tag=9, stream=here.stream.handle)
            here.grid.enqueue_read(1, out=out, stream=here.stream.handle)
            here.stream.copy(here.row, out)
        return address_of(out)

    def replay(here):
        for byte in (1, 2, 3):
            here.stream.fill(here.row, byte)
            here.stream.replay(here.graph)
        here.stream.synchronize()
        fence(here)
        return here.row.numpy()

    def is_freed():
        initiator.holds("device_allocations")  # Python drops released arrays at such a call
        return out in [each.base for each in initiator.calls("cuMemFree")]

    out = initiator.call(capture)
    assert tags(owner, 0) == []
    assert (initiator.call(replay) == 3).all()
    assert tags(owner, 3) == [9] * 3
    assert list(contents(owner)[:, -1]) == [0, 3, 0, 0]
    assert not is_freed()
    initiator.call(lambda here: here.stream.destroy(here.graph))
    assert eventually(is_freed)


@both_links
@pytest.mark.parametrize("in_graph", [False, True])
def test_a_closed_window_is_left_alone_and_the_next_fence_says_so(owner, initiator, in_graph):
    def write(here):
        here.grid.enqueue_write(here.source, notify=True, stream=here.stream.handle)

    def enqueue(here):
        here.stream.hold()
        if not in_graph:
            return write(here)
        with here.stream.capturing() as graph:
            write(here)
        here.stream.replay(graph)

    initiator.call(enqueue)
    owner.call(lambda here: here.windows["grid"].close(timeout=PATIENCE))
    initiator.call(release)
    assert not contents(owner).any()
    with pytest.raises(skiff.ClosedError, match=r"an enqueued transfer failed.*closed"):
        initiator.call(fence)
    initiator.call(fence)
    with pytest.raises(skiff.ClosedError):
        initiator.call(write)


@both_links
def test_a_later_fence_or_write_waits_for_it(owner, initiator):
    def enqueue_and_write(here):
        stream, later = here.stream.handle, put(~VALUES[0], "cuda:1")
        here.stream.hold()
        here.grid.enqueue_write(here.source, stream=stream)
        with pytest.raises(TimeoutError):
            here.peer.fence(0.02)
        posted = here.grid.post_write(later, at=0, stream=stream)
        here.grid.enqueue_write(later, at=1, stream=stream)
        here.stream.release()
        here.grid.write(later, at=2, stream=stream, timeout=PATIENCE)
        posted.wait(PATIENCE)
        fence(here)

    initiator.call(enqueue_and_write)
    assert_same(contents(owner), np.stack([~VALUES[0]] * 3 + [VALUES[3]]))


def test_a_timeout_a_close_and_a_lost_peer_end_a_wait(owner, initiator):
    def time_out_and_close(here):
        stream = here.stream
        first, here.second = (here.peer.register(zeros(1, "cuda:1"), name, "rw") for name in "ab")
        first.enqueue_wait(stream=stream.handle, timeout=0.01)
        stream.synchronize()
        with pytest.raises(TimeoutError, match="an enqueued wait failed"):
            first.wait(PATIENCE)

        first.enqueue_wait(stream=stream.handle)
        assert stream.is_busy()
        first.close()
        stream.synchronize()
        with pytest.raises(skiff.ClosedError, match="an enqueued wait failed"):
            fence(here)

        here.second.enqueue_wait(stream=stream.handle)
        assert stream.is_busy()

    initiator.call(time_out_and_close)
    owner.kill()
    initiator.call(lambda here: here.stream.synchronize())
    with pytest.raises(ConnectionError, match="an enqueued wait failed"):
        initiator.call(fence)


@pytest.mark.parametrize("link", ["tcp"])
def test_a_write_to_a_window_whose_stream_waits_takes_the_secondary_context(owner, initiator):
    def wait_and_copy(here):
        here.copy = zeros()
        enqueue_wait(here)
        here.stream.copy(here.copy, here.arrays["grid"])

    owner.call(wait_and_copy)
    with owner.watching("cuLaunchKernel") as launches, owner.watching("cuMemcpy") as copies:
        initiator.call(lambda here: here.grid.write(here.source, notify=True, timeout=PATIENCE))
        owner.call(lambda here: here.stream.synchronize())
    assert_same(owner.call(lambda here: here.copy.numpy()), VALUES)
    assert {(each.gpu, each.in_primary) for each in launches} == {(0, False)} and copies == []
    assert [each.in_primary for each in owner.calls("cuModuleLoadData")] == [True, False]
    assert [each.created for each in owner.calls("cuCtxCreate")] == [0]

    with owner.watching("cuMemcpy") as copies:
        initiator.call(lambda here: here.grid.write(~VALUES, timeout=PATIENCE))
    assert {each.in_primary for each in copies} == {True}
    assert_same(contents(owner), ~VALUES)


@both_links
def test_each_wait_takes_one_notification(owner, initiator):
    def wait_twice(here):
        here.copy = zeros()
        with here.stream.capturing() as graph:
            enqueue_wait(here)
        enqueue_wait(here)
        here.stream.replay(graph)
        here.stream.copy(here.copy, here.arrays["grid"])

    def write(here):
        here.grid.enqueue_write(here.source, notify=True, stream=here.stream.handle)
        here.grid.enqueue_write(put(~VALUES, "cuda:1"), notify=True, stream=here.stream.handle)
        fence(here)
        here.grid.notify(PATIENCE, tag=7)

    owner.call(wait_twice)
    initiator.call(write)
    owner.call(lambda here: here.stream.synchronize())
    assert_same(owner.call(lambda here: here.copy.numpy()), ~VALUES)
    assert tags(owner, 1) == [7]


def test_a_free_is_put_off_while_a_stream_waits(owner, initiator):
    def wait_and_drop(here):
        array = zeros()
        enqueue_wait(here)
        return address_of(array)

    dropped = owner.call(wait_and_drop)
    assert owner.calls("cuMemFree") == []
    initiator.call(lambda here: here.grid.notify(PATIENCE))
    assert eventually(lambda: [each.base for each in owner.calls("cuMemFree")] == [dropped])


@both_links
def test_they_leave_nothing_behind(owner, initiator):
    def use_and_close(here):
        stream, inbox = here.stream, here.peer.register(zeros(1, "cuda:1"), "inbox", "rw")
        with stream.capturing() as graph:
            here.grid.enqueue_read(out=here.source, stream=stream.handle)
            inbox.enqueue_wait(stream=stream.handle)
        here.grid.enqueue_write(here.source, notify=True, stream=stream.handle)
        here.peer.close()
        stream.replay(graph)
        stream.destroy(graph)
        del here.peer, here.grid, here.source

    def held(here):
        gc.collect()
        return {kind: count for kind, count in skiff.live_resources().items() if count}

    initiator.call(use_and_close)
    assert_same(contents(owner), VALUES)
    assert eventually(lambda: not initiator.call(held)), initiator.call(held)


def test_from_c(tmp_path):
    driver, log = library(), tmp_path / "calls"
    flags = ["-isystem", cuda_headers(), driver, f"-Wl,-rpath,{driver.parent}"]
    program = compile_c(Path(__file__).with_name("enqueue.c"), tmp_path, flags=flags)
    log.touch()
    environment = os.environ | {
        "TEST_CUDA_CALLS": str(log),
        "CUDA_VISIBLE_DEVICES": "0,1",
        "SKIFF_NVRTC_LIBRARY": str(driver),
    }
    done = subprocess.run(
        [program], env=environment, capture_output=True, text=True, timeout=2 * PATIENCE
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert '"rule"' not in log.read_text()


def test_pinned_memory_is_not_unpinned_while_a_stream_waits(owner, initiator):
    def wait_and_drop(here):
        pinned, on_gpu = skiff.zeros(1 << 22, "uint8"), zeros(1 << 22)
        with here.listener.register(on_gpu, "large", "rw"), skiff.connect(owner_address) as peer:
            peer.window("large").write(pinned)
        enqueue_wait(here)
        del pinned
        return here.stream.is_busy()

    owner_address = owner.address
    assert owner.call(wait_and_drop)
    initiator.call(lambda here: here.grid.notify(PATIENCE))


def test_a_forked_child_is_refused(owner, initiator):
    def enqueue_in_child(here, address):
        here.grid.enqueue_write(here.source, stream=here.stream.handle)
        here.peer.fence(PATIENCE)
        if (child := os.fork()) == 0:
            try:
                skiff.connect(address).window("grid").enqueue_write(VALUES, stream=1)
            except OSError as error:
                os._exit("fork" not in str(error))
            finally:
                os._exit(2)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert initiator.call(enqueue_in_child, owner.address) == 0
