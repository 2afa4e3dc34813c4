"""Bad input gets a clear error, leaves the target untouched, and leaves the endpoint usable."""

import asyncio

import numpy as np
import pytest
from support import PATIENCE, network
from support.arrays import assert_same, noise
from support.devices import BFLOAT16

import skiff

VALUES = noise((4, 6), "int32")
ROW = np.ones(6, "int32")
ROWS = np.ones((2, 6), "int32")


@pytest.fixture
def refuses(serve, target):
    """Checks that a function of the window raises, and harms nothing."""
    grid = serve(VALUES)

    def check(error, attempt, match=None):
        with pytest.raises(error, match=match):
            attempt(grid)
        assert_same(grid.read(), VALUES)
        assert_same(target.contents(), VALUES)

    return check


def test_indexes_outside_the_window(refuses):
    for at in (4, -5, 1 << 31, 1 << 61, 1 << 63, 1 << 64, -(1 << 63), (0, 6), (0, 0, 0)):
        refuses(IndexError, lambda grid, at=at: grid[at])
        refuses(IndexError, lambda grid, at=at: grid.write(ROW, at=at))
        refuses(IndexError, lambda grid, at=at: grid.post_write(ROW, at=at, op="sum"))
        refuses(IndexError, lambda grid, at=at: grid.reduce("sum", at))
    refuses(IndexError, lambda grid: grid.fetch_add(1, at=(4, 0)))


def test_one_bad_row_stops_a_whole_scatter(refuses):
    wrapping = [[0, 1 << 61], np.array([0, (1 << 64) - 1], "uint64"), [0, -(1 << 63)]]
    for rows in ([0, 4], [0, -5], *wrapping):
        refuses(IndexError, lambda grid, rows=rows: grid.write(ROWS, at=rows))
        refuses(IndexError, lambda grid, rows=rows: grid.write(ROWS, at=[0, 1], local_at=rows))


def test_indexes_of_the_wrong_kind(refuses):
    for at in (1.0, "0", [0.5], (..., ...), np.s_[[0, 1], [1, 2]], np.s_[:1.5]):
        refuses((IndexError, TypeError), lambda grid, at=at: grid[at])
    refuses(ValueError, lambda grid: grid[::0])


def test_mismatched_shapes(refuses):
    for shape in ((5,), (7,), (1, 6), (6, 1), (), (0,)):
        data = np.ones(shape, "int32")
        refuses(ValueError, lambda grid, data=data: grid.write(data, at=0), match=r"\(6,\)")
        refuses(ValueError, lambda grid, data=data: grid.read(at=0, out=data), match=r"\(6,\)")
    refuses(ValueError, lambda grid: grid.write(np.ones((6, 4), "int32")), match=r"\(6, 4\)")
    refuses(ValueError, lambda grid: grid.write(ROWS, at=[0, 1], local_at=[0]))
    refuses(ValueError, lambda grid: grid.__setitem__(0, [1, 2]))


def test_mismatched_dtypes(refuses):
    for dtype in ("float32", "uint32", "int64", "int16"):
        data = np.ones(6, dtype)
        refuses(TypeError, lambda grid, data=data: grid.write(data, at=0), match=dtype)
        refuses(TypeError, lambda grid, data=data: grid.write(data, at=0, op="sum"), match="int32")
        refuses(TypeError, lambda grid, data=data: grid.read(at=0, out=data), match=dtype)
    for value in (1.5, np.ones(6), "text"):
        refuses(TypeError, lambda grid, value=value: grid.__setitem__(0, value))
    for not_an_array in (None, "text", object()):
        refuses(TypeError, lambda grid, data=not_an_array: grid.write(data, at=0))


def test_bad_operations_and_operands(refuses):
    refuses(ValueError, lambda grid: grid.write(ROW, at=0, op="xor"), match="sum")
    refuses(ValueError, lambda grid: grid.reduce("mean"), match="mean")
    refuses(ValueError, lambda grid: grid.write(ROW, at=0, scale=2), match="op")
    refuses((ValueError, IndexError), lambda grid: grid.fetch_add(1, at=0))
    for number in (0.5, 1 << 40, "2"):
        errors = (TypeError, ValueError)
        refuses(errors, lambda grid, n=number: grid.write(ROW, at=0, op="sum", scale=n))
        refuses(errors, lambda grid, n=number: grid.fetch_add(n, at=(0, 0)))


def test_bad_timeouts(refuses):
    for timeout in (-1, float("nan")):
        refuses(ValueError, lambda grid, t=timeout: grid.write(ROW, at=0, timeout=t), "timeout")
    refuses(TypeError, lambda grid: grid.write(ROW, at=0, timeout="1"))


def test_reading_into_a_read_only_array(refuses):
    out = np.zeros(6, "int32")
    out.flags.writeable = False
    refuses((ValueError, TypeError), lambda grid: grid.read(at=0, out=out), match="read-only")
    assert not out.any()


def test_arithmetic_on_a_dtype_that_has_none(serve, target):
    grid = serve(np.zeros(2, "S4"))
    with pytest.raises(TypeError):
        grid.write(np.array([b"abcd", b"efgh"]), op="sum")
    with pytest.raises(TypeError):
        grid.reduce("max")
    assert target.holds_only(b"")


WRITES = [
    lambda grid: grid.write(ROW, at=0),
    lambda grid: grid.__setitem__((0, 0), 1),
    lambda grid: grid.post_write(ROWS, at=[1, 3]),
    lambda grid: grid.write(ROW, at=0, op="sum"),
]
READS = [lambda grid: grid[0], lambda grid: grid.post_read(), lambda grid: grid.reduce("sum")]
ATOMICS = [
    lambda grid: grid.fetch_add(1, at=(0, 0)),
    lambda grid: grid.compare_swap(VALUES[0, 0], 1, at=(0, 0)),
]


@pytest.mark.parametrize(("access", "forbidden"), [("r", WRITES), ("w", READS)], ids=["r", "w"])
def test_access_is_enforced(serve, target, access, forbidden):
    grid = serve(VALUES, access=access)
    for attempt in forbidden + ATOMICS:
        with pytest.raises(PermissionError):
            attempt(grid)
    assert_same(target.contents(), VALUES)
    if access == "r":
        assert_same(grid.read(), VALUES)
    else:
        grid[...] = 1
        assert target.holds_only(1)


def test_a_closed_window(serve, target):
    grid, other = serve(VALUES), serve(VALUES, "other")
    target.call(lambda here: here.windows["grid"].close())
    for attempt in WRITES + READS + ATOMICS + [lambda grid: grid.notify()]:
        with pytest.raises(skiff.ClosedError, match="closed"):
            attempt(grid)
    assert_same(target.contents(), VALUES)
    assert_same(other.read(), VALUES)


def test_the_caller_sees_errors_without_asking_the_target(serve, target):
    grid = serve(VALUES, access="r")
    target.freeze()
    with pytest.raises(IndexError):
        grid.post_read(at=4)
    with pytest.raises(PermissionError):
        grid.post_write(ROW, at=0, op="sum")


def test_bad_registrations(listener):
    listener.register(np.zeros(1), "taken")
    with pytest.raises(ValueError, match="taken"):
        listener.register(np.zeros(1), "taken")
    with pytest.raises(ValueError, match="rw"):
        listener.register(np.zeros(1), "grid", access="x")
    for name in ("n" * 1000, "nul\0inside"):
        with pytest.raises(ValueError):
            listener.register(np.zeros(1), name)
    with pytest.raises((ValueError, PermissionError), match="read-only"):
        listener.register(b"constant", "grid", access="rw")
    with pytest.raises(TypeError):
        listener.register([1, 2], "grid")
    assert listener.register(b"constant", "grid").access == "r"


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"trasnport": "tcp"}, "trasnport"),
        ({"transport": "pigeon"}, "pigeon"),
        ({"peer_timeout": "soon"}, "peer_timeout"),
        ({"message_buffer": 1}, "message_buffer"),
    ],
)
def test_unknown_and_bad_settings(listener, settings, named):
    with pytest.raises(ValueError, match=named):
        skiff.connect(listener.address, **settings)
    with pytest.raises(ValueError, match=named):
        skiff.listen(**settings)


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:65536", "127.0.0.1:x", "[::1"])
def test_malformed_addresses(address):
    for function in (skiff.listen, skiff.connect):
        with pytest.raises(ValueError, match="port"):
            function(address)


def test_masked_arrays(refuses, peer):
    row = np.ma.masked_equal(np.arange(6, dtype="int32"), 2)
    for attempt in (
        lambda grid: peer.register(row, "masked"),
        lambda grid: peer.send(row),
        lambda grid: grid.write(row, at=0, op="sum"),
        lambda grid: grid.post_write(row, at=0),
        lambda grid: grid.read(at=0, out=row),
        lambda grid: grid.__setitem__(0, row),
        lambda grid: grid.__setitem__(np.s_[:2], [row, row]),
        lambda grid: grid.__setitem__((0, 0), np.ma.masked),
        lambda grid: grid.fetch_add(np.ma.array(1, mask=True), at=(0, 0)),
        lambda grid: grid[row[:3]],
        lambda grid: grid[[row[:3]]],
        lambda grid: peer.chain().write(grid, row, at=0),
    ):
        refuses(TypeError, attempt, match="filled")


def test_masked_arrays_in_a_group(transport):
    with skiff.Group(0, 1, network.any_port()) as group, pytest.raises(TypeError, match="filled"):
        group.allreduce(np.ma.masked_equal([1.0, 2.0], 2))


def test_numpy_scalars_that_do_not_fit(refuses):
    for number in (np.int64(1 << 31), np.uint64((1 << 64) - 1), np.array(-(1 << 40))):
        for attempt in (
            lambda grid, n=number: grid.__setitem__(0, n),
            lambda grid, n=number: grid.__setitem__((0, np.s_[:2]), [n, n]),
            lambda grid, n=number: grid.write(ROW, at=0, op="sum", scale=n),
            lambda grid, n=number: grid.compare_swap(n, 1, at=(0, 0)),
        ):
            refuses(OverflowError, attempt, match="does not fit int32")
    refuses(TypeError, lambda grid: grid.fetch_add(np.timedelta64(1), at=(0, 0)), match="integer")


def test_numbers_are_assigned_if_they_fit(listener, connect):
    peer = connect(listener)
    for dtype, fitting, large in [
        ("uint8", np.int64(255), np.int8(-1)),
        (">i2", np.uint64(7), np.int32(1 << 15)),
        ("float16", np.int64(2048), np.int64(70_000)),
        ("float32", np.float64("-inf"), np.float64(1e300)),
        ("complex64", np.complex128(1j), 1e300j),
        (BFLOAT16, np.float64(1.5), np.float32(3.4e38)),
        ("uint64", (1 << 64) - 1, 1 << 64),
        ("U2", "hi", "hello"),
        ("S2", b"hi", b"hello"),
        ("U3", "123", 12345),
        ("M8[ns]", np.datetime64("2000-01-01"), np.datetime64("3000-01-01")),
        ("m8[ns]", np.timedelta64(-5, "D"), np.timedelta64(-200_000, "D")),
    ]:
        listener.register(array := np.zeros(1, dtype), str(dtype), "rw")
        remote = peer.window(str(dtype), PATIENCE)
        remote[0] = fitting
        for value in (large, [large]):
            with pytest.raises(OverflowError, match="does not fit"):
                remote[:] = value
        assert array[0] == fitting


def test_lists_and_tuples_are_assigned_as_in_numpy(listener, connect):
    peer = connect(listener)
    record = [("a", "i1"), ("b", "f4", 2), ("c", "S2")]
    times = [np.datetime64("NaT"), np.datetime64("2001")]
    for number, (dtype, fitting, large) in enumerate([
        ("uint64", [2**63 + 1, 1], [2**63 + 1, -1]),
        (record, (3, 1.5, b"hi"), (300, 1.5, b"hi")),
        (record, [(3, (1, 2), b"hi"), (4, 0, b"")], [(3, 1, b"hi"), (4, 0, b"hello")]),
        ("M8[ns]", times, [np.datetime64(1, "ns"), np.datetime64("3000")]),
    ]):  # fmt: skip
        listener.register(array := np.zeros(2, dtype), str(number), "rw")
        remote, expected = peer.window(str(number), PATIENCE), np.zeros(2, dtype)
        remote[:] = expected[:] = fitting
        with pytest.raises(skiff.NumberRangeError):
            remote[:] = large
        assert array.tobytes() == expected.tobytes()


def test_a_notify_that_is_no_truth_value(refuses, peer):
    for notify in ("no", 2, 0.5, None, [False], np.array([True])):
        for attempt in (
            lambda grid, n=notify: grid.write(ROW, at=0, notify=n),
            lambda grid, n=notify: grid.post_write(ROW, at=0, notify=n),
            lambda grid, n=notify: asyncio.run(grid.write_async(ROW, at=0, notify=n)),
            lambda grid, n=notify: peer.chain().write(grid, ROW, at=0, notify=n),
            lambda grid, n=notify: peer.chain().forward(grid, grid, notify=n),
        ):
            refuses(TypeError, attempt, match="True or False")


def test_a_notify_from_numpy(listener, connect):
    window = listener.register(np.zeros(6, "int32"), "row", "w")
    remote = connect(listener).window("row", PATIENCE)
    for notify in (np.True_, np.False_, 1, 0):
        remote.write(ROW, notify=notify)
    window.wait(PATIENCE)
    window.wait(PATIENCE)
    with pytest.raises(TimeoutError):
        window.wait(0)
