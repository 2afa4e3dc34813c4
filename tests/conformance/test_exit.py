"""What was posted or sent lands before the process exits, and daemon threads disturb nothing."""

import sys
import textwrap
import time
from pathlib import Path

import pytest
from support import PATIENCE, PEER_TIMEOUT, ROOT
from support.commands import assert_quiet, outcome
from support.compiler import built
from support.roles import Target

COUNT = 30
# More messages than the peer has room for, and sums that only the peer can apply.
POST = f"""
def post(address):
    global peer
    peer = skiff.connect(address)
    grid = peer.window("grid")
    peer.send(b"first")
    for number in range({COUNT}):
        grid.post_write(np.ones(grid.shape, "int64"), op="sum")
        peer.post_send(bytes([number]) * 4096)
"""


def script(home, source):
    path = Path(home) / "program.py"
    path.write_text("import sys, numpy as np, skiff\n" + POST + textwrap.dedent(source))
    return sys.executable, "-P", path


def receive(here, pause):
    with here.listener.accept(PATIENCE) as peer:
        assert peer.recv(PATIENCE) == b"first"
        peer.send(b"never read")  # a socket that is closed with unread input drops its output
        for number in range(COUNT):
            time.sleep(pause)
            assert peer.recv(PATIENCE) == bytes([number]) * 4096
        with pytest.raises(ConnectionError):
            peer.recv(PATIENCE)


@pytest.fixture
def receiver(transport, spawn):
    target = spawn(Target, message_buffer=8192)
    target.register_full(1 << 14, 0)
    return target


def assert_all_arrives(receiver, *command, pause=0.002):
    receiver.start(receive, pause)
    assert_quiet(*command, receiver.address)
    receiver.result()
    assert receiver.holds_only(COUNT)


@pytest.mark.soak("rdma")
def test_exit_outwaits_peer_timeout_while_the_peer_makes_progress(receiver, home, monkeypatch):
    monkeypatch.setenv("SKIFF_PEER_TIMEOUT", str(PEER_TIMEOUT))
    command = script(home, "post(sys.argv[1])")
    assert_all_arrives(receiver, *command, pause=1.25 * PEER_TIMEOUT / COUNT)


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_child_of_multiprocessing(receiver, home, method):
    source = f"""
        import multiprocessing
        if __name__ == "__main__":
            child = multiprocessing.get_context("{method}").Process(target=post, args=sys.argv[1:])
            child.start()
            child.join()
            sys.exit(child.exitcode)
    """
    assert_all_arrives(receiver, *script(home, source))


@pytest.mark.parametrize("listener", ["skiff.listen()", None])
def test_a_thread_that_outlives_a_childs_function(receiver, home, listener):
    source = f"""
        import multiprocessing, threading
        def post_late(listener):
            threading.main_thread().join()
            assert not (listener and listener.closed)
            post(sys.argv[1])
        def work():
            threading.Thread(target=post_late, args=[{listener}]).start()
        multiprocessing.get_context("fork").Process(target=work).start()
    """
    assert_all_arrives(receiver, *script(home, source))


def test_a_spawned_childs_exit_handler_still_has_its_endpoint(home):
    source = """
        import atexit, multiprocessing
        def work(address):
            atexit.register(skiff.connect(address).send, b"last words")
        if __name__ == "__main__":
            listener = skiff.listen()
            context = multiprocessing.get_context("spawn")
            context.Process(target=work, args=[listener.address]).start()
            assert listener.accept().recv() == b"last words"
    """
    assert_quiet(*script(home, source))


def test_a_c_program_that_does_not_close(receiver):
    assert_all_arrives(receiver, built(ROOT / "tests/c/exit_without_closing.c"))


@pytest.mark.parametrize("who", ["handler", "destructor", "thread"])
def test_what_c_posts_after_exit_has_begun(receiver, who):
    assert_all_arrives(receiver, built(ROOT / "tests/c/exit_in_handler.c"), who)


def test_a_post_after_openssl_has_gone_fails_clearly(spawn, monkeypatch):
    target = spawn(Target)
    target.register_full(1 << 14, 0)
    monkeypatch.setenv("SKIFF_TRANSPORT", "tcp")
    monkeypatch.setenv("SKIFF_ENCRYPT", "true")
    result = outcome(built(ROOT / "tests/c/exit_in_handler.c"), "openssl", target.address)
    assert result.returncode == 0
    assert "the process is exiting" in result.stdout + result.stderr


@pytest.mark.parametrize("language", ["python", "c", "c handlers"])
def test_what_cannot_land_is_reported(spawn, home, monkeypatch, language):
    target = spawn(Target, message_buffer=8192)
    target.register_full(1 << 14, 0)
    monkeypatch.setenv("SKIFF_PEER_TIMEOUT", str(PEER_TIMEOUT / 2))
    command = script(home, "post(sys.argv[1])")
    if language == "c":
        command = [built(ROOT / "tests/c/exit_without_closing.c")]
    if language == "c handlers":
        command = [built(ROOT / "tests/c/exit_in_handler.c"), "handler"]
    result = outcome(*command, target.address)
    [line] = result.stderr.splitlines()
    assert result.returncode == 0 and target.address in line and "waits for room" in line


def test_a_failed_request_that_nobody_waited_for_is_reported(spawn, home):
    target = spawn(Target)
    target.register_full(1, 0)
    source = """
        import os, select, signal
        peer = skiff.connect(sys.argv[1])
        grid = peer.window("grid")
        os.kill(int(sys.argv[2]), signal.SIGSTOP)
        while "State:\\tT" not in open(f"/proc/{sys.argv[2]}/status").read():
            pass
        requests = [grid.post_write(np.ones(1, "int64"), op="sum") for _ in range(100)]
        os.kill(int(sys.argv[2]), signal.SIGKILL)
        select.select([peer], [], [])
    """
    result = outcome(*script(home, source), target.address, str(target.pid))
    [line] = result.stderr.splitlines()
    assert result.returncode == 0 and "may not have arrived" in line


@pytest.mark.parametrize(("ending", "lines"), [("hold", 1), ("wait", 0), ("free", 0)])
def test_so_is_one_in_c(ending, lines):
    result = outcome(built(ROOT / "tests/c/exit_with_failed_request.c"), ending)
    assert (result.returncode, len(result.stderr.splitlines())) == (0, lines), result.stderr
    assert result.stderr.count("may not have arrived") == lines


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_so_is_one_in_a_child(home, method):
    source = f"""
        import multiprocessing, time
        def work():
            global request
            listener = skiff.listen(message_buffer=8192)
            request = skiff.connect(listener.address).post_send(bytes(1 << 20))
            listener.accept().close()
            while not request.done():
                time.sleep(0.001)
        if __name__ == "__main__":
            multiprocessing.get_context("{method}").Process(target=work).start()
    """
    result = outcome(*script(home, source))
    [line] = result.stderr.splitlines()
    assert result.returncode == 0 and "may not have arrived" in line


def test_daemon_threads_neither_delay_the_exit_nor_change_it(receiver, home):
    source = """
        import asyncio, atexit, threading, time
        peer = skiff.connect(sys.argv[1], peer_timeout=1000)
        grid = peer.window("grid")

        def come_and_go():
            while True:
                with skiff.listen() as listener, skiff.connect(listener.address):
                    accepted = listener.accept()
                del accepted

        async def wait_in_tasks():
            await asyncio.gather(peer.recv_async(), peer.send_async(bytes(1 << 20)))

        def sum_for_ever():
            while True:
                grid.write(np.ones(grid.shape, "int64"), op="sum")

        for work in (come_and_go, sum_for_ever, lambda: asyncio.run(wait_in_tasks()),
                     lambda: peer.send(bytes(1 << 20))):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.2)
    """
    *python, path = script(home, source)
    # This handler runs after Skiff's, and gives the threads time to find their handles closed.
    path.write_text("import atexit, time\natexit.register(time.sleep, 0.3)\n" + path.read_text())
    assert_quiet(*python, path, receiver.address, timeout=PATIENCE)


def test_a_daemon_thread_drops_an_endpoint_after_exit_has_begun(home):
    source = """
        import atexit, threading
        exiting, dropped = threading.Event(), threading.Event()
        atexit.register(lambda: (exiting.set(), dropped.wait()))
        import select, skiff

        def serve():
            exiting.wait()
            listener = skiff.listen()
            client = skiff.connect(listener.address)
            accepted = listener.accept()
            client.close()
            select.select([accepted], [], [])
            del accepted
            dropped.set()

        threading.Thread(target=serve, daemon=True).start()
    """
    assert_quiet(sys.executable, "-P", "-c", textwrap.dedent(source))


def test_a_loop_that_outlives_the_main_thread(home):
    source = """
        import asyncio, threading
        async def work():
            async with skiff.listen() as listener:
                window = listener.register(np.ones(1), "grid")
                address = listener.address.replace("127.0.0.1", "localhost")
                async with await skiff.connect_async(address) as peer:
                    assert await (await peer.window_async("grid")).read_async() == 1
                    await window.close_async()
            print("done")
        def run():
            threading.main_thread().join()
            asyncio.run(work())
        threading.Thread(target=run).start()
    """
    result = outcome(*script(home, source))
    assert (result.returncode, result.stdout, result.stderr) == (0, "done\n", "")
