"""The built-in operations give on a device what NumPy gives, and take the 16-bit floats."""

import numpy as np
import pytest
from support.arrays import MIB, NUMBER_TYPES, UFUNCS, assert_same, noise
from support.devices import BFLOAT16, HALF_TYPES, assert_same_bits, on


def random_floats(shape, dtype, seed=0):
    """Floats whose sums and products must be rounded."""
    return np.random.default_rng(seed).normal(0, 10, shape).astype(dtype)


def cases(device):
    """Every operation with every type, or each once where a kernel takes long to compile."""
    if device.startswith("opencl"):
        return zip(UFUNCS, ["float32", "int8", "uint64", "float64"], strict=True)
    return [(op, dtype) for op in UFUNCS for dtype in NUMBER_TYPES]


@on(opencl="shm", cuda="shm tcp")
def test_operations_with_and_without_a_scale(device, serve, target):
    for op, dtype in cases(device):
        make = random_floats if np.dtype(dtype).kind == "f" else noise
        model, update = make(70_001, dtype, seed=1), make(70_001, dtype, seed=2)
        grid = serve(model, op + dtype)
        for scale in (None, 0.3 if make is random_floats else 3):
            grid.write(update, op=op, scale=scale)
            model = UFUNCS[op](model, update if scale is None else update * scale)
            assert_same(target.contents(op + dtype), model)


@on(opencl="tcp", cuda="shm")
def test_nan_and_infinity_behave_as_in_numpy(serve, target):
    values = np.array([np.nan, np.inf, -np.inf, 0, 1.5, -2, 5e-324])
    start, update = np.repeat(values, 7), np.tile(values, 7)
    grid = serve(start)
    assert np.isnan(grid.reduce("max"))
    grid.write(update, op="max")
    assert_same(target.contents(), np.maximum(start, update))


@on(cpu="striped", opencl="shm striped ucx", cuda="shm tcp striped")
def test_large_strided_and_scattered_sums(serve, target):
    model = noise((600, 2501), "float32")
    grid = serve(model)
    positions = np.arange(model.size).reshape(model.shape)
    repeated = np.random.default_rng(0).integers(0, 50, 500)
    for seed, at in enumerate([..., np.s_[::-1, ::-3], np.s_[:, 7], repeated, (repeated, 5)], 1):
        update = noise(model[at].shape, "float32", seed)
        grid.write(update, at, op="sum", scale=0.5)
        np.add.at(model.ravel(), positions[at].ravel(), update.ravel() / 2)
        assert_same(target.contents(), model)


@on(opencl="tcp", cuda="shm tcp")
def test_reduce(device, serve):
    for op, dtype in cases(device):
        values = noise((301, 233), dtype)
        if op == "prod":  # keep clear of zero, and floats of overflow
            is_float = values.dtype.kind == "f"
            values = np.where(values > 0, 1, -1).astype(dtype) if is_float else values | 1
        grid = serve(values, op + dtype, access="r")
        for at in (..., np.s_[::-3, 5:90], np.s_[4, 4:5], [9, 2, 9]):
            assert_same(grid.reduce(op, at), UFUNCS[op].reduce(values[at], axis=None))


@on(opencl="shm", cuda="shm")
def test_reduce_over_many_pieces_and_over_none(serve):
    values = noise(3 * MIB + 5, "float32")
    grid = serve(values)
    assert grid.reduce("sum") == np.float32(values.sum(dtype="float64"))
    assert grid.reduce("sum", np.s_[:0]) == 0


@on(opencl="shm", cuda="shm tcp")
def test_atomics_return_what_was_there(serve, target):
    for dtype in ("int8", "uint64", "float32"):
        grid = serve(np.array([1, 2, 3], dtype), dtype)
        assert_same(grid.fetch_add(5, at=1), np.dtype(dtype).type(2))
        assert grid.compare_swap(9, 0, at=1) == 7
        assert grid.compare_swap(3, 4, at=2) == 3
        assert target.contents(dtype).tolist() == [1, 7, 4]


@on(opencl="shm", cuda="shm tcp")
def test_peers_lose_no_update(serve, target, node):
    rounds, size = 60, 300_000
    grid = serve(np.zeros(size, "float32"))

    def add(grid):
        tickets, ones = [], np.ones(size - 1, "float32")
        for _ in range(rounds):
            tickets.append(grid.fetch_add(1, at=0))
            grid.write(ones, at=np.s_[1:], op="sum")
            grid.fetch_add(1, at=-1)
        return tickets

    clients = [node().connect(target, "grid") for _ in range(2)]
    for client in clients:
        client.start(lambda here: add(here.grid))
    tickets = add(grid) + [ticket for client in clients for ticket in client.result()]
    assert sorted(tickets) == list(range(3 * rounds))
    assert target.contents().tolist() == [3 * rounds] * (size - 1) + [6 * rounds]


@on(cpu="shm tcp", opencl="tcp", cuda="shm tcp")
@pytest.mark.parametrize("dtype", HALF_TYPES, ids=str)
def test_halves_round_as_numpy_does(device, serve, target, dtype):
    every_value = np.arange(1 << 16, dtype="uint16").view(dtype)
    with np.errstate(all="ignore"):
        start = every_value[np.isfinite(every_value.astype("float32")) & (every_value != 0)]
        update = np.random.default_rng(0).permutation(start.view("uint16")).view(dtype)
        grid = serve(start)
        for op in ["sum"] if device.startswith("opencl") else UFUNCS:
            for scale in (None, 0.7):
                grid.write(start)
                grid.write(update, op=op, scale=scale)
                scaled = update if scale is None else update * dtype.type(scale)
                assert_same_bits(target.contents(), UFUNCS[op](start, scaled))


@on(cpu="shm", opencl="shm", cuda="shm")
@pytest.mark.parametrize("dtype", HALF_TYPES, ids=str)
def test_halves_in_reductions_and_atomics(serve, target, dtype):
    values = random_floats(5000, dtype)
    grid = serve(values)
    total = grid.reduce("sum")
    assert total == float(dtype.type(values.astype("float64").sum()))
    assert total.dtype == ("float32" if dtype == BFLOAT16 else dtype)

    assert grid.fetch_add(0.1, at=1) == float(values[1])
    assert grid.compare_swap(values[2], 1.7, at=2) == float(values[2])
    values[1:3] = values[1] + dtype.type(0.1), 1.7
    assert_same_bits(target.contents(), values)


@pytest.mark.parametrize("dtype", HALF_TYPES, ids=str)
def test_assignment_rounds_numbers_to_halves(serve, target, dtype):
    numbers = [
        0.1,
        -3,
        1 + 2**-8,
        1 + 3 * 2**-8,
        1 + 2**-11,
        6e-8,
        65504.0,
        np.inf,
        np.float32(0.3),
    ]
    expected = np.array([dtype.type(number) for number in numbers] * 2)
    grid = serve(np.zeros_like(expected))
    for at, number in enumerate(numbers):
        grid[at] = number
    grid[len(numbers) :] = numbers
    assert_same_bits(target.contents(), expected)

    grid[0] = 1 + 2**-8 + 2**-40  # a tie, had it been a float32 on the way
    assert target.contents()[0] == (1 + 2**-7 if dtype == BFLOAT16 else 1 + 2**-8)
    with pytest.raises(OverflowError, match=str(dtype)):
        grid[0] = 1e39
    wide = serve(np.zeros(len(expected)), "wide")
    wide[...] = expected
    assert_same(target.contents("wide"), expected.astype("float64"))


@on(cpu="shm striped", opencl="striped", cuda="shm striped")
@pytest.mark.parametrize("dtype", HALF_TYPES, ids=str)
def test_halves_widen_into_float32(serve, target, peer, dtype):
    halves = random_floats((1500, 1501), dtype)
    model = halves.astype("float32")
    grid = serve(np.zeros_like(model))
    grid.write(halves)
    assert_same(target.contents(), model)
    assert peer.stats()["link_bytes_sent"] < 1.1 * halves.nbytes

    grid.write(halves[::2, ::-1], at=np.s_[1::2], op="sum", scale=0.3)
    model[1::2] += halves[::2, ::-1].astype("float32") * 0.3
    assert_same(target.contents(), model)
    with pytest.raises(TypeError, match=str(dtype)):
        grid.read(out=halves)
    with pytest.raises(TypeError, match=str(dtype)):
        serve(np.zeros(3), "doubles").write(halves[0, :3])
