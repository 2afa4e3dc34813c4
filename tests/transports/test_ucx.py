"""Which UCX is loaded, how it is configured, and that it leaves the process alone."""

import ctypes
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, kernel
from support.arrays import assert_same, noise
from support.roles import Client, Target
from support.variants import NEWER_UCX
from support.waiting import in_thread

import skiff


def describe(here=None):
    return next(each for each in skiff.transports() if each.name == "ucx")


def exercise(here):
    data = noise(300_000)
    here.grid.write(data)
    here.grid.post_write(data, op="sum", notify=True)
    assert_same(here.grid.read(), data + data)
    return here.grid.path


@pytest.mark.parametrize("transport", ["ucx", "ucx-tcp"], indirect=True)
def test_ucx_1_22(transport, spawn):
    target = spawn(Target, ucx_library=NEWER_UCX)
    target.register_full(300_000, 0)
    client = spawn(Client, address=target.address, window="grid", ucx_library=NEWER_UCX)
    assert client.call(exercise) == ("active-messages" if "UCX_TLS" in os.environ else "put-get")
    assert all("UCX 1.22" in side.call(describe).detail for side in (target, client))


def test_two_releases_do_not_mix(spawn, connect):
    target = spawn(Target, ucx_library=NEWER_UCX)
    peer = connect(target, transport="ucx,tcp")
    assert peer.transport == "tcp"
    assert "UCX is 1.22" in peer.refused["ucx"] and "ucx_library" in peer.refused["ucx"]


@pytest.mark.parametrize(
    ("first", "still_works", "library"),
    [
        ("import ucxx", "ucxx.init(); assert ucxx.get_worker_address()", "libucx/lib"),
        ("from mpi4py import MPI", "assert MPI.COMM_WORLD.allreduce(3) == 3", "mpich"),
    ],
    ids=["ucxx", "mpi4py"],
)
def test_a_process_that_has_loaded_its_own_ucx(spawn, first, still_works, library):
    """It uses that copy with a peer of the same release, and the system's with any other."""
    plain = spawn(Target, transport="ucx")
    plain.register_full(300_000, 0)
    plain.start(lambda here: here.listener.accept(3 * PATIENCE).recv(PATIENCE))
    script = f"""
        {first}
        import pathlib, sys, numpy as np, skiff

        def copies():
            maps = pathlib.Path("/proc/self/maps").read_text().split()
            return len({{name for name in maps if "/libucp." in name}})

        def add_ones(peer):
            grid = peer.window("grid")
            grid.write(grid.read() + 1)
            assert grid.path == "put-get"

        ours = np.zeros(300_000, "int64")
        with skiff.listen(transport="ucx") as listener:
            window = listener.register(ours, "grid", "rw")
            with skiff.connect(listener.address) as peer:
                add_ones(peer)
            assert copies() == 1
            with skiff.connect(sys.argv[1]) as peer:
                add_ones(peer)
                {still_works}
                peer.send(listener.address.encode())
                window.wait({PATIENCE})
        assert (ours == 7).all()
        print(next(each.detail for each in skiff.transports() if each.name == "ucx"))
    """

    def call_back(here, address):
        with skiff.connect(address.decode()) as peer:
            peer.window("grid").write(np.full(300_000, 7), notify=True)

    # MPICH would otherwise listen on every interface.
    environment = {**os.environ, "UCX_NET_DEVICES": "lo", "FI_PROVIDER": "shm"}
    command = [sys.executable, "-P", "-c", textwrap.dedent(script), plain.address]
    output = in_thread(subprocess.check_output, command, text=True, timeout=60, env=environment)
    plain.call(call_back, plain.result(4 * PATIENCE))
    assert library in output.result()
    assert plain.holds_only(1)


def test_info_names_the_file_that_was_loaded(spawn):
    process = spawn()
    path = process.call(describe).detail.partition(" from ")[2]
    assert path in Path(f"/proc/{process.pid}/maps").read_text()
    assert "libucx/lib" not in path, "the system's comes before PyPI's"


@pytest.mark.parametrize("library", ["auto", NEWER_UCX], ids=["system", "newer"])
def test_loading_changes_no_handler_variable_or_function(spawn, monkeypatch, library):
    def before_and_after(here):
        def state():
            variables = subprocess.check_output(["env"])
            mmap = ctypes.string_at(ctypes.cast(kernel.LIBC.mmap, ctypes.c_void_p), 16)
            return kernel.status()["SigCgt"], kernel.status()["SigBlk"], variables, mmap

        in_thread(int).result()  # the C library's handlers come with a thread
        before = state()
        with skiff.listen() as listener, skiff.connect(listener.address, transport="ucx"):
            return before, state()

    monkeypatch.setenv("SKIFF_UCX_LIBRARY", library)
    before, after = spawn().call(before_and_after)
    assert after == before


def test_ucx_settings_are_respected(spawn, monkeypatch):
    def shares_memory(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        target = spawn(Target, transport="ucx")
        client = spawn()
        client.keep("peer", lambda here, address=target.address: skiff.connect(address))
        maps = Path(f"/proc/{target.pid}/maps").read_text()
        return "ucx_shm" in maps or "SYSV" in maps

    assert shares_memory({})
    assert not shares_memory({"UCX_TLS": "tcp"})
    with pytest.raises(ConnectionError, match=r"ucx: .*UCX cannot start"):
        shares_memory({"UCX_NET_DEVICES": "nowhere0"})
    assert not spawn().call(describe).usable


@pytest.mark.parametrize(
    ("library", "message"), [("/no/libucp.so.0", "did not load"), ("libm.so.6", "is not UCX")]
)
def test_a_wrong_library_is_named(spawn, monkeypatch, library, message):
    monkeypatch.setenv("SKIFF_UCX_LIBRARY", library)
    ucx = spawn().call(describe)
    assert not ucx.usable and message in ucx.detail and library in ucx.detail


@pytest.mark.parametrize("transport", ["ucx", "ucx-tcp"], indirect=True)
@pytest.mark.parametrize("library", ["auto", NEWER_UCX], ids=["system", "newer"])
def test_the_owner_outlives_clients_killed_in_mid_transfer(transport, spawn, library):
    def transfer_for_ever(here, reading):
        local = np.zeros(20_000, "int64")
        while True:
            here.grid.read(out=local) if reading else here.grid.write(local)

    target = spawn(Target, ucx_library=library)
    target.register_full(20_000, 0)
    for turn in range(10):
        client = spawn(Client, address=target.address, window="grid", ucx_library=library)
        client.start(transfer_for_ever, turn % 2)
        assert not client.finished(0.02)
        client.kill()
    assert target.holds_only(0)


@pytest.mark.parametrize("transport", ["ucx"], indirect=True)
def test_a_small_transfer_survives_its_timeout_and_a_large_one_closes(target, peer):
    target.register(np.arange(100_000))
    grid, out = peer.window("grid"), np.full(100_000, -1)
    target.freeze()
    with pytest.raises(TimeoutError):
        grid.read(np.s_[:4], out=out[:4], timeout=0.05)
    target.thaw()
    assert grid[5] == 5 and peer.stats()["native"] >= 1

    peer.fence()
    target.freeze()
    with pytest.raises(TimeoutError):
        grid.read(out=out, timeout=0.05)
    target.thaw()
    with pytest.raises(ConnectionError, match="interrupt a large transfer"):
        grid[5]
    assert (out == -1).all()
