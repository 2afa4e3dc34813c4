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
from skiff import _core
from skiff.daemon.inquiries import Inquiries
from skiff.daemon.loop import Loop
from skiff.daemon.workspace import Cause, Client, Workspace, log

PRIVATE = "private"
PRIVATE_PREFIX = "private-"
SHUTTING_DOWN = "the daemon is shutting down"
LONGEST_NAME = 95  # bytes, as in skiff_door.h


class Limits(NamedTuple):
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
    """Since the daemon started."""

    clients: int = 0
    refusals: Counter[Refusal] = field(default_factory=Counter)
    # Of the workers that have been reaped.
    ends: Counter[Cause | None] = field(default_factory=Counter)
    counters: Counter[str] = field(default_factory=Counter)


class Knock(NamedTuple):
    id: int
    address: str
    workspace: str
    forwarder: bool
    scif_client: bool
    inquirer: bool
    encrypted: bool
    room: int  # not 0 for a further socket of a client that has a worker
    token: bytes

    @property
    def is_guest(self) -> bool:
        """It comes to a workspace that another client has opened and is counted for."""
        return self.forwarder or self.workspace.startswith(PRIVATE_PREFIX)

    @property
    def who(self) -> str:
        return f"{self.address} (forwarding)" if self.forwarder else self.address


def check_kept_name(name: str) -> None:
    """Raises ValueError unless a client could open a workspace of that name."""
    if not name or not name.isprintable() or name != name.strip():
        raise ValueError("a name must be printable text in UTF-8, with no space at either end")
    if len(name.encode()) > LONGEST_NAME:
        raise ValueError(f"a name may have {LONGEST_NAME} bytes, not {len(name.encode())}")
    if name == PRIVATE or name.startswith(PRIVATE_PREFIX):
        raise ValueError("a private workspace ends with its client; choose another name")


def _next_ended_child() -> int | None:
    with suppress(ChildProcessError):
        if found := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            return found.si_pid
    return None


def _allow_every_descriptor() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _copy_in_memory(key_file: str) -> int:
    """Workers must have the door's key, even once the file has changed, as a secret's does."""
    copy = os.memfd_create("skiff-key")
    os.fchmod(copy, 0o400)
    os.write(copy, Path(key_file).read_bytes())
    return copy


def _draw_room(taken: Container[int]) -> int:
    # Random, so that a stranger's socket is not passed on to a worker.
    drawn = (secrets.randbits(32) for _ in itertools.count())
    return next(each for each in drawn if each and each not in taken)


class Daemon:
    """Takes over the process's signals and children. Serve with `loop.run()`."""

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
        # The file may change, and the door must know which clients a worker encrypts for.
        os.environ["SKIFF_ENCRYPT"] = settings["encrypt"]
        self._rooms: dict[int, Workspace] = {}
        self._waiting: list[Knock] = []  # for a worker to start
        self._bell = os.fdopen(os.eventfd(0), "rb", buffering=0)
        self._door = _core.open_door(address, self._bell.fileno())
        self.address = self._door.address
        self._key = _copy_in_memory(settings["key_file"])
        self.memory_quota = int(settings["memory_quota"])
        facts = {
            "version": skiff.__version__,
            "max_clients": limits.max_clients,
            "memory_quota": self.memory_quota,
            "kept_workspaces": sorted(set(kept)),
        }
        self.inquiries = Inquiries(_draw_room(()), facts, float(settings["peer_timeout"]))
        _allow_every_descriptor()
        self.loop = Loop()
        self.loop.watch(self._bell, self._answer_bell)
        self.loop.on_signal(signal.SIGCHLD, self._reap)
        self.loop.on_signal(signal.SIGTERM, self.loop.stop)
        self.loop.on_signal(signal.SIGINT, self.loop.stop)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            self.loop.on_signal(signal.SIGHUP, self.loop.stop)
        self._start_workers(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._take_knocks()
        for knock in self._waiting:
            self._refuse(knock, Refusal.SHUTDOWN, SHUTTING_DOWN)
        for workspace in self._rooms.values():
            workspace.end(SHUTTING_DOWN, Cause.SHUTDOWN)
        for workspace in self._rooms.values():
            workspace.reap()
        self._door.close()  # last, since clients come to ask why they were dismissed
        log.info("stopped")

    @property
    def failed_handshakes(self) -> int:
        return self._door.stats()["turned_away"]

    def traffic(self) -> Counter[str]:
        """The sums of all workers' counters, as far as they have reported them."""
        return sum((Counter(each.counters) for each in self._rooms.values()), self.totals.counters)

    def living(self) -> list[Workspace]:
        return [each for each in self._rooms.values() if each.fate is None]

    def _spares(self) -> list[Workspace]:
        return [each for each in self.living() if each.name is None]

    def _start_workers(self, wanted: int) -> None:
        while len(self._spares()) < wanted:
            room = _draw_room({*self._rooms, self.inquiries.number})
            try:
                self._rooms[room] = Workspace(
                    self.loop,
                    room,
                    self._key,
                    self.limits.kernel_timeout,
                    self._scif_library,
                    self._services,
                    self._place_waiting,
                )
            except OSError as error:
                log.error("cannot start a worker: %s", error)
                while self._waiting and not self._spares():
                    self._refuse_for_want_of_a_worker(str(error))
                return

    def _refuse_for_want_of_a_worker(self, cause: str | None) -> None:
        self._refuse(self._waiting.pop(0), Refusal.NO_WORKER, f"it cannot start a worker: {cause}")

    def _reap(self) -> None:
        while pid := _next_ended_child():
            room = next((room for room, each in self._rooms.items() if each.pid == pid), None)
            if room is None:
                # A container's first process inherits orphans, such as an ended worker's compiler.
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)
                continue
            workspace = self._rooms.pop(room)
            workspace.reap()
            self.totals.ends[workspace.cause] += 1
            self.totals.counters.update(workspace.counters)
            if self._waiting and not workspace.ready:
                self._refuse_for_want_of_a_worker(workspace.fate)
        self._place_waiting()

    def _answer_bell(self) -> None:
        os.eventfd_read(self._bell.fileno())
        self._take_knocks()
        self._place_waiting()

    def _take_knocks(self) -> None:
        for knock in itertools.starmap(Knock, iter(self._door.next_knock, None)):
            if knock.room:
                self._pass_on(knock)
            elif knock.inquirer:
                self._hear_inquiry(knock)
            else:
                self._waiting.append(knock)

    def _pass_on(self, knock: Knock) -> None:
        # If this fails the socket closes, and its link's handshake fails.
        with suppress(OSError):
            if (descriptor := self._door.admit(knock.id, "")) is not None:
                with socket.socket(fileno=descriptor) as further:
                    if workspace := self._rooms.get(knock.room):
                        workspace.pass_socket(knock.token, further)
                    elif knock.room == self.inquiries.number:
                        self.inquiries.room.enter(further.detach(), knock.token)

    def _hear_inquiry(self, knock: Knock) -> None:
        if not self.inquiries.seats.acquire(blocking=False):
            self._refuse(knock, Refusal.BUSY, "it is answering too many inquiries; try again")
            return
        with suppress(OSError, RuntimeError):  # out of descriptors or threads
            if (descriptor := self._door.admit(knock.id, "inquiry")) is not None:
                self.inquiries.room.enter(descriptor, None)
                self.inquiries.answer_next(each for each in self.living() if each.name)
                return
        self.inquiries.seats.release()

    def _place_waiting(self) -> None:
        # Only a client's coming starts workers, so that one that cannot start is not tried forever.
        if self._waiting:
            self._waiting = [knock for knock in self._waiting if not self._place(knock)]
            self._start_workers(min(len(self._waiting), _core.core_count()) or 1)

    def _place(self, knock: Knock) -> bool:
        """False if the client must wait for a worker."""
        workspace = next((each for each in self.living() if each.name == knock.workspace), None)
        if objection := self._objection(knock, workspace):
            self._refuse(knock, *objection)
        elif workspace := workspace or next((each for each in self._spares() if each.ready), None):
            self._admit(knock, workspace)
        else:
            return False
        return True

    def _objection(self, knock: Knock, workspace: Workspace | None) -> tuple[Refusal, str] | None:
        if not knock.workspace.isprintable():
            return Refusal.BAD_WORKSPACE, "the workspace setting must be printable text, in UTF-8"
        if knock.scif_client and not self._scif_library:
            return Refusal.NO_GATEWAY, "it is no SCIF gateway; start it with --scif-library PATH"
        if knock.is_guest:
            if workspace:
                return None
            return Refusal.BAD_WORKSPACE, (
                "that workspace has ended with its last client, or never existed (only the daemon"
                f" gives out names that start with '{PRIVATE_PREFIX}')"
            )
        seated = sum(client.counted for each in self.living() for client in each.clients)
        if seated < self.limits.max_clients:
            return None
        return Refusal.MAX_CLIENTS, (
            f"its quota of clients, {self.limits.max_clients}, is used up; try again when one has"
            " left, or raise --max-clients"
        )

    def _refuse(self, knock: Knock, kind: Refusal, reason: str) -> None:
        self.totals.refusals[kind] += 1
        log.warning("%s refused: %s", knock.who, reason)
        self._door.refuse(knock.id, reason)

    def _admit(self, knock: Knock, workspace: Workspace) -> None:
        private = knock.workspace == PRIVATE
        name = PRIVATE_PREFIX + secrets.token_hex(16) if private else knock.workspace
        try:
            descriptor = self._door.admit(knock.id, name)
        except OSError as error:
            self.totals.refusals[Refusal.BUSY] += 1
            log.error("%s refused: %s", knock.who, error.strerror)
            return
        if descriptor is None:
            return
        if workspace.name is None:
            workspace.name, workspace.public_name = name, PRIVATE if private else name
            workspace.label += " (private)" if private else f" (workspace {name!r})"
            workspace.kept, workspace.counts_traffic = name in self._kept, self.counts_traffic
        self.totals.clients += 1
        connection = socket.socket(fileno=descriptor)
        counted = not knock.is_guest
        workspace.seat(Client(connection, knock.who, knock.forwarder, counted, knock.encrypted))
