"""unix: addresses."""

import errno
import os
import socket
import subprocess
import sys
from concurrent.futures import wait
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE
from support.arrays import MIB, noise
from support.daemons import Served
from support.roles import Target
from support.waiting import in_thread

import skiff

UNUSED_ID = 54321
CLIENT = """
import skiff, sys
with skiff.connect(sys.argv[1], 20) as peer:
    grid = peer.window("grid")
    grid[0] = 7
    print(peer.transport, grid.path)
"""


def path_of(address):
    return Path(address.removeprefix("unix:"))


def in_a_container(program, *arguments):
    apart = ["unshare", "--map-root-user", "--net", "--ipc", "--mount", "--pid", "--fork"]
    command = [*apart, "--kill-child", sys.executable, "-P", "-c", program, *arguments]
    return subprocess.check_output(command, timeout=PATIENCE, text=True).split()


@pytest.mark.not_in_guest
def test_containers_that_share_only_a_folder(socket_address):
    grid = skiff.zeros(4)
    with skiff.listen(socket_address) as listener:
        listener.register(grid, "grid", "rw")
        assert in_a_container(CLIENT, listener.address) == ["shm", "mapped"]
    assert grid[0] == 7


@pytest.mark.not_in_guest
def test_a_daemon(socket_address, tmp_path):
    with Served(tmp_path, address=socket_address) as daemon:
        assert daemon.address == socket_address
        program = CLIENT.replace('window("grid")', "zeros(4)")
        assert in_a_container(program, socket_address) == ["shm", "mapped"]
    assert not path_of(socket_address).exists()


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
def test_another_user_whatever_the_umask(spawn, folder, socket_address, home):
    def read_as_another_user(here, key):
        with skiff.listen() as own:  # loads the libraries while it may still read them
            skiff.connect(own.address).close()
        os.setuid(UNUSED_ID)
        os.environ["HOME"] = str(key.parent)
        with skiff.connect(socket_address, PATIENCE, key_file=key) as peer:
            return peer.transport, peer.window("grid").read().tolist()

    owner = spawn()
    owner.call(lambda here: os.umask(0o077))
    owner.keep("listener", lambda here: skiff.listen(socket_address))
    owner.keep("grid", lambda here: here.listener.register(np.arange(3), "grid"))
    key = folder / "key"
    key.touch(0o600)
    key.write_bytes((home / ".config/skiff/key").read_bytes())
    os.chown(key, UNUSED_ID, UNUSED_ID)
    assert spawn().call(read_as_another_user, key) == ("shm", [0, 1, 2])


@pytest.mark.parametrize("link", ["shm", "tcp"])
def test_large_transfers_and_many_windows(spawn, connect, socket_address, link):
    target = spawn(Target, address=socket_address, memory="skiff")
    data = noise(2 * MIB)
    target.register(np.zeros_like(data))
    target.keep(
        "more", lambda here: [here.listener.register(skiff.zeros(1), str(n)) for n in range(400)]
    )
    peer = connect(target, transport=link)
    peer.window("grid").write(data)
    assert np.array_equal(target.contents(), data)
    assert peer.window("399", PATIENCE).path == peer.window("grid").path
    assert (peer.transport, peer.address) == (link, socket_address)


def test_a_relative_path_outlasts_a_change_of_folder(folder, socket_address, monkeypatch):
    monkeypatch.chdir(folder)
    with skiff.listen("unix:./socket") as listener, skiff.connect("unix:socket") as peer:
        assert listener.address == peer.address == socket_address
        skiff.connect(f"unix://{folder}/socket").close()
        monkeypatch.chdir("/")
    assert not list(folder.iterdir())


def test_a_live_socket_is_left_alone(socket_address):
    with skiff.listen(socket_address) as listener:
        with pytest.raises(OSError, match="another program's socket") as caught:
            skiff.listen(socket_address)
        assert caught.value.errno == errno.EADDRINUSE
        skiff.connect(socket_address).close()
        assert listener.stats()["turned_away"] == 0


def test_exactly_one_listener_replaces_a_stale_socket(socket_address):
    for _ in range(10):
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(path_of(socket_address)))
        with pytest.raises(ConnectionRefusedError):
            skiff.connect(socket_address)
        attempts, _ = wait([in_thread(skiff.listen, socket_address) for _ in range(4)], PATIENCE)
        [listener] = [each.result() for each in attempts if not each.exception()]
        with listener:
            skiff.connect(socket_address).close()


def test_what_is_no_socket_is_never_removed(folder):
    (folder / "file").write_text("precious")
    (folder / "link").symlink_to("nowhere")
    (folder / "folder").mkdir()
    for path in list(folder.iterdir()):
        with pytest.raises(OSError, match="not a socket"):
            skiff.listen(f"unix:{path}")
    assert len(list(folder.iterdir())) == 3
    assert (folder / "file").read_text() == "precious"


def test_bad_paths(folder):
    for function in (skiff.listen, skiff.connect):
        with pytest.raises(ValueError, match="may have 107"):
            function(f"unix:{folder}/{'x' * 100}")
        with pytest.raises(ValueError, match="names no file"):
            function("unix:")
    with pytest.raises(FileNotFoundError, match="missing"):
        skiff.listen(f"unix:{folder}/missing/socket")
    with skiff.listen(f"unix:{folder}/".ljust(len("unix:") + 107, "x")) as longest:
        skiff.connect(longest.address).close()


def test_closing_spares_a_successors_file(socket_address):
    with skiff.listen(socket_address) as first:
        path_of(socket_address).unlink()
        with skiff.listen(socket_address):
            first.close()
            skiff.connect(socket_address).close()


def test_a_forked_child_leaves_the_file(spawn, connect, socket_address):
    def close_in_a_child(here):
        if (child := os.fork()) == 0:
            here.listener.close()
            os._exit(0)
        return os.waitpid(child, 0)[1]

    target = spawn(Target, address=socket_address)
    assert target.call(close_in_a_child) == 0
    assert connect(target).transport == "shm"


def test_a_peers_death_is_noticed(spawn, connect, socket_address):
    target = spawn(Target, address=socket_address)
    peer = connect(target)
    target.kill()
    with pytest.raises(ConnectionError, match=socket_address):
        peer.recv(PATIENCE)


def test_a_chain_forwards_to_a_socket_file(folder, monkeypatch):
    monkeypatch.chdir(folder)
    result = np.zeros(4)
    with (
        skiff.listen("unix:first", allow_kernels=True) as first,
        skiff.listen("unix:last") as last,
        skiff.connect("unix:first") as to_first,
        skiff.connect("unix:last") as to_last,
    ):
        monkeypatch.chdir("/")
        first.register(np.zeros(4), "inbox", "rw")
        arrived = last.register(result, "result", "rw")
        inbox = to_first.window("inbox")
        to_first.chain().wait(inbox).forward(inbox, to_last.window("result")).leave()
        inbox.write(np.arange(4.0), notify=True)
        arrived.wait(PATIENCE)
    assert result.tolist() == [0, 1, 2, 3]


def test_the_servers_setting(socket_address, monkeypatch):
    monkeypatch.setenv("SKIFF_SERVERS", f"a:7543, {socket_address}")
    values = {each.name: each.value for each in skiff.settings()}
    assert values["servers"] == f"a:7543,{socket_address}"
    with pytest.raises(ValueError, match="not a host name"):
        skiff.settings(group_address=socket_address)
