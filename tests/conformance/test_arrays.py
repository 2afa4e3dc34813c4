"""Local arrays of any layout arrive with the right values or are refused, never misread."""

import array
import contextlib
import ctypes
import mmap

import numpy as np
import pytest
from support.arrays import assert_same, noise
from support.roles import Client

import skiff

SHAPE = (130, 257)


def unaligned():
    return np.zeros(8 * np.prod(SHAPE) + 1, "uint8")[1:].view("float64").reshape(SHAPE)


LAYOUTS = {
    "transposed": lambda: np.zeros(SHAPE[::-1]).T,
    "sliced": lambda: np.zeros((2 * SHAPE[0], 3 * SHAPE[1]))[1::2, ::3],
    "padded": lambda: np.zeros((SHAPE[0], SHAPE[1] + 5))[:, 2:-3],
    "reversed": lambda: np.zeros(SHAPE)[::-1, ::-1],
    "unaligned": unaligned,
    "field": lambda: np.zeros(SHAPE, [("tag", "u1"), ("value", "f8")])["value"],
}


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__ = values.__dlpack__
        self.__dlpack_device__ = values.__dlpack_device__


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_as_source_and_destination(serve, target, layout):
    values = noise(SHAPE, "float64")
    grid = serve(np.zeros(SHAPE))
    source, out = LAYOUTS[layout](), LAYOUTS[layout]()
    source[...] = values
    grid.write(source)
    assert_same(target.contents(), values)
    grid.write(source, op="sum")
    assert_same(target.contents(), 2 * values)

    grid.read(out=out)
    assert_same(out, 2 * values)
    out[...] = 0
    assert not out.base.tobytes().strip(b"\0"), "the gaps were written"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_as_windows_are_right_or_refused(listener, spawn, layout):
    values, local = noise(SHAPE, "float64"), LAYOUTS[layout]()
    local[...] = values
    try:
        listener.register(local, "grid", access="rw")
    except ValueError as error:
        assert "contiguous" in str(error) or "align" in str(error)
        return
    client = spawn(Client, address=listener.address, window="grid")
    assert_same(client.call(lambda here: here.grid.read()), values)
    client.call(lambda here: here.grid.write(values, op="sum"))
    assert_same(local, 2 * values)


def test_a_broadcast_source(serve, target):
    grid = serve(np.zeros(SHAPE))
    source = np.broadcast_to(noise(SHAPE[1], "float64"), SHAPE)
    grid.write(source)
    assert_same(target.contents(), source)


def test_byte_swapped_arrays_are_right_or_refused(serve, target):
    values = noise(100, "int32")
    swapped = values.astype(values.dtype.newbyteorder())
    for name, ours, theirs in [
        ("a", swapped, values),
        ("b", values, swapped),
        ("c", swapped, swapped),
    ]:
        grid = serve(np.zeros_like(theirs), name)
        grid[...] = ours
        assert (target.contents(name) == values).all()
        assert (grid.read() == values).all()
        with contextlib.suppress(TypeError):
            assert (grid.read(out=np.zeros_like(ours)) == values).all()
        with contextlib.suppress(TypeError):
            assert grid.reduce("sum") == values.sum()
        expected = values.copy()
        with contextlib.suppress(TypeError):
            grid.write(ours[::-1], op="sum")
            expected += values[::-1]
        with contextlib.suppress(TypeError):
            grid.write(ours[:5], at=np.s_[5:10])
            expected[5:10] = values[:5]
        with contextlib.suppress(TypeError):
            grid.fetch_add(1, at=0)
            expected[0] += 1
        assert (target.contents(name) == expected).all()


PLAIN_DTYPES = [
    *("bool", "float16", "longdouble", "complex64", "complex128", "S5", "U3", "V3", ">f8"),
    *("datetime64[ns]", "timedelta64[s]"),
    [("id", "<u2"), ("position", "<f4", (3,)), ("it's \N{SNOWMAN}", "S3")],
    [("outer", [("inner", ">i4"), ("when", "datetime64[D]")])],
    np.dtype([("flag", "u1"), ("value", "f8")], align=True),
]


def test_plain_copies_carry_any_dtype(serve, target):
    for number, dtype in enumerate(map(np.dtype, PLAIN_DTYPES)):
        values = np.arange(12).astype(dtype).reshape(4, 3)
        grid = serve(np.zeros_like(values), str(number))
        assert grid.dtype == dtype
        grid.write(values)
        assert_same(target.contents(str(number)).astype(dtype), values)
        assert_same(grid[::-1, 1], values[::-1, 1])


def test_records_with_other_fields_are_refused(serve):
    grid = serve(np.zeros(2, [("x", "i4"), ("y", "f4")]))
    with pytest.raises(TypeError):
        grid.write(np.zeros(2, [("x", "f4"), ("y", "i4")]))


def test_arrays_of_pointers_are_refused(listener):
    strings = np.array(["a"], np.dtypes.StringDType())
    for pointers in (np.array([{}]), np.zeros(1, [("item", "O")]), strings):
        with pytest.raises(TypeError):
            listener.register(pointers, "pointers")
    with pytest.raises(TypeError):
        skiff.zeros(3, object)


def test_anything_with_the_buffer_protocol(serve):
    octets, doubles = serve(np.zeros(4, "uint8"), "octets"), serve(np.zeros(2), "doubles")
    octets.write(b"abcd")
    for out in (bytearray(4), memoryview(bytearray(8))[::2], mmap.mmap(-1, 4)):
        octets.read(out=out)
        assert bytes(out) == b"abcd"
    doubles.write(array.array("d", [1.5, 2.5]))
    assert list(doubles.read(out=(ctypes.c_double * 2)())) == [1.5, 2.5]


def test_equal_dtypes_with_different_format_codes(serve, target):
    grid = serve(np.zeros(2, "int64"))
    for data in (np.ones(2, "longlong"), array.array("q", [1, 1]), (ctypes.c_int64 * 2)(1, 1)):
        grid.write(data, op="sum")
    assert target.holds_only(3)


def test_anything_with_dlpack(serve):
    values, out = noise((4, 6), "int16"), np.zeros((6, 4), "int16")
    grid = serve(np.zeros_like(out))
    grid.write(OnlyDLPack(values.T))
    grid.read(out=OnlyDLPack(out[::-1]))
    assert_same(out[::-1], values.T)


def test_a_device_array_is_not_taken_for_host_memory(serve, target):
    class OnDevice:
        def __init__(self):
            self.__cuda_array_interface__ = {
                "shape": (2,),
                "typestr": "<f8",
                "data": (4096, False),
                "version": 3,
            }

    grid = serve(np.zeros(2))
    with pytest.raises((TypeError, ValueError), match=r"(?i)cuda|device"):
        grid.write(OnDevice())
    assert target.holds_only(0)


@pytest.mark.parametrize("allocate", [skiff.zeros, skiff.empty])
def test_skiff_allocates_ordinary_arrays(allocate):
    for shape in (5, (2, 3), (), (0, 4)):
        made = allocate(shape, "float32")
        made[...] = 1
        assert_same(made, np.ones(shape, "float32"))
    with pytest.raises(ValueError):
        allocate((2, -1), "float32")
    with pytest.raises((ValueError, MemoryError)):
        allocate((1 << 40, 1 << 40), "float32")


def test_skiff_memory_is_zeroed_and_lasts_as_long_as_a_view():
    before = skiff.live_resources()["allocations"]
    view = skiff.zeros(1 << 16, "int32")[1000:]
    assert not view.any()
    assert skiff.live_resources()["allocations"] == before + 1
    del view
    assert skiff.live_resources()["allocations"] == before
