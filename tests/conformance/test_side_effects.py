"""Skiff has no side effects on the process that loads it, through fork and exit too."""

import contextlib
import ctypes
import gc
import os
import signal
import subprocess
import sys
import textwrap
import time
import traceback
from pathlib import Path

import numpy as np
import pytest
from support import A_SECOND, PATIENCE, PEER_TIMEOUT, SHRINK, eventually, kernel, leaks, network
from support.arrays import BULK
from support.commands import assert_quiet, outcome
from support.roles import Client, Target
from support.timer import sitecustomize as timer
from support.waiting import assert_all_raise, blocked, in_thread

import skiff


def run_script(source, *arguments):
    """Runs it in a fresh interpreter, which must exit quietly."""
    script = "import sys, numpy as np, skiff\n" + textwrap.dedent(source)
    assert_quiet(sys.executable, "-P", "-c", script, *arguments, timeout=2 * PATIENCE)


def write_ones(here, address):
    with skiff.connect(address) as peer:
        grid = peer.window("grid")
        grid.write(np.ones(grid.shape, "int64"))
        return grid.reduce("min")


def test_importing_starts_nothing(home):
    run_script("""
        assert not any(skiff.live_resources().values())
        assert "torch" not in sys.modules and "typer" not in sys.modules
    """)
    assert not list(home.iterdir())


def test_signals_are_left_as_they_were(target, spawn):
    def signals(here):
        return [kernel.status()[field] for field in ("SigCgt", "SigIgn", "SigBlk")]

    target.register_full(BULK, 0)
    process = spawn()
    process.call(
        lambda here: in_thread(int).result()
    )  # the C library's handlers come with a thread
    before = process.call(signals)
    assert process.call(write_ones, target.address) == 1
    assert process.call(signals) == before


def test_background_threads_take_no_signals(target, spawn):
    def receive_a_blocked_signal(here):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.kill(os.getpid(), signal.SIGUSR1)  # fatal if any thread takes it
        return signal.sigwait([signal.SIGUSR1])

    assert spawn(Client, address=target.address).call(receive_a_blocked_signal) == signal.SIGUSR1


def test_handled_signals_end_nothing(target, spawn):
    def work_under_a_timer(here, address):
        timer.start(nanoseconds=200_000)
        with skiff.connect(address) as peer:
            grid = peer.window("grid")
            for value in range(10):
                grid.write(np.full(BULK, value))
                grid.write(np.ones(BULK, "int64"), op="sum")
                assert (grid.read() == value + 1).all()

    target.register_full(BULK, 0)
    spawn().call(work_under_a_timer, target.address)


def test_connecting_from_c_goes_on_through_signals(spawn):
    def connect(here, address):
        timer.start()
        library, endpoint = ctypes.CDLL("libskiff.so"), ctypes.c_void_p()
        forever = ctypes.c_double(-1)
        return library.skiff_connect(address.encode(), None, forever, ctypes.byref(endpoint))

    target, client = spawn(Target), spawn()
    target.freeze()
    client.start(connect, target.address)
    assert not client.finished(0.1)
    target.thaw()
    assert client.result() == 0


def test_a_signal_does_not_cut_a_settings_file_short(spawn, tmp_path, monkeypatch):
    def listen(here):
        timer.start()
        skiff.listen()

    os.mkfifo(pipe := tmp_path / "settings")
    monkeypatch.setenv("SKIFF_CONFIG", str(pipe))
    process = spawn()
    process.start(listen)
    with pipe.open("w", buffering=1) as file:
        file.write("node = 1\n")
        assert not process.finished(0.1)
        file.write("last_line = 1\n")
    with pytest.raises(ValueError, match="last_line"):
        process.result()


def test_no_sigpipe_or_output_when_the_peer_dies(target):
    target.register_full(4 * BULK, 0)
    source = """
        import os, signal
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        peers = [skiff.connect(sys.argv[1]) for _ in range(4)]
        grids = [peer.window("grid") for peer in peers]
        data = np.ones(grids[0].shape, "int64")
        grids[0].post_write(data, op="sum")
        os.kill(int(sys.argv[2]), signal.SIGKILL)
        for peer, grid in zip(peers, grids):
            try:
                while True:
                    grid.write(data)
                    peer.send(b"anyone there?")
            except ConnectionError:
                pass
        try:
            peers[0].close()  # or exit would report the posted write
        except ConnectionError:
            pass
    """
    run_script(source, target.address, str(target.pid))


def test_nothing_is_left_in_dev_shm_or_the_temporary_folder(
    transport, monkeypatch, tmp_path, spawn
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before = set(Path("/dev/shm").iterdir())
    target = spawn(Target, memory="skiff")
    target.register_full(BULK, 0)
    spawn(Client, address=target.address, window="grid").kill()
    maps = Path(f"/proc/{target.pid}/maps").read_text().splitlines()
    # UCX maps files that it has already unlinked.
    mapped = [line for line in maps if "/dev/shm" in line]
    assert all(transport == "ucx" and line.endswith("(deleted)") for line in mapped), mapped
    target.kill()
    # Another program on this machine may have a file there for a moment.
    assert eventually(lambda: set(Path("/dev/shm").iterdir()) <= before)
    assert not list(tmp_path.iterdir())


# UCX and libfabric open descriptors of their own, which Skiff cannot tell from the program's.
@pytest.mark.parametrize("transport", ["shm", "tcp", "rdma"], indirect=True)
def test_no_descriptor_survives_exec(target, spawn):
    def inheritable(here):
        listing = subprocess.run(["ls", "/proc/self/fd"], close_fds=False, capture_output=True)
        return listing.stdout.split()

    before = target.call(inheritable)
    target.keep("window", lambda here: here.listener.register(skiff.zeros(9, "int8"), "grid"))
    client = spawn(Client, address=target.address, window="grid")
    target.accept()
    target.call(lambda here: here.peer.fileno())
    assert target.call(inheritable) == before
    assert len(client.call(inheritable)) == len(spawn().call(inheritable))


@pytest.mark.skiff_memory_too
def test_repeated_connections_leak_nothing(memory, target):
    target.register_full(1000, 0)
    write_ones(None, target.address)
    target.keep("before", lambda here: leaks.Snapshot.take())
    for _ in range(30):
        assert write_ones(None, target.address) == 1
    target.call(lambda here: leaks.expect_none_since(here.before))


def test_dropped_handles_are_closed(target):
    target.register_full(1, 0)
    grid = skiff.connect(target.address).window("grid")
    target.accept()
    assert grid.fetch_add(1, at=0) == 0, "a window keeps its endpoint open"
    del grid
    gc.collect()
    with pytest.raises(ConnectionError):
        target.call(lambda here: here.peer.recv(PATIENCE))


@pytest.mark.parametrize("peer_state", ["running", "frozen"])
def test_exit_with_work_in_flight(memory, target, peer_state):
    target.register_full(2 * BULK, 0)
    source = """
        import os, signal, threading
        listener = skiff.listen()
        window = listener.register(np.zeros(5), "mine")
        peer = skiff.connect(sys.argv[1], peer_timeout=sys.argv[4])
        grid = peer.window("grid")
        if sys.argv[3] == "frozen":
            os.kill(int(sys.argv[2]), signal.SIGSTOP)
        def quietly(wait):
            try:
                wait()
            except ConnectionError:
                pass
        for wait in (peer.recv, listener.accept, window.wait):
            threading.Thread(target=quietly, args=(wait,), daemon=True).start()
        for _ in range(3):
            grid.post_write(np.ones(grid.shape, "int64"), op="sum")
            request = grid.post_read()
    """
    peer_timeout = PEER_TIMEOUT + 1 if peer_state == "frozen" else 30
    script = "import sys, numpy as np, skiff\n" + textwrap.dedent(source)
    arguments = target.address, str(target.pid), peer_state, str(peer_timeout)
    result = outcome(sys.executable, "-P", "-c", script, *arguments)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert "may not have arrived" in result.stderr if peer_state == "frozen" else not result.stderr
    target.thaw()
    assert write_ones(None, target.address) >= 1


def test_exit_while_a_peer_is_writing(transport, target):
    def write_until_refused(here):
        grid = here.listener.accept(PATIENCE).window("inbox", timeout=PATIENCE)
        data = np.ones(grid.shape)
        while True:
            grid.write(data, op="sum", notify=True)
            grid.write(data)

    target.start(write_until_refused)
    source = """
        peer = skiff.connect(sys.argv[1])
        peer.register(np.zeros(int(sys.argv[2])), "inbox", access="rw").wait()
    """
    run_script(source, target.address, str((1 << 21) // SHRINK))
    with pytest.raises(ConnectionError):
        target.result()


def in_forked_child(here, function):
    """The exit status of a child that runs the function."""
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(int(PATIENCE))
            function(here)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.skiff_memory_too
def test_in_a_forked_child_old_handles_raise_and_new_ones_work(memory, target, spawn):
    target.register_full(BULK // 8, 0)
    parent, address = spawn(Client, address=target.address, window="grid"), target.address
    parent.keep("listener", lambda here: skiff.listen(network.any_port()))
    parent.keep("window", lambda here: here.listener.register(np.zeros(1), "mine"))
    parent.keep("waits", lambda here: blocked(here.peer.recv, here.window.wait))

    def child(here):
        for call in (
            lambda: here.grid.__setitem__(0, 5),
            here.grid.read,
            here.peer.recv,
            here.peer.fence,
            here.listener.accept,
            here.window.wait,
        ):
            with pytest.raises(skiff.ClosedError, match="fork"):
                call()
        for handle in (here.window, here.peer, here.listener):
            handle.close()
        assert write_ones(here, address) == 1

    assert parent.call(in_forked_child, child) == 0
    assert parent.call(lambda here: here.grid.reduce("sum")) == BULK // 8
    assert not parent.call(lambda here: any(wait.done() for wait in here.waits))
    with skiff.connect(parent.call(lambda here: here.listener.address)) as peer:
        assert peer.window("mine")[0] == 0


def test_forking_while_transfers_are_under_way(memory, target, spawn):
    target.register_full(BULK, 0)
    target.register_full(1, 0, name="other")
    parent, address = spawn(Client, address=target.address, window="grid"), target.address

    def post(here):
        here.request = here.grid.post_write(np.ones(BULK, "int64"), op="sum")

    def child(here):
        with contextlib.suppress(skiff.ClosedError):
            here.request.wait()
        with skiff.connect(address) as peer:
            peer.window("other").fetch_add(1, at=0)

    for _ in range(5):
        assert parent.call(lambda here: post(here) or in_forked_child(here, child)) == 0
    parent.call(lambda here: here.peer.fence())
    assert target.holds_only(5) and target.holds_only(5, "other")


def fork_a_sleeper(here):
    child = os.fork()
    if child == 0:
        time.sleep(PATIENCE)
        os._exit(0)
    return child


def exec_a_sleeper(here):
    """This runs no fork handlers, and closes only what is marked close-on-exec."""
    return os.posix_spawnp("sleep", ["sleep", str(PATIENCE)], os.environ)


@pytest.mark.parametrize("start_a_sleeper", [fork_a_sleeper, exec_a_sleeper])
def test_a_child_does_not_hide_its_parents_death(target, peer, start_a_sleeper):
    address = target.address
    target.accept()
    sleeper = target.call(start_a_sleeper)
    try:
        waits = blocked(peer.recv)
        target.kill()
        assert_all_raise(waits, ConnectionError, timeout=A_SECOND)
        with pytest.raises(ConnectionRefusedError):
            skiff.connect(address, timeout=PATIENCE)
    finally:
        os.kill(sleeper, signal.SIGKILL)
