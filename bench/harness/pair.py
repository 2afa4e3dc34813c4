"""Starts an implementation's processes, and calls the methods of Side in them."""

import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from implementations.registry import Implementation

from . import libraries, shaped_link

TIMEOUT = 120.0
IN_NAMESPACE = "BENCH_LOOPBACK_ONLY" not in os.environ


class ImplementationError(Exception):
    """An implementation delivered wrong data, died, hung or loaded the wrong build."""


class Pair:
    def __init__(self, implementation: Implementation) -> None:
        self.implementation = implementation
        self._folder = tempfile.TemporaryDirectory(prefix="bench-")
        self._log = Path(self._folder.name, "log")
        self._processes: list[subprocess.Popen[bytes]] = []
        self._sides: list[Connection] = []
        self._link: shaped_link.DelayedLink | None = None
        try:
            self._start()
            addresses = self.call("listen")
            self._call_each("connect", [(address,) for address in reversed(addresses)])
        except BaseException:
            self.close()
            raise

    def call(self, method: str, *arguments: object) -> list[Any]:
        """Calls a method of Side in every process at once. The initiator's result comes first."""
        return self._call_each(method, [arguments] * len(self._sides))

    def prepare(self, size: int, both_ways: bool = False, work: str = "") -> None:
        self.call("expect", work)
        self.call("attach", self.call("prepare", size, both_ways)[-1])

    def network_bytes(self) -> int:
        """The bytes received so far by the target's end of the link, or else by loopback."""
        device = shaped_link.NAME if self.implementation.has_link else "lo"
        table = Path(f"/proc/{self._processes[-1].pid}/net/dev").read_text()
        return int(table.partition(f" {device}:")[2].split()[0])

    def check_libraries(self) -> None:
        """Raises unless all of Skiff's libraries came from the build that was asked for."""
        if not (package := self.implementation.package):
            return
        loaded = libraries.loaded_by(process.pid for process in self._processes)
        wrong = sorted(str(each) for each in loaded if not each.is_relative_to(package))
        if wrong or not loaded:
            found = ", ".join(wrong) or "no library of Skiff's"
            raise self._error(f"should run on the build in {package}, but loaded {found}")

    def close(self) -> None:
        for side in self._sides:
            side.close()
        for process in self._processes:
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.terminate()  # mpiexec passes this on to its ranks.
                process.wait()
        if self._link:
            self._link.close()
        self._folder.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def _call_each(self, method: str, arguments: Sequence[tuple[object, ...]]) -> list[Any]:
        results = {}
        try:
            # The target first, so that it is ready by the time the initiator starts.
            for side, side_arguments in reversed(list(zip(self._sides, arguments, strict=True))):
                side.send((method, side_arguments))
            while waiting := [side for side in self._sides if side not in results]:
                side = self._first_ready(waiting, method)
                results[side] = side.recv()
        except (EOFError, ConnectionError):
            raise self._error(f"failed in {method}{arguments[0]}") from None
        return [results[side] for side in self._sides]

    def _start(self) -> None:
        folder = Path(self._folder.name)
        (folder / "skiff.conf").touch()
        (folder / "key").touch(0o600)
        (folder / "key").write_text(secrets.token_hex(32))
        environment = {
            **os.environ,
            "SKIFF_CONFIG": str(folder / "skiff.conf"),
            "SKIFF_KEY_FILE": str(folder / "key"),
            "OPENBLAS_NUM_THREADS": "1",  # Its threads spin for a while after NumPy loads.
            **self.implementation.environment,
        }
        if self.implementation.has_link:
            environment["BENCH_TARGET_HOST"] = shaped_link.HOSTS[1]
        address = str(folder / "harness")
        with socket.create_server(address, family=socket.AF_UNIX) as listener:
            with self._log.open("ab") as log:
                self._processes = [
                    subprocess.Popen(
                        command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                    )
                    for command in self.implementation.commands(address)
                ]
            for _ in range(self.implementation.processes):
                side = Connection(self._first_ready([listener], "start-up").accept()[0].detach())
                is_initiator = side.recv()
                self._sides.insert(0 if is_initiator else 1, side)
        if self.implementation.link_rate:
            initiator, target = self._processes
            shaped_link.add_veth(initiator.pid, target.pid, self.implementation.link_rate)
        elif self.implementation.delay:
            initiator, target = self._processes
            self._link = shaped_link.DelayedLink(
                initiator.pid, target.pid, self.implementation.delay
            )

    def _first_ready(self, sources: Sequence[Any], step: str) -> Any:
        deadline = time.monotonic() + TIMEOUT
        while not (ready := wait(sources, timeout=1)):
            if any(process.poll() is not None for process in self._processes):
                raise self._error(f"ended during {step}")
            if time.monotonic() > deadline:
                raise self._error(f"spent more than {TIMEOUT:.0f} s in {step}")
        return ready[0]

    def _error(self, what: str) -> ImplementationError:
        output = self._log.read_text(errors="replace")
        return ImplementationError(f"{self.implementation.name} {what}. Its output:\n{output}")
