"""How a daemon tells `skiff info` of its devices, clients and memory.

The daemon answers by itself, so it does so when it is full, and when its workers are stuck.
"""

import json
import threading
from collections.abc import Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

import skiff
from skiff import _core
from skiff.daemon.child import LISTING_TIMEOUT, list_devices
from skiff.daemon.workspace import REPORT_TIMEOUT, Workspace

GREETING = b"skiff inquirer 1"
# Whatever else either side has chosen: it needs no library, and the answer names clients.
# shm is for a unix: address.
LINK: dict[str, Any] = {"transport": "tcp,shm", "tcp_streams": 1, "encrypt": True}
NO_FAVOURS: dict[str, Any] = {
    "allow_kernels": False,
    "allow_allocation": False,
    "peer_memory": "1MiB",
}
MOST_AT_ONCE = 16
LONGEST_ANSWER = 64 << 20

Report = dict[str, Any]


def inquire(address: str, timeout: float) -> Report:
    with _core.connect_with(GREETING, address, timeout, LINK) as daemon:
        if daemon.workspace is None:
            raise ConnectionError(f"{address} is a program's own listener, not `skiff serve`")
        _core.limit_messages(daemon, LONGEST_ANSWER)
        report: Report = json.loads(daemon.recv(timeout + LISTING_TIMEOUT))
    return report


def _describe(workspace: Workspace) -> Report:
    return {
        "worker": workspace.pid,
        "name": workspace.public_name,
        "kept": workspace.kept,
        "resident": workspace.resident,
        "allocated": None,
        "clients": [
            {"address": each.address, "encrypted": each.encrypted, "seconds": each.seconds}
            for each in workspace.clients
        ],
    }


class Inquiries:
    def __init__(self, number: int, facts: Report, timeout: float) -> None:
        self.number, self._facts, self._timeout = number, facts, timeout
        self.devices: list[skiff.Device] | None = None
        self.room = _core.open_room(number, LINK | NO_FAVOURS)
        self.seats = threading.Semaphore(MOST_AT_ONCE)

    def answer_next(self, workspaces: Iterable[Workspace]) -> None:
        """For the client that has just taken a seat and entered the room."""
        asked = [(_describe(each), each.ask_for_report()) for each in workspaces]
        threading.Thread(target=self._answer, args=(asked,), daemon=True).start()

    def _answer(self, asked: list[tuple[Report, Future[int]]]) -> None:
        wait([reply for _, reply in asked], REPORT_TIMEOUT)
        for description, reply in asked:
            if reply.done():
                description["allocated"] = reply.result()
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
