"""perftest's programs. One process starts a server and a client in each turn."""

import math
import mmap
import os
import subprocess
import tempfile
import time
from pathlib import Path

from .base import DEPTH, Side

INLINE = 64
ATTEMPTS = 5
# It refuses fewer than 5 iterations, and needs many short ones to make up for its cold start.
MIN_LARGE_ITERATIONS, MIN_SMALL_ITERATIONS = 5, 2000


def _is_listening(server: "subprocess.Popen[str]") -> bool:
    query = ["rdma", "resource", "show", "cm_id", "pid", str(server.pid)]
    return "LISTEN" in subprocess.check_output(query, text=True)


def _start(command: list[str], buffer: Path, core: int) -> "subprocess.Popen[str]":
    process = subprocess.Popen([*command, f"--mmap={buffer}"], stdout=subprocess.PIPE, text=True)
    os.sched_setaffinity(process.pid, {core})
    return process


class Perftest(Side):
    """Its buffers are files in memory, so that what it moved can be checked afterwards."""

    def prepare(self, size: int, both_ways: bool) -> None:
        self.size = size
        self.half = max(size, mmap.PAGESIZE)
        self.folder = tempfile.TemporaryDirectory(dir="/dev/shm")
        self.client_buffer = Path(self.folder.name, "client")
        self.server_buffer = Path(self.folder.name, "server")

    def deregister(self) -> None:
        self.folder.cleanup()

    def fill(self, work: str, seed: int) -> None:
        for buffer in (self.client_buffer, self.server_buffer):
            buffer.write_bytes(bytes(2 * self.half))

    def check(self, work: str, seed: int, count: int) -> None:
        """Compares the client's first half with the server's second. perftest randomises both."""
        ours = self.client_buffer.read_bytes()[: self.size]
        theirs = self.server_buffer.read_bytes()[self.half :][: self.size]
        if ours != theirs or not (any(ours) or work == "pingpong"):  # That sends only a counter.
            raise AssertionError("wrong data: the client's and the server's buffers differ")

    def run(self, work: str, count: int, pause: float) -> float:
        minimum = MIN_LARGE_ITERATIONS if self.size > INLINE else MIN_SMALL_ITERATIONS
        options = [f"--iters={max(count, minimum)}"]
        if not work.endswith("read") and self.size <= INLINE:
            options.append(f"--inline_size={INLINE}")
        if work == "pingpong":  # It reports half of a round trip, in microseconds.
            return 2e-6 * self._report("ib_write_lat", "--output=latency", *options)
        if work == "read":
            return 1e-6 * self._report("ib_read_lat", "--output=latency", *options)
        # At depth 1 this is a write and its completion, which ib_write_lat does not time.
        program = "ib_read_bw" if work.endswith("read") else "ib_write_bw"
        depth = DEPTH if work.startswith("posted") else 1
        options += [f"--tx-depth={depth}", "--cq-mod=1", "--noPeak", "--perform_warm_up"]
        return self.size / (self._report(program, "--output=bandwidth", *options) * 2**20)

    def _report(self, program: str, *options: str) -> float:
        # It calibrates its clock after each run, and reports 0 or infinity if that was disturbed.
        for _ in range(ATTEMPTS):
            if 0 < (figure := self._run_once(program, *options)) < math.inf:
                return figure
        raise OSError(f"{program} could not calibrate its clock; is the machine busy?")

    def _run_once(self, program: str, *options: str) -> float:
        command = [program, "--rdma_cm", "--CPU-freq", f"--size={self.size}", *options]
        address = os.environ["BENCH_RDMA_ADDRESS"]
        cores = sorted(os.sched_getaffinity(0))
        with _start(command, self.server_buffer, cores[1 % len(cores)]) as server:
            try:
                while server.poll() is None and not _is_listening(server):
                    time.sleep(0.01)
                client = _start([*command, address], self.client_buffer, cores[0])
                output, _ = client.communicate()
                if client.returncode or server.wait():
                    raise OSError(f"{program} failed:\n{output}")
            finally:
                server.kill()
        return float(output.split()[-1])
