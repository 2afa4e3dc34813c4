"""Closing a ucx link while its peer is frozen in the middle of a put."""

import contextlib
import ctypes

import numpy as np
from support import PATIENCE, eventually
from support.arrays import MIB

import skiff

M_PERTURB = -6


def listen(here):
    ctypes.CDLL(None).mallopt(M_PERTURB, 0x55)  # UCX reads this fill as its iov datatype
    here.array, here.listener = np.zeros(MIB, "int64"), skiff.listen(transport="ucx")
    here.listener.register(here.array, "grid", "rw")
    return here.listener.address


def write_until_refused(here, address):
    ones = np.ones(MIB, "int64")
    with contextlib.suppress(ConnectionError), skiff.connect(address, transport="ucx") as peer:
        grid = peer.window("grid", PATIENCE)
        while True:
            grid.write(ones)


def close_soon(here):
    with contextlib.suppress(TimeoutError):
        here.listener.close(0.01)


def test_the_owner_survives_with_acknowledgements_unsent(spawn):
    owner, writer = spawn(), spawn()
    for _ in range(25):
        writer.start(write_until_refused, owner.call(listen))
        assert owner.call(lambda here: eventually(lambda: here.array[-1] == 1))
        writer.freeze()
        owner.call(close_soon)
        writer.thaw()
        owner.call(lambda here: here.listener.close(PATIENCE))
        writer.result()
    assert owner.is_alive()
