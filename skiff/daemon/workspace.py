"""The daemon's side of one worker process, and of the clients that it serves."""

import json
import logging
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import partial
from pathlib import Path

from skiff import _internal
from skiff.daemon import worker
from skiff.daemon.loop import Loop

log = logging.getLogger("skiff.daemon")

START_TIMEOUT = 20.0
IMPORT_TIMEOUT = 120.0  # for a worker with services
REPORT_TIMEOUT = 1.0


class Cause(StrEnum):
    """Why a worker has ended."""

    CLIENTS_LEFT = auto()
    SHUTDOWN = auto()
    KERNEL_TIMEOUT = auto()
    KILLED = auto()  # by SIGTERM, or by SIGKILL as when memory runs out
    CRASHED = auto()
    FAILED_TO_START = auto()


_LOG_LEVELS = {
    Cause.CLIENTS_LEFT: logging.INFO,
    Cause.SHUTDOWN: logging.INFO,
    Cause.FAILED_TO_START: logging.ERROR,
}


@dataclass(eq=False)
class Client:
    # The worker has the same socket. By ours we see the client leave, however stuck the worker is.
    socket: socket.socket
    address: str
    forwarder: bool
    counted: bool  # against the client quota
    encrypted: bool
    since: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since


def _describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was ended by {names.get(-status, f'signal {-status}')} ({signal.strsignal(-status)})"


class Workspace:
    """One worker. It gets a name with its first client, and unless kept ends with its last."""

    def __init__(
        self,
        loop: Loop,
        listener_id: int,
        key: int,
        kernel_timeout: float,
        scif_library: str,
        services: Sequence[str],
        on_ready: Callable[[], None],
    ) -> None:
        self.ready = False
        self.name: str | None = None
        self.public_name = ""  # a private workspace's real name would let anyone join it
        self.end_reason: str | None = None
        self.cause: Cause | None = None
        self.kept = False
        self.counts_traffic = False  # so it is asked for a report as each client leaves
        self.clients: list[Client] = []
        # From the worker's latest report.
        self.allocated = 0
        self.counters: dict[str, int] = {}
        self._reports_due: deque[Future[int]] = deque()
        self._loop, self._kernel_timeout, self._on_ready = loop, kernel_timeout, on_ready
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel.setblocking(False)
        arguments = map(
            str, (theirs.fileno(), listener_id, key, kernel_timeout, scif_library, *services)
        )
        try:
            # Its own session holds its compilers too, and gets no signal from the terminal.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", worker.__name__, *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), key],
                start_new_session=True,
            )
        except OSError:
            self._channel.close()
            raise
        finally:
            theirs.close()
        self.pid = self._process.pid
        self.label = f"worker {self.pid}"
        loop.watch(self._channel, self._read_channel)
        self._start_timeout = IMPORT_TIMEOUT if services else START_TIMEOUT
        loop.set_alarm(self._start_timeout, self._on_start_timeout)

    @property
    def resident(self) -> int | None:
        with suppress(OSError):
            pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
            return pages * os.sysconf("SC_PAGE_SIZE")
        return None

    def add_client(self, client: Client) -> None:
        # First, so that the log names the worker of every client whose connect has returned.
        log.info("%s joined %s", client.address, self.label)
        try:
            self.pass_socket(worker.CLIENT, client.socket)
        except OSError as error:
            log.warning("%s: cannot reach %s: %s", client.address, self.label, error.strerror)
            client.socket.close()
        else:
            self.clients.append(client)
            self._loop.watch(client.socket, partial(self._remove_client, client), select.EPOLLRDHUP)
        self._end_if_unused()

    def pass_socket(self, message: bytes, passed: socket.socket) -> None:
        socket.send_fds(self._channel, [message], [passed.fileno()])

    def ask_for_report(self) -> Future[int]:
        """Gives the bytes allocated, if the worker ever answers."""
        # Requests to a stuck worker must not fill its channel.
        return self._reports_due[-1] if self._reports_due else self._request_report()

    def _request_report(self) -> Future[int]:
        report: Future[int] = Future()
        with suppress(OSError):
            self._channel.send(worker.REPORT)
            self._reports_due.append(report)
        return report

    def end(self, end_reason: str, cause: Cause) -> None:
        """Tells the clients why, and kills the process. `reap` finishes."""
        self._announce_end(end_reason, cause)
        self._kill()

    def _announce_end(self, end_reason: str, cause: Cause) -> None:
        if self.end_reason is not None:
            return
        self.end_reason, self.cause = end_reason, cause
        log.log(_LOG_LEVELS.get(cause, logging.WARNING), "%s ended: %s", self.label, end_reason)
        if self.kept and cause != Cause.SHUTDOWN:
            log.warning(
                "the windows of workspace %r are lost; its next client finds none", self.name
            )
        self._loop.cancel_alarm(self._on_start_timeout)
        for client in self.clients:
            self._loop.unwatch(client.socket)
            _internal.send_disconnect_reason(client.socket.fileno(), end_reason)

    def _kill(self) -> None:
        self._loop.cancel_alarm(self._kill)
        self._loop.unwatch(self._channel)
        # Until it is reaped, its id cannot have passed to another process.
        os.killpg(self.pid, signal.SIGKILL)

    def reap(self) -> None:
        """Waits for the process to end, and leaves nothing of it."""
        found = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        assert found
        if not self.ready and self.end_reason is None:
            self._read_channel()
        status = found.si_status if found.si_code == os.CLD_EXITED else -found.si_status
        cause = Cause.KILLED if -status in (signal.SIGKILL, signal.SIGTERM) else Cause.CRASHED
        reason = f"the worker {_describe_status(status)}"
        self.end(reason, cause if self.ready else Cause.FAILED_TO_START)
        self._process.wait()
        self._channel.close()
        for client in self.clients:
            client.socket.close()

    def _read_channel(self) -> None:
        message = b""
        with suppress(OSError):
            message = self._channel.recv(worker.MAX_MESSAGE)
        if not message:
            self._loop.unwatch(self._channel)
        elif message == worker.READY:
            self.ready = True
            self._loop.cancel_alarm(self._on_start_timeout)
            self._on_ready()
        elif message.startswith(worker.REPORT) and self._reports_due:
            self.allocated, self.counters = json.loads(message.removeprefix(worker.REPORT))
            self._reports_due.popleft().set_result(self.allocated)
        elif message == worker.OVERDUE:
            limit = f"{self._kernel_timeout:g} s"
            self.end(f"a kernel ran longer than --kernel-timeout, {limit}", Cause.KERNEL_TIMEOUT)
        else:
            self.end(os.fsdecode(message), Cause.FAILED_TO_START)

    def _on_start_timeout(self) -> None:
        reason = f"the worker was not ready after {self._start_timeout:g} s"
        self.end(reason, Cause.FAILED_TO_START)

    def _remove_client(self, client: Client) -> None:
        self._loop.unwatch(client.socket)
        client.socket.close()
        self.clients.remove(client)
        log.info("%s left %s", client.address, self.label)
        self._end_if_unused()
        if self.counts_traffic and self.end_reason is None:
            self.ask_for_report()  # a crash loses what has not been reported

    def _end_if_unused(self) -> None:
        # Two nodes that forward to each other must not keep each other alive.
        if self.kept or not all(client.forwarder for client in self.clients):
            return
        self._announce_end("the workspace's last client has left", Cause.CLIENTS_LEFT)
        if self.counts_traffic:
            self._loop.set_alarm(REPORT_TIMEOUT, self._kill)
            self._request_report().add_done_callback(lambda _: self._kill())
        else:
            self._kill()
