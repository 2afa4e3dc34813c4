"""A host's own compiled functions, as operations for its peers."""

import ctypes
import errno
import importlib
import threading

import numpy as np
import pytest
from support import PATIENCE, PEER_TIMEOUT, eventually
from support.arrays import MIB, assert_same, noise
from support.devices import on
from support.waiting import blocked, ended_by_ctrl_c

import skiff

PARAMETERS = "long* dst, const long* src, long n"
WORD = ctypes.c_uint64
FUNCTION = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_void_p, ctypes.POINTER(ctypes.POINTER(ctypes.c_int64)), WORD, WORD
)


def as_pointer(work):
    """`work(dst, src, n, first)` gets arrays, and returns None or the function's result."""

    def function(_context, arguments, first, count):
        dst, src = (np.ctypeslib.as_array(arguments[side], (count,)) for side in (0, 1))
        result = work(dst, src, arguments[2][0], first)
        return count if result is None else result

    return FUNCTION(function)


def add(dst, src, n, first):
    dst += src * n + np.arange(first, first + len(dst))


def multiples(dst, src, n, _first):
    kept = src[src % n == 0]
    dst[: len(kept)] = kept
    return len(kept)


@pytest.fixture
def target(node):
    """A plain listener: what it has installed needs no permission."""
    target = node().listen()
    target.keep("installed", lambda here: [])
    yield target
    target.call(lambda here: [skiff.uninstall(name) for name in here.installed])


def install(target, name, work):
    def there(here):
        skiff.install(name, PARAMETERS, as_pointer(work))
        here.installed.append(name)

    target.call(there)
    return skiff.Kernel.installed(name, PARAMETERS)


@on(cpu="shm striped")
def test_on_a_write_a_read_and_alone(serve, target):
    values = noise(MIB // 2 + 3) >> 8
    grid, index = serve(np.zeros_like(values)), np.arange(len(values))
    adder = install(target, "add", add)
    grid.write(values, op=adder, args=(3,))
    model = 3 * values + index
    assert_same(grid.read(op=install(target, "only", multiples), args=(7,)), model[model % 7 == 0])
    adder(grid, serve(values, "other"), -3, count=100)
    model[:100] = 2 * index[:100]
    assert_same(target.contents(), model)


def test_it_gets_no_count_past_its_windows_and_no_old_bytes(serve, target):
    grid, short = serve(np.full(8, 7)), serve(np.ones(7, "int64"), "short")
    adder = install(target, "add", add)
    for call in (lambda: adder(grid, grid, 1, count=9), lambda: adder(grid, short, 1)):
        with pytest.raises(ValueError, match=r"count of [89], but window '\w+' has [78]"):
            call()
    for _ in range(2):
        assert grid.read(op=adder, args=(1,)).tolist() == list(range(7, 15))


def test_failures_say_what_went_wrong(serve, target):
    grid = serve(np.zeros(4, "int64"))
    with pytest.raises(OSError, match="domain") as caught:
        install(target, "fail", lambda *_: -errno.EDOM)(grid, grid, 0)
    assert caught.value.errno == errno.EIO
    with pytest.raises((OSError, ValueError), match="absent"):
        skiff.Kernel.installed("absent", PARAMETERS)(grid, grid, 0)
    with pytest.raises(ValueError, match="fail"):
        skiff.Kernel.installed("fail", "long* dst")(grid)
    with pytest.raises(ValueError, match="fail"):
        install(target, "fail", add)


def test_hundreds_of_kernels_on_one_endpoint(serve, target):
    names = [f"add{step}" for step in range(300)]

    def install_all(here):
        for step, name in enumerate(names):
            work = as_pointer(lambda dst, _src, n, _first, step=step: dst.fill(dst[0] + step * n))
            skiff.install(name, PARAMETERS, work)
            here.installed.append(name)

    target.call(install_all)
    grid, kernels = (
        serve(np.zeros(1, "int64")),
        [skiff.Kernel.installed(n, PARAMETERS) for n in names],
    )
    requests = [each.post(grid, grid, n) for n in (1, 1000) for each in kernels]
    for request in requests:
        request.wait(PATIENCE)
    assert target.contents()[0] == 1001 * sum(range(300))


def test_a_long_kernel_is_no_frozen_peer_and_holds_up_nobody(target, connect):
    def install_waiter(here):
        proceed = here.proceed = threading.Event()
        skiff.install("wait", PARAMETERS, as_pointer(lambda *_: proceed.wait(PATIENCE) and None))
        here.installed.append("wait")

    target.call(install_waiter)
    for name in ("grid", "other"):
        target.register(np.zeros(4, "int64"), "cpu", name)
    grid = connect(target, peer_timeout=PEER_TIMEOUT).window("grid")
    request = skiff.Kernel.installed("wait", PARAMETERS).post(grid, grid, 0)

    other = connect(target).window("other")
    other.write(np.ones(4, "int64"), op="sum", timeout=PATIENCE)
    assert other.reduce("sum", timeout=PATIENCE) == 4
    with ended_by_ctrl_c():
        request.wait()
    with pytest.raises(TimeoutError):
        request.wait(1.3 * PEER_TIMEOUT)
    target.call(lambda here: here.proceed.set())
    request.wait(PATIENCE)


def test_every_kind_of_pointer_and_uninstalling(link, connect):
    ffi = importlib.import_module("cffi").FFI()
    seen, proceed, context = [], threading.Event(), ctypes.c_int(0)

    def note(address, _arguments, _first, count):
        seen.append(address)
        proceed.wait(PATIENCE)
        return count

    pointer = FUNCTION(note)
    address = ctypes.cast(pointer, ctypes.c_void_p).value
    with skiff.listen() as listener:
        listener.register(np.zeros(1, "int64"), "grid", "rw")
        grid = connect(listener).window("grid")
        for function in (pointer, address, ffi.cast("void (*)(void)", address)):
            skiff.install("note", "long* x", function, ctypes.pointer(context))
            proceed.clear()
            seen.clear()
            request = skiff.Kernel.installed("note", "long* x").post(grid)
            assert eventually(lambda: seen)
            (uninstalling,) = blocked(lambda: skiff.uninstall("note"))
            proceed.set()
            uninstalling.result(PATIENCE)
            request.wait(PATIENCE)
            assert seen == [ctypes.addressof(context)]
    with pytest.raises(ValueError, match="note"):
        skiff.uninstall("note")
    with pytest.raises(TypeError, match="ctypes"):
        skiff.install("note", "long* x", note)
