"""A worker's side: a thread for each client, and one call at a time for them all."""

import errno
import inspect
import json
import math
import struct
import threading
import traceback
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

import skiff
from skiff import _core
from skiff._core import Endpoint, Request, Window
from skiff.service import wire
from skiff.service.published import Published

MOST_WAITING = 1024  # further calls stay in the connection
MOST_WAITING_BYTES = 128 << 20
MOST_UNSENT = 1024  # replies, after which calls wait for the client to take some
MOST_UNTAKEN = 4096  # replies with windows, after which calls are refused
LONGEST_ERROR = 8000
# After this the wait is not the engine's, which would give up a client that is in a debugger.
LISTENING_TIME = 0.1
# A call that was waited for this long was taken as it came, and so shows the clocks' difference.
IDLE_TIME = 0.001
MOST_DRIFT = 0.001  # of one clock from another


class Host:
    def __init__(self, published: dict[str, Published]) -> None:
        self.names = sorted(published)
        self.published = published | {
            name: Published(name, function)
            for name, function in [("skiff.functions", self._list), ("skiff.devices", _devices)]
        }
        quota = next(int(each.value) for each in skiff.settings() if each.name == "memory_quota")
        self.quota = quota or math.inf
        self.turn = threading.Lock()
        self.started = math.inf
        self.ended = 0.0

    def _list(self) -> str:
        return json.dumps(
            [
                (name, [p.name for p in each.parameters], str(each), inspect.getdoc(each.function))
                for name in self.names
                for each in [self.published[name]]
            ]
        )

    def longest_call(self) -> float:
        return max(monotonic() - self.started, 0)

    def admit(self, endpoint: Endpoint) -> None:
        threading.Thread(target=Session(self, endpoint).serve, daemon=True).start()


def _devices() -> str:
    return json.dumps(skiff.devices())


class RefusalError(Exception):
    """Its arguments are an errno value and the texts for the caller."""


@dataclass(slots=True, eq=False)
class Job:
    id: int
    name: str
    flags: int
    count: int
    message: bytes
    start: int
    arrived: float
    deadline: float
    arguments: tuple[list[Any], list[wire.Fetch]] | RefusalError | None = None
    has_fetched: bool = False
    transfer: float = 0.0
    compute: float = 0.0


class Session:
    def __init__(self, host: Host, endpoint: Endpoint) -> None:
        self._host, self._endpoint = host, endpoint
        _core.limit_messages(endpoint, wire.LONGEST_MESSAGE)
        self._waiting: deque[Job] = deque()
        self._waiting_bytes = 0
        self._lent: dict[int, list[Window]] = {}
        self._clock_offset = math.inf  # from the client's clock to ours, with the way here
        self._last_arrival = 0.0
        self._unsent: deque[Request[None]] = deque()
        self._next: Job | None = None  # taken up, and not yet started or withdrawn

    def serve(self) -> None:
        waiting = self._waiting
        with suppress(OSError, struct.error), self._endpoint:
            while True:
                if not waiting:
                    self._await_message()
                if waiting and not waiting[-1].flags & wire.ALONE:
                    self._take_what_has_come()
                if waiting:
                    self._answer(self._unqueue(waiting[0]))

    def _unqueue(self, job: Job) -> Job:
        self._waiting.remove(job)
        self._waiting_bytes -= len(job.message)
        return job

    def _await_message(self) -> None:
        began = monotonic()
        try:
            message = self._endpoint.recv(LISTENING_TIME)
        except TimeoutError:
            _core.idle_until_message(self._endpoint)
            message = self._endpoint.recv()
        # Another client's function may have kept us from seeing it come.
        is_alone = self._host.started == math.inf and self._host.ended < began
        # A long one may have been a while on its way, so a forget has just told the time.
        is_long = len(message) > wire.MOST_INLINE
        if is_alone and not is_long and monotonic() - began > IDLE_TIME:
            self._clock_offset = math.inf
        self._take(message)
        if is_alone and is_long and self._waiting:
            job = self._waiting[0]
            job.transfer = monotonic() - max(began, job.arrived)

    def _take_what_has_come(self) -> None:
        with suppress(TimeoutError):
            while len(self._waiting) < MOST_WAITING and self._waiting_bytes < MOST_WAITING_BYTES:
                self._take(self._endpoint.recv(0))

    def _take(self, message: bytes) -> None:
        kind, flags, count, length, call_id, sent, timeout, _ = wire.HEADER.unpack_from(message)
        now = monotonic()
        drift, self._last_arrival = MOST_DRIFT * (now - self._last_arrival), now
        self._clock_offset = min(self._clock_offset + drift, now - sent)
        if kind == wire.FORGET:
            wire.take_back(self._lent.pop(call_id, []), 1)
            for job in [each for each in self._waiting if each.id == call_id]:
                self._unqueue(job)
            if self._next and self._next.id == call_id:
                self._next = None
            return
        start = wire.HEADER.size
        name = message[start : start + length].decode(errors="backslashreplace")
        start += length + 8 - length % 8
        arrived = sent + self._clock_offset
        if flags & wire.NEWEST:
            for job in [j for j in self._waiting if j.name == name and j.flags & wire.NEWEST]:
                self._unqueue(job)
                self._refuse(job, *_superseded(job).args)
        self._waiting_bytes += len(message)
        self._waiting.append(
            Job(call_id, name, flags, count, message, start, arrived, arrived + timeout)
        )

    def _start_fetching(self, job: Job) -> tuple[list[Any], list[wire.Fetch]] | RefusalError:
        if job.arguments is None:
            try:
                job.arguments = wire.unpack(
                    self._endpoint, job.id, job.message, job.start, job.count, self._host.quota
                )
            except Exception as error:
                job.arguments = _unfetched(job, error)
        return job.arguments

    def _fetch(self, job: Job) -> list[Any]:
        began = monotonic()
        if began > job.deadline:
            raise _too_late(job)
        if isinstance(arguments := self._start_fetching(job), RefusalError):
            raise arguments
        values, fetches = arguments
        if fetches:
            job.has_fetched = True
            # A caller that gives up closes them before it changes them. An offer's are copies.
            lent = [] if job.flags & wire.NEWEST else [fetch.window for fetch in fetches]
            try:
                # Asked at once, this is answered right after the reads.
                are_unchanged = _core.are_open(self._endpoint, lent)
                wire.complete(values, fetches)
            except OSError as error:
                raise _unfetched(job, error) from error
            if not are_unchanged:
                raise _cancelled(job)
        if self._waiting and not self._waiting[0].flags & wire.NEWEST:
            self._start_fetching(self._waiting[0])  # while this one computes
        job.transfer += monotonic() - began
        return values

    def _run(self, job: Job) -> tuple[int, int, bytes, dict[int, Any]]:
        """Gives the reply's flags, its count of values, and those, packed."""
        host = self._host
        if not (published := host.published.get(job.name)):
            raise RefusalError(errno.ENOENT, wire.no_such_function(job.name, host.names))
        if job.id in self._lent:
            raise RefusalError(errno.EPROTO, "the call has the id of an earlier one")
        if len(self._lent) >= MOST_UNTAKEN:
            raise RefusalError(
                errno.ENOMEM, f"{MOST_UNTAKEN} large results are waiting; take or cancel some"
            )
        try:
            positional, named = published.bind(self._fetch(job) if job.count else ())
        except TypeError as error:
            raise RefusalError(errno.EINVAL, str(error)) from error
        with host.turn:
            if job.has_fetched or monotonic() - job.arrived > IDLE_TIME:
                self._take_what_has_come()
            if self._next is not job:
                raise _cancelled(job)
            if (began := monotonic()) > job.deadline:
                raise _too_late(job)
            host.started = began
            try:
                results = published.checked_results(published.function(*positional, **named))
                job.compute = monotonic() - began
                # Copies, since it may be the function's state, which the next call changes.
                body, lent = wire.pack(results, copies=True, room=self._room_in_reply())
            except BaseException as error:
                job.compute = monotonic() - began
                raise _raised(job.name, error) from error
            finally:
                host.ended, host.started = monotonic(), math.inf
        job.transfer += monotonic() - began - job.compute
        return wire.TUPLE if published.gives_tuple else 0, len(results), body, lent

    def _room_in_reply(self) -> int:
        is_first = not self._unsent or self._unsent[-1].done()
        return wire.MOST_INLINE_FIRST if is_first else wire.MOST_INLINE

    def _answer(self, job: Job) -> None:
        self._next = job
        try:
            flags, count, body, lent = self._run(job)
        except RefusalError as refusal:
            self._refuse(job, *refusal.args)
            return
        if lent:
            self._lent[job.id] = wire.lend(self._endpoint, job.id, lent)
            flags |= wire.HAS_WINDOWS
        self._reply(job, flags, count, 0, body)

    def _refuse(self, job: Job, code: int, *texts: str) -> None:
        if isinstance(job.arguments, tuple):  # the reply says that they are no longer read
            for fetch in job.arguments[1]:
                with suppress(OSError):
                    fetch.read.wait()
        short = [each[:LONGEST_ERROR].encode(errors="replace").decode() for each in texts]
        self._reply(job, 0, len(short), code, wire.pack(short, copies=True)[0])

    def _reply(self, job: Job, flags: int, count: int, code: int, body: bytes) -> None:
        queue = max(monotonic() - job.arrived - job.transfer - job.compute, 0)
        header = wire.HEADER.pack(
            wire.REPLY, flags, count, code, job.id, job.transfer, queue, job.compute
        )
        unsent = self._unsent
        unsent.append(self._endpoint.post_send(header + body))
        while unsent and (unsent[0].done() or len(unsent) > MOST_UNSENT):
            unsent.popleft().wait()


def _too_late(job: Job) -> RefusalError:
    return RefusalError(errno.ETIMEDOUT, f"the deadline of {job.name} passed before its turn")


def _cancelled(job: Job) -> RefusalError:
    return RefusalError(errno.ECANCELED, f"the call of {job.name} was cancelled")


def _superseded(job: Job) -> RefusalError:
    return RefusalError(errno.ECANCELED, f"a newer call of {job.name} took its place")


def _unfetched(job: Job, error: Exception) -> RefusalError:
    if job.flags & wire.NEWEST and isinstance(error, OSError | skiff.MissingWindowError):
        return _superseded(job)
    code = errno.ENOMEM if isinstance(error, MemoryError) else errno.EINVAL
    return RefusalError(code, f"the arguments could not be fetched: {error}")


def _raised(name: str, error: BaseException) -> RefusalError:
    below_us = error.__traceback__ and error.__traceback__.tb_next
    lines = traceback.format_exception(type(error), error, below_us)
    summary = traceback.format_exception_only(error)[0].strip()
    return RefusalError(
        errno.EREMOTEIO, f"{name} raised {summary}", "".join(lines)[-LONGEST_ERROR:]
    )
