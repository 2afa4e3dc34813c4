"""A program's own OpenCL arrays go in without a copy, and after the work on their queue."""

import contextlib
import importlib
import weakref

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.arrays import MIB, assert_same, noise
from support.devices import on

import skiff


class OpenCL:
    def __init__(self):
        self.api = importlib.import_module("pyopencl")
        self.arrays = importlib.import_module("pyopencl.array")
        # The same device as Skiff's opencl:0.
        self.device = self.api.get_platforms()[0].get_devices()[0]
        self.context = self.api.Context([self.device])
        self.queue = self.new_queue()

    def new_queue(self):
        return self.api.CommandQueue(self.context)

    def put(self, values):
        return self.arrays.to_device(self.queue, values)

    @contextlib.contextmanager
    def held_up(self, queue, array, values):
        """Queues a copy of `values` into `array`, which runs only once the block has ended."""
        user_event = self.api.UserEvent(self.context)
        copy = self.api.enqueue_copy(
            queue, array.data, values, wait_for=[user_event], is_blocking=False
        )
        try:
            yield copy
        finally:
            user_event.set_status(self.api.command_execution_status.COMPLETE)


@pytest.fixture(scope="module")
def cl():
    return OpenCL()


def assert_waiting(request):
    with pytest.raises(TimeoutError):
        request.wait(0.1)


@on(opencl="shm")
def test_as_a_window_at_an_offset(cl, device, link, node):
    values = noise(1000, "float32")
    array = cl.put(values)
    with skiff.listen(allow_kernels=True) as listener:
        listener.register(array[123:900], "grid", access="rw")
        client = node().connect(listener, "grid")
        assert client.call(lambda here: here.grid.device) == device
        client.call(lambda here: here.grid.write(np.ones(777, "float32"), op="sum"))
        client.call(lambda here: skiff.Kernel("float* x", "x[i] *= 2;")(here.grid))
        values[123:900] = 2 * (values[123:900] + 1)
        assert_same(client.call(lambda here: here.grid[::-1]), values[123:900][::-1])
    assert_same(array.get(), values)


@on(opencl="tcp")
def test_as_local_buffers(cl, serve, target):
    values = noise((700, 900), "int32")
    grid, array = serve(np.zeros((450, 700), "int32")), cl.put(values)
    grid.write(array[:, 1::2].T)
    assert_same(target.contents(), values[:, 1::2].T)
    grid.read(out=array[::-1, :450].T)
    values[::-1, :450] = values[:, 1::2].copy()
    assert_same(array.get(), values)
    grid.write(cl.put(np.zeros((0, 700), "int32")), at=np.s_[:0])


@on(cpu="shm tcp", opencl="tcp")
@pytest.mark.parametrize("queue_is", ["its own", "named", "known by an event"])
def test_a_source_is_read_after_its_producer(cl, serve, target, queue_is):
    values = noise(MIB // 4)
    grid, array = serve(np.zeros_like(values)), cl.put(np.zeros_like(values))
    queue = cl.queue if queue_is == "its own" else cl.new_queue()
    with cl.held_up(queue, array, values) as copy:
        if queue_is == "known by an event":
            array.add_event(copy)
        request = grid.post_write(array, stream=queue if queue_is == "named" else None)
        later = grid.post_write(values[1:2], at=np.s_[:1])
        assert_waiting(request)
    later.wait(PATIENCE)
    assert_same(target.contents(), np.append(values[1], values[1:]))


@on(cpu="tcp")
def test_a_destination_is_written_after_earlier_work(cl, serve):
    values = noise(1000)
    grid, array = serve(values), cl.put(values)
    with cl.held_up(cl.queue, array, np.zeros_like(values)):
        request = grid.post_read(out=array)
        assert_waiting(request)
    assert_same(request.wait(PATIENCE).get(), values)


@on(cpu="tcp")
def test_other_work_is_not_waited_for(cl, serve, target):
    values = noise(1000)
    grid, array, other = serve(np.zeros_like(values)), cl.put(values), cl.put(values)
    with cl.held_up(cl.new_queue(), other, values):
        grid.write(array, timeout=PATIENCE)
    with cl.held_up(cl.queue, other, values):
        grid.write(array, op="sum", stream=False, timeout=PATIENCE)
    assert_same(target.contents(), 2 * values)


@on(cpu="tcp")
def test_a_wait_for_the_producer_obeys_its_timeout(cl, serve, target):
    values = noise(1000)
    grid, array = serve(np.zeros_like(values)), cl.put(values)
    with cl.held_up(cl.queue, array, values), pytest.raises(TimeoutError):
        grid.write(array, timeout=0.1)
    assert not grid.read().any()


@on(opencl="shm tcp")
def test_a_window_waits_for_its_owner_and_holds_up_no_other_peer(cl, device, link, connect):
    values = noise(1000)
    array = cl.put(np.zeros_like(values))
    with skiff.listen() as listener:
        listener.register(array, "grid", access="rw")
        listener.register(cl.put(values), "unordered", stream=False)
        grid, unordered = connect(listener).window("grid"), connect(listener).window("unordered")
        with cl.held_up(cl.queue, array, values):
            request = grid.post_read()
            assert_waiting(request)
            assert_same(unordered.read(timeout=PATIENCE), values)
        assert_same(request.wait(PATIENCE), values)


def test_a_window_keeps_its_array_and_queue(cl):
    class Queue(cl.api.CommandQueue):
        """One that a weak reference can follow."""

    array, queue = cl.put(noise(10)), Queue(cl.context)
    alive = [weakref.ref(array), weakref.ref(queue)]
    with skiff.listen() as listener:
        window = listener.register(array, "grid", stream=queue)
        del array, queue
        assert all(reference() is not None for reference in alive)
        window.close()
        assert eventually(lambda: all(reference() is None for reference in alive))


@on(opencl="tcp")
def test_a_prebuilt_binary(cl, serve, target):
    source = "__kernel void add(__global int* x, int n) { x[get_global_id(0)] += n; }"
    binary = cl.api.Program(cl.context, source).build(cache_dir=False).binaries[0]
    grid = serve(np.arange(64, dtype="int32"))
    skiff.Kernel.opencl_binary(binary, "add", "int* x, int n")(grid, 5)
    assert_same(target.contents(), np.arange(5, 69, dtype="int32"))
    with pytest.raises(skiff.CompileError):
        skiff.Kernel.opencl_binary(b"no program at all", "add", "int* x, int n")(grid, 5)


@on(opencl="tcp")
def test_a_buffer_and_a_part_of_it_are_one_memory(cl, device, link, connect):
    size, pushes = 1 << 16, 100
    whole, total = cl.put(np.zeros(2 * size, "int32")), cl.put(np.zeros(size, "int32"))
    part = cl.arrays.Array(cl.queue, size, "int32", data=whole.data[4 * size :])
    drain = skiff.Kernel("int* total, int* pending", "total[i] += pending[i]; pending[i] = 0;")
    with skiff.listen(allow_kernels=True) as listener:
        for name, array in {"total": total, "pending": whole[size:], "part": part}.items():
            listener.register(array, name, access="rw")
        peer, theirs = connect(listener), connect(listener).window("part")
        windows, ones = (peer.window("total"), peer.window("pending")), np.ones(size, "int32")
        drain(*windows)
        for _ in range(pushes):
            push = theirs.post_write(ones, op="sum")
            drain(*windows)
            push.wait(PATIENCE)
        drain(*windows)
    assert (total.get() == pushes).all()
