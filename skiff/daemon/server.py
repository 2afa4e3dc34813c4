"""Decides which worker each client gets. It runs none of their code, and opens no device."""

import itertools
import os
import resource
import secrets
import signal
import socket
from collections import Counter
from collections.abc import Collection, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple, Self

import skiff
from skiff import _internal
from skiff.daemon.loop import Loop
from skiff.daemon.status import StatusServer
from skiff.daemon.workspace import Cause, Client, Workspace, log

PRIVATE = "private"
PRIVATE_PREFIX = "private-"
SHUTTING_DOWN = "the daemon is shutting down"
MAX_NAME = 95  # bytes, as in skiff_door.h


class Limits(NamedTuple):
    """The options of `skiff serve` that the daemon enforces itself."""

    max_clients: int = 64
    kernel_timeout: float = 60.0  # or math.inf


class Refusal(StrEnum):
    """Why a client that has the key was refused."""

    MAX_CLIENTS = auto()
    BAD_WORKSPACE = auto()
    NO_GATEWAY = auto()
    NO_WORKER = auto()
    BUSY = auto()
    SHUTDOWN = auto()


@dataclass
class Totals:
    """Counts since the daemon started."""

    clients: int = 0
    refusals: Counter[Refusal] = field(default_factory=Counter)
    # Of the workers that have been reaped.
    ends: Counter[Cause | None] = field(default_factory=Counter)
    counters: Counter[str] = field(default_factory=Counter)


class ConnectionRequest(NamedTuple):
    """A client that has shown the key, and waits to be accepted or refused."""

    id: int
    address: str
    workspace: str
    forwarder: bool
    scif_client: bool
    inquirer: bool
    encrypted: bool
    listener_id: int  # not 0 for a further socket of a client that has a worker
    token: bytes

    @property
    def joins_open_workspace(self) -> bool:
        """Whether it joins the workspace of another client, and so is outside the quota."""
        return self.forwarder or self.workspace.startswith(PRIVATE_PREFIX)

    @property
    def label(self) -> str:
        return f"{self.address} (forwarding)" if self.forwarder else self.address


def check_kept_name(name: str) -> None:
    """Raises ValueError unless a client could open a workspace of that name."""
    if not name or not name.isprintable() or name != name.strip():
        raise ValueError("a name must be printable text in UTF-8, with no space at either end")
    if len(name.encode()) > MAX_NAME:
        raise ValueError(f"a name may have {MAX_NAME} bytes, not {len(name.encode())}")
    if name == PRIVATE or name.startswith(PRIVATE_PREFIX):
        raise ValueError("a private workspace ends with its client; choose another name")


def _next_ended_child() -> int | None:
    with suppress(ChildProcessError):
        if found := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            return found.si_pid
    return None


def _allow_every_descriptor() -> None:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def _copy_in_memory(key_file: str) -> int:
    """Workers must have the dispatcher's key, even after the key file has been replaced."""
    copy = os.memfd_create("skiff-key")
    os.fchmod(copy, 0o400)
    os.write(copy, Path(key_file).read_bytes())
    return copy


def _new_listener_id(taken: Container[int]) -> int:
    # Random, so that a stranger's socket is not passed on to a worker.
    drawn = (secrets.randbits(32) for _ in itertools.count())
    return next(each for each in drawn if each and each not in taken)


class Daemon:
    """The daemon. It takes over the process's signals and children. Serve with `loop.run()`."""

    def __init__(
        self,
        address: str,
        limits: Limits,
        scif_library: str = "",
        services: Sequence[str] = (),
        kept: Collection[str] = (),
    ) -> None:
        self.limits, self._scif_library, self._services = limits, scif_library, services
        self._kept = kept
        self.totals = Totals()
        self.counts_traffic = False  # whether a worker reports before it is ended
        settings = {each.name: each.value for each in skiff.settings()}
        # The file may change, and the dispatcher must know which clients a worker encrypts for.
        os.environ["SKIFF_ENCRYPT"] = settings["encrypt"]
        self._workspaces: dict[int, Workspace] = {}
        self._waiting: list[ConnectionRequest] = []  # for a worker to start
        self._event_fd = os.fdopen(os.eventfd(0), "rb", buffering=0)
        self._dispatcher = _internal.open_dispatcher(address, self._event_fd.fileno())
        self.address = self._dispatcher.address
        self._key = _copy_in_memory(settings["key_file"])
        self.memory_quota = int(settings["memory_quota"])
        facts = {
            "version": skiff.__version__,
            "max_clients": limits.max_clients,
            "memory_quota": self.memory_quota,
            "kept_workspaces": sorted(set(kept)),
        }
        self.status_server = StatusServer(
            _new_listener_id(()), facts, float(settings["peer_timeout"])
        )
        _allow_every_descriptor()
        self.loop = Loop()
        self.loop.watch(self._event_fd, self._on_request)
        self.loop.on_signal(signal.SIGCHLD, self._reap)
        self.loop.on_signal(signal.SIGTERM, self.loop.stop)
        self.loop.on_signal(signal.SIGINT, self.loop.stop)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            self.loop.on_signal(signal.SIGHUP, self.loop.stop)
        self._start_workers(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._take_requests()
        for request in self._waiting:
            self._refuse(request, Refusal.SHUTDOWN, SHUTTING_DOWN)
        for workspace in self._workspaces.values():
            workspace.end(SHUTTING_DOWN, Cause.SHUTDOWN)
        for workspace in self._workspaces.values():
            workspace.reap()
        self._dispatcher.close()  # last, since clients come to ask why they were disconnected
        log.info("stopped")

    @property
    def failed_handshakes(self) -> int:
        return self._dispatcher.stats()["turned_away"]

    def traffic(self) -> Counter[str]:
        """The sums of all workers' counters, as far as they have reported them."""
        return sum(
            (Counter(each.counters) for each in self._workspaces.values()), self.totals.counters
        )

    def running(self) -> list[Workspace]:
        """The workspaces that have not ended, spare ones included."""
        return [each for each in self._workspaces.values() if each.end_reason is None]

    def _spares(self) -> list[Workspace]:
        return [each for each in self.running() if each.name is None]

    def _start_workers(self, wanted: int) -> None:
        while len(self._spares()) < wanted:
            listener_id = _new_listener_id({*self._workspaces, self.status_server.listener_id})
            try:
                self._workspaces[listener_id] = Workspace(
                    self.loop,
                    listener_id,
                    self._key,
                    self.limits.kernel_timeout,
                    self._scif_library,
                    self._services,
                    self._assign_waiting,
                )
            except OSError as error:
                log.error("cannot start a worker: %s", error)
                while self._waiting and not self._spares():
                    self._refuse_no_worker(str(error))
                return

    def _refuse_no_worker(self, cause: str | None) -> None:
        self._refuse(self._waiting.pop(0), Refusal.NO_WORKER, f"it cannot start a worker: {cause}")

    def _reap(self) -> None:
        while pid := _next_ended_child():
            listener_id = {each.pid: at for at, each in self._workspaces.items()}.get(pid)
            if listener_id is None:
                # A container's first process inherits orphans, such as an ended worker's compiler.
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)
                continue
            workspace = self._workspaces.pop(listener_id)
            workspace.reap()
            self.totals.ends[workspace.cause] += 1
            self.totals.counters.update(workspace.counters)
            if self._waiting and not workspace.ready:
                self._refuse_no_worker(workspace.end_reason)
        self._assign_waiting()

    def _on_request(self) -> None:
        os.eventfd_read(self._event_fd.fileno())
        self._take_requests()
        self._assign_waiting()

    def _take_requests(self) -> None:
        while fields := self._dispatcher.next_request():
            request = ConnectionRequest(*fields)
            if request.listener_id:
                self._forward_socket(request)
            elif request.inquirer:
                self._accept_status_request(request)
            else:
                self._waiting.append(request)

    def _forward_socket(self, request: ConnectionRequest) -> None:
        # If this fails the socket closes, and its link's handshake fails.
        with suppress(OSError):
            if (descriptor := self._dispatcher.accept(request.id, "")) is not None:
                with socket.socket(fileno=descriptor) as further:
                    if workspace := self._workspaces.get(request.listener_id):
                        workspace.pass_socket(request.token, further)
                    elif request.listener_id == self.status_server.listener_id:
                        self.status_server.listener.add_socket(further.detach(), request.token)

    def _accept_status_request(self, request: ConnectionRequest) -> None:
        if not self.status_server.slots.acquire(blocking=False):
            self._refuse(request, Refusal.BUSY, "it is answering too many inquiries; try again")
            return
        with suppress(OSError, RuntimeError):  # out of descriptors or threads
            if (descriptor := self._dispatcher.accept(request.id, "inquiry")) is not None:
                self.status_server.listener.add_socket(descriptor, None)
                self.status_server.respond_to_next(each for each in self.running() if each.name)
                return
        self.status_server.slots.release()

    def _assign_waiting(self) -> None:
        # Only a new client starts workers, so that one that cannot start is not retried forever.
        if self._waiting:
            self._waiting = [request for request in self._waiting if not self._assign(request)]
            self._start_workers(min(len(self._waiting), _internal.core_count()) or 1)

    def _assign(self, request: ConnectionRequest) -> bool:
        """False if the client must wait for a worker."""
        workspace = next((each for each in self.running() if each.name == request.workspace), None)
        if refusal := self._check_request(request, workspace):
            self._refuse(request, *refusal)
        elif workspace := workspace or next((each for each in self._spares() if each.ready), None):
            self._accept(request, workspace)
        else:
            return False
        return True

    def _check_request(
        self, request: ConnectionRequest, workspace: Workspace | None
    ) -> tuple[Refusal, str] | None:
        if not request.workspace.isprintable():
            return Refusal.BAD_WORKSPACE, "the workspace setting must be printable text, in UTF-8"
        if request.scif_client and not self._scif_library:
            return Refusal.NO_GATEWAY, "it is no SCIF gateway; start it with --scif-library PATH"
        if request.joins_open_workspace:
            if workspace:
                return None
            return Refusal.BAD_WORKSPACE, (
                "that workspace has ended with its last client, or never existed (only the daemon"
                f" gives out names that start with '{PRIVATE_PREFIX}')"
            )
        connected = sum(client.counted for each in self.running() for client in each.clients)
        if connected < self.limits.max_clients:
            return None
        return Refusal.MAX_CLIENTS, (
            f"its quota of clients, {self.limits.max_clients}, is used up; try again when one has"
            " left, or raise --max-clients"
        )

    def _refuse(self, request: ConnectionRequest, kind: Refusal, reason: str) -> None:
        self.totals.refusals[kind] += 1
        log.warning("%s refused: %s", request.label, reason)
        self._dispatcher.refuse(request.id, reason)

    def _accept(self, request: ConnectionRequest, workspace: Workspace) -> None:
        private = request.workspace == PRIVATE
        name = PRIVATE_PREFIX + secrets.token_hex(16) if private else request.workspace
        try:
            descriptor = self._dispatcher.accept(request.id, name)
        except OSError as error:
            self.totals.refusals[Refusal.BUSY] += 1
            log.error("%s refused: %s", request.label, error.strerror)
            return
        if descriptor is None:
            return
        if workspace.name is None:
            workspace.name, workspace.public_name = name, PRIVATE if private else name
            workspace.label += " (private)" if private else f" (workspace {name!r})"
            workspace.kept, workspace.counts_traffic = name in self._kept, self.counts_traffic
        self.totals.clients += 1
        connection = socket.socket(fileno=descriptor)
        counted = not request.joins_open_workspace
        workspace.add_client(
            Client(connection, request.label, request.forwarder, counted, request.encrypted)
        )
