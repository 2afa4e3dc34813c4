"""Replicas stay equal, and results do not depend on where the rows are."""

import contextlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import eventually
from support.devices import BFLOAT16
from support.errors import assert_each_raises

import skiff


def read_replicas(array, shard=0):
    return [window.read() for window in array.windows(shard).values()]


def assert_equal_replicas(array):
    for shard in range(len(array.shards)):
        first, *others = read_replicas(array, shard)
        assert others
        assert all(first.tobytes() == other.tobytes() for other in others)


def test_ctrl_c_leaves_the_copies_equal(cluster):
    array = cluster.zeros(18, replicas=2)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(30):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
                for _ in range(2000):
                    array.write(np.ones(18), op="sum")
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            assert_equal_replicas(array)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert (array.reduce("min") > 0, cluster.lost) == (True, {})


@pytest.mark.parametrize("replicas", [1, 2])
def test_the_caller_may_change_its_data_after_a_timeout(cluster, daemons, replicas):
    array, data = cluster.zeros(3_000_000, replicas=replicas), np.ones(3_000_000)
    worker = daemons[1][0].newest_worker()
    os.kill(worker, signal.SIGSTOP)
    try:
        with pytest.raises(TimeoutError):
            array.write(data, op="sum", timeout=0.01)
        data[:] = 2
    finally:
        os.kill(worker, signal.SIGCONT)
    for shard in range(3):
        assert all((each == 1).all() for each in read_replicas(array, shard))


def test_ctrl_c_lets_a_write_of_the_callers_own_array_finish(cluster, daemons):
    array, data = cluster.zeros(3_000_000), np.ones(3_000_000)
    worker = daemons[1][0].newest_worker()

    def interrupt(*_):
        os.kill(worker, signal.SIGCONT)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGUSR1, interrupt)
    os.kill(worker, signal.SIGSTOP)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGUSR1]).start()
            array.write(data, op="sum")
    finally:
        signal.signal(signal.SIGUSR1, previous)
    data[:] = 2
    assert (array.reduce("max") <= 1, cluster.lost) == (True, {})


def test_all_copies_see_concurrent_writes_in_one_order(cluster):
    array = cluster.array(np.ones(6, "int64"), replicas="all")

    def write(op):
        for _ in range(50):
            array.write(np.full(6, 3), op=op)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, ["sum", "prod"]))
    assert_equal_replicas(array)


def test_copies_are_made_equal_after_a_kernel_that_diverges(cluster):
    devices = [each for each in cluster.devices if each.name in ("cpu", "opencl:0")][:3]
    address = skiff.Kernel("uint8_t* x, long at", "if (i == at) x[i] = 1 + (uint64_t)x % 251;")
    array = cluster.zeros(8003, "uint8", devices=devices, replicas="all")
    for at in (0, 7, 4000, 7999, 8002):
        cluster.run(address, array, at)
        assert_equal_replicas(array)
    assert np.count_nonzero(array.read()) == 5

    endpoints = [each.endpoint for each in cluster.services.values()]
    before = [each.stats()["bytes_written"] for each in endpoints]
    cluster.run(skiff.Kernel("uint8_t* x", "x[i] += 1;"), array)
    assert [each.stats()["bytes_written"] for each in endpoints] == before  # none was copied


def test_a_copy_is_repaired_after_a_kernel_fails_on_it(cluster):
    devices = [next(d for d in cluster.devices if d.name == name) for name in ("opencl:0", "cpu")]
    array = cluster.zeros(5, "int32", devices=devices, replicas="all")
    with pytest.raises(skiff.CompileError):  # OpenCL reserves the name
        cluster.run(skiff.Kernel("int* x", "int global = 4; x[i] = global;"), array)
    assert [each.tolist() for each in read_replicas(array)] == [[4] * 5] * 2
    assert not cluster.lost


def test_a_copy_that_cannot_be_written_is_dropped(cluster):
    array = cluster.zeros(5, replicas="all")
    device, window = next(iter(array._replicas[0].windows.items()))
    window.free()
    with pytest.raises(skiff.ClosedError):
        array[:] = 1
    assert [*cluster.lost] == [f"{device}, rows 0 to 4"]
    cluster.run(skiff.Kernel("double* x", "x[i] += 1;"), array)
    assert [each.tolist() for each in read_replicas(array)] == [[2] * 5] * 2


def test_one_copy_cannot_be_changed_alone(cluster):
    array = cluster.zeros(5, replicas="all")
    device, window = next(iter(array.windows(0).items()))
    chain = cluster.services[device.server].endpoint.chain()
    assert_each_raises(
        (PermissionError, "ClusterArray", lambda: window.write(np.ones(5))),
        (PermissionError, "ClusterArray", lambda: window.post_write(np.ones(5), op="sum")),
        (PermissionError, "ClusterArray", lambda: window.__setitem__(0, 1)),
        (PermissionError, "ClusterArray", lambda: window.fetch_add(1, 0)),
        (PermissionError, "ClusterArray", lambda: chain.write(window, np.ones(5))),
        (PermissionError, "ClusterArray", window.free),
        (PermissionError, "access", lambda: skiff.Kernel("double* x", "x[i] = 1;")(window)),
    )
    del array
    assert (window.reduce("max"), window.read().tolist()) == (0, [0] * 5)


def test_reductions_round_once(cluster):
    for dtype, values, op, expected in [
        ("float16", [60000, 60000, -60000, -60000, 1, 0], "sum", np.float16(1)),
        ("float16", [2048, 1, 2048, 1, -2048, -2048], "sum", np.float16(2)),
        ("float32", [1e30, 1e30, 1e-30, 1e-30, 2, 1], "prod", np.float32(2)),
        (BFLOAT16, [256, 1, 256, 1, -256, -256], "sum", np.float32(2)),
        ("int8", [100] * 6, "sum", np.int64(600)),
        ("uint64", [1 << 63, 1, 1 << 63, 1, 1, 1], "sum", np.uint64(4)),
        ("int8", [3, 2, -7, 1, 0, 9], "min", np.int8(-7)),
        ("float64", [1, 2, np.nan, 3, 4, 5], "max", np.float64("nan")),
        ("float64", [np.inf, 2, -np.inf, 3, 4, 5], "sum", np.float64("nan")),
    ]:
        for placement in ({}, {"replicas": "all"}):
            total = cluster.array(np.array(values, dtype), **placement).reduce(op)
            assert type(total) is type(expected)
            np.testing.assert_allclose(total, expected, rtol=1e-6)


def test_values_are_refused_as_a_window_refuses_them(cluster):
    array = cluster.zeros(6, "int8", replicas=2)
    masked = np.ma.masked_equal(np.arange(6, dtype="int8"), 2)
    whole = cluster.zeros(6, "int8", replicas="all")
    copy = skiff.Kernel("char* x, const char* y", "x[i] = y[i];")
    assert_each_raises(
        (OverflowError, "does not fit", lambda: array.__setitem__(0, np.int64(300))),
        (TypeError, "mask", lambda: array.write(masked)),
        (TypeError, "mask", lambda: array.__setitem__(..., masked)),
        (TypeError, "mask", lambda: array.read(out=masked)),
        (TypeError, "mask", lambda: array[masked]),
        (TypeError, "mask", lambda: cluster.array([masked, masked])),
        (ValueError, "FIRST_ROW", lambda: cluster.run(copy, array, whole)),
    )
    assert not array.read().any()
    halves = cluster.zeros(6, "bfloat16", replicas=2)
    halves[:] = 1.5
    assert halves.reduce("sum") == 9


def test_a_dropped_array_is_freed(cluster):
    before = skiff.live_resources()["remote_windows"]
    cluster.zeros(6, replicas=2)[:] = 1
    assert eventually(lambda: skiff.live_resources()["remote_windows"] == before)
