"""The arrays and streams of PyTorch, CuPy and JAX on a GPU."""

import importlib
import os

import numpy as np
import pytest
from support import PATIENCE
from support.arrays import MIB, assert_same, noise
from support.devices import BFLOAT16, Node, assert_same_bits, on, put

import skiff

both_links = on(cuda="shm tcp")
A_MOMENT, A_WHILE = 3 * 10**8, 4 * 10**9  # GPU cycles


def load(name):
    return importlib.import_module(name)


@pytest.fixture
def torch(device):
    return pytest.importorskip("torch")


@pytest.fixture
def cupy(device):
    return pytest.importorskip("cupy")


def to_gpu(framework, values):
    if framework == "torch":
        return load("torch").from_numpy(values).cuda()
    return load("cupy").asarray(values) if framework == "cupy" else load("jax").device_put(values)


def to_host(array):
    if hasattr(array, "cpu"):
        return array.cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)


def fill_slowly(tensor, value, stream=None):
    """Returns while the GPU has yet to store the value."""
    torch = load("torch")
    tensor.fill_(0)  # a kernel's first launch waits for the whole device
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(A_MOMENT)
        tensor.fill_(value)
        assert not torch.cuda.current_stream().query()


@both_links
@pytest.mark.parametrize("framework", ["torch", "cupy", "jax"])
def test_as_a_window(link, target, peer, framework):
    pytest.importorskip(framework)
    values, access = noise((300, 1001), "float32"), "r" if framework == "jax" else "rw"

    def register(here):
        here.array = to_gpu(framework, values)
        here.listener.register(here.array, "grid", access)

    target.call(register)
    grid = peer.window("grid")
    assert_same(grid[::-3, 5:], values[::-3, 5:])
    assert grid.reduce("max") == values.max()
    assert grid.device == "cuda:0"
    if framework != "jax":  # whose allocator decides whether it can be shared
        assert grid.path == ("cuda-ipc" if link == "shm" else "stream"), grid.path_reason
        grid.write(values, op="sum")
        grid[0, 0] = 99
        values *= 2
        values[0, 0] = 99
    assert_same(target.call(lambda here: to_host(here.array)), values)


@both_links
@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_as_local_buffers(serve, target, framework):
    pytest.importorskip(framework)
    values = noise((800, 1200), "float32")
    local, grid = to_gpu(framework, values), serve(np.zeros((600, 799), "float32"))
    grid.write(local[1:, ::2].T)
    grid.write(local[1:, ::2].T, op="sum")
    model = 2 * values[1:, ::2].T
    rows = to_gpu(framework, np.array([5, 0]))
    grid.write(local[:, :799], at=rows, local_at=rows)
    grid[7:9] = local[3, :799]
    model[[5, 0]], model[7:9] = values[[5, 0], :799], values[3, :799]
    grid.write(local[:0, :799], at=np.s_[:0])
    assert_same(target.contents(), model)

    out = local[100:700, 1:800]
    assert grid.read(out=out) is out
    values[100:700, 1:800] = model
    assert_same(to_host(local), values)


@both_links
def test_jax_arrays_are_read_when_ready_and_never_written(serve, target, peer):
    jax = pytest.importorskip("jax")
    grid, start = serve(np.zeros(MIB, "float32")), to_gpu("jax", np.zeros(MIB, "float32"))
    slow = jax.jit(lambda x, n: jax.lax.fori_loop(0, n, lambda _, y: jax.numpy.roll(y, 1) + 1, x))
    for steps, stream in [(1, None), (5000, None), (4000, False)]:
        grid.write(slow(start, steps), stream=stream)
        assert (target.contents() == steps).all()
    with pytest.raises(ValueError, match="read-only"):
        grid.read(out=start)
    with pytest.raises(ValueError, match="read-only"):
        peer.register(start, "x", access="rw")


@both_links
def test_bfloat16_tensors(torch, serve, target):
    halves = noise(MIB + 1, "float32").astype(BFLOAT16)
    tensor = torch.from_numpy(halves.astype("float32")).cuda().bfloat16()
    serve(halves).write(tensor, op="sum")
    assert_same_bits(target.contents(), halves + halves)
    serve(np.ones(MIB + 1, "float32"), "wide").write(tensor, op="sum")
    assert_same(target.contents("wide"), 1 + halves.astype("float32"))


@on(cuda="shm")
def test_pinned_managed_and_bare_interface_arrays(torch, cupy, serve, target):
    class Bare:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    class OnlyDLPack:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    values = noise(MIB, "float32")
    grid, array = serve(np.zeros_like(values)), cupy.asarray(values[::-1].copy())
    managed = cupy.ndarray(MIB, "float32", cupy.cuda.malloc_managed(values.nbytes))
    managed.set(values)
    pinned = torch.from_numpy(values).pin_memory()
    sources = [pinned, managed, OnlyDLPack(managed), Bare(array[::-1]), array[::-1]]
    for times, source in enumerate(sources, 1):
        grid.write(source, op="sum")
        assert_same(target.contents(), times * values)


@on(cuda="shm")
def test_frameworks_share_a_device_array(torch, cupy, device, link):
    values = noise((4, 6), "float32")
    array = put(values, device)
    tensor, view = torch.from_dlpack(array[1:, ::2]), cupy.asarray(array)
    assert_same(to_host(cupy.from_dlpack(array)), values)
    array.__dlpack__()  # nobody takes this one
    del array
    tensor += 1
    values[1:, ::2] += 1
    assert_same(to_host(view), values)


@both_links
@pytest.mark.parametrize("stream_is", ["default", "current", "named", "a handle"])
def test_a_local_tensor_is_used_after_its_producer(torch, serve, target, stream_is):
    grid, tensor = serve(np.zeros(MIB, "float32")), torch.zeros(MIB, device="cuda")
    side = None if stream_is == "default" else torch.cuda.Stream()
    stream = {"named": side, "a handle": side and side.cuda_stream}.get(stream_is)
    with torch.cuda.stream(side if stream_is == "current" else None):
        for op in ("sum", None, "sum"):  # the first also compiles, which hides a race
            grid[...] = 0
            fill_slowly(tensor, 3, side)
            grid.write(tensor, op=op, stream=stream)
            assert (target.contents() == 3).all()
        fill_slowly(tensor, 5, side)
        grid.read(out=tensor, stream=stream)
    torch.cuda.synchronize()
    assert (to_host(tensor) == 3).all()


@both_links
def test_a_cupy_array_is_read_after_its_current_stream(torch, cupy, serve, target):
    grid, array = serve(np.zeros(MIB, "uint8")), cupy.asarray(np.zeros(MIB, "uint8"))
    grid.write(array)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for value, named in [(1, None), (2, stream)]:
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                torch.cuda._sleep(A_MOMENT)
            array.data.memset_async(value, MIB, stream)
            assert not stream.done
            grid.write(array, stream=named)
            assert (target.contents() == value).all()


@both_links
@pytest.mark.parametrize("stream_is", ["default", "named"])
def test_a_window_is_used_after_its_owners_work(torch, target, peer, stream_is):
    def register(here):
        torch = load("torch")
        here.tensor = torch.zeros(MIB, device="cuda")
        here.stream = torch.cuda.Stream() if stream_is == "named" else None
        here.listener.register(here.tensor, "grid", "rw", stream=here.stream)

    def produce(value):
        target.call(lambda here: fill_slowly(here.tensor, value, here.stream))

    target.call(register)
    grid, ones = peer.window("grid"), torch.ones(MIB, device="cuda")
    grid.write(ones, op="sum")
    grid.reduce("min")
    produce(3)
    assert (grid.read() == 3).all()
    produce(4)
    assert grid.reduce("min") == 4
    produce(5)
    grid.write(ones, op="sum")
    assert (grid.read() == 6).all()
    produce(7)
    grid[0] = 1
    target.call(lambda here: load("torch").cuda.synchronize())
    assert grid[:2].tolist() == [1, 7]


@both_links
def test_a_long_kernel_on_another_stream_is_not_waited_for(torch, serve, target):
    def occupy(here):
        torch = load("torch")
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(A_WHILE)
        return stream

    def work():
        grid.write(tensor)
        grid.write(tensor, op="sum")
        grid.write(np.ones(MIB, "float32"), op="sum")
        assert (grid.read() == 3).all()

    grid, tensor = serve(np.zeros(MIB, "float32")), torch.ones(MIB, device="cuda")
    work()
    target.keep("stream", occupy)
    ours = occupy(None)
    work()
    assert not ours.query() and not target.call(lambda here: here.stream.query())
    ours.synchronize()
    target.call(lambda here: here.stream.synchronize())


@on(cuda="shm")
def test_a_source_that_is_freed_and_allocated_again(torch, serve, target):
    grid = serve(np.zeros(8 * MIB, "float32"))
    for step in range(1, 7):
        source = torch.full((8 * MIB + step % 2 * MIB,), step, dtype=torch.float32, device="cuda")
        grid.write(source[: 8 * MIB], op="sum")
        del source
        torch.cuda.empty_cache()
    assert (target.contents() == 21).all()


@on(cuda="shm")
def test_memory_that_cannot_be_shared_says_so_and_works(torch, serve, target, spawn, connect):
    other = with_allocator(spawn, "backend:cudaMallocAsync")

    def register(here):
        here.tensor = load("torch").ones(MIB, device="cuda")
        here.listener.register(here.tensor, "grid", "rw")

    other.call(register)
    grid = connect(other).window("grid")
    grid.write(torch.ones(MIB, device="cuda"), op="sum", timeout=PATIENCE)
    assert (grid.read() == 2).all()
    assert grid.path == "ring"
    assert "stream-ordered pool" in grid.path_reason

    serve(np.ones(MIB, "float32"))
    other.connect(target, "grid").call(lambda here: here.grid.write(here.tensor, op="sum"))
    assert (target.contents() == 3).all()


def with_allocator(spawn, options):
    other = spawn(Node).listen()
    other.call(lambda here: os.environ.update(PYTORCH_CUDA_ALLOC_CONF=options))
    return other


@on(cuda="shm")
def test_expandable_segments_take_cuda_ipc(torch, serve, target, spawn, connect):
    """The sizes put tensors within one chunk of 20 MiB, and across two and several."""
    sizes = [100, 3 * MIB, 3 * MIB, 17 * MIB + 5]
    other = with_allocator(spawn, "expandable_segments:True")
    peer = connect(other)

    def register(here, step):
        torch = load("torch")
        here.tensors = {
            str(at): torch.arange(size, dtype=torch.int32, device="cuda") + step
            for at, size in enumerate(sizes)
        }
        here.windows = here.listener.register_all(here.tensors, f"set{step}", "rw")

    def free(here):
        torch = load("torch")
        are_zero = not any(tensor.any() for tensor in here.tensors.values())
        here.windows.close()
        del here.tensors, here.windows
        torch.cuda.empty_cache()
        return are_zero, torch.cuda.memory_reserved()

    for step in range(3):  # the same addresses, with other memory behind them
        other.call(register, step)
        remote = peer.windows(f"set{step}", timeout=PATIENCE)
        mine = [torch.empty(size, dtype=torch.int32, device="cuda") for size in sizes]
        with peer.batch() as batch:
            for window, tensor in zip(remote.values(), mine, strict=True):
                batch.read(window, out=tensor)
            batch.run()
        for window, tensor in zip(remote.values(), mine, strict=True):
            assert torch.equal(tensor, torch.arange(len(tensor), device="cuda").int() + step)
            window.write(torch.zeros_like(tensor))
            assert window.path == "cuda-ipc", window.path_reason
        assert other.call(free) == (True, 0)

    def add(here, step):
        torch = load("torch")
        source = torch.full((22 * MIB,), step, dtype=torch.float32, device="cuda")
        here.grid.write(source[::2], op="sum")
        del source
        torch.cuda.empty_cache()

    serve(np.zeros(11 * MIB, "float32"))
    other.connect(target, "grid")
    for step in range(1, 4):
        other.call(add, step)
    assert (target.contents() == 6).all()


@both_links
def test_both_ends_in_one_process(torch, link, connect):
    tensor, source = torch.ones(MIB, device="cuda"), torch.ones(MIB, device="cuda")
    with skiff.listen() as listener:
        listener.register(tensor, "grid", access="rw")
        grid = connect(listener).window("grid")
        fill_slowly(source, 2)
        grid.write(source, op="sum")
        grid.read(out=source)
    assert (to_host(tensor) == 3).all() and (to_host(source) == 3).all()


@on(cuda="tcp")
def test_without_nvrtc_copies_work_and_computing_names_the_remedy(device, link, spawn, connect):
    target = spawn(Node).listen(nvrtc_library="/nowhere/libnvrtc.so")
    target.register(np.zeros(4, "float32"), device)
    grid, ones = connect(target).window("grid"), np.ones(4, "float32")
    with pytest.raises(OSError, match="nvrtc_library") as caught:
        grid.write(ones, op="sum")
    assert not isinstance(caught.value, ConnectionError)
    grid.write(ones)
    assert_same(target.contents(), ones)
