"""On one host, a peer of another user holds no more than its window."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, kernel, namespaces
from support.keys import new_key
from support.users import ALICE, BOB, become, needs_root

import skiff

pytestmark = needs_root
NOBODY = 65534
SHARED = ("/memfd:skiff ", "/dev/shm/", "/SYSV")


def log_in(here, user, key, own_namespace):
    """With a copy of the key, and with all loaded that this user may be unable to read."""
    skiff.transports()
    skiff.zeros(1)
    namespaces.own_mounts()
    namespaces.run("mount -t tmpfs tmpfs /mnt")
    os.chown(shutil.copy(key, "/mnt/key"), user, user)
    os.environ["SKIFF_KEY_FILE"] = "/mnt/key"
    become(here, user)
    if own_namespace:
        assert kernel.LIBC.unshare(namespaces.CLONE_NEWUSER) == 0
    if own_namespace == "as root":
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")


@pytest.fixture
def pair(spawn, tmp_path):
    def start(owner_id, peer_id, own_namespace=None, transport="shm", at="127.0.0.1:0"):
        def listen(here):
            here.listener = skiff.listen(at, allow_allocation=True, transport=transport)
            here.arrays = {name: skiff.zeros(1024, "int64") for name in ("part", "fixed", "whole")}
            here.arrays["plain"] = np.zeros(1024, "int64")
            here.windows = [
                here.listener.register(here.arrays["part"][:512], "part", "rw"),
                here.listener.register(here.arrays["fixed"], "fixed", "r"),
                here.listener.register(here.arrays["whole"], "whole", "rw"),
                here.listener.register(here.arrays["plain"], "plain", "rw"),
            ]
            return here.listener.address

        owner, peer, key = spawn(), spawn(), new_key(tmp_path / "key")
        owner.call(log_in, owner_id, key, own_namespace)
        peer.call(log_in, peer_id, key, own_namespace)
        address = owner.call(listen)
        peer.keep("peer", lambda here: skiff.connect(address, timeout=PATIENCE))
        return owner, peer

    return start


def shared_files(here):
    """The inodes of the shared memory that it has open or mapped, other than the rings."""
    found = set()
    for line in Path("/proc/self/maps").read_text().splitlines():
        if any(name in line for name in SHARED):
            found.add(int(line.split()[4]))
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if str(descriptor.readlink()).startswith(SHARED):
                found.add(descriptor.stat().st_ino)
    return found


def use_windows(here):
    windows = {name: here.peer.window(name) for name in ("part", "fixed", "whole", "plain")}
    for name in ("part", "whole", "plain"):
        windows[name][1] = 7
        windows[name].write(np.ones(windows[name].shape, "int64"), op="sum")
        assert windows[name][1] == 8
    assert windows["fixed"][0] == 0
    with pytest.raises(PermissionError, match="read-only"):
        windows["fixed"][0] = 1
    return {(each.path, "another user" in each.path_reason) for each in windows.values()}


@pytest.mark.parametrize(
    "users",
    [
        (ALICE, BOB),
        (0, BOB),
        (ALICE, 0),
        (ALICE, BOB, "as root"),
        (ALICE, BOB, "without an id"),
    ],
    ids=str,
)
def test_it_holds_none_of_the_owners_memory(pair, users):
    owner, peer = pair(*users)
    assert peer.call(use_windows) == {("ring", True)}
    assert not owner.call(shared_files) & peer.call(shared_files)
    assert owner.call(lambda here: here.arrays["part"][510:514].tolist()) == [1, 1, 0, 0]


@pytest.mark.parametrize(
    "users", [(ALICE, ALICE), (NOBODY, NOBODY), (BOB, BOB, "as root")], ids=str
)
def test_the_same_user_still_maps(pair, users):
    owner, peer = pair(*users)
    assert ("mapped", False) in peer.call(use_windows)
    assert len(owner.call(shared_files) & peer.call(shared_files)) == 3


@pytest.mark.parametrize("peer_id", [ALICE, BOB])
def test_the_same_holds_at_a_unix_address(pair, peer_id):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        owner, peer = pair(ALICE, peer_id, at=f"unix:{folder}/skiff.sock")
        peer.call(use_windows)
        shared = owner.call(shared_files) & peer.call(shared_files)
    assert len(shared) == (3 if peer_id == ALICE else 0)


def test_the_listener_holds_none_of_its_clients_memory(pair):
    def offer(here):
        here.window = here.peer.register(skiff.zeros(1024, "int64")[:8], "mine", "r")

    def read(here):
        here.peer = here.listener.accept(PATIENCE)
        window = here.peer.window("mine", timeout=PATIENCE)
        return window[0], window.path

    owner, peer = pair(ALICE, BOB)
    peer.call(offer)
    assert owner.call(read) == (0, "ring")
    assert not owner.call(shared_files) & peer.call(shared_files)


def test_a_window_allocated_for_it_is_mapped(pair):
    def allocate(here):
        here.window = here.peer.zeros(1000, "int64")
        here.window[999] = 5
        return here.window.path, here.window.reduce("sum")

    owner, peer = pair(ALICE, BOB)
    arrays = owner.call(shared_files)
    assert peer.call(allocate) == ("mapped", 5)
    assert peer.call(shared_files) == owner.call(shared_files) - arrays


def test_ucx_shares_no_memory_with_it(pair, monkeypatch):
    with pytest.raises(ConnectionError, match="only with the same user"):
        pair(ALICE, BOB, transport="ucx")
    monkeypatch.setenv("UCX_TLS", "sm,tcp")
    owner, peer = pair(ALICE, BOB, transport="ucx")
    assert peer.call(use_windows) == {("active-messages", True)}
    assert not owner.call(shared_files) & peer.call(shared_files)
