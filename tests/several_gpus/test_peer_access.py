"""The owner is on GPU 0 and the initiator on GPU 1, unless a test says otherwise."""

import pytest
from support.arrays import assert_same

import skiff
from several_gpus.transfers import (
    VALUES,
    add_source,
    address_of,
    assert_copies_work,
    contents,
    fetch,
    path_of,
    put,
    serving,
)

pytestmark = pytest.mark.not_in_guest
LAZY_ENABLE_PEER_ACCESS = 1
# What the initiator sees, and its name for GPU 1.
views = pytest.mark.parametrize(
    ("visible", "device"),
    [("0,1", "cuda:1"), ("1,0", "cuda:0"), ("1", "cuda:0")],
    ids=["both visible", "reordered", "owner hidden"],
)


def opens(process):
    """For each handle that it opened: the context's GPU, and the memory's."""
    calls = process.calls("cuIpcOpenMemHandle")
    assert all(call.flags == LAZY_ENABLE_PEER_ACCESS for call in calls)
    return [(call.gpu, call.memory_on) for call in calls]


@views
def test_copies_go_straight_between_the_gpus(node, visible, device):
    owner = serving(node())
    initiator = node(visible).connect(owner)
    initiator.keep("source", lambda here: put(VALUES, device))
    initiator.keep("out", lambda here: skiff.zeros(VALUES.shape, VALUES.dtype, device=device))

    def copy(here):
        here.grid.write(here.source)
        here.grid.read(out=here.out)
        return address_of(here.source), address_of(here.out)

    with initiator.watching("cuMemcpy") as copies, owner.watching("cuMemcpy") as owners_copies:
        source, out = initiator.call(copy)

    assert_same(contents(owner), VALUES)
    assert_same(initiator.call(lambda here: fetch(here.out)), VALUES)
    assert path_of(initiator)[0] == "cuda-ipc"
    assert opens(initiator) == [(1, 0)]
    window = initiator.calls("cuIpcOpenMemHandle")[0].base
    assert [(each.name, each.gpu, each.source, each.target) for each in copies] == [
        ("cuMemcpyDtoDAsync", 1, source, window),
        ("cuMemcpyDtoDAsync", 1, window, out),
    ]
    assert owners_copies == []
    assert (owner.contexts(), initiator.contexts()) == ({0}, {1})


@views
def test_a_buffer_on_the_host_uses_the_gpu_that_is_in_use(node, visible, device):
    owner = serving(node())
    initiator = node(visible).connect(owner)
    initiator.keep("model", lambda here: skiff.zeros(1, device=device))
    assert_copies_work(owner, initiator, "cpu")
    assert path_of(initiator)[0] == "cuda-ipc"
    assert opens(initiator) == [(1, 0)]
    assert (owner.contexts(), initiator.contexts()) == ({0}, {1})


def test_a_process_that_uses_no_gpu_borrows_the_owners(node):
    owner = serving(node(), "cuda:1")
    initiator = node().connect(owner)
    assert_copies_work(owner, initiator, "cpu")
    assert opens(initiator) == [(1, 1)]
    assert (owner.contexts(), initiator.contexts()) == ({1}, {1})


def test_a_process_that_uses_no_gpu_and_cannot_see_the_owners_takes_the_ring(node):
    owner = serving(node())
    initiator = node("1").connect(owner)
    assert_copies_work(owner, initiator, "cpu")
    path, reason = path_of(initiator)
    assert path == "ring" and "CUDA_VISIBLE_DEVICES" in reason
    assert initiator.contexts() == set()


@pytest.mark.parametrize(
    ("owner_sees", "initiator_sees", "device"),
    [("0,1", "0,1", "cuda:1"), ("0", "1", "cuda:0")],
    ids=["both visible", "each hidden"],
)
def test_a_sum_reads_its_source_on_the_other_gpu(node, owner_sees, initiator_sees, device):
    owner = serving(node(owner_sees))
    initiator = node(initiator_sees).connect(owner)
    initiator.keep("source", lambda here: put(VALUES, device))
    with initiator.watching("cuMemcpy") as copies, owner.watching("cuMemcpy") as owners_copies:
        initiator.call(add_source)

    assert copies == owners_copies == []
    assert opens(owner) == [(0, 1)]
    source = owner.calls("cuIpcOpenMemHandle")[0].base
    window = owner.call(lambda here: address_of(here.arrays["grid"]))
    launches = [(each.gpu, each.source, each.target) for each in owner.calls("cuLaunchKernel")]
    assert launches == [(0, source, window)]
    assert initiator.calls("cuLaunchKernel") == []
    assert (owner.contexts(), initiator.contexts()) == ({0}, {1})


def test_a_sum_from_the_host_passes_through_the_initiators_gpu(node):
    owner = serving(node())
    initiator = node().connect(owner)
    initiator.keep("model", lambda here: skiff.zeros(1, device="cuda:1"))
    initiator.keep("source", lambda here: VALUES)
    with initiator.watching("cuMemcpy") as copies, owner.watching("cuMemcpy") as owners_copies:
        initiator.call(add_source)

    assert {(each.name, each.gpu) for each in copies} == {("cuMemcpyHtoDAsync", 1)}
    assert owners_copies == []
    assert opens(owner) == [(0, 1)]
    source = owner.calls("cuIpcOpenMemHandle")[0].base
    assert [(each.gpu, each.source) for each in owner.calls("cuLaunchKernel")] == [(0, source)]
    assert (owner.contexts(), initiator.contexts()) == ({0}, {1})


def test_a_strided_write_launches_on_the_initiators_gpu(node):
    owner = serving(node())
    initiator = node().connect(owner)
    initiator.keep("source", lambda here: put(VALUES[::2].copy(), "cuda:1"))
    initiator.call(lambda here: here.grid.write(here.source, at=slice(None, None, 2)))
    window = initiator.calls("cuIpcOpenMemHandle")[0].base
    assert [(each.gpu, each.target) for each in initiator.calls("cuLaunchKernel")] == [(1, window)]
    assert initiator.calls("cuMemcpyDtoH") == owner.calls("cuLaunchKernel") == []


def test_buffers_on_both_gpus_get_a_mapping_each(node):
    owner = serving(node())
    initiator = node().connect(owner)
    for step, device in enumerate(["cuda:1", "cuda:0", "cuda:1", "cuda:0"]):
        assert_copies_work(owner, initiator, device, VALUES + step)
    assert opens(initiator) == [(1, 0), (0, 0)]
    assert [each.gpu for each in initiator.calls("cuMemcpyDtoD")] == [1, 1, 0, 0] * 2

    owner.call(lambda here: here.windows["grid"].close(timeout=None))
    opened, closed = (
        sorted((each.gpu, each.base) for each in initiator.calls(name))
        for name in ("cuIpcOpenMemHandle", "cuIpcCloseMemHandle")
    )
    assert closed == opened


def test_both_ends_in_one_process(node):
    process = serving(node())
    process.connect(process)
    assert_copies_work(process, process, "cuda:1")
    assert len(process.calls("cuMemcpyPeerAsync")) == 2
    assert opens(process) == []


def test_without_peer_access_copies_take_the_ring(without_peer_access, node):
    owner = serving(node())
    initiator = node(may_refuse=["cuIpcOpenMemHandle"]).connect(owner)
    assert_copies_work(owner, initiator, "cuda:1")
    path, reason = path_of(initiator)
    assert path == "ring" and "no peer access" in reason
    assert (owner.contexts(), initiator.contexts()) == ({0}, {1})

    refusals = initiator.refusals()
    assert_copies_work(owner, initiator, "cuda:1", -VALUES)
    assert initiator.refusals() == refusals, "it asked the driver again"


def test_without_peer_access_a_sum_takes_the_ring(without_peer_access, node):
    owner = serving(node())
    initiator = node(may_refuse=["cuIpcOpenMemHandle"]).connect(owner)
    initiator.keep("source", lambda here: put(VALUES, "cuda:1"))
    initiator.call(add_source)
    assert sum(each.size for each in initiator.calls("cuMemcpyDtoH")) == VALUES.nbytes
    assert {each.gpu for each in owner.calls("cuLaunchKernel")} == {0}
    assert opens(owner) == []
    assert (owner.contexts(), initiator.contexts()) == ({0}, {1})
