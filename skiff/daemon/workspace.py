"""The daemon's side of one worker process, and of the clients that it serves."""

import logging
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from skiff import _core
from skiff.daemon import worker
from skiff.daemon.loop import Loop

log = logging.getLogger("skiff.daemon")

START_TIMEOUT = 20.0
IMPORT_TIMEOUT = 120.0  # for a worker with services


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
    """It starts, is ready, gets a name with its first client, and ends with its last."""

    def __init__(
        self,
        loop: Loop,
        room: int,
        kernel_timeout: float,
        scif_library: str,
        services: Sequence[str],
        on_ready: Callable[[], None],
    ) -> None:
        self.ready = False
        self.name: str | None = None
        self.public_name = ""  # a private workspace's name is all that it takes to enter
        self.fate: str | None = None  # why it has ended
        self.clients: list[Client] = []
        self._loop, self._kernel_timeout, self._on_ready = loop, kernel_timeout, on_ready
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel.setblocking(False)
        arguments = map(str, (theirs.fileno(), room, kernel_timeout, scif_library, *services))
        try:
            # Its own session holds its compilers too, and hears nothing from the terminal.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", worker.__name__, *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        except OSError:
            self._channel.close()
            raise
        finally:
            theirs.close()
        self.pid = self._process.pid
        self.label = f"worker {self.pid}"
        loop.watch(self._channel, self._hear)
        self._patience = IMPORT_TIMEOUT if services else START_TIMEOUT
        loop.set_alarm(self._patience, self._give_up)

    def seat(self, client: Client) -> None:
        # First, so that the log names the worker of every client whose connect has returned.
        log.info("%s joined %s", client.address, self.label)
        try:
            self.pass_socket(worker.CLIENT, client.socket)
        except OSError as error:
            log.warning("%s: cannot reach %s: %s", client.address, self.label, error.strerror)
            client.socket.close()
        else:
            self.clients.append(client)
            self._loop.watch(client.socket, partial(self._unseat, client), select.EPOLLRDHUP)
        self._end_if_deserted()

    def pass_socket(self, message: bytes, passed: socket.socket) -> None:
        socket.send_fds(self._channel, [message], [passed.fileno()])

    def end(self, fate: str, level: int = logging.INFO) -> None:
        """Tells the clients why, and kills the process. `reap` finishes."""
        if self.fate is not None:
            return
        self.fate = fate
        log.log(level, "%s ended: %s", self.label, fate)
        self._loop.cancel_alarm(self._give_up)
        self._loop.unwatch(self._channel)
        for client in self.clients:
            self._loop.unwatch(client.socket)
            if not client.encrypted:
                _core.dismiss(client.socket.fileno(), fate)
        # Until it is reaped, its id cannot have passed to another process.
        os.killpg(self.pid, signal.SIGKILL)

    def reap(self, wait: bool = False) -> bool:
        """Whether the process has gone. If so, nothing of it is left."""
        flags = os.WEXITED | os.WNOWAIT | (0 if wait else os.WNOHANG)
        if not (found := os.waitid(os.P_PID, self.pid, flags)):
            return False
        if not self.ready and self.fate is None:
            self._hear()
        status = found.si_status if found.si_code == os.CLD_EXITED else -found.si_status
        self.end(f"the worker {_describe_status(status)}", logging.WARNING)
        self._process.wait()
        self._channel.close()
        for client in self.clients:
            client.socket.close()
        return True

    def _hear(self) -> None:
        message = b""
        with suppress(OSError):
            message = self._channel.recv(worker.LONGEST_MESSAGE)
        if not message:
            self._loop.unwatch(self._channel)
        elif message == worker.READY:
            self.ready = True
            self._loop.cancel_alarm(self._give_up)
            self._on_ready()
        elif message == worker.OVERDUE:
            limit = f"{self._kernel_timeout:g} s"
            self.end(f"a kernel ran longer than --kernel-timeout, {limit}", logging.WARNING)
        else:
            self.end(os.fsdecode(message), logging.ERROR)

    def _give_up(self) -> None:
        self.end(f"the worker was not ready after {self._patience:g} s", logging.ERROR)

    def _unseat(self, client: Client) -> None:
        self._loop.unwatch(client.socket)
        client.socket.close()
        self.clients.remove(client)
        log.info("%s left %s", client.address, self.label)
        self._end_if_deserted()

    def _end_if_deserted(self) -> None:
        # Two nodes that forward to each other must not keep each other alive.
        if all(client.forwarder for client in self.clients):
            self.end("the workspace's last client has left")
