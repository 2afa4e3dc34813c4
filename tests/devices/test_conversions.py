"""Reads and writes between the floats of 32 bits or fewer, against ml_dtypes."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from support.arrays import MIB, assert_same, noise
from support.devices import BFLOAT16, assert_same_bits, fetch, on, put
from support.errors import assert_each_raises

FLOAT32, FLOAT16 = np.dtype("float32"), np.dtype("float16")
E4M3, E5M2 = np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)
PAIRS = [*itertools.permutations([FLOAT32, FLOAT16, BFLOAT16, E4M3, E5M2], 2)]
# Each pair on a device is a program of its own, which takes a second to compile.
SOME_PAIRS = [(FLOAT32, E4M3), (E5M2, BFLOAT16)]


def every_kind_of_value(dtype):
    """All bit patterns. For float32, those of its upper half, each with its nearest neighbours."""
    if dtype != FLOAT32:
        return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    lower = np.array([0, 1, 0x1000, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xFFFF], "u4")
    return (np.arange(1 << 16, dtype="u4")[:, None] << 16 | lower).ravel().view(dtype)


def assert_converted(actual, values):
    with np.errstate(all="ignore"):
        expected = values.astype(FLOAT32).astype(actual.dtype)
        is_nan = np.isnan(expected.astype(FLOAT32))
        assert_same(np.isnan(actual.astype(FLOAT32)), is_nan)
    assert_same_bits(actual[~is_nan], expected[~is_nan])


def check_both_ways(serve, target, source, destination, ours):
    values = every_kind_of_value(source)
    narrow = source.itemsize >= destination.itemsize
    out = put(np.zeros(values.shape, destination), ours)
    serve(values, f"{source} {destination}").read(out=out, narrow=narrow)
    assert_converted(fetch(out), values)
    name = f"{destination} from {source}"
    serve(np.zeros(values.shape, destination), name).write(put(values, ours), narrow=narrow)
    assert_converted(target.contents(name), values)


@on(cpu="shm tcp", cuda="shm")
def test_every_value_of_every_pair(device, serve, target):
    for source, destination in PAIRS:
        check_both_ways(serve, target, source, destination, device)


@on(opencl="tcp", cuda="tcp")
def test_some_pairs_on_a_device(device, serve, target):
    for source, destination in SOME_PAIRS:
        check_both_ways(serve, target, source, destination, device)


@pytest.mark.parametrize(("theirs", "ours"), [(FLOAT32, BFLOAT16), (BFLOAT16, FLOAT32)])
@on(cpu="shm tcp striped ucx", cuda="striped")
def test_the_narrower_type_travels(device, serve, target, peer, theirs, ours):
    values = noise((1500, 2048), "float32")
    grid, out = serve(values.astype(theirs)), put(np.zeros(values.shape, ours), device)
    for call in (grid.read, grid.post_read):
        before = peer.stats()["link_bytes_received"]
        call(np.s_[::-1], out=out, narrow=True)
        peer.fence()
        assert 0 < peer.stats()["link_bytes_received"] - before - 2 * values.size < MIB // 10
        assert_same_bits(fetch(out), values[::-1].astype(ours))
    before = peer.stats()["link_bytes_sent"]
    grid.write(out, np.s_[:, ::-1], op="sum", narrow=True)
    assert 0 < peer.stats()["link_bytes_sent"] - before - 2 * values.size < MIB // 10
    expected = values + values[::-1, ::-1]
    assert_same_bits(target.contents(), expected.astype(theirs))


@on(cpu="shm tcp", cuda="shm")
def test_strides_chains_and_batches(device, serve, peer):
    values = noise((40, 300), "float32")
    wide, small = serve(values), serve(np.zeros(values.shape, BFLOAT16), "small")
    data, back = put(values, device), put(np.zeros_like(values), device)
    halves = put(np.zeros((40, 2), FLOAT16), device)
    writes, reads = peer.batch(), peer.batch()
    for row in range(40):
        writes.write(small, data, row, local_at=39 - row, narrow=True)
        reads.read(small, row, out=back, local_at=row)
    reads.read(wide, np.s_[:, 5], out=halves, local_at=np.s_[:, 1], narrow=True)
    peer.chain().batch(writes).batch(reads).run()
    assert_same(fetch(back), values[::-1])
    assert_same(fetch(halves)[:, 1], values[:, 5].astype(FLOAT16))


@on(cpu="shm")
def test_nothing_is_rounded_unless_asked(serve, target):
    for source, destination in PAIRS:
        if source.itemsize >= destination.itemsize:
            ones, name = np.ones(2, source), f"{source} {destination}"
            with pytest.raises(TypeError, match="narrow=True"):
                serve(np.zeros(2, destination), name).write(ones)
            with pytest.raises(TypeError, match="narrow=True"):
                serve(ones, f"{name} again").read(out=np.zeros(2, destination))
            assert not target.contents(name).view("u1").any()
    small, wide = serve(np.zeros(2, E4M3)), serve(np.zeros(2), "wide")
    ones = np.ones(2, "float32")
    half = serve(np.zeros(2, FLOAT16), "half")
    assert_each_raises(
        (ValueError, "multiply it first", lambda: half.write(ones, op="sum", scale=2, narrow=True)),
        (TypeError, "fused", lambda: small.write(ones, op="sum", narrow=True)),
        (TypeError, "reduce", lambda: small.reduce("sum")),
        (TypeError, "dtype", lambda: wide.read(out=ones, narrow=True)),
        (TypeError, "dtype", lambda: small.write(np.ones(2, "int8"), narrow=True)),
        (TypeError, "True or False", lambda: small.write(ones, narrow="float8")),
    )
