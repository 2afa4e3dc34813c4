"""Many writes and reads as one operation, on every path."""

import asyncio
import contextlib

import numpy as np
import pytest
from support import PATIENCE, SHRINK
from support.arrays import BULK, assert_same, noise, zeros_in
from support.errors import assert_each_raises
from support.roles import Client

import skiff


def _register_all(here, values):
    arrays = {key: zeros_in(here.memory, each.shape, each.dtype) for key, each in values.items()}
    for key, array in arrays.items():
        array[...] = values[key]
    here.arrays = arrays
    here.windows = here.listener.register_all(arrays, "set", "rw")


@pytest.fixture
def serve_all(memory, target, peer):
    def serve_all(values):
        target.call(_register_all, values)
        return peer.windows("set", timeout=PATIENCE)

    return serve_all


def assert_holds(target, expected):
    actual = target.call(lambda here: {key: np.array(each) for key, each in here.arrays.items()})
    for key, values in expected.items():
        assert_same(actual[key], values)


def mixed_arrays(seed):
    """From nothing to a size that has stripes or RDMA of its own."""
    lengths = [0, 1, 3, 100, 4097, 70_000, 5 * BULK // 8, *range(1, 200 // SHRINK)]
    dtypes = ["int64", "uint8", "float32"]
    return {
        f"layer.{at}": noise(length, dtypes[at % 3], seed + at) for at, length in enumerate(lengths)
    }


def test_reads_and_writes_again_and_again(serve_all, target, peer):
    theirs, ours = mixed_arrays(0), mixed_arrays(1000)
    remote = serve_all(theirs)
    reads, writes = peer.batch(), peer.batch()
    for key, array in ours.items():
        reads.read(remote[key], out=array)
        writes.write(remote[key], array)
    assert len(reads) == len(ours)
    for _ in range(2):
        results = reads.run()
        for result, (key, array) in zip(results, ours.items(), strict=True):
            assert result is array
            assert_same(array, theirs[key])
            theirs[key] += 1
            array += 1
        assert writes.post().wait(PATIENCE) == []
        assert_holds(target, theirs)
        for array in ours.values():
            array[...] = 0
    counts = peer.stats()
    assert counts["chains"] == 4
    assert counts["reads"] <= 8 and counts["writes"] <= 8


@pytest.mark.skiff_memory_too
def test_scattered_blocks_of_a_paged_cache(serve_all, target, peer):
    shape, random = (2, 32, 4, 40), np.random.default_rng(0)
    model = {str(layer): noise(shape, "float32", layer) for layer in range(6)}
    remote = serve_all(model)
    theirs, ours = random.permutation(32)[:12], random.permutation(32)[:12]
    batch = peer.batch()
    for key, layer in remote.items():
        cache = noise(shape, "float32", 10 + int(key))
        batch.write(layer, cache, at=np.s_[:, theirs], local_at=np.s_[:, ours])
        model[key][:, theirs] = cache[:, ours]
    batch.notify(remote["0"], tag=77).run()
    assert target.call(lambda here: here.windows["0"].wait(timeout=0)) == 77
    assert_holds(target, model)
    assert peer.stats()["writes"] == 2


def test_fused_strided_and_plain_transfers_together(serve_all, target, peer):
    model = {key: noise((300, 20), "float32", seed) for seed, key in enumerate("abcd")}
    remote, data = serve_all(model), noise((300, 20), "float32", 9)
    column, rows = np.zeros(300, "float32"), [5, 7, 5, 5]
    batch = peer.batch().read(remote["d"], np.s_[:, 3], out=column).read(remote["d"], [2, 1])
    batch.write(remote["a"], data, op="sum", scale=2).write(remote["a"], data, op="sum")
    batch.write(remote["a"], data, at=rows, local_at=np.s_[:4], op="sum")
    batch.write(remote["b"], data, np.s_[:, ::2], local_at=np.s_[:, :10])
    batch.write(remote["b"], data, np.s_[:, 1::2], local_at=np.s_[:, 10:], op="max")
    batch.write(remote["c"], data.astype("float16"), op="min")
    first, second = batch.run()[1], asyncio.run(batch.run_async())[1]
    assert first is not second
    assert_same(first, model["d"][[2, 1]])
    assert_same(second, first)
    assert_same(column, model["d"][:, 3])
    model["a"] += 6 * data
    np.add.at(model["a"], rows, 2 * data[:4])
    model["b"][:, ::2] = data[:, :10]
    # In the emulated guest, NumPy's maximum is wrong for a strided array.
    model["b"][:, 1::2] = np.maximum(model["b"][:, 1::2].copy(), data[:, 10:].copy())
    model["c"] = np.minimum(model["c"], data)
    assert_holds(target, model)


def test_large_sums_that_overlap_lose_nothing(serve_all, target, peer):
    remote = serve_all({"a": np.zeros(BULK // 8, "int64")})
    batch, ones = peer.batch(), np.ones(BULK // 8, "int64")
    for _ in range(9):
        batch.write(remote["a"], ones, op="sum")
    batch.run()
    assert target.holds_only(9, "a")


def test_a_batch_is_a_step_of_a_chain(serve_all, peer):
    remote = serve_all({"a": np.zeros(5), "b": np.zeros(7)})
    data = np.ones(7)
    writes = peer.batch().write(remote["a"], data[:5]).write(remote["b"], data, op="sum")
    reads = peer.batch().read(remote["a"]).read(remote["b"], out=np.zeros(7))
    chain = peer.chain().batch(writes).batch(writes).batch(reads).read(remote["b"], 0)
    writes.close()
    for run in (1, 2):
        a, b, element = chain.run()
        assert (a.tolist(), b.tolist(), element) == ([1] * 5, [2 * run] * 7, 2 * run)


def test_a_window_that_has_closed_fails_the_whole_batch(serve_all, target, peer):
    remote = serve_all({key: np.zeros(4) for key in "abc"})
    data, batch = np.ones(4), peer.batch()
    for window in remote.values():
        batch.write(window, data)
    batch.notify(remote["a"]).run()
    target.call(lambda here: here.windows["a"].wait(0))
    target.call(lambda here: here.windows["b"].close(timeout=PATIENCE))
    data[...] = 2
    with pytest.raises(skiff.ClosedError):
        batch.run()
    with pytest.raises(TimeoutError):
        target.call(lambda here: here.windows["a"].wait(0))
    assert_holds(target, {key: np.ones(4) for key in "abc"})


@pytest.mark.parametrize("length", [10, BULK // 4])
def test_after_a_timeout_the_arrays_are_left_alone(serve_all, target, peer, length):
    remote = serve_all({str(at): np.full(length, 7) for at in range(4)})
    outs, batch = np.zeros((4, length), "int64"), peer.batch()
    for window, out in zip(remote.values(), outs, strict=True):
        batch.read(window, out=out)
    target.freeze()
    remote["0"].post_write(np.zeros(1, "int64"), at=np.s_[:1], op="sum")
    with pytest.raises(TimeoutError):
        batch.run(timeout=0.02)
    outs[...] = -1
    target.thaw()
    with contextlib.suppress(ConnectionError):
        peer.fence(timeout=PATIENCE)
    assert (outs == -1).all()


@pytest.mark.parametrize("transport", ["shm"], indirect=True)
def test_transfers_that_depend_on_order_are_refused(serve_all, target, peer):
    remote = serve_all({"a": np.zeros((6, 4)), "b": np.zeros((6, 4))})
    a, b, data = remote["a"], remote["b"], np.arange(24.0).reshape(6, 4)
    out, batch = np.zeros((6, 4)), peer.batch
    for refused in (
        batch().write(a, data).write(a, data[0], at=5),
        batch().write(a, data, op="sum").write(a, data, op="max"),
        batch().write(a, data, op="sum").write(a, data),
        batch().write(a, data[:2], at=[1, 1]),
        batch().write(a, data[:, 0], np.s_[:, 1]).write(a, data[0], at=3),
        batch().read(a, out=out).read(b, 0, out=out[5]),
        batch().read(a, out=out).write(a, data[0], at=0),
        batch().read(a, out=out).write(b, out),
    ):
        with pytest.raises(ValueError, match="batch has no order"):
            refused.notify(b).run()
    assert_holds(target, {"a": np.zeros((6, 4)), "b": np.zeros((6, 4))})
    batch().write(a, data).write(a, data).write(a, data[2], at=2).run()
    batch().write(b, data[:, 0], np.s_[:, 0]).write(b, data[:, 1], np.s_[:, 1]).run()
    batch().read(a, out=out).read(a, [3, 3], out=out, local_at=[3, 3]).run()
    assert_same(out, data)
    assert_same(target.contents("b")[:, :2], data[:, :2])


@pytest.mark.parametrize("transport", ["tcp"], indirect=True)
def test_a_seeded_model_agrees_on_what_overlaps(serve_all, target, peer):
    shape, random = (6, 8), np.random.default_rng(0)
    model = np.zeros(shape, "int64")
    window = serve_all({"a": model})["a"]

    def some(length):
        if random.random() < 0.3:
            return random.integers(0, length, 2)
        start = random.integers(length)
        return slice(start, start + random.integers(1, 5), random.integers(1, 4))

    outcomes = set()
    for _ in range(300):
        batch, expected = peer.batch(), model.copy()
        plain, sums = np.zeros(shape, int), np.zeros(shape, int)
        for _ in range(random.integers(1, 4)):
            rows, is_sum = some(6), random.random() < 0.4
            at = rows, some(8) if isinstance(rows, slice) else slice(random.integers(8), None, 3)
            data = random.integers(1, 99, model[at].shape)
            batch.write(window, data, at, op="sum" if is_sum else None)
            np.add.at(sums if is_sum else plain, at, 1)
            if not is_sum:
                expected[at] = 0
            np.add.at(expected, at, data)
        overlaps = bool((plain + (sums > 0) > 1).any())
        outcomes.add(overlaps)
        with (
            pytest.raises(ValueError, match="same bytes") if overlaps else contextlib.nullcontext()
        ):
            batch.run()
            model = expected
        assert_same(window.read(), model)
    assert outcomes == {False, True}


@pytest.mark.parametrize("transport", ["shm"], indirect=True)
def test_a_window_of_our_own_counts_as_a_local_array(listener, connect):
    array = np.arange(8.0)
    listener.register(array, "a", "rw")
    peer = connect(listener)
    window = peer.window("a")
    with pytest.raises(ValueError, match="batch has no order"):
        peer.batch().read(window, np.s_[:4], out=array[2:6]).run()
    peer.batch().read(window, np.s_[:2], out=array[4:6]).read(
        window, 3, out=array[7:8][0, ...]
    ).run()
    assert array.tolist() == [0, 1, 2, 3, 0, 1, 6, 3]


@pytest.mark.parametrize("transport", ["tcp"], indirect=True)
def test_mistakes_are_refused_when_they_are_added(target, peer, connect):
    target.register(np.zeros(4), access="r")
    window, batch = peer.window("grid"), peer.batch()
    assert_each_raises(
        (PermissionError, "read-only", lambda: batch.write(window, np.zeros(4))),
        (ValueError, "shape", lambda: batch.read(window, out=np.zeros(5))),
        (TypeError, "dtype", lambda: batch.read(window, out=np.zeros(4, "int8"))),
        (TypeError, "peer's windows", lambda: batch.read("grid")),
        (ValueError, "another endpoint", lambda: batch.read(connect(target).window("grid"))),
        (TypeError, "Batch", lambda: peer.chain().batch([])),
    )
    assert (len(batch), batch.run()) == (0, [])
    with batch:
        batch.read(window)
    assert batch.closed
    with pytest.raises(skiff.ClosedError):
        batch.run()


@pytest.mark.full_size
@pytest.mark.parametrize("count", [70_000, pytest.param(1 << 20, marks=pytest.mark.soak)])
@pytest.mark.parametrize("transport", ["shm", "tcp"], indirect=True)
def test_more_transfers_than_one_request_holds(target, peer, count):
    values, out = noise((count, 1)), np.zeros((count, 1), "int64")
    target.register(values)
    window, batch = peer.window("grid"), peer.batch()
    for at in range(count):
        batch.read(window, at, out=out[-1 - at])
    if count == 1 << 20:
        with pytest.raises(ValueError, match="1048576 transfers"):
            batch.read(window, 0, out=np.zeros(1, "int64"))
    batch.run()
    assert_same(out[::-1], values)


def test_windows_that_share_part_of_their_memory_overlap(listener, spawn):
    fused = np.zeros(12)
    listener.register_all({"whole": fused, "tail": fused[8:]}, "set", "rw")

    def write(here, at):
        whole, tail = here.peer.windows("set").values()
        here.peer.batch().write(whole, np.ones(4), at=at).write(tail, np.full(4, 2.0)).run()

    client = spawn(Client, address=listener.address)
    with pytest.raises(ValueError, match="both write the same bytes"):
        client.call(write, np.s_[5:9])
    assert not fused.any()
    client.call(write, np.s_[4:8])
    assert fused.tolist() == [0] * 4 + [1] * 4 + [2] * 4
