"""`at` and square brackets mean what they mean to NumPy."""

import numpy as np
import pytest
from support.arrays import assert_same, noise

SHAPE = (6, 5, 8)
INDEXES = [
    *(..., (), 3, -1, np.int16(2), (1, 2), (1, 2, 3), (-6, -5, -8)),
    *(np.s_[:2], np.s_[4:100], np.s_[-100:2], np.s_[3:3], np.s_[5:2], np.s_[100:]),
    *(np.s_[::-1], np.s_[::2, ::-2, 1::3], np.s_[:, 3], np.s_[..., 7], np.s_[1, ..., ::-1]),
    *(np.s_[:: 1 << 62], np.s_[-(1 << 70) : 1 << 70], np.s_[:, 2:2]),
    *(None, np.s_[:, None, 2], np.s_[..., None]),
    *([4, 0, 2], np.array([-1, 1], "int8"), np.array([5], "uint64"), np.arange(6)[::-2]),
    *(np.array([], "int64"), np.array(2), np.array([3, 1], ">i4"), np.array([[0, 5], [3, 1]])),
    *(np.s_[[3, 1], 2], np.s_[[3, 1], ::2, 4], np.s_[[0, 5], ..., ::-1]),
    *(np.s_[:, [4, 1]], np.s_[..., [7, 0, 2]], np.s_[::-2, 1:, [[3], [1]]], np.s_[:, [2]]),
    *(np.s_[2, [4, 1]], np.s_[2, :, [4, 1]], np.s_[:, [4, 1], 3], np.s_[:, 3, ..., [4, 1]]),
    *(np.s_[None, [1, 2], :, 3], np.s_[..., [1, 2], :, :], np.s_[3:3, [1, 2]], np.s_[:, []]),
    *([True, False] * 3, np.s_[:, np.arange(5) % 2 == 0], np.s_[1, None, [[0, 1], [2, 3]]]),
]


@pytest.mark.skiff_memory_too
def test_reading(serve):
    values = noise(SHAPE, "int32")
    grid = serve(values)
    for at in INDEXES:
        assert_same(grid[at], values[at])
        assert_same(grid.read(at), values[at])
        out = np.empty(values[at].shape, "int32")
        assert grid.read(at=at, out=out) is out
        assert_same(out, values[at])


@pytest.mark.parametrize("op", [None, "max"])
def test_writing(serve, target, op):
    model = noise(SHAPE, "int32")
    grid = serve(model)
    for seed, at in enumerate(INDEXES, 1):
        data = noise(model[at].shape, "int32", seed)
        grid.write(data, at=at, op=op)
        model[at] = np.maximum(model[at], data) if op else data
        assert_same(target.contents(), model)


def test_other_numpy_indexes_are_refused(serve):
    grid = serve(noise(SHAPE))
    for at in (True, np.s_[[1, 2], [0, 1]], np.s_[:, [5]], np.s_[..., [True] * 5]):
        with pytest.raises(IndexError):
            grid[at]
    tall = serve(np.zeros((1 << 13, 2), "uint8"), "tall")
    with pytest.raises(ValueError, match="16777216"):
        tall[:, np.zeros(1 << 12, int)]


@pytest.mark.skiff_memory_too
def test_scattered_blocks_on_both_sides(serve, target, peer):
    model, cache = noise((500, 3, 40), "float32"), noise((300, 3, 40), "float32", seed=1)
    grid = serve(model)
    random = np.random.default_rng(0)
    theirs, ours = random.permutation(500)[:200], random.permutation(300)[:200]

    grid.write(cache, at=theirs, local_at=ours)
    model[theirs] = cache[ours]
    assert_same(target.contents(), model)

    expected = cache.copy()
    expected[ours[::-1]] = model[:200]
    grid.read(at=np.s_[:200], out=cache, local_at=ours[::-1])
    assert_same(cache, expected)
    assert (peer.stats()["writes"], peer.stats()["reads"]) == (1, 1)


def test_more_blocks_than_one_system_call_or_frame_holds(serve, target):
    model = noise(200_000, "int16")
    grid = serve(model)
    rows = np.random.default_rng(0).integers(0, model.size, 150_000)
    assert_same(grid[rows], model[rows])
    data = noise(rows.size, "int16", seed=1)
    grid[rows] = data
    model[rows] = data  # the last of a repeated row wins
    assert_same(target.contents(), model)


def test_a_column_is_one_operation(serve, peer):
    values = noise((4096, 16), "float32")
    grid = serve(values)
    before = peer.stats()
    assert_same(grid[:, 7], values[:, 7])
    after = peer.stats()
    assert after["reads"] - before["reads"] == 1
    assert after["bytes_read"] - before["bytes_read"] == 4096 * 4
    assert after["frames_sent"] - before["frames_sent"] < 8


def test_assignment_broadcasts_and_casts(serve, target):
    model = np.zeros((4, 3), "float32")
    grid = serve(model)
    for at, value in [
        (..., 1.5),
        (0, [1, 2, 3]),
        (np.s_[1:3], np.array([0.25, 0.5, 4.0])),
        (np.s_[:, 1:], np.arange(4, dtype="int8")[:, None]),
        ((3, 0), True),
        ([3, 0], np.ones((1, 1, 3))),
    ]:
        grid[at] = model[at] = value
        assert_same(target.contents(), model)


def test_python_integers_go_into_any_integer_window_that_holds_them(serve, target):
    grid = serve(np.zeros(2, "uint8"))
    grid[0] = 255
    for value in (256, -1):
        with pytest.raises((OverflowError, ValueError, TypeError)):
            grid[1] = value
    assert target.contents().tolist() == [255, 0]


def test_updates_that_would_be_lost_raise(serve, target):
    grid = serve(np.ones((3, 3)))
    assert isinstance(grid[0, 0], np.ndarray) and grid[0, 0].shape == ()
    for at in (0, (0, 0), [0, 1]):
        with pytest.raises(ValueError, match="read-only"):
            grid[at] += 1
    with pytest.raises(ValueError, match="read-only"):
        grid[0][1] = 5
    with pytest.raises(TypeError):
        np.add(grid, 1)
    with pytest.raises(TypeError):
        np.ones((3, 3)) + grid
    with pytest.raises(TypeError):
        grid += 1
    assert target.holds_only(1)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 32], ids=len)
def test_windows_of_unusual_shape(serve, target, shape):
    grid = serve(np.zeros(shape))
    assert grid.shape == shape
    grid.write(np.full(shape, 2.0))
    grid.write(np.full(shape, 3.0), op="sum", notify=True)
    target.call(lambda here: here.windows["grid"].wait(timeout=0))
    assert_same(grid.read(), np.full(shape, 5.0))


def test_a_list_of_integers_must_fit_the_window(serve, target):
    grid = serve(np.zeros(3, "uint8"))
    grid[:] = [1, 2, 255]
    with pytest.raises(OverflowError):
        grid[:] = [4, 5, 300]
    assert target.contents().tolist() == [1, 2, 255]
    assert (grid.ndim, grid.size) == (1, 3)


def test_a_row_by_number_is_checked_however_large_the_number(serve):
    grid = serve(np.zeros((3, 2)))
    row = np.ones(2)
    for at in (3, -4, 2**63, -(2**63), 2**64 + 1):
        with pytest.raises(IndexError, match="out of bounds"):
            grid.write(row, at)
        with pytest.raises(IndexError, match="out of bounds"):
            grid.read(at, out=row)
    grid.write(row, -1)
    grid.write(2 * row, 1)
    assert grid.read().tolist() == [[0, 0], [2, 2], [1, 1]]
