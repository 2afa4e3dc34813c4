"""The rdma transport does plain transfers as RDMA reads and writes, from any local memory."""

import contextlib
import ctypes
import io
import mmap
import re
import resource
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, kernel
from support.arrays import MIB, assert_same, noise
from support.compiler import built
from support.roles import Client, Target

import skiff

pytestmark = [pytest.mark.rdma, pytest.mark.parametrize("transport", ["rdma"], indirect=True)]

CAP_IPC_LOCK = 14
DETAIL = (
    r"(?P<name>\S+) port (?P<port>\d+), (?P<layer>\w+), (?P<address>\S+), MTU (?P<mtu>\d+), "
    r"largest message (?P<largest>\d+)"
)


def describe(**settings):
    return next(each for each in skiff.transports(**settings) if each.name == "rdma")


@pytest.fixture
def device(transport):
    return re.fullmatch(DETAIL, describe().detail).groupdict()


def counters(device):
    folder = Path("/sys/class/infiniband", device["name"], "ports", device["port"], "hw_counters")
    time.sleep(0.05)  # the kernel caches them
    return {each.name: int(each.read_text()) for each in folder.iterdir()}


def test_info_agrees_with_pyverbs(device):
    script = """if True:
        import sys, pyverbs.device
        port = pyverbs.device.Context(name=sys.argv[1]).query_port(int(sys.argv[2]))
        print(pyverbs.device.port_state_to_str(port.state).split()[0],
              pyverbs.device.translate_link_layer(port.link_layer),
              pyverbs.device.translate_mtu(port.active_mtu).split()[0], port.max_msg_sz)
    """
    command = ["/usr/bin/python3", "-c", script, device["name"], device["port"]]
    reported = subprocess.check_output(command, text=True).lower().split()
    assert "active" in reported[0]
    assert reported[1:] == [device["layer"].lower(), device["mtu"], device["largest"]]


@pytest.mark.parametrize("length", [8, 2000, MIB])
def test_a_window_write_is_one_rdma_write(device, target, peer, length):
    target.register_full(length, 0, "uint8")
    grid, data = peer.window("grid"), noise(length, "uint8")
    before, frames = counters(device), peer.stats()["frames_sent"]
    grid.write(data)
    grew = {name: count - before[name] for name, count in counters(device).items()}
    assert peer.stats()["native_requests"] == 1 and peer.stats()["frames_sent"] == frames
    assert_same(target.contents(), data)
    if "rx_write_requests" in grew:
        assert grew["rx_write_requests"] >= 1
        return
    # Soft-RoCE counts packets, and the messages that a receive queue took.
    assert grew["rcvd_pkts"] >= length / int(device["mtu"]) and grew["rdma_recvs"] == 0
    grid.write(data, op="sum")
    assert counters(device)["rdma_recvs"] > before["rdma_recvs"]


def test_transfers_land_while_the_target_is_stopped(target, connect):
    def share(here):
        here.file = ctypes.CDLL(None).memfd_create(b"pages", 0)
        here.array = np.memmap(f"/proc/self/fd/{here.file}", "int64", "w+", shape=50_000)
        here.listener.register(here.array, "grid", "rw")
        return here.file

    pages = np.memmap(f"/proc/{target.pid}/fd/{target.call(share)}", "int64", "r")
    peer = connect(target, peer_timeout=2)
    grid, data = peer.window("grid"), noise(50_000)
    target.freeze()
    grid.write(data, timeout=PATIENCE)
    assert_same(np.array(pages), data)
    peer.send(b"nobody reads this")
    assert_same(grid.read(timeout=PATIENCE), data)

    after_timeout = time.monotonic() + 3
    while time.monotonic() < after_timeout:
        grid.post_write(data).wait(PATIENCE)
    assert kernel.is_stopped(target.pid)


def test_a_large_transfer_is_split(device, target, peer):
    length = min(int(device["largest"]), 8 * MIB) + 5
    target.register_full(length, 0, "uint8")
    grid, data = peer.window("grid"), np.full(length, 7, "uint8")
    data[-6:] = range(6)
    grid.write(data[:-5], at=np.s_[:-5])
    assert peer.stats()["native_requests"] == 1
    grid.write(data)
    assert peer.stats()["native_requests"] == 3
    assert np.array_equal(grid.read(), data)


def test_new_pages_at_an_old_address_are_the_ones_used(target, peer):
    target.register_full(MIB, 0, "uint8")
    grid, local = peer.window("grid"), np.frombuffer(mmap.mmap(-1, MIB), "uint8")

    def replace_pages():
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | kernel.MAP_FIXED
        address = ctypes.c_void_p(local.ctypes.data)
        assert kernel.LIBC.mmap(address, MIB, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0) != -1

    for value in (1, 2):
        replace_pages()
        local[:] = value
        grid.write(local)
        assert target.holds_only(value)
        replace_pages()
        assert (grid.read(out=local) == value).all()


def test_a_run_of_posts_keeps_its_order_through_every_kind_of_buffer(target, peer):
    """Inline, copied, bounced, and in a window. They overfill the queue."""
    target.register_full(2000, 0)
    grid, inside, reads = peer.window("grid"), np.zeros((100, 2000), "int64"), []
    peer.register(inside, "ours", access="rw")
    expected = np.zeros(2000, "int64")
    for turn in range(600):
        count = [1, 100, 300, 2000, 1, 2000][turn % 6]
        source = inside[turn // 6] if turn % 6 == 5 else np.empty(count, "int64")
        source[:] = expected[:count] = turn
        grid.post_write(source, at=np.s_[:count], notify=turn % 50 == 0)
        if turn % 97 == 0:
            reads.append((grid.post_read(np.s_[: count + 1]), expected[: count + 1].copy()))
    peer.fence()
    for request, then in reads:
        assert_same(request.wait(), then)
    assert_same(target.contents(), expected)
    assert peer.stats()["framed"] == 0


def test_messages_are_there_before_a_later_write(target, peer):
    target.register_full(1, 0)
    target.accept()
    flag = peer.window("grid")
    target.freeze()
    for turn in range(25):
        peer.send(bytes([turn]), timeout=PATIENCE)
    flag[0] = 1
    target.thaw()
    received = target.call(lambda here: [here.peer.recv(timeout=0) for _ in range(25)])
    assert b"".join(received) == bytes(range(25))


def test_a_small_read_does_not_undo_a_later_one_into_the_same_buffer(target, peer):
    target.register(np.array([np.full(50_000, row) for row in range(3)]))
    grid, out = peer.window("grid"), np.zeros(50_000, "int64")
    for _ in range(5):
        for row, count in enumerate([4, 300, 50_000]):
            grid.post_read(np.s_[row, :count], out=out[:count])
        peer.fence()
        assert (out == 2).all()


def limit_locked_memory(here, limit):
    """Before Skiff starts its threads, since each thread has its own capabilities."""
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))
    header = (ctypes.c_uint32 * 2)(kernel.CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()
    kernel.LIBC.capget(header, sets)
    sets[0] &= ~(1 << CAP_IPC_LOCK)
    assert kernel.LIBC.capset(header, sets) == 0


def names_the_limit(text, limit):
    return f"(RLIMIT_MEMLOCK) is {limit >> 10} KiB" in text and "ulimit -l" in text


def test_too_little_locked_memory_to_connect(target, spawn):
    def connect(here, address):
        with pytest.raises(ConnectionError) as caught:
            skiff.connect(address)
        return str(caught.value)

    client = spawn()
    client.call(limit_locked_memory, 64 << 10)
    assert names_the_limit(client.call(connect, target.address), 64 << 10)


def test_a_window_that_cannot_be_locked_goes_by_frames(transport, spawn):
    def listen(here):
        here.listener, here.array = skiff.listen(), np.zeros(3 * MIB, "uint8")
        here.listener.register(here.array, "grid", "rw")
        return here.listener.address

    owner = spawn()
    owner.call(limit_locked_memory, 2 * MIB)
    with skiff.connect(owner.call(listen)) as peer:
        grid = peer.window("grid")
        assert grid.path == "send" and names_the_limit(grid.path_reason, 2 * MIB)
        grid[-1000:] = 3
    assert owner.call(lambda here: here.array.sum()) == 3000


@pytest.mark.parametrize(("headroom", "path"), [(MIB, "rdma"), (64 << 10, "send")])
def test_a_local_buffer_larger_than_the_limit(target, spawn, headroom, path):
    def round_trip(here, address):
        with skiff.connect(address) as peer:
            limit = kernel.status_bytes("VmPin") + headroom
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))
            grid, data = peer.window("grid"), noise(3 * MIB, "uint8")
            grid.write(data)
            assert_same(grid.read(), data)
            return grid.path, names_the_limit(grid.path_reason, limit)

    target.register_full(3 * MIB, 0, "uint8")
    client = spawn()
    client.call(limit_locked_memory, 4 * MIB)
    assert client.call(round_trip, target.address) == (path, path == "send")


def test_the_settings_pick_the_device_and_the_address(device, spawn):
    named = {"rdma_device": device["name"], "rdma_address": device["address"]}
    client = spawn(Client, address=spawn(Target, **named).address, **named)
    assert client.call(lambda here: here.peer.transport) == "rdma"
    for setting, value in [
        ("rdma_device", "nothing0"),
        ("rdma_address", "127.0.0.1"),
        ("rdma_address", "a name"),
    ]:
        refused = describe(**{setting: value})
        assert not refused.usable and setting in refused.detail and value in refused.detail


def watch_verbs():
    library = built(Path(__file__).parent / "libraries" / "libskiff_watch_verbs.c")
    return ctypes.CDLL(library, ctypes.RTLD_GLOBAL)


def test_a_queue_that_stands_still_is_started_again(target, spawn):
    def read(here, address):
        stalls = ctypes.c_int.in_dll(watch_verbs(), "stalls")
        with skiff.connect(address, peer_timeout=8) as peer:
            grid, before, stalls.value = peer.window("grid"), peer.stats()["work_requests"], 1
            total = grid.read(timeout=PATIENCE).sum()
            requests = peer.stats()["work_requests"] - before
            return total, stalls.value, requests, grid[0]

    target.register_full(1000, 3)
    assert spawn().call(read, target.address) == (3000, 0, 2, 3)


def test_the_settings_reach_the_queue_pair(target, spawn):
    """Soft-RoCE keeps no service level, so that is taken as it is asked for."""

    def connect(here, address):
        watcher = watch_verbs()
        with skiff.connect(address, **settings) as peer:
            peer.window("grid")[0] = 1
        return {name: ctypes.c_int.in_dll(watcher, name[5:]).value for name in settings}

    settings = {"rdma_traffic_class": 104, "rdma_service_level": 3, "rdma_ack_timeout": 17}
    target.register_full(1, 0)
    assert spawn().call(connect, target.address) == settings
    assert target.holds_only(1)


def test_skiff_bench_shows_what_a_transfer_costs(transport, spawn):
    def measure(here, address):
        from skiff.cli.bench import report, transports

        figures = transports.measure_all(transports.Plan(address, "cpu", MIB, 0, PATIENCE), "rdma")
        with contextlib.redirect_stdout(io.StringIO()) as shown:
            report.show_transports(figures)
        return shown.getvalue()

    shown = spawn().call(measure, spawn(Target, allow_allocation=True).address)
    assert re.search(r"write\W+8 B\W+0\W+1\b", shown), shown
    assert re.search(r"read\W+1 MiB\W+1\W+1\b", shown), shown
