"""How shm maps a peer's windows."""

import resource
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, eventually, leaks
from support.arrays import MIB
from support.roles import Target

import skiff

pytestmark = pytest.mark.parametrize("transport", ["shm"], indirect=True)


def mappings():
    """The permissions of each mapping of memory that Skiff allocated."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return sorted(line.split()[1] for line in lines if "/memfd:skiff (" in line)


def register_slices(here, length, slices, access):
    here.array = skiff.zeros(length, "uint8")
    for at, part in enumerate(slices):
        here.windows[at] = here.listener.register(here.array[part], str(at), access=access(at))


@pytest.mark.parametrize("count", [5000, pytest.param(100_000, marks=pytest.mark.soak)])
def test_slices_of_one_array_share_a_mapping_for_each_access(transport, target, connect, count):
    slices = [np.s_[8 * at : 8 * at + 8] for at in range(count)]
    target.call(register_slices, 8 * count, slices, lambda at: "rw" if at > 9 else "r")
    before, descriptors = mappings(), leaks.descriptors().total()
    peer = connect(target)
    last, readable = peer.window(str(count - 1), PATIENCE), peer.window("0")
    assert mappings() == sorted([*before, "r--s", "rw-s"])
    assert leaks.descriptors().total() < descriptors + 16
    assert last.path == readable.path == "mapped"
    with pytest.raises(PermissionError):
        readable[0] = 1
    target.call(lambda here: [here.windows[at].close() for at in range(20)] and None)
    assert mappings() == sorted([*before, "rw-s"])
    last[:] = 1
    assert target.call(lambda here: (here.array.sum(), here.array[-8:].sum())) == (8, 8)
    target.call(lambda here: here.listener.close())
    assert eventually(lambda: mappings() == before)


def test_windows_at_the_edges_of_a_large_arrays_mappings(transport, target, connect):
    edge, length = 256 * MIB, 600 * MIB + 1
    ranges = [(edge - 3, edge), (edge - 1, edge + 1), (edge, edge + 1), (1, length)]
    ranges.append((length - 1, length))
    target.call(register_slices, length, [slice(*each) for each in ranges], lambda at: "rw")
    peer = connect(target)
    for at, (start, end) in enumerate(ranges):
        window = peer.window(str(at), PATIENCE)
        window[0] = window[-1] = at + 1
        assert window.path == "mapped"
        ends = target.call(lambda here, where: here.array[where].tolist(), [start, end - 1])
        assert ends == [at + 1] * 2


@pytest.mark.soak
def test_windows_leave_half_of_the_mappings_to_the_program(transport, spawn):
    def register_arrays(here, count):
        resource.setrlimit(resource.RLIMIT_NOFILE, (count + 100,) * 2)
        for at in range(count):
            here.windows[at] = here.listener.register(skiff.zeros(1), str(at))

    def connect_many(here, address, count, peers):
        windows = [skiff.connect(address).window(str(count - 1), PATIENCE) for _ in range(peers)]
        assert windows[-1][0] == 0
        return windows[0].path, windows[-1].path_reason

    target, count = spawn(Target), 4000
    peers = int(Path("/proc/sys/vm/max_map_count").read_text()) // 2 // count + 1
    target.call(register_arrays, count)
    path, reason = spawn().call(connect_many, target.address, count, peers)
    assert path == "mapped" and "vm.max_map_count" in reason
