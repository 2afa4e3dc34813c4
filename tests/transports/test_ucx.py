"""Which UCX is loaded, what it is told, and how it shares a process."""

import importlib.metadata
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE
from support.arrays import assert_same, noise
from support.roles import Client, Target

import skiff

NEWER = str(importlib.metadata.distribution("libucx-cu12").locate_file("libucx/lib/libucp.so.0"))


def describe(here=None):
    return next(each for each in skiff.transports() if each.name == "ucx")


def exercise(here):
    data = noise(300_000)
    here.grid.write(data)
    here.grid.post_write(data, op="sum", notify=True)
    assert_same(here.grid.read(), data + data)
    return here.grid.path, here.peer.stats()["native"]


@pytest.mark.parametrize("transport", ["ucx", "ucx-tcp"], indirect=True)
@pytest.mark.parametrize("newer", ["target", "client", "both"])
def test_an_old_and_a_new_ucx(transport, spawn, monkeypatch, newer):
    monkeypatch.setenv("SKIFF_UCX_LIBRARY", NEWER if newer != "client" else "auto")
    target = spawn(Target)
    target.register_full(300_000, 0)
    monkeypatch.setenv("SKIFF_UCX_LIBRARY", NEWER if newer != "target" else "auto")
    client = spawn(Client, address=target.address, window="grid")
    assert client.call(exercise) == ("put-get", 2)
    for name, side in {"target": target, "client": client}.items():
        assert ("libucx/lib" in side.call(describe).detail) == (newer in (name, "both"))


@pytest.mark.parametrize(
    ("first", "still_works", "library"),
    [
        ("import ucxx", "ucxx.init(); assert ucxx.get_worker_address()", "libucx/lib"),
        ("from mpi4py import MPI", "assert MPI.COMM_WORLD.allreduce(3) == 3", "mpich"),
    ],
    ids=["ucxx", "mpi4py"],
)
def test_a_ucx_that_the_process_has_loaded_is_shared(spawn, first, still_works, library):
    target = spawn(Target, transport="ucx")
    target.register_full(300_000, 0)
    script = f"""
        {first}
        import pathlib, sys, numpy as np, skiff
        with skiff.connect(sys.argv[1], transport="ucx") as peer:
            peer.window("grid")[...] = 5
            {still_works}
            peer.window("grid").write(np.ones(300_000, "int64"), op="sum")
        maps = pathlib.Path("/proc/self/maps").read_text().split()
        assert len({{name for name in maps if "/libucp." in name}}) == 1
        print(next(each.detail for each in skiff.transports() if each.name == "ucx"))
    """
    # MPICH would otherwise listen on every interface.
    environment = {**os.environ, "UCX_NET_DEVICES": "lo", "FI_PROVIDER": "shm"}
    command = [sys.executable, "-P", "-c", textwrap.dedent(script), target.address]
    output = subprocess.check_output(command, text=True, timeout=3 * PATIENCE, env=environment)
    assert library in output
    assert target.holds_only(6)


def test_info_names_the_file_that_was_loaded(spawn):
    process = spawn()
    path = process.call(describe).detail.partition(" from ")[2]
    assert path in Path(f"/proc/{process.pid}/maps").read_text()
    assert "libucx/lib" not in path, "the system's comes before PyPI's"


@pytest.mark.parametrize("library", ["auto", NEWER], ids=["system", "newer"])
def test_loading_changes_no_handler_variable_or_function(spawn, monkeypatch, library):
    def before_and_after(here):
        import ctypes

        from support import kernel
        from support.waiting import in_thread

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
        spawn(Client, address=target.address)
        maps = Path(f"/proc/{target.pid}/maps").read_text()
        return "ucx_shm" in maps or "SYSV" in maps

    assert shares_memory({})
    assert not shares_memory({"UCX_TLS": "tcp"})
    with pytest.raises(ConnectionError, match=r"ucx: .*UCX cannot start"):
        shares_memory({"UCX_NET_DEVICES": "nowhere0"})
    assert not spawn().call(describe).usable


@pytest.mark.parametrize(
    ("library", "complaint"), [("/no/libucp.so.0", "did not load"), ("libm.so.6", "is not UCX")]
)
def test_a_wrong_library_is_named(spawn, monkeypatch, library, complaint):
    monkeypatch.setenv("SKIFF_UCX_LIBRARY", library)
    ucx = spawn().call(describe)
    assert not ucx.usable and complaint in ucx.detail and library in ucx.detail


@pytest.mark.parametrize("transport", ["ucx", "ucx-tcp"], indirect=True)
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
