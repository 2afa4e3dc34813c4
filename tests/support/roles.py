"""Processes on the two ends of a connection."""

import numpy as np

import skiff
from support import PATIENCE, kernel, network
from support.arrays import zeros_in
from support.processes import Process


def _listen(here, address, memory, settings):
    if memory == "unattachable":
        kernel.refuse_attach()
    here.memory, here.arrays, here.windows = memory, {}, {}
    here.listener = skiff.listen(address or network.any_port(), **settings)
    return here.listener.address


def _register(here, name, shape, dtype, values, access):
    array = here.arrays[name] = zeros_in(here.memory, shape, dtype)
    array[...] = values
    here.windows[name] = here.listener.register(array, name, access=access)


class Target(Process):
    """Has `here.listener`, `here.arrays` and `here.windows`, and sleeps between calls."""

    def __init__(self, address=None, memory="user", **settings):
        super().__init__(network.NEAR if address else network.FAR)  # loopback stays on this side
        self.address = self.call(_listen, address, memory, settings)

    def register(self, values, name="grid", access="rw"):
        self.call(_register, name, values.shape, values.dtype, values, access)

    def register_full(self, shape, value, dtype="int64", name="grid"):
        """For an array too large to be worth sending over the pipe."""
        self.call(_register, name, shape, dtype, value, "rw")

    def contents(self, name="grid"):
        """The array as its owner sees it, with no help from Skiff."""
        return self.call(lambda here: np.array(here.arrays[name]))

    def holds_only(self, value, name="grid"):
        return self.call(lambda here: bool((here.arrays[name] == value).all()))

    def accept(self):
        """Leaves the endpoint as `here.peer`."""
        self.keep("peer", lambda here: here.listener.accept(timeout=PATIENCE))


class Client(Process):
    """Has `here.peer`, and `here.grid` if asked for a window."""

    def __init__(self, address, window=None, **settings):
        super().__init__(network.across_from(address))
        try:
            self.keep("peer", lambda here: skiff.connect(address, timeout=PATIENCE, **settings))
            if window is not None:
                self.keep("grid", lambda here: here.peer.window(window, timeout=PATIENCE))
        except BaseException:
            self.close()  # or pytest would wait for it at exit
            raise
