"""Memory from cuMemCreate and cuMemMap, such as PyTorch's expandable segments."""

from ctypes import byref, c_int, c_uint64
from types import SimpleNamespace

import numpy as np
import pytest
from support import eventually
from support.arrays import MIB, assert_same

from several_gpus.transfers import VALUES, add_source, path_of, serving, write_and_read

pytestmark = pytest.mark.not_in_guest
CHUNK = 2 * MIB
# From cuda.h.
PINNED, ON_DEVICE, READ_WRITE = 1, 1, 3
NO_HANDLE, FILE_DESCRIPTOR = 0, 1


def virtual_array(here, gpu, start, count, handle_type=FILE_DESCRIPTOR):
    """An array of float32 that begins `start` bytes into four chunks."""
    driver, base, handle = here.driver, c_uint64(), c_uint64()
    zero, chunk, size = c_uint64(0), c_uint64(CHUNK), c_uint64(4 * CHUNK)
    properties = (c_int * 8)(PINNED, handle_type, ON_DEVICE, gpu)
    assert driver.cuInit(0) == 0
    assert driver.cuMemAddressReserve(byref(base), size, zero, zero, zero) == 0
    for place in range(base.value, base.value + size.value, CHUNK):
        assert driver.cuMemCreate(byref(handle), chunk, properties, zero) == 0
        assert driver.cuMemMap(c_uint64(place), chunk, zero, handle, zero) == 0
        assert driver.cuMemRelease(handle) == 0
    access = (c_int * 3)(ON_DEVICE, gpu, READ_WRITE)
    assert driver.cuMemSetAccess(base, size, access, c_uint64(1)) == 0
    data = base.value + start, False
    interface = {"version": 3, "shape": (count,), "typestr": "<f4", "data": data}
    return SimpleNamespace(__cuda_array_interface__=interface)


def serving_virtual(owner, start, count, handle_type=FILE_DESCRIPTOR):
    def register(here):
        here.array = virtual_array(here, 0, start, count, handle_type)
        here.windows["grid"] = here.listener.register(here.array, "grid", "rw")

    owner.listen().call(register)
    return owner


def assert_copies_work(owner, initiator, device, values):
    def contents(here):
        """Straight from the driver."""
        driver, context, out = here.driver, c_uint64(), np.zeros_like(values)
        address = c_uint64(here.array.__cuda_array_interface__["data"][0])
        assert driver.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
        assert driver.cuCtxPushCurrent_v2(context) == 0
        target, size = c_uint64(out.ctypes.data), c_uint64(out.nbytes)
        assert driver.cuMemcpyDtoHAsync_v2(target, address, size, None) == 0
        assert driver.cuCtxPopCurrent_v2(None) == 0
        return out

    assert_same(initiator.call(write_and_read, device, values), values)
    assert_same(owner.call(contents), values)


def assert_let_go(process):
    """It has given back the one run of chunks that it reserved, and every handle."""
    (reserved,) = process.calls("cuMemAddressReserve")
    for name in ("cuMemUnmap", "cuMemAddressFree"):
        assert [(each.base, each.size) for each in process.calls(name)] == [
            (reserved.base, reserved.size)
        ]
    assert len(process.calls("cuMemRelease")) == len(process.calls("cuMemImport"))


@pytest.mark.parametrize(
    ("visible", "device"), [("0,1", "cuda:1"), ("1", "cuda:0")], ids=["visible", "owner hidden"]
)
def test_a_window_across_chunks_is_mapped_until_it_closes(node, visible, device):
    values = np.arange(CHUNK // 4 + 100, dtype="float32")  # in the last three chunks
    owner = serving_virtual(node(), 2 * CHUNK - 8, len(values))
    initiator = node(visible).connect(owner)
    assert_copies_work(owner, initiator, device, values)
    assert path_of(initiator)[0] == "cuda-ipc"
    assert [each.size for each in initiator.calls("cuMemMap")] == [CHUNK] * 3
    assert [each.granted for each in initiator.calls("cuMemSetAccess")] == [1]
    assert [each.size for each in initiator.calls("cuMemcpyDtoD")] == [values.nbytes] * 2
    assert (owner.contexts(), initiator.contexts()) == ({0}, {1})

    assert initiator.calls("cuMemUnmap") == []
    owner.call(lambda here: here.windows["grid"].close(timeout=None))
    assert_let_go(initiator)
    taken = len(owner.calls("cuMemCreate")) + len(owner.calls("cuMemRetainAllocationHandle"))
    assert len(owner.calls("cuMemRelease")) == taken


def test_a_sums_source_across_chunks_is_mapped_and_later_unmapped(node):
    owner = serving(node())
    initiator = node().connect(owner)
    initiator.keep("source", virtual_array, 1, CHUNK - 4096, len(VALUES))
    initiator.call(add_source)
    assert initiator.calls("cuMemcpy") == []
    (access,) = owner.calls("cuMemSetAccess")
    assert (access.granted, access.size) == (0, 2 * CHUNK)
    launches = [(each.gpu, each.source) for each in owner.calls("cuLaunchKernel")]
    assert launches == [(0, access.base + CHUNK - 4096)]
    assert (owner.contexts(), initiator.contexts()) == ({0}, {1})
    assert eventually(lambda: owner.calls("cuMemAddressFree"))
    assert_let_go(owner)


def test_without_the_descriptor_handle_type_a_window_takes_the_ring(node):
    owner = serving_virtual(node(), CHUNK - 8, len(VALUES), NO_HANDLE)
    initiator = node().connect(owner)
    assert_copies_work(owner, initiator, "cuda:1", VALUES)
    path, reason = path_of(initiator)
    assert path == "ring" and "CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR" in reason
    assert initiator.calls("cuMemAddressReserve") == []


def test_without_peer_access_a_window_is_unmapped_and_takes_the_ring(without_peer_access, node):
    owner = serving_virtual(node(), CHUNK - 8, len(VALUES))
    initiator = node(may_refuse=["cuMemSetAccess"]).connect(owner)
    assert_copies_work(owner, initiator, "cuda:1", VALUES)
    path, reason = path_of(initiator)
    assert path == "ring" and "could not map the virtual memory" in reason
    assert_let_go(initiator)
