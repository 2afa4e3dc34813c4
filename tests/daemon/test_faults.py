"""A bad kernel costs its own workspace, and nothing else."""

import contextlib
import signal
import time
from pathlib import Path

import pytest
from support import PATIENCE, eventually
from support.daemons import Served
from support.devices import has_cuda
from support.kernel import is_running
from support.waiting import blocked

import skiff


def crashing():
    return skiff.Kernel("long* x", "*(volatile long*)x[i] = 1;")


def endless():
    return skiff.Kernel("long* x", "for (;;) *(volatile long*)x = 1;")


def start_endless_kernel(peer):
    """Returns once it is running."""
    window = peer.zeros(1, "int64", name="flag")
    request = endless().post(window)
    with skiff.connect(peer.address, workspace=peer.workspace, transport="shm") as guest:
        assert eventually(lambda: guest.window("flag")[0] == 1)
    return request


@pytest.mark.parametrize("transport", ["shm", "tcp"], indirect=True)
def test_a_crash_ends_one_workspace_and_its_clients_learn_why(daemon, transport):
    with (
        skiff.connect(daemon.address) as bystander,
        skiff.connect(daemon.address, workspace="doomed") as mate,
        skiff.connect(daemon.address, workspace="doomed") as culprit,
    ):
        safe = bystander.zeros(2)
        safe[:] = 3
        (waiting,) = blocked(mate.recv)
        with pytest.raises(ConnectionError, match="worker was ended by SIGSEGV"):
            crashing()(culprit.zeros(1, "int64"))
        with pytest.raises(ConnectionError, match="SIGSEGV"):
            waiting.result(PATIENCE)
        assert safe.read().tolist() == [3, 3]
    assert daemon.logs(r"WARNING worker \d+ \(workspace 'doomed'\) ended: .*SIGSEGV")


def test_an_endless_kernel_ends_with_its_client(daemon, spawn):
    client = spawn()
    client.keep("peer", lambda here, address: skiff.connect(address), daemon.address)
    client.keep("request", lambda here: start_endless_kernel(here.peer))
    worker = daemon.newest_worker()
    client.kill()
    assert eventually(lambda: not is_running(worker))


def test_the_kernel_timeout(daemon, tmp_path):
    with Served(tmp_path, "--kernel-timeout=0.2") as served, skiff.connect(served.address) as peer:
        window = peer.zeros(1, "int64")
        time.sleep(0.3)  # an idle client is not overdue
        with pytest.raises(ConnectionError, match=r"longer than --kernel-timeout, 0\.2 s"):
            endless()(window)
        assert served.logs("ended: a kernel ran longer")


@pytest.mark.skipif(not has_cuda(), reason="no CUDA device")
def test_a_bad_cuda_kernel_costs_only_its_client(daemon, tmp_path):
    slow = skiff.Kernel.cuda(
        "__global__ void slow(long* x) { for (long t = clock64(); clock64() - t < 4e10;) {} }",
        "slow",
    )
    with (
        Served(tmp_path, "--kernel-timeout=5") as served,
        skiff.connect(served.address) as bystander,
    ):
        safe = bystander.zeros(2, device="cuda:0")
        safe[:] = 3
        with skiff.connect(served.address) as peer, pytest.raises(OSError, match="illegal"):
            crashing()(peer.zeros(1, "int64", device="cuda:0"))
        with skiff.connect(served.address) as peer, pytest.raises(ConnectionError, match="longer"):
            slow(peer.zeros(1, "int64", device="cuda:0"))
        assert safe.read().tolist() == [3, 3]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_the_daemon(daemon, tmp_path, number):
    with Served(tmp_path) as served, skiff.connect(served.address) as peer:
        request = start_endless_kernel(peer)
        workers = served.workers()
        served.process.send_signal(number)
        clean = number != signal.SIGKILL
        with pytest.raises(ConnectionError, match="shutting down" if clean else "died"):
            request.wait(PATIENCE)
        assert served.process.wait(PATIENCE) == (0 if clean else -number)
        assert len(workers) == 2
        assert eventually(lambda: not any(map(is_running, workers)))


def test_an_idle_daemon_and_its_workers_sleep(daemon):
    def wake_ups():
        threads = [
            thread
            for pid in [daemon.process.pid, *daemon.workers()]
            for thread in Path(f"/proc/{pid}/task").iterdir()
        ]
        return [(thread / "status").read_text().partition("voluntary")[2] for thread in threads]

    def is_quiet():
        # A thread, or an earlier test's worker, may end while it is being looked at.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            before = wake_ups()
            time.sleep(0.6)
            return wake_ups() == before
        return False

    with skiff.connect(daemon.address) as peer:
        peer.zeros(1)[0] = 1
        assert eventually(is_quiet)
