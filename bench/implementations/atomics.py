"""An atomic on one window while a kernel runs on another.

atomic  a `fetch_add`, while another endpoint's kernel runs in the same owner
alone   the same, with no kernel
"""

import numpy as np

import skiff

from .skiff_python import TIMEOUT, Skiff

STARTED, STOP = 0, 1
MAX_SPINS = 2 * 10**9  # about a second, so that an atomic which waits for the kernel still ends
SPIN = skiff.Kernel(
    "int* flags, long limit",
    f"volatile int* seen = flags; seen[{STARTED}] = 1;"
    f"for (long k = 0; k < limit && !seen[{STOP}]; k++) {{}}",
)


class BesideKernel(Skiff):
    def connect(self, address: str) -> None:
        super().connect(address)
        if self.is_target:
            self.counter = np.zeros(1, np.int64)
            self.listener.register(self.counter, "counter", "rw")
            self.listener.register(np.zeros(2, np.int32), "flags", "rw")
        else:
            # A connection processes nothing else while its kernel runs.
            self.other = skiff.connect(address)
            self.remote = self.peer.window("counter", TIMEOUT)
            self.flags = self.peer.window("flags", TIMEOUT)
            self.flags_for_kernel = self.other.window("flags", TIMEOUT)

    def prepare(self, size: int, both_ways: bool) -> None:
        pass

    def deregister(self) -> None:
        pass

    def path(self) -> str:
        return ""

    def close(self) -> None:
        if self.is_initiator:
            self.other.close()
        super().close()

    def fill(self, work: str, seed: int) -> None:
        if self.is_target:
            self.counter[0] = seed

    def check(self, work: str, seed: int, count: int) -> None:
        if self.is_target:
            assert self.counter[0] == seed + count + 1, "wrong data in the counter"

    def timed(self, work: str, count: int) -> float:
        if work == "alone":
            return super().timed(work, count)
        self.flags[:] = 0
        kernel = SPIN.post(self.flags_for_kernel, MAX_SPINS, count=1)
        while not (self.flags[STARTED] or kernel.done()):
            pass
        seconds = super().timed(work, count)
        self.flags[STOP] = 1
        kernel.wait(TIMEOUT)
        return seconds

    def atomic(self, count: int) -> None:
        add = self.remote.fetch_add
        for _ in range(count):
            add(1, 0)

    alone = atomic
