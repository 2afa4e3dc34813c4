"""Batches with a device on either side."""

import numpy as np
import pytest
from support import PATIENCE
from support.arrays import MIB, assert_same, noise
from support.devices import fetch, on, put

import skiff

from .kernels import ABOVE, CLIP, kernel

PLACES = pytest.mark.parametrize("ours", ["cpu", "device"])


def _register_all(here, values, device):
    here.arrays = {key: put(each, device) for key, each in values.items()}
    here.windows = here.listener.register_all(here.arrays, "set", "rw")


@PLACES
@on(opencl="shm tcp", cuda="shm tcp striped")
def test_windows_of_many_sizes(device, target, peer, ours):
    lengths = [1, 7, 16, 4096, 100_001, 5 * MIB, 48, 3 * MIB + 16]
    values = {str(at): noise(length, "uint8", at) for at, length in enumerate(lengths)}
    target.call(_register_all, values, device)
    remote, reads, writes = peer.windows("set", PATIENCE), peer.batch(), peer.batch()
    place = device if ours == "device" else "cpu"
    for key, each in values.items():
        reads.read(remote[key], out=put(np.zeros_like(each), place))
        writes.write(remote[key], put(each[::-1].copy(), place))
    for result, each in zip(reads.run(), values.values(), strict=True):
        assert_same(fetch(result), each)
    writes.run()
    for key, each in values.items():
        assert_same(target.contents(key), each[::-1])


@PLACES
@pytest.mark.parametrize("op", [None, "sum"])
@on(opencl="shm striped", cuda="shm tcp striped")
def test_many_parts_of_one_window(device, serve, target, peer, ours, op):
    random = np.random.default_rng(0)
    model, data = noise(2 * MIB, "float32"), noise(2 * MIB, "float32", 1)
    grid, place = serve(model), device if ours == "device" else "cpu"
    source, out = put(data, place), put(np.zeros_like(data), place)
    cuts = np.unique([*random.integers(0, 2 * MIB, 30), *(4 * random.integers(0, MIB // 2, 200))])
    parts = [np.s_[cuts[at] : cuts[at + 1]] for at in random.permutation(len(cuts) - 1)]
    writes, reads = peer.batch(), peer.batch()
    for part in parts + parts[:9] if op else parts:
        writes.write(grid, source, part, local_at=part, op=op)
        model[part] = model[part] + data[part] if op else data[part]
        reads.read(grid, part, out=out, local_at=part)
    writes.run()
    assert_same(target.contents(), model)
    reads.run()
    assert_same(fetch(out)[cuts[0] : cuts[-1]], model[cuts[0] : cuts[-1]])


@on(opencl="shm", cuda="shm tcp")
def test_scattered_blocks_with_a_tag(device, serve, target, peer):
    shape, random = (2, 40_000, 128), np.random.default_rng(0)
    model, cache = noise(shape, "float32"), noise(shape, "float32", 1)
    grid, source, batch = serve(model), put(cache, device), peer.batch()
    theirs, ours = (random.permutation(40_000)[:32_000].reshape(2, -1) for _ in range(2))
    for there, here in zip(theirs, ours, strict=True):
        batch.write(grid, source, np.s_[:, there], local_at=np.s_[:, here])
        model[:, there] = cache[:, here]
    batch.notify(grid, tag=5).run()
    assert target.call(lambda here: here.windows["grid"].wait(PATIENCE)) == 5
    assert_same(target.contents(), model)


@on(cpu="shm tcp", opencl="tcp", cuda="shm")
def test_kernels_and_filters(serve, target, peer):
    values = noise(1000, "float32")
    first, second = serve(values, "first"), serve(values)
    batch = peer.batch().read(first, op=kernel(ABOVE), args=(3,))
    batch.write(second, values, op=kernel(CLIP), args=(1,))
    for run in (1, 2):
        assert_same(batch.run()[0], values[values > 3])
        assert_same(target.contents(), values + run * np.minimum(values, 1))


@on(cpu="shm tcp")
def test_a_batch_waits_for_a_triggered_chain_to_use_the_last(serve, target, peer):
    zeros, add = (
        np.zeros(1000, "float32"),
        skiff.Kernel("float* y, const float* x", "y[i] += x[i];"),
    )
    other, inbox, total = (serve(zeros, name) for name in ("other", "inbox", "total"))
    data = zeros.copy()
    batch = peer.batch().write(other, data).write(inbox, data).notify(inbox)
    with peer.chain().wait(inbox).launch(add, total, inbox).leave(times=50) as chain:
        for value in range(50):
            data[...] = value
            batch.run()
        chain.join(timeout=PATIENCE)
    assert_same(target.contents("total"), zeros + sum(range(50)))
