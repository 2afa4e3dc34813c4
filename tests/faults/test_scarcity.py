"""With too few descriptors or too little memory a call fails or works, and later ones work."""

import asyncio
import contextlib
import errno
import mmap
import os
import re
import resource
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, PEER_TIMEOUT, kernel
from support.arrays import MIB
from support.commands import output_of
from support.compiler import built
from support.roles import Target

import skiff
from faults.parties import Server

pytestmark = pytest.mark.not_sanitized

MAPPINGS = int(Path("/proc/sys/vm/max_map_count").read_text())


def limit(here, kind, spare):
    """With None, there is no limit again."""
    if spare is None:
        soft = here.limits[0]
    else:
        here.limits = resource.getrlimit(kind)
        if kind == resource.RLIMIT_AS:
            soft = kernel.status_bytes("VmSize") + spare * MIB
        else:
            lowest_free = [os.dup(0) for _ in range(spare + 1)]
            soft = lowest_free[-1]
            for each in lowest_free:
                os.close(each)
    resource.setrlimit(kind, (soft, here.limits[1]))


def exchange(here, address, timeout=PATIENCE):
    with skiff.connect(address, peer_timeout=timeout) as peer:
        peer.register(skiff.zeros(MIB, "uint8"), "ours")
        grid = peer.window("grid", PATIENCE)
        grid.write(here.values)
        grid.write(here.values, op="sum")
        assert np.array_equal(grid.read(out=here.out), here.twice)


def assert_blames_descriptors(error, side="client"):
    assert isinstance(error, OSError) and error.errno == errno.EMFILE, repr(error)
    assert re.search(r"limit on file descriptors is \d+.*ulimit -n", str(error))
    assert ("at the listener" in str(error)) == (side == "target"), error


def prepare(here):
    here.values = np.arange(MIB // 4)
    here.twice, here.out = 2 * here.values, np.zeros_like(here.values)


@pytest.mark.parametrize("side", ["client", "target"])
@pytest.mark.parametrize(
    ("kind", "spares"),
    [
        (resource.RLIMIT_NOFILE, [*range(12), 33, 36, 40]),
        (resource.RLIMIT_AS, [1, 2, 4, 8, 16, 32, 64]),
    ],
    ids=["descriptors", "memory"],
)
def test_running_out(transport, spawn, side, kind, spares):
    target, client = spawn(Target), spawn()
    target.register_full(MIB // 4, 0)
    server, poor = Server(target), client if side == "client" else target
    client.call(prepare)
    client.call(exchange, target.address)  # others' libraries may not survive loading without
    failures = []
    for spare in spares:
        server.assert_cleaned_up()
        poor.call(limit, kind, spare)
        try:
            client.call(exchange, target.address, PEER_TIMEOUT)
        except (OSError, MemoryError) as error:
            failures.append(str(error))
            if kind == resource.RLIMIT_NOFILE:
                assert_blames_descriptors(error, side)
        poor.call(limit, kind, None)
    assert failures or kind == resource.RLIMIT_AS
    client.call(exchange, target.address)
    server.assert_cleaned_up()


@pytest.mark.parametrize("side", ["client", "target"])
def test_a_first_connection_with_too_few_descriptors(spawn, side):
    """Threads have yet to start, and libraries to load."""
    for spare in range(20):
        target, client = spawn(Target), spawn()
        (client if side == "client" else target).call(limit, resource.RLIMIT_NOFILE, spare)
        try:
            client.keep("peer", lambda here, address: skiff.connect(address), target.address)
            break
        except Exception as error:
            assert_blames_descriptors(error, side)
    assert 2 < spare < 19


def test_other_calls_with_no_descriptor(spawn, tmp_path):
    def with_a_settings_file():
        os.environ["SKIFF_CONFIG"] = str(tmp_path / "settings")
        skiff.listen()

    def errors(here):
        listener, loop = skiff.listen(allow_kernels=True), asyncio.new_event_loop()
        listener.register(np.zeros(1, "float32"), "grid", access="rw")
        peer = skiff.connect(listener.address)
        grid = peer.window("grid")
        twice = skiff.Kernel("float* dst, const float* src", "dst[i] = 2 * src[i];")
        limit(here, resource.RLIMIT_NOFILE, 0)
        for call in (
            lambda: skiff.zeros(1),
            skiff.listen,
            lambda: skiff.listen(log_level="info", log_file=tmp_path / "log"),
            peer.fileno,
            lambda: loop.run_until_complete(peer.recv_async()),
            lambda: grid.write(np.ones(1, "float32"), op=twice),
            with_a_settings_file,
        ):
            with pytest.raises(OSError) as caught:
                call()
            assert_blames_descriptors(caught.value)

    (tmp_path / "settings").touch()
    spawn().call(errors)


@pytest.mark.skipif(MAPPINGS > 1 << 17, reason="this machine allows too many mappings")
def test_running_out_of_mappings(spawn):
    def errors(here, address):
        held, found = [], []
        for call in lambda: skiff.zeros(1), lambda: skiff.connect(address):
            with contextlib.suppress(OSError):
                while True:
                    held.append(mmap.mmap(-1, 1))
            with pytest.raises(MemoryError) as caught:
                call()
            found.append(caught.value)
        held.clear()
        return found

    for error in spawn().call(errors, spawn(Target).address):
        assert f"mappings is {MAPPINGS}" in str(error) and "vm.max_map_count" in str(error)


@pytest.mark.soak("tls")
@pytest.mark.parametrize("transport", ["shm", "tcp", "tls"], indirect=True)
def test_each_allocation_may_fail(transport):
    program = built(Path(__file__).with_name("no_memory.c"))
    assert int(output_of(program, timeout=5 * PATIENCE)) > 100


def test_an_allocation_names_the_peers_limit(spawn, connect):
    target = spawn(Target, allow_allocation=True)
    peer = connect(target)
    peer.zeros(1, name="first")
    target.call(limit, resource.RLIMIT_NOFILE, 0)
    with pytest.raises(OSError, match=r"the peer is out of file descriptors.*limit is \d+"):
        peer.zeros(1)
    target.call(limit, resource.RLIMIT_NOFILE, None)
