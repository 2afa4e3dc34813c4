"""A daemon's status for `skiff info`: its devices, clients and memory.

No worker is needed for it, so a daemon responds when it is full, or its workers are stuck.
"""

import json
import threading
from collections.abc import Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

import skiff
from skiff import _internal
from skiff.daemon.child import LISTING_TIMEOUT, list_devices
from skiff.daemon.workspace import REPORT_TIMEOUT, Workspace

PRIVATE_DATA = b"skiff inquirer 1"
# These override both sides' settings. tcp needs no library, shm is for a unix: address, and the
# report is encrypted because it names clients.
SETTINGS: dict[str, Any] = {"transport": "tcp,shm", "tcp_streams": 1, "encrypt": True}
NO_PERMISSIONS: dict[str, Any] = {
    "allow_kernels": False,
    "allow_allocation": False,
    "peer_memory": "1MiB",
}
MAX_REQUESTS = 16
MAX_REPORT = 64 << 20

Report = dict[str, Any]


def fetch_status(address: str, timeout: float) -> Report:
    """Returns the status of the daemon at that address."""
    with _internal.connect_with(PRIVATE_DATA, address, timeout, SETTINGS) as daemon:
        if daemon.workspace is None:
            raise ConnectionError(f"{address} is a program's own listener, not `skiff serve`")
        _internal.limit_messages(daemon, MAX_REPORT)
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


class StatusServer:
    """The listener in the daemon that serves status requests."""

    def __init__(self, listener_id: int, facts: Report, timeout: float) -> None:
        self.listener_id, self._facts, self._timeout = listener_id, facts, timeout
        self.devices: list[skiff.Device] | None = None
        self.listener = _internal.open_worker_listener(listener_id, SETTINGS | NO_PERMISSIONS)
        self.slots = threading.Semaphore(MAX_REQUESTS)

    def respond_to_next(self, workspaces: Iterable[Workspace]) -> None:
        """Responds, on a new thread, to the client that has just been given one of the `slots`."""
        asked = [(_describe(each), each.ask_for_report()) for each in workspaces]
        threading.Thread(target=self._respond, args=(asked,), daemon=True).start()

    def _respond(self, asked: list[tuple[Report, Future[int]]]) -> None:
        wait([reply for _, reply in asked], REPORT_TIMEOUT)
        for description, reply in asked:
            if reply.done():
                description["allocated"] = reply.result()
        try:
            with suppress(OSError):
                if client := self.listener.accept(self._timeout):
                    self._send_report(client, [description for description, _ in asked])
        finally:
            self.slots.release()

    def _send_report(self, client: skiff.Endpoint, workspaces: list[Report]) -> None:
        self.devices = self.devices or list_devices()
        report = self._facts | {"devices": self.devices, "workspaces": workspaces}
        try:
            client.send(json.dumps(report).encode(), self._timeout)
        finally:
            client.close(self._timeout)
