"""Fused operations, reductions and atomics agree with NumPy, and lose no update."""

import numpy as np
import pytest
from support import PATIENCE
from support.arrays import INTEGER_TYPES, NUMBER_TYPES, UFUNCS, assert_same, noise
from support.roles import Client
from support.waiting import in_thread


@pytest.mark.parametrize("op", UFUNCS)
def test_every_type_with_and_without_a_scale(serve, target, op):
    for dtype in NUMBER_TYPES:
        start, update = noise(70_001, dtype, seed=1), noise(70_001, dtype, seed=2)
        grid = serve(start, dtype)
        for scale in (None, 0, 3, -0.5 if start.dtype.kind == "f" else 100):
            grid.write(start)
            grid.write(update, op=op, scale=scale)
            expected = UFUNCS[op](start, update if scale is None else update * scale)
            assert_same(target.contents(dtype), expected)


def test_short_runs_at_every_alignment(serve, target):
    model, update = noise(200, "int16"), noise(200, "int16", seed=1)
    grid = serve(model)
    for first in range(9):
        for count in (0, 1, 7, 16, 33, 129):
            grid.write(update[3 : 3 + count], at=np.s_[first : first + count], op="sum")
            model[first : first + count] += update[3 : 3 + count]
    assert_same(target.contents(), model)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nan_and_infinity_behave_as_in_numpy(serve, target, dtype):
    values = np.array([np.nan, np.inf, -np.inf, 0, 1.5, -2], dtype)
    start, update = np.repeat(values, 6), np.tile(values, 6)
    grid = serve(start)
    for op, ufunc in UFUNCS.items():
        grid.write(start)
        with np.errstate(invalid="ignore"):
            assert_same(np.float64(grid.reduce(op)), np.float64(ufunc.reduce(start)))
            grid.write(update, op=op)
            assert_same(target.contents(), ufunc(start, update))


@pytest.mark.parametrize("op", UFUNCS)
def test_reduce_of_every_type(serve, op):
    for dtype in NUMBER_TYPES:
        values = noise((301, 233), dtype)
        if op == "prod":  # keep clear of zero, and floats of overflow
            is_float = values.dtype.kind == "f"
            values = np.where(values > 0, 1, -1).astype(dtype) if is_float else values | 1
            values[::50, 7] = 3
        grid = serve(values, dtype, access="r")
        for at in (..., np.s_[:, 7], np.s_[::-3, 5:90], np.s_[4, 4:5], [9, 2, 9]):
            assert grid.reduce(op, at) == UFUNCS[op].reduce(values[at], axis=None), (dtype, at)


def test_reduce_of_nothing(serve):
    grid = serve(np.full(4, 9.0))
    assert (grid.reduce("sum", np.s_[:0]), grid.reduce("prod", np.s_[:0])) == (0, 1)
    with pytest.raises(ValueError):
        grid.reduce("min", np.s_[:0])


def test_only_the_result_of_a_reduce_travels(serve, peer):
    grid = serve(np.ones(1 << 20))
    before = peer.stats()
    assert grid.reduce("sum") == 1 << 20
    after = peer.stats()
    assert after["link_bytes_received"] - before["link_bytes_received"] < 1024
    assert after["bytes_read"] - before["bytes_read"] <= 8


def test_atomics_of_every_type(serve, target):
    for dtype in NUMBER_TYPES:
        grid = serve(np.full((2, 3), 5, dtype), dtype)
        assert_same(grid.fetch_add(2, at=(1, 1)), np.dtype(dtype).type(5))
        assert grid.compare_swap(5, 9, at=(1, 1)) == 7
        assert grid.compare_swap(7, 9, at=(1, 1)) == 7
        assert target.contents(dtype).tolist() == [[5, 5, 5], [5, 9, 5]]


def test_atomics_use_the_whole_range_and_wrap(serve):
    for dtype in INTEGER_TYPES:
        limits = np.iinfo(dtype)
        grid = serve(np.zeros(2, dtype), dtype)
        assert grid.compare_swap(0, limits.max, at=0) == 0
        assert grid.fetch_add(1, at=0) == limits.max
        assert grid.read().tolist() == [limits.min, 0]


def in_three_threads(function):
    futures = [in_thread(function) for _ in range(3)]
    return [item for future in futures for item in future.result(2 * PATIENCE)]


@pytest.fixture
def concurrently(memory, target, spawn):
    """Runs a function on three threads in each of three processes, and joins their lists."""

    def run(function):
        clients = [spawn(Client, address=target.address, window="grid") for _ in range(3)]
        for client in clients:
            client.start(lambda here: in_three_threads(lambda: function(here.grid)))
        return [item for client in clients for item in client.result()]

    return run


def test_concurrent_sums_give_an_exact_total(target, concurrently):
    count, turns = 100_003, 12
    target.register_full(count, 0)

    def add(grid):
        ones = np.ones(count, "int64")
        for _ in range(turns):
            request = grid.post_write(ones, op="sum")
            grid.write(ones[::2], at=np.s_[::2], op="sum", scale=2)
            grid.fetch_add(1, at=1)
            request.wait()
        return []

    concurrently(add)
    expected = np.full(count, 9 * turns)
    expected[::2] *= 3
    expected[1] *= 2
    assert_same(target.contents(), expected)


def test_fetch_add_gives_each_ticket_once(target, concurrently):
    target.register_full(1, 0)
    tickets = concurrently(lambda grid: [int(grid.fetch_add(1, at=0)) for _ in range(100)])
    assert sorted(tickets) == list(range(900))


def test_compare_swap_has_one_winner(target, concurrently):
    target.register_full(100, 0)
    won = concurrently(
        lambda grid: [slot for slot in range(100) if grid.compare_swap(0, 1, slot) == 0]
    )
    assert sorted(won) == list(range(100))
