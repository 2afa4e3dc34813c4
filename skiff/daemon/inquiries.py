"""How a daemon tells `skiff info` of its devices, clients and memory.

The daemon answers by itself, so it does so when it is full, and when its workers are stuck.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import skiff
from skiff import _core
from skiff.daemon import worker
from skiff.daemon.child import LISTING_TIMEOUT, list_devices
from skiff.daemon.workspace import Workspace

GREETING = b"skiff inquirer 1"
# Whatever else either side has chosen: it needs no library, and the answer names clients.
LINK: dict[str, Any] = {"transport": "tcp", "tcp_streams": 1, "encrypt": True}
NO_FAVOURS: dict[str, Any] = {
    "allow_kernels": False,
    "allow_allocation": False,
    "peer_memory": "1MiB",
}
MOST_AT_ONCE = 16
WORKERS_TIME = 1.0
LONGEST_ANSWER = 64 << 20

Report = dict[str, Any]


def inquire(address: str, timeout: float) -> Report:
    with _core.connect_with(GREETING, address, timeout, LINK) as daemon:
        if daemon.workspace is None:
            raise ConnectionError(f"{address} is a program's own listener, not `skiff serve`")
        _core.limit_messages(daemon, LONGEST_ANSWER)
        report: Report = json.loads(daemon.recv(timeout + LISTING_TIMEOUT))
    return report


def _resident_bytes(pid: int) -> int | None:
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return None


def _describe(workspace: Workspace) -> Report:
    return {
        "worker": workspace.pid,
        "name": workspace.public_name,
        "resident": _resident_bytes(workspace.pid),
        "allocated": None,
        "clients": [
            {"address": each.address, "encrypted": each.encrypted, "seconds": each.seconds}
            for each in workspace.clients
        ],
    }


def _ask_for_memory(workspace: Workspace) -> socket.socket:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs, suppress(OSError):
        workspace.pass_socket(worker.REPORT, theirs)
    return ours


class Inquiries:
    def __init__(self, number: int, facts: Report, timeout: float) -> None:
        self.number, self._facts, self._timeout = number, facts, timeout
        self.devices: list[skiff.Device] | None = None
        self.room = _core.open_room(number, LINK | NO_FAVOURS)
        self.seats = threading.Semaphore(MOST_AT_ONCE)

    def answer_next(self, workspaces: Iterable[Workspace]) -> None:
        """For the client that has just taken a seat and entered the room."""
        asked = [(_describe(each), _ask_for_memory(each)) for each in workspaces]
        threading.Thread(target=self._answer, args=(asked,), daemon=True).start()

    def _answer(self, asked: list[tuple[Report, socket.socket]]) -> None:
        deadline = time.monotonic() + WORKERS_TIME
        for description, reply in asked:
            with reply, suppress(OSError, ValueError):
                reply.settimeout(max(deadline - time.monotonic(), 0))
                description["allocated"] = int(reply.recv(worker.LONGEST_MESSAGE))
        try:
            with suppress(OSError):
                if client := self.room.accept(self._timeout):
                    self._tell(client, [description for description, _ in asked])
        finally:
            self.seats.release()

    def _tell(self, client: _core.Endpoint, workspaces: list[Report]) -> None:
        self.devices = self.devices or list_devices()
        report = self._facts | {"devices": self.devices, "workspaces": workspaces}
        try:
            client.send(json.dumps(report).encode(), self._timeout)
        finally:
            client.close(self._timeout)
