"""A kernel is atomic against other updates of its memory, and holds up none of other memory."""

import contextlib
import mmap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.devices import on

import skiff

DRAIN = ("int* total, int* pending", "total[i] += pending[i]; pending[i] = 0;")
DRAIN_IN_TRANSFER = (
    "int* dst, const int* src, int* total, int* pending",
    "total[i] += pending[i]; pending[i] = 0;",
)
# Stops between reading and clearing, until a plain write sets the second flag.
HALTING = (
    "int* dst, const int* src, int* total, int* pending, int* flags",
    """int seen = ((volatile int*)pending)[i];
    ((volatile int*)flags)[0] = 1;
    while (!((volatile int*)flags)[1]) {}
    total[i] += seen;
    ((volatile int*)pending)[i] = 0;""",
)
ONE = np.ones(1, "int32")


def drains(route, peer, total, pending):
    """Gives a function that moves `pending` to `total` once."""
    drain, carrier = skiff.Kernel(*DRAIN), peer.zeros(total.size, "int32", device=total.device)
    if route == "launch":
        return lambda: drain(total, pending)
    if route == "chain":
        chain = peer.chain().launch(drain, carrier, carrier)
        return chain.launch(drain, total, pending).launch(drain, total, pending).run
    if route == "triggered":
        installed = peer.chain().wait(carrier).launch(drain, total, pending).leave()
        runs = iter(range(1, 1 << 30))
        return lambda: (peer.chain().notify(carrier).run(), installed.join(next(runs), PATIENCE))
    return lambda: carrier.read(op=skiff.Kernel(*DRAIN_IN_TRANSFER), args=(total, pending))


@pytest.mark.parametrize("route", ["launch", "chain", "triggered", "read"])
@on(cpu="shm striped", opencl="tcp", cuda="shm")
def test_apply_and_clear_loses_no_sum(serve, target, peer, connect, link, route):
    size, pushes = (1 << 20, 10) if link == "striped" else (1 << 16, 60)
    total, pending = (serve(np.zeros(size, "int32"), name) for name in ("total", "pending"))
    drain, theirs = drains(route, peer, total, pending), connect(target).window("pending")

    def push():
        for _ in range(pushes):
            theirs.write(np.ones(size, "int32"), op="sum", timeout=PATIENCE)
            theirs.fetch_add(1, at=size // 2, timeout=PATIENCE)

    drain()
    with ThreadPoolExecutor(1) as pool:
        pusher = pool.submit(push)
        while not pusher.done():
            drain()
        pusher.result()
    drain()
    expected = np.full(size, pushes)
    expected[size // 2] *= 2
    np.testing.assert_array_equal(total.read(), expected)


@contextlib.contextmanager
def halted(peer, route, total, pending):
    """A kernel has read pending[0], and clears it once the block has ended."""
    flags, carrier = peer().zeros(2, "int32", name="flags"), (ours := peer()).zeros(1, "int32")
    args = [ours.window(name, PATIENCE) for name in (total, pending, "flags")]
    halting = skiff.Kernel(*HALTING)
    if route == "launch":
        request = halting.post(carrier, carrier, *args)
    elif route == "write":
        request = carrier.post_write(ONE, op=halting, args=args)
    else:
        request = carrier.post_read(op=halting, args=args)
    try:
        assert eventually(lambda: flags.read(timeout=PATIENCE)[0] == 1)
        yield
    finally:
        flags.write(np.ones(2, "int32"), timeout=PATIENCE)
    request.wait(PATIENCE)


def assert_waiting(*requests):
    for request in requests:
        with pytest.raises(TimeoutError):
            request.wait(0.05)


@pytest.mark.parametrize("route", ["launch", "write", "read"])
@on(cpu="tcp")
def test_only_updates_of_the_same_bytes_wait(device, target, connect, route):
    def register(here):
        here.whole = np.array([5, 0, 0, 0], "int32")
        parts = {"pending": here.whole[:1], "both": here.whole[:2], "total": here.whole[3:]}
        here.kept = [here.listener.register(part, name, "rw") for name, part in parts.items()]

    target.call(register)
    add = skiff.Kernel("int* x", "x[i] += 100;")
    first, second, third = (connect(target).window("both") for _ in range(3))
    with halted(lambda: connect(target), route, "total", "pending"):
        earlier = first.post_write(ONE, at=np.s_[1:], op="sum")
        waiting = first.post_write(ONE, at=np.s_[:1], op="sum")
        earlier.wait(PATIENCE)
        assert third.fetch_add(1, at=1, timeout=PATIENCE) == 1
        launch = add.post(second)
        add(connect(target).zeros(1, "int32"), timeout=PATIENCE)
        assert_waiting(waiting, launch)
    waiting.wait(PATIENCE)
    launch.wait(PATIENCE)
    assert target.call(lambda here: here.whole).tolist() == [101, 102, 0, 5]


@on(cpu="tcp")
def test_a_file_that_is_mapped_twice_is_one_memory(device, target, connect, tmp_path):
    def register(here):
        (tmp_path / "file").write_bytes(bytes(2 * mmap.PAGESIZE))
        whole = np.memmap(tmp_path / "file", "int32")
        again = np.memmap(tmp_path / "file", "int32", offset=mmap.PAGESIZE)
        parts = {"pending": whole[mmap.PAGESIZE // 4 :], "again": again, "total": whole[:1]}
        parts |= {"beside": whole[1:2], "private": np.zeros(1, "int32")}
        here.kept = [here.listener.register(part, name, "rw") for name, part in parts.items()]

    target.call(register)
    again, other = connect(target).window("again"), connect(target)
    with halted(lambda: connect(target), "launch", "total", "pending"):
        waiting = again.post_write(ONE, at=np.s_[:1], op="sum")
        for name in ("beside", "private"):
            other.window(name).write(ONE, op="sum", timeout=PATIENCE)
        assert_waiting(waiting)
    waiting.wait(PATIENCE)
    assert again[0] == 1


@on(cpu="tcp")
def test_an_update_that_waits_ends_with_its_endpoint(serve, target, connect):
    def accept(here):
        here.kept.append(here.listener.accept(PATIENCE))
        here.kept[-1].register(here.arrays["pending"], "own", "rw")

    def count_windows(_here):
        return skiff.live_resources()["windows"]

    for name in ("total", "pending"):
        serve(np.zeros(1, "int32"), name)
    target.keep("kept", lambda here: [here.listener.accept(PATIENCE)])
    peers = [connect(target) for _ in range(2)]
    for _ in peers:
        target.call(accept)
    posts = [lambda own: own.post_write(ONE, op="sum"), skiff.Kernel("int* x", "x[i]++;").post]
    with halted(lambda: connect(target), "launch", "total", "pending"):
        held = target.call(count_windows)
        for peer, post in zip(peers, posts, strict=True):
            assert_waiting(post(peer.window("own", PATIENCE)))
            with contextlib.suppress(TimeoutError):
                peer.close(timeout=0)
        assert eventually(lambda: target.call(count_windows) == held - 2)
    assert target.contents("pending").tolist() == [0]


@on(cpu="shm", opencl="tcp", cuda="shm")
def test_chains_that_take_windows_in_opposite_orders(serve, target, connect):
    for name in "ab":
        serve(np.zeros(4096, "int32"), name)
    add, start = skiff.Kernel("int* x", "x[i] += 1;"), threading.Barrier(2)

    def run(peer, names):
        chain = peer.chain()
        for name in names:
            chain.launch(add, peer.window(name))
        start.wait(PATIENCE)
        for _ in range(50):
            chain.run(timeout=PATIENCE)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, [connect(target), connect(target)], ["abab", "baba"]))
    assert all((target.contents(name) == 200).all() for name in "ab")
