"""Many endpoints, windows, threads, processes and cycles. bench/test_cost.py has the times."""

import gc
import resource
import time
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, SOAK, eventually, kernel, leaks
from support.arrays import MIB
from support.roles import Client, Target
from support.waiting import in_thread

import skiff

pytestmark = [
    pytest.mark.parametrize("transport", ["shm", "tcp", "tls"], indirect=True),
    pytest.mark.soak("tls"),
]

ENDPOINTS, WINDOWS = 1000, 10_000
CYCLES = 10_000 if SOAK else 300


def allow_descriptors(here):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def resident(here):
    return kernel.status_bytes("VmRSS")


@pytest.mark.not_sanitized
def test_a_thousand_endpoints_each_under_256_kib_when_idle(transport, spawn):
    def connect_all(here, address):
        here.peers = [skiff.connect(address, PATIENCE) for _ in range(ENDPOINTS)]
        for peer in here.peers:
            peer.window("grid").write(np.ones(1000, "int64"), op="sum")

    target, client = spawn(Target), spawn()
    target.register_full(1000, 0)
    before = [each.call(allow_descriptors) or each.call(resident) for each in (target, client)]
    client.start(connect_all, target.address)
    client.result(5 * PATIENCE)
    assert target.holds_only(ENDPOINTS)
    for process, empty in zip((target, client), before, strict=True):
        assert (process.call(resident) - empty) / ENDPOINTS < 256 << 10
    client.kill()
    assert eventually(lambda: not target.holds("endpoints"))


@pytest.mark.not_sanitized
def test_an_endpoint_that_has_been_busy_is_under_256_kib_when_idle(transport, spawn):
    def kept(here):
        kernel.LIBC.malloc_trim(0)  # glibc keeps freed buffers that lie between live objects
        return resident(here)

    def work(here, address, count):
        for _ in range(count):
            here.peers.append(skiff.connect(address, PATIENCE))
            grid = here.peers[-1].window("grid")
            grid.write(here.ones, op="sum")
            grid.read(np.s_[::2], out=here.ones[::2])

    target, client = spawn(Target), spawn()
    target.register_full(MIB // 2, 0)
    client.call(lambda here: vars(here).update(peers=[], ones=np.ones(MIB // 2, "int64")))
    client.call(work, target.address, 4)
    before = [each.call(kept) for each in (target, client)]
    client.call(work, target.address, 40)
    for process, fewer in zip((target, client), before, strict=True):
        assert eventually(lambda p=process, f=fewer: p.call(kept) - f < 40 * (256 << 10))


def test_ten_thousand_windows_on_one_endpoint(transport, spawn, connect):
    def fill_each(here):
        for at in range(WINDOWS):
            here.peer.window(str(at), PATIENCE).post_write(np.full(2, at))
        here.peer.fence()

    target, cells = spawn(Target), np.zeros((WINDOWS, 2), "int64")
    peer = connect(target)
    windows = [peer.register(cell, str(at), "rw") for at, cell in enumerate(cells)]
    target.accept()
    target.call(fill_each)
    assert (np.arange(WINDOWS) == cells.T).all()
    for window in windows:
        window.close()
    assert target.call(lambda here: here.peer.window_names()) == []


def test_eight_threads_on_one_endpoint(transport, spawn, connect):
    def work(row):
        for turn in range(100):
            values = np.full(1 << turn % 17, turn)
            at = np.s_[row, : values.size]
            grid.write(values, at=at) if turn % 2 else grid.post_write(values, at=at)
            assert (grid.read(at) == turn).all()
            grid.write(values[:1] * 0 + 1, at=np.s_[8, :1], op="sum")
            tickets.append(grid.fetch_add(1, at=(8, 1)))
            peer.send(bytes([row]))

    target, tickets = spawn(Target), []
    target.register_full((9, 1 << 16), 0)
    peer = connect(target)
    grid = peer.window("grid")
    for thread in [in_thread(work, row) for row in range(8)]:
        thread.result(3 * PATIENCE)
    assert (grid[8, 0], sorted(tickets)) == (800, [*range(800)])
    target.accept()
    received = target.call(lambda here: b"".join(here.peer.recv(PATIENCE) for _ in range(800)))
    assert sorted(received) == sorted(100 * [*range(8)])


def test_eight_processes_sum_to_an_exact_total(transport, spawn):
    def work(here, amount):
        for _ in range(25):
            here.grid.post_write(np.full(100_000, amount), op="sum")
        here.peer.fence()

    target = spawn(Target)
    target.register_full(100_000, 0)
    clients = [spawn(Client, address=target.address, window="grid") for _ in range(8)]
    for place, client in enumerate(clients):
        client.start(work, 1 << 7 * place)
    for client in clients:
        client.result()
    assert target.holds_only(sum(25 << 7 * place for place in range(8)))


def holdings(here):
    gc.collect()
    assert eventually(lambda: not skiff.live_resources()["endpoints"])
    mappings = Path("/proc/self/maps").read_text().count("\n")
    return np.array([leaks.descriptors().total(), mappings, resident(here) // MIB])


@pytest.mark.not_sanitized
@pytest.mark.timeout(600)
def test_descriptors_mappings_and_memory_stay_flat(transport, spawn):
    def cycle(here, address, count):
        for _ in range(count):
            with skiff.connect(address, PATIENCE) as peer:
                peer.register(skiff.zeros(1000), "ours", "rw")
                peer.window("grid").fetch_add(1, at=0)

    target, client = spawn(Target, memory="skiff"), spawn()
    target.register_full(1, 0)
    client.call(cycle, target.address, 100)
    before = [each.call(holdings) for each in (target, client)]
    for _ in range(CYCLES // 100):
        client.call(cycle, target.address, 100)
    assert target.holds_only(100 + CYCLES)
    for process, early in zip((target, client), before, strict=True):
        assert (process.call(holdings) - early <= [0, 4, 1]).all()


def test_a_stalled_client_costs_the_target_nothing(transport, spawn, connect):
    def flood(here):
        for _ in range(20):
            here.grid.post_read(np.s_[::2])
            here.grid.post_write(np.zeros(4 * MIB, "int64"), op="sum")

    target = spawn(Target)
    target.register_full(4 * MIB, 1)
    stalled = spawn(Client, address=target.address, window="grid")
    stalled.call(flood)
    stalled.freeze()
    assert connect(target).window("grid").reduce("sum", timeout=PATIENCE) == 4 * MIB

    def sleeps(here):
        began = time.process_time()
        time.sleep(0.2)
        return time.process_time() - began < 0.01

    assert eventually(lambda: target.call(sleeps))


@pytest.mark.not_sanitized
def test_messages_that_wait_to_be_read_do_not_keep_a_ring_resident(transport, spawn):
    target = spawn(Target)
    client = spawn(Client, address=target.address)
    client.call(lambda here: [here.peer.send(bytes(1000)) for _ in range(450)])
    assert eventually(lambda: kernel.status_bytes("RssShmem", client.pid) < 64 << 10)
