"""With too few descriptors or too little memory a call fails or works, and later ones work."""

import os
import resource
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, kernel
from support.arrays import MIB
from support.commands import output_of
from support.compiler import built
from support.roles import Target

import skiff
from faults.parties import Server

pytestmark = pytest.mark.not_sanitized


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
        server.is_left_clean()
        poor.call(limit, kind, spare)
        try:
            client.call(exchange, target.address, 1)
        except (OSError, MemoryError) as error:
            failures.append(str(error))
        poor.call(limit, kind, None)
    assert failures or kind == resource.RLIMIT_AS
    client.call(exchange, target.address)
    server.is_left_clean()


@pytest.mark.soak("tls")
@pytest.mark.parametrize("transport", ["shm", "tcp", "tls"], indirect=True)
def test_each_allocation_may_fail(transport):
    program = built(Path(__file__).with_name("no_memory.c"))
    assert int(output_of(program, timeout=5 * PATIENCE)) > 100
