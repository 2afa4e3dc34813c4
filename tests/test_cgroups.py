"""CPU quotas and memory limits, with the cgroup's files imitated in a mount namespace."""

import os
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, eventually, kernel
from support.cgroups import MIB, imitate, limit_memory, set_usage
from support.daemons import Served

import skiff
from skiff import _core

CORES = len(os.sched_getaffinity(0))


def v1_quota(folder, quota):
    return {f"cpu/{folder}/cpu.cfs_quota_us": quota, f"cpu/{folder}/cpu.cfs_period_us": 50000}


V1 = "5:cpuset:/other\n4:cpu,cpuacct:{}\n0::/"
QUOTAS = {
    "v2-container": ("0::/", {"cpu.max": "50000 100000"}, 0.5),
    "v2-ancestor": ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "15000 10000"}, 1.5),
    "v2-two-cores": ("0::/a", {"a/cpu.max": "200000 100000"}, 2),
    "v2-none": ("0::/a", {"a/cpu.max": "max 100000", "b/cpu.max": "1000 100000"}, CORES),
    "v1-container": (V1.format("/docker/4f1c"), v1_quota(".", 25000), 0.5),
    "v1-inside-container": (V1.format("/docker/4f1c/a"), v1_quota("a", 50000), 1),
    "v1-ancestor": (V1.format("/a/b"), v1_quota("a/b", -1) | v1_quota("a", 10000), 0.2),
    "v1-none": (V1.format("/"), v1_quota(".", -1), CORES),
    "not-mounted": ("0::/a", {}, CORES),
}


def spin_time(here, settings):
    return next(float(s.value) for s in skiff.settings(**settings) if s.name == "spin_time")


@pytest.mark.parametrize(("membership", "files", "quota"), QUOTAS.values(), ids=QUOTAS)
def test_cores_and_spinning_follow_the_quota(spawn, membership, files, quota):
    process = spawn()
    process.call(imitate, membership, files)
    assert process.call(lambda here: _core.core_count()) == max(1, min(CORES, int(quota)))
    assert (process.call(spin_time, {}) > 0) == (quota >= min(CORES, 2))
    assert process.call(spin_time, {"spin_time": 0.001}) == 0.001


@pytest.mark.skipif(CORES < 2, reason="one core gets no copying thread anyway")
def test_a_changed_quota_is_noticed_and_starts_no_copying_thread(spawn):
    def threads_after_a_copy(here):
        with skiff.listen() as listener, skiff.connect(listener.address) as peer:
            window = listener.register(skiff.zeros(MIB), "grid", "rw")
            peer.window("grid").write(np.ones(MIB))
            window.close()
        return [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]

    free, limited = spawn(), spawn()
    for process in (free, limited):
        process.call(imitate, "0::/", {"cpu.max": "max 100000"})
        assert process.call(lambda here: _core.core_count()) == CORES
    limited.call(lambda here: Path("/sys/fs/cgroup/cpu.max").write_text("50000 100000"))
    assert eventually(lambda: limited.call(lambda here: _core.core_count()) == 1)
    assert "skiff-copy\n" in free.call(threads_after_a_copy)
    assert "skiff-copy\n" not in limited.call(threads_after_a_copy)


def allocating_listener(here):
    here.listener = skiff.listen(allow_allocation=True)
    return here.listener.address


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("device", ["cpu", "opencl:0"])
def test_allocation_stops_short_of_the_memory_limit(spawn, version, device):
    owner = spawn()
    owner.call(limit_memory, version, 64 * MIB)
    assert owner.call(lambda here: skiff.devices()[0].memory) == 64 * MIB
    with skiff.connect(owner.call(allocating_listener), timeout=PATIENCE) as peer:

        def allocate(size):
            return peer.zeros(size * MIB, "uint8", device=device)

        first = allocate(30)
        with pytest.raises(MemoryError, match=rf"memory limit.*cgroup.* is {64 * MIB}.*raise"):
            allocate(30)
        first.free()
        allocate(30).free()
        owner.call(set_usage, 60 * MIB)
        with pytest.raises(MemoryError, match=f"{60 * MIB} are in use"):
            allocate(10)
        owner.call(set_usage, 60 * MIB, 20 * MIB)
        assert allocate(10)[-1] == 0


def test_version_1_tells_of_an_ancestor_that_is_out_of_sight(spawn):
    process = spawn()
    files = {
        "memory/memory.limit_in_bytes": 2**63 - 4096,
        "memory/memory.stat": f"cache 0\nhierarchical_memory_limit {64 * MIB}",
    }
    process.call(imitate, "3:memory:/kubepods/pod1/4f1c", files)
    assert process.call(lambda here: skiff.devices()[0].memory) == 64 * MIB


def test_a_daemons_workers_take_their_pages_and_see_each_others(spawn, tmp_path):
    def serve(here):
        here.daemon = Served(tmp_path)
        return here.daemon.address

    pod = spawn()
    pod.call(limit_memory, 2, 64 * MIB)
    address = pod.call(serve)
    try:
        with skiff.connect(address) as first:
            window = first.zeros(40 * MIB, "uint8")
            worker = pod.call(lambda here: here.daemon.newest_worker())
            taken = kernel.status_bytes("RssShmem", worker)
            assert taken >= window.nbytes
            pod.call(set_usage, taken)
            with skiff.connect(address) as second, pytest.raises(MemoryError, match="cgroup"):
                second.zeros(40 * MIB, "uint8")
    finally:
        pod.call(lambda here: here.daemon.__exit__())


def test_an_array_for_a_peer_is_checked_too(spawn):
    process = spawn()
    process.call(limit_memory, 2, 64 * MIB)
    for _ in range(2):
        process.call(lambda here: _core.commit_for_peer(np.empty(40 * MIB, "uint8")))
    with pytest.raises(MemoryError, match="cgroup"):
        process.call(lambda here: _core.commit_for_peer(np.empty(60 * MIB, "uint8")))
