"""Skiff's own device arrays, by themselves and as the local side of a transfer."""

import numpy as np
import pytest
from support import eventually
from support.arrays import MIB, assert_same, noise
from support.devices import fetch, on, put
from support.errors import assert_each_raises

import skiff

accelerators = on(opencl="tcp", cuda="tcp")
either_window = pytest.mark.parametrize("where", ["host", "device"])


@accelerators
def test_devices_are_listed(device, link):
    rows = {row.name: row for row in skiff.devices()}
    for name in ("cpu", device):
        assert rows[name].usable and rows[name].memory > 0 and rows[name].detail


@accelerators
def test_a_device_array_and_its_parts(device, link):
    array, values = skiff.zeros((5, 6), "int16", device=device), noise((6, 5), "int16").T
    assert (array.shape, array.dtype, array.device, array.nbytes) == ((5, 6), "int16", device, 60)
    assert device in repr(array)
    assert not array.numpy().any()
    array.copy_from(values)
    array[0].copy_from(array[4])
    values[0] = values[4]
    for at in (..., 2, (1, 1), np.s_[::-2, None, 1:], np.s_[3:3]):
        assert_same(array[at].numpy(), np.asarray(values[at]))

    row = array[3]
    del array
    assert_same(row.numpy(), values[3])
    assert skiff.empty((0, 3), device=device).numpy().shape == (0, 3)


@accelerators
def test_misuse_of_a_device_array(device, serve, peer):
    array, grid = skiff.zeros((4, 4), "float32", device=device), serve(np.zeros((4, 4)))
    assert_each_raises(
        (TypeError, "float64", lambda: array.copy_from(np.zeros((4, 4)))),
        (ValueError, "shape", lambda: array.copy_from(np.zeros(16, "float32"))),
        (ValueError, "contiguous", lambda: array[:, 0].copy_from(np.zeros(4, "float32"))),
        (IndexError, "local_at", lambda: array[[0, 2]]),
        (TypeError, r"numpy\(\)", lambda: np.asarray(array)),
        (TypeError, "host memory", lambda: peer.send(array)),
        (ValueError, "contiguous", lambda: peer.register(array[::2], "x")),
        (TypeError, "float32", lambda: grid.write(array)),
        (TypeError, "float32", lambda: grid.__setitem__(..., array)),
        (TypeError, "stream", lambda: grid.write(array, stream="default")),
        (TypeError, "stream", lambda: grid.write(array, stream=True)),
        (ValueError, "stream=False", lambda: grid.write(array, stream=-1)),
        (ValueError, "host memory", lambda: grid.write(np.zeros((4, 4)), stream=0)),
        (ValueError, device, lambda: skiff.zeros(1, device="abacus:0")),
        (MemoryError, None, lambda: skiff.zeros(1 << 50, "uint8", device=device)),
    )
    assert not grid.read().any()


@on(opencl="shm tcp striped", cuda="shm tcp striped")
@either_window
def test_as_source_and_destination(device, serve, target, where):
    values = noise(5 * MIB // 4 + 3, "float32")
    grid = serve(np.zeros_like(values), device="cpu" if where == "host" else device)
    source, out = put(values, device), put(np.zeros_like(values), device)
    grid.write(source)
    assert_same(target.contents(), values)
    grid.write(source, op="sum", scale=2, stream=False)
    grid.write(source[5:6], at=np.s_[:1])
    expected = np.append(values[5], 3 * values[1:])
    assert_same(target.contents(), expected)
    assert grid.read(out=out) is out
    assert_same(fetch(out), expected)


@on(opencl="shm", cuda="shm tcp")
@either_window
def test_strided_scattered_and_broadcast(device, serve, target, where):
    model, values = np.zeros((200, 900), "int32"), noise((400, 1800), "int32")
    grid = serve(model, device="cpu" if where == "host" else device)
    local = put(values, device)
    grid.write(local[::-2, 1::2])
    model[...] = values[::-2, 1::2]
    grid.write(local[:, :900], at=[7, 3, 199], local_at=[0, 399, 0])
    model[[7, 3, 199]] = values[[0, 399, 0], :900]
    grid[10:20] = local[5, 900:]
    model[10:20] = values[5, 900:]
    assert_same(target.contents(), model)

    grid.read(out=local[1::2, ::-2])
    values[1::2, ::-2] = model
    grid.read([4, 4, 9], out=local[:, 100:1000], local_at=[8, 0, 2])
    values[[8, 0, 2], 100:1000] = model[[4, 4, 9]]
    assert_same(fetch(local), values)


@on(opencl="tcp", cuda="shm tcp")
def test_halves_widen_from_a_device(device, serve, target):
    halves = noise(700_001, "float16")
    grid = serve(np.ones(len(halves), "float32"))
    grid.write(put(halves, device), op="sum")
    assert_same(target.contents(), 1 + halves.astype("float32"))


@accelerators
def test_an_index_array_may_be_on_the_device(device, serve):
    values, rows = noise((9, 4)), np.array([8, 0, 1, 0, -2], "int32")
    grid = serve(values, device="cpu")
    assert_same(grid[put(rows, device)[::2]], values[rows[::2]])


@on(opencl="tcp", cuda="shm")
def test_a_posted_buffer_is_held_until_it_is_done(device, serve, target):
    values = noise(2 * MIB)
    grid = serve(np.zeros_like(values), device="cpu")
    before = skiff.live_resources()["device_allocations"]
    target.freeze()
    request = grid.post_write(put(values, device), op="sum")
    assert skiff.live_resources()["device_allocations"] == before + 1
    target.thaw()
    request.wait()
    assert_same(target.contents(), values)
    assert eventually(lambda: skiff.live_resources()["device_allocations"] == before)


@on(opencl="shm", cuda="shm tcp")
def test_both_ends_in_one_process(device, link, connect):
    values = noise(MIB + 1, "float32")
    array, source = put(values, device), put(values, device)
    with skiff.listen() as listener:
        listener.register(array, "grid", access="rw")
        grid = connect(listener).window("grid")
        grid.write(source, op="sum")
        grid.write(values, op="sum")
        grid.read(out=source)
    assert_same(fetch(array), 3 * values)
    assert_same(fetch(source), 3 * values)
