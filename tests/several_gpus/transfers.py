"""Steps that the tests share.

They avoid support.devices, whose imports would cost each fresh process more than its test does.
"""

import numpy as np
from support import PATIENCE
from support.arrays import assert_same

import skiff

# 1 MiB, which is enough for a buffer on the host to take cuda-ipc.
VALUES = np.arange(1 << 18, dtype="float32")


def put(values, device):
    if device == "cpu":
        return values.copy()
    array = skiff.empty(values.shape, values.dtype, device=device)
    array.copy_from(values)
    return array


def fetch(array):
    return array if isinstance(array, np.ndarray) else array.numpy()


def register_zeros(here, device, name):
    here.arrays[name] = skiff.zeros(VALUES.shape, VALUES.dtype, device=device)
    here.windows[name] = here.listener.register(here.arrays[name], name, "rw")


def contents(owner, name="grid"):
    return owner.call(lambda here: fetch(here.arrays[name]))


def serving(owner, device="cuda:0"):
    """Gives the process a window of zeros, which is called "grid"."""
    owner.listen().call(register_zeros, device, "grid")
    return owner


def address_of(array):
    return array.__cuda_array_interface__["data"][0]


def write_and_read(here, device, values, name="grid"):
    """Returns what it reads back, through other memory on that device."""
    window, out = here.peer.window(name, timeout=PATIENCE), put(np.zeros_like(values), device)
    window.write(put(values, device), timeout=PATIENCE)
    return fetch(window.read(out=out, timeout=PATIENCE))


def assert_copies_work(owner, initiator, device, values=VALUES, name="grid"):
    assert_same(initiator.call(write_and_read, device, values, name), values)
    assert_same(contents(owner, name), values)


def path_of(initiator):
    return initiator.call(lambda here: (here.grid.path, here.grid.path_reason))


def add_source(here):
    here.grid.write(here.source, op="sum", timeout=PATIENCE)
