"""Arrays on any device, and processes that keep their drivers loaded from one test to the next."""

import ctypes
import functools
import gc
import os

import ml_dtypes
import numpy as np
import pytest

import skiff
from support import PATIENCE, eventually, network
from support.processes import Process

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
HALF_TYPES = [np.dtype("float16"), BFLOAT16]
LINKS = {
    "shm": {"SKIFF_TRANSPORT": "shm"},
    "tcp": {"SKIFF_TRANSPORT": "tcp", "SKIFF_TCP_STREAMS": "1"},
    "striped": {"SKIFF_TRANSPORT": "tcp", "SKIFF_TCP_STREAMS": "3"},
    "ucx": {"SKIFF_TRANSPORT": "ucx"},
    "udp": {"SKIFF_TRANSPORT": "udp"},
}
PERMISSIVE = {"allow_kernels": True, "allow_allocation": True}


@functools.cache
def has_cuda():
    """Asks the driver, so that a GPU which Skiff overlooks fails the tests."""
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def skip_without(device):
    """Only CUDA may be missing."""
    if device.startswith("cuda") and not has_cuda():
        pytest.skip("no CUDA device")


def on(cpu="", opencl="", cuda=""):
    """Runs a test for each device over the links named for it, as in on(cuda="shm tcp")."""
    chosen = {"cpu": cpu, "opencl:0": opencl, "cuda:0": cuda}
    cases = [(device, link) for device, links in chosen.items() for link in links.split()]
    return pytest.mark.parametrize(("device", "link"), cases, indirect=True)


def put(values, device):
    array = skiff.empty(values.shape, values.dtype, device=device)
    if device == "cpu":
        array[...] = values
    else:
        array.copy_from(values)
    return array


def fetch(array):
    return np.array(array) if isinstance(array, np.ndarray) else array.numpy()


def assert_same_bits(actual, expected):
    """Also for bfloat16, which NumPy's own comparison cannot report on."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(actual.view(bits), expected.view(bits))


def _listen(here, settings):
    here.arrays, here.windows = {}, {}
    here.listener = skiff.listen(**settings)
    return here.listener.address


def _register(here, values, device, name, access):
    here.arrays[name] = put(values, device)
    here.windows[name] = here.listener.register(here.arrays[name], name, access)


def _adopt(_here, environment):
    for name in set(os.environ) - set(environment):
        if name.startswith("SKIFF_"):
            del os.environ[name]
    os.environ.update(environment)


def _tidy(here):
    """Returns what the engine still holds once everything is closed."""
    for name in ("peer", "listener"):
        if hasattr(here, name):
            getattr(here, name).close()
    vars(here).clear()

    def held():
        return {kind: count for kind, count in skiff.live_resources().items() if count}

    if not eventually(lambda: not held(), timeout=0.2):
        gc.collect()
        eventually(lambda: not held(), timeout=5)
    return held()


class Node(Process):
    """Has `here.listener`, `here.arrays` and `here.windows` after `listen`."""

    def __init__(self):
        super().__init__(network.NEAR)

    def adopt_environment(self):
        self.call(_adopt, dict(os.environ))

    def listen(self, **settings):
        self.address = self.call(_listen, settings)
        return self

    def connect(self, target, window=None):
        """Leaves `here.peer`, and `here.grid` if asked for a window."""
        address = target.address
        self.keep("peer", lambda here: skiff.connect(address, timeout=PATIENCE))
        if window is not None:
            self.keep("grid", lambda here: here.peer.window(window, timeout=PATIENCE))
        return self

    def register(self, values, device, name="grid", access="rw"):
        self.call(_register, values, device, name, access)

    def contents(self, name="grid"):
        """The array as its owner sees it."""
        return self.call(lambda here: fetch(here.arrays[name]))

    def take_notification(self, name="grid", timeout=PATIENCE):
        self.call(lambda here: here.windows[name].wait(timeout))

    def tidy(self):
        return self.call(_tidy)
