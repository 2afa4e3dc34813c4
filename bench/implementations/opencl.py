"""One OpenCL program on the same driver: natively, through Skiff, and through PoCL-Remote."""

import contextlib
import ctypes
import math
import os
import socket
import subprocess
import time
from pathlib import Path

import numpy as np

import skiff
from skiff.daemon.local import local_daemon

from .c_loops import CLoops, span

LAUNCHES = {"launch": 1, "launches": 1000}
START_SECONDS = 30


class OpenCl(CLoops):
    """One process, which starts its own server.

    launch    an empty kernel, and clFinish
    launches  a thousand of them, and clFinish
    product   two matrices go to the device, and their product comes back
    """

    library_name = "opencl_loops"

    def listen(self) -> str:
        self.server = contextlib.ExitStack()
        return ""

    def connect(self, address: str) -> None:
        self.is_target = True
        self.driver = ctypes.create_string_buffer(256)
        self.call("open_device", ctypes.addressof(self.driver), len(self.driver))

    def explain(self, result: int) -> str:
        return f"OpenCL error {result}"

    def path(self) -> str:
        return f"driver {self.driver.value.decode()}"

    def close(self) -> None:
        self.server.close()

    def attach(self, key: None) -> None:
        self.call("make_buffers", self.local.nbytes)

    def deregister(self) -> None:
        self.call("drop_buffers")

    def fill(self, work: str, seed: int) -> None:
        super().fill(work, seed)
        if work == "read":
            self.call("write_loop", *span(self.exposed), 1)
        elif work == "product":
            self.identity = np.eye(math.isqrt(self.local.size), dtype=np.float32)

    def loop(self, work: str, count: int) -> int:
        if work in LAUNCHES:
            return self.call("launch_loop", LAUNCHES[work], count)
        if work == "product":
            matrices = (each.ctypes.data for each in (self.local, self.identity, self.exposed))
            return self.call("product_loop", *matrices, len(self.identity), count)
        return self.call(f"{work}_loop", *span(self.local), count)

    def check(self, work: str, seed: int, count: int) -> None:
        if work == "write":
            self.call("read_loop", *span(self.exposed), 1)
        if work not in LAUNCHES:
            super().check(work, seed, count)


class ThroughSkiff(OpenCl):
    def connect(self, address: str) -> None:
        os.environ["SKIFF_SERVERS"] = self.server.enter_context(local_daemon())
        os.environ["OCL_ICD_VENDORS"] = f"{skiff.get_library_dir()}/libSkiffOpenCL.so"
        super().connect(address)


class ThroughPoclRemote(OpenCl):
    """The variant is the folder that it is installed in."""

    def connect(self, address: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        os.dup2(os.pipe()[0], 0)  # Either side hangs if its input is readable.
        # It serves the same driver as the others use.
        server = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", f"{self.variant}/bin/pocld", "-p", str(port)],
            env={"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/", **os.environ},
        )
        self.server.callback(server.wait)
        self.server.callback(server.kill)
        deadline = time.monotonic() + START_SECONDS
        while not _listens(server.pid, port + 1) and time.monotonic() < deadline:
            time.sleep(0.05)
        os.environ["OCL_ICD_VENDORS"] = f"{self.variant}/etc/OpenCL/vendors/"
        os.environ["POCL_DEVICES"] = "remote"
        os.environ["POCL_REMOTE0_PARAMETERS"] = f"127.0.0.1:{port}/0"
        super().connect(address)


def _listens(pid: int, port: int) -> bool:
    """Without a trial connection, which it would take for a client."""
    return any(
        f":{port:04X} " in table.read_text() for table in Path(f"/proc/{pid}/net").glob("tcp*")
    )
