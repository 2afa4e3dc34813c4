"""The parts of the Python API that do not depend on the transport."""

import asyncio
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PATIENCE
from support.roles import Client
from support.waiting import ended_by_ctrl_c, in_thread

import skiff

POSITIONS = st.integers(-4, 3)
ITEMS = POSITIONS | st.slices(4) | st.sampled_from([None, ...])
ROWS = st.lists(POSITIONS, max_size=3) | st.just(np.array([[2, 0], [1, -1]]))


@pytest.fixture
def serve_here(leak_check):
    """Gives a remote window on an array of this process."""
    with skiff.listen() as listener, skiff.connect(listener.address, transport="tcp") as peer:

        def serve(array):
            listener.register(array, "grid", access="rw")
            return peer.window("grid")

        yield serve


def test_indexes_agree_with_numpy(serve_here):
    values = np.arange(27).reshape(3, 3, 3)
    grid = serve_here(values)

    @settings(max_examples=500, derandomize=True, deadline=None, database=None)
    @given(st.integers(0, 2), st.lists(ROWS, max_size=1), st.lists(ITEMS, max_size=4))
    def check(new_axes, rows, rest):
        at = (*[None] * new_axes, *rows, *rest)
        try:
            expected = values[at]
        except IndexError:
            with pytest.raises(IndexError):
                grid[at]
        else:
            np.testing.assert_array_equal(grid[at], expected, strict=True)

    check()


def test_only_a_requested_copy_of_a_window_is_writable(serve_here):
    grid = serve_here(np.arange(6).reshape(3, 2))
    assert np.array(grid).tolist() == [row.tolist() for row in grid] == [[0, 1], [2, 3], [4, 5]]
    assert np.array(grid).flags.writeable
    assert not any(array.flags.writeable for array in (np.asarray(grid), *grid))
    with pytest.raises(ValueError, match="copy"):
        np.asarray(grid, copy=False)


def test_concurrent_loops_gather_thousands_of_requests(serve_here):
    total = np.zeros(1, "int64")
    grid, one = serve_here(total), np.ones(1, "int64")

    async def add():
        await asyncio.gather(*(grid.post_write(one, op="sum") for _ in range(2000)))

    for loop in [in_thread(asyncio.run, add()) for _ in range(3)]:
        loop.result(3 * PATIENCE)
    assert total[0] == 6000


def test_closing_a_window_obeys_ctrl_c(spawn):
    with skiff.listen() as listener:
        window = listener.register(np.zeros(1), "grid")
        client = spawn(Client, address=listener.address, window="grid")
        client.freeze()
        with ended_by_ctrl_c():
            window.close(timeout=None)
        assert window.closed
        client.thaw()


@pytest.mark.parametrize(
    "kind", ["Listener", "Endpoint", "Window", "RemoteWindow", "Request", "Chain", "DeviceArray"]
)
def test_handles_cannot_be_made_directly(kind):
    with pytest.raises(TypeError, match=r"skiff\.connect"):
        getattr(skiff, kind)()


def test_a_group_that_never_joined_can_be_closed():
    script = "import skiff; skiff.Group.__new__(skiff.Group).close()"
    assert subprocess.run([sys.executable, "-P", "-c", script]).returncode == 0
