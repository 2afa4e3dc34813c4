"""Skiff under load: a client that has stalled, busy cores, or many endpoints and windows."""

import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np

import skiff

from .skiff_python import TIMEOUT, Skiff, status_bytes

STALL = """
import os, signal, sys, numpy, skiff
spare = skiff.connect(sys.argv[1]).window("spare", 60)
for _ in range(8):
    spare.post_read(numpy.s_[::2])
    spare.post_write(numpy.ones(spare.shape), op="sum")
os.kill(os.getpid(), signal.SIGSTOP)
"""
SPIN = """
import os, signal, sys
parent = os.getppid()
os.sched_setaffinity(0, [int(sys.argv[1])])
os.kill(os.getpid(), signal.SIGSTOP)
while os.getppid() == parent:
    pass
"""


class BesideStalled(Skiff):
    """The target has another client, which has frozen in the middle of large transfers."""

    def connect(self, address: str) -> None:
        super().connect(address)
        if self.is_target:
            self.listener.register(np.zeros(1 << 22), "spare", "rw")
        else:
            self.stalled = subprocess.Popen([sys.executable, "-P", "-c", STALL, address])
            os.waitid(os.P_PID, self.stalled.pid, os.WSTOPPED)

    def close(self) -> None:
        if self.is_initiator:
            self.stalled.kill()
        super().close()


class BesideBusy(Skiff):
    """Every core also runs a process that never yields, but only while this one is timed."""

    def connect(self, address: str) -> None:
        super().connect(address)
        cores = os.sched_getaffinity(0) if self.is_initiator else ()
        self.busy = [subprocess.Popen([sys.executable, "-c", SPIN, str(each)]) for each in cores]
        for each in self.busy:
            os.waitid(os.P_PID, each.pid, os.WSTOPPED)

    def run(self, work: str, count: int, pause: float) -> float | None:
        for each in self.busy:
            each.send_signal(signal.SIGCONT)
        try:
            return super().run(work, count, pause)
        finally:
            for each in self.busy:
                each.send_signal(signal.SIGSTOP)

    def close(self) -> None:
        for each in self.busy:
            each.kill()
        super().close()


class Growing(Skiff):
    def connect(self, address: str) -> None:
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        super().connect(address)
        self.address = address
        if self.is_target:
            self.listener.register(np.zeros(1), "cell", "rw")

    def resident(self) -> int:
        return status_bytes("VmRSS")

    def grow(self, things: str, count: int) -> float:
        """Makes `count` endpoints or windows, and writes through each. Returns the seconds."""
        began, one = time.perf_counter(), np.ones(1)
        if things == "endpoints" and self.is_initiator:
            self.peers = [skiff.connect(self.address) for _ in range(count)]
            for peer in self.peers:
                peer.window("cell", TIMEOUT).write(one)
        elif things == "windows":
            for name in map(str, range(count)):
                if self.is_target:
                    self.peer.register(np.zeros(1), name, "rw")
                else:
                    self.peer.window(name, TIMEOUT).write(one)
        return time.perf_counter() - began
