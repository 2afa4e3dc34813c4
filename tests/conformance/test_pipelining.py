"""Small posted reads hold up nothing but a write from their own buffers.

The target is frozen while they are posted, so whatever leaves has waited for no response.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.arrays import MIB, assert_same, noise
from support.roles import Client

from skiff import _core


@pytest.fixture(autouse=True)
def only_frames(transport):
    if transport not in ("tcp", "flaky"):
        pytest.skip("it counts frames on a stream")


def frames_sent(peer):
    return peer.stats()["frames_sent"]


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize("op", [None, "sum"])
def test_pairs_of_a_read_and_a_write_leave_together(serve, target, peer, count, op):
    grid, reads = serve(np.zeros(count, "int64")), []
    target.freeze()
    before = frames_sent(peer)
    for turn in range(20):
        reads.append(grid.post_read())
        grid.post_write(np.full(count, 1 if op else turn + 1), op=op)
    with pytest.raises(TimeoutError):
        reads[0].wait(timeout=0)
    assert eventually(lambda: frames_sent(peer) - before >= 40)
    target.thaw()
    assert [set(read.wait(PATIENCE)) for read in reads] == [{turn} for turn in range(20)]


@pytest.mark.parametrize("others", [0, 300])
@pytest.mark.parametrize("part", [np.s_[:], np.s_[::-2]])
def test_a_write_sends_what_an_earlier_read_brought(serve, target, peer, others, part):
    data = noise(64)
    source, copy = serve(data, "source"), serve(np.zeros_like(data[part]))
    buffer = np.zeros_like(data)
    target.freeze()
    for _ in range(others):
        source.post_read(0)
    source.post_read(out=buffer)
    copy.post_write(buffer[part])
    peer.post_send(buffer)
    target.thaw()
    peer.fence()
    assert_same(target.contents(), data[part])
    target.accept()
    assert target.call(lambda here: here.peer.recv(PATIENCE)) == data.tobytes()


def test_a_cancelled_read_neither_fills_its_buffer_nor_holds_up_a_write(serve, target, peer):
    grid, out = serve(np.full(8, 7)), np.zeros(8, "int64")
    target.freeze()
    read = grid.post_read(out=out)
    grid.post_write(np.full(8, 9))
    read.cancel()
    target.thaw()
    assert grid.read().tolist() == [9] * 8
    assert not out.any()


@pytest.mark.parametrize("count", [2048, 10_000])
def test_more_reads_than_the_target_will_copy_aside(serve, target, peer, count):
    grid, one, reads = serve(np.zeros(count, "int64")), np.ones(1, "int64"), []
    turns = (20 << 20) // (8 * count)
    for _ in range(turns):
        reads.append(grid.post_read())
        if len(reads) % 4 == 0 or count > 2048:
            grid.post_write(one, np.s_[-1:], op="sum")
    seen = [int(read.wait(PATIENCE)[-1]) for read in reads]
    assert seen == [turn if count > 2048 else turn // 4 for turn in range(turns)]


def while_responses_are_held_up(reader, ask, target, act):
    """The target acts once it has all that the reader asks, and the reader takes no response."""
    target.freeze()
    assert reader.call(ask)
    reader.freeze()
    target.thaw()
    target.call(act)
    reader.thaw()


def test_a_peer_that_hears_of_reads_finds_their_data(spawn, target):
    rows = 900  # more bytes than the link holds
    target.register_full((rows, 2048), 7)
    reader = spawn(Client, address=target.address, window="grid")
    reader.keep("copy", lambda here: np.zeros((rows, 2048), "int64"))
    reader.keep("window", lambda here: here.peer.register(here.copy, "copy"))
    target.accept()
    target.keep("copy", lambda here: here.peer.window("copy", timeout=PATIENCE))

    def ask(here):
        before = frames_sent(here.peer)
        for row in range(rows):
            here.grid.post_read(row, out=here.copy[row])
        with pytest.raises(TimeoutError):
            here.peer.fence(timeout=0)
        return eventually(lambda: frames_sent(here.peer) - before >= rows)

    def look(here):
        assert eventually(lambda: here.peer.stats()["served"] >= rows)
        here.last_row = here.copy.post_read(-1)

    while_responses_are_held_up(reader, ask, target, look)
    assert target.call(lambda here: set(here.last_row.wait(PATIENCE))) == {7}


def test_a_peer_fence_follows_reads_at_once_and_covers_a_close_amid_them(spawn, target):
    """A service's worker relies on this to know that its arguments did not change."""
    reads = 200  # more bytes than the link holds
    target.register_full(MIB // 32, 7)
    reader = spawn(Client, address=target.address, window="grid")
    target.accept()

    def ask(here):
        before = frames_sent(here.peer)
        for _ in range(reads):
            here.grid.post_read()
        here.asker = ThreadPoolExecutor(1)
        here.is_open = here.asker.submit(_core.are_open, here.peer, [here.grid])
        return eventually(lambda: frames_sent(here.peer) - before > reads)

    def close(here):
        assert eventually(lambda: here.peer.stats()["frames_received"] > reads)
        with pytest.raises(TimeoutError):
            here.windows["grid"].close(0)

    while_responses_are_held_up(reader, ask, target, close)
    assert not reader.call(lambda here: here.is_open.result(PATIENCE))
