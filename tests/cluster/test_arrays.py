"""Arrays on three daemons."""

import os
import signal
import threading

import numpy as np
import pytest
from support import network
from support.errors import assert_each_raises

import skiff

VALUES = np.arange(11 * 6 * 2, dtype="float64").reshape(11, 6, 2)
INDEXES = [
    *(..., 0, -1, 7, np.s_[2:9], np.s_[::3], np.s_[::-2], np.s_[9:1:-3], np.s_[5:5], np.s_[4:99]),
    *(np.s_[:, 3], np.s_[..., 1], np.s_[3, 2, 1], np.s_[None, 2:8, ::2], np.s_[1:9, None, -1]),
    *([10, 0, 5, 4], np.s_[[3, -2], 1:], np.arange(11) % 3 == 0, []),
]


@pytest.fixture
def kill(daemons):
    return lambda index: os.kill(daemons[1][index].newest_worker(), signal.SIGKILL)


def hosts(cluster):
    return [device for device in cluster.devices if device.name == "cpu"]


def placements(cluster):
    return [
        {"devices": hosts(cluster)[1]},
        {},
        {"replicas": "all"},
        {"replicas": 2},
        {"devices": [each for each in cluster.devices if each.name in ("cpu", "opencl:0")][:3]},
    ]


@pytest.mark.parametrize("cluster", ["shm", "tcp"], indirect=True)
def test_indexing_and_reductions_match_numpy(cluster):
    for placement in placements(cluster):
        array, model = cluster.array(VALUES, **placement), VALUES.copy()
        for at in INDEXES:
            np.testing.assert_array_equal(array[at], model[at], strict=True)
            model[at] = array[at] = -2 * model[at]
            array.write(np.ones(model[at].shape), at, op="sum", scale=3)
            model[at] += 3
            assert array.reduce("sum", at) == model[at].sum()
        array[1:9, 2] = model[1:9, 2] = 5
        assert (array.reduce("min"), array.reduce("max")) == (model.min(), model.max())
        for index, shard in enumerate(array.shards):
            for window in array.windows(index).values():
                np.testing.assert_array_equal(window.read(), model[shard.rows])
        array.free()


def test_a_dtype_with_a_shape_adds_its_axes_once(cluster):
    array = cluster.zeros(4, "3i4")
    np.testing.assert_array_equal(array.read(), np.zeros(4, "3i4"), strict=True)


def test_kernels_run_on_every_copy_without_moving_data(cluster):
    kernel = skiff.Kernel(
        "double* x, const double* y, const double* table, long first",
        "x[i] = y[i] + table[first + i];",
    )
    x, y = cluster.zeros(100, replicas=2), cluster.array(np.full(100, 0.5), replicas=2)
    table = cluster.array(np.arange(100.0), replicas="all")
    before = [each.endpoint.stats()["bytes_read"] for each in cluster.services.values()]
    cluster.run(kernel, x, y, table, cluster.FIRST_ROW)
    assert [each.endpoint.stats()["bytes_read"] for each in cluster.services.values()] == before
    for index, shard in enumerate(x.shards):
        assert len({device.server for device in shard.devices}) == 2
        for window in x.windows(index).values():
            np.testing.assert_array_equal(window.read(), np.array(shard.rows) + 0.5)
    with pytest.raises(ValueError, match="y is not where the first array is"):
        cluster.run(kernel, x, cluster.zeros(100), table, 0)
    with pytest.raises(ValueError, match="replicas of y would diverge"):
        cluster.run(skiff.Kernel("double* x, double* y", "y[i] = x[i];"), x, table)


def test_a_kernels_result_does_not_depend_on_the_placement(cluster):
    values = np.arange(12.0).reshape(6, 2)
    parts, whole = cluster.array(values), cluster.array(values, replicas="all")
    column, flat, grid = cluster.array(values[:, 0]), cluster.zeros(6), cluster.zeros((6, 2))

    def run(x, y, index, before=""):
        kernel = skiff.Kernel(
            "double* x, const double* y, long first, long n", f"{before} x[i] = y[{index}];"
        )
        cluster.run(kernel, x, y, cluster.FIRST_ROW, 2)
        return x.read()

    for expected, *call in [
        (values, grid, whole, "first * 2 + i"),
        (values[[0] * 6], grid, whole, "i % n"),
        (values[:, 1], flat, whole, "2 * k + 1", "long k = first + i;"),
        (values[:, 1], flat, parts, "i * n + j", "for (int j = 0; j < n; j++)"),
        (values[:, [0, 0]], grid, column, "i / n"),
        (values[:, [0, 0]], grid, parts, "i - 1", "if (i % n)"),
    ]:
        np.testing.assert_array_equal(run(*call), expected)
    with pytest.raises(ValueError, match=r"\(first \* 2 \+ i\)"):
        run(grid, whole, "first + i")
    for call in [
        (flat, whole, "2 * i"),
        (flat, whole, "position"),
        (flat, whole, "k", "int k = (int)i;"),
        (flat, column, "i + 1", "if (i < 5)"),
        (flat, column, "i > 0 ? i - 1 : i"),
        (flat, column, "i + j", "for (int j = -1; j < 2; j++)"),
        (flat, column, "0"),
        (flat, column, "(long)x[i]"),
        (grid, parts, "i - n", "if (i / n > 0)"),
        (grid, parts, "i - 1", "if (i > 0)"),
    ]:
        with pytest.raises(ValueError, match="depend on the placement"):
            run(*call)


def test_reads_fail_over_to_a_replica_and_a_lost_shard_raises(cluster, kill):
    single, double = cluster.array(VALUES), cluster.array(VALUES, replicas=2)
    kill(1)
    with pytest.raises(skiff.ShardLostError, match="shard 1, rows 3 to 6, is lost") as caught:
        single.read()
    assert (caught.value.shard, caught.value.rows) == (1, range(3, 7))
    assert [*cluster.lost] == [hosts(cluster)[1].server]
    np.testing.assert_array_equal(single[7:], VALUES[7:])
    with pytest.raises(skiff.ShardLostError):
        single[:] = 0
    np.testing.assert_array_equal(single[:3], VALUES[:3])
    double[4] = 0
    assert len(cluster.zeros(10).shards) == 2
    kill(0)
    assert double.reduce("sum", np.s_[3:]) == VALUES[3:].sum() - VALUES[4].sum()
    np.testing.assert_array_equal(double[5:], VALUES[5:])
    with pytest.raises(skiff.ShardLostError, match="shard 0"):
        double[0]


def test_reads_stay_correct_while_a_daemon_dies(cluster, kill):
    values = np.random.default_rng(0).random(3_000_000)
    array = cluster.array(values, replicas=2)
    killer = threading.Timer(0.05, kill, [0])
    killer.start()
    while not cluster.lost:
        assert np.array_equal(array.read(), values)
    killer.join()


def test_a_write_that_times_out_loses_nothing(cluster):
    kept, large = cluster.array(VALUES), cluster.zeros(6_000_000)
    with pytest.raises(TimeoutError):
        large.write(np.ones(6_000_000), timeout=0)
    np.testing.assert_array_equal(kept, VALUES)
    assert (large.reduce("min"), cluster.lost) == (1, {})


def test_a_new_array_avoids_a_daemon_that_has_just_died(cluster, kill):
    kill(2)
    assert len(cluster.zeros(10).shards) == 2


def test_bad_input_raises(cluster):
    array = cluster.array(VALUES)
    assert_each_raises(
        (IndexError, "index 11 is out of bounds", lambda: array[11]),
        (IndexError, "too many", lambda: array[0, 0, 0, 0]),
        (IndexError, "first item", lambda: array[:, [1]]),
        (IndexError, "integer", lambda: array[1.5]),
        (ValueError, "shape", lambda: array.write(np.ones(3))),
        (TypeError, "float32", lambda: array.write(VALUES.astype("f4"))),
        (ValueError, "mean", lambda: array.reduce("mean")),
        (ValueError, "read-only", lambda: array[0].fill(1)),
        (ValueError, "needs an axis", lambda: cluster.zeros(())),
        (ValueError, "from 1 to 3", lambda: cluster.zeros(9, replicas=4)),
        (ValueError, "cluster.devices", lambda: cluster.zeros(9, devices="cpu")),
        (MemoryError, "/cpu", lambda: cluster.zeros(1 << 50)),
    )
    np.testing.assert_array_equal(array, VALUES)


def test_the_error_names_a_missing_daemon():
    with pytest.raises(ValueError, match="SKIFF_SERVERS"):
        skiff.Cluster()
    with (
        network.nobody_listening() as address,
        pytest.raises(ConnectionError, match=f"the daemon at {address}"),
    ):
        skiff.Cluster([address])
