"""Serves published functions in a worker: a thread for each client, and one call at a time."""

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
from skiff import _internal
from skiff._core import Endpoint, Request, Window
from skiff.service import wire
from skiff.service.registry import Published

MAX_WAITING = 1024  # further calls stay in the connection
MAX_WAITING_BYTES = 128 << 20
MAX_UNSENT = 1024  # replies, after which calls wait for the client to take some
MAX_UNREAD = 4096  # replies with windows, after which calls are refused
MAX_ERROR = 8000
# Then we wait outside `recv`, which would disconnect a client that has stopped in a debugger.
RECEIVE_TIMEOUT = 0.1
# A call that we waited for this long was received as it arrived, and so gives the clock offset.
IDLE_THRESHOLD = 0.001
MAX_DRIFT = 0.001  # of one clock from another


class Server:
    """A worker's published functions, which all its sessions share."""

    def __init__(self, published: dict[str, Published]) -> None:
        self.names = sorted(published)
        self.published = published | {
            name: Published(name, function)
            for name, function in [("skiff.functions", self._list), ("skiff.devices", _devices)]
        }
        quota = next(int(each.value) for each in skiff.settings() if each.name == "memory_quota")
        self.quota = quota or math.inf
        self.call_lock = threading.Lock()
        self.started = math.inf
        self.ended = 0.0

    def _list(self) -> str:
        rows = [
            (each.name, [p.name for p in each.parameters], str(each), inspect.getdoc(each.function))
            for each in map(self.published.__getitem__, self.names)
        ]
        return json.dumps(rows)

    def running_time(self) -> float:
        """Returns for how many seconds the present call has run, or 0."""
        return max(monotonic() - self.started, 0)

    def start_session(self, endpoint: Endpoint) -> None:
        """Serves a new client on a thread of its own."""
        threading.Thread(target=Session(self, endpoint).serve, daemon=True).start()


def _devices() -> str:
    return json.dumps(skiff.devices())


class RefusalError(Exception):
    """Fails a call. Its arguments are an errno value and the texts for the caller."""


@dataclass(slots=True, eq=False)
class QueuedCall:
    """A call that has arrived. `start` is where its values begin in `message`."""

    id: int
    name: str
    flags: int
    count: int
    message: bytes
    start: int
    arrived: float
    deadline: float
    arguments: wire.Unpacked | RefusalError | None = None
    has_fetched: bool = False
    transfer: float = 0.0
    compute: float = 0.0


class Session:
    """One client's calls, which run in the order sent."""

    def __init__(self, server: Server, endpoint: Endpoint) -> None:
        self._server, self._endpoint = server, endpoint
        _internal.limit_messages(endpoint, wire.MAX_MESSAGE)
        self._waiting: deque[QueuedCall] = deque()
        self._waiting_bytes = 0
        self._windows: dict[int, list[Window]] = {}
        self._clock_offset = math.inf  # from the client's clock to ours, with the latency
        self._last_arrival = 0.0
        self._unsent: deque[Request[None]] = deque()
        self._next: QueuedCall | None = None  # dequeued, and not yet started or cancelled

    def serve(self) -> None:
        """Answers calls until the client leaves or breaks the protocol."""
        waiting = self._waiting
        with suppress(OSError, struct.error), self._endpoint:
            while True:
                if not waiting:
                    self._wait_for_message()
                if waiting and not waiting[-1].flags & wire.ALONE:
                    self._receive_waiting()
                if waiting:
                    self._serve_call(self._dequeue(waiting[0]))

    def _dequeue(self, call: QueuedCall) -> QueuedCall:
        self._waiting.remove(call)
        self._waiting_bytes -= len(call.message)
        return call

    def _wait_for_message(self) -> None:
        began = monotonic()
        try:
            message = self._endpoint.recv(RECEIVE_TIMEOUT)
        except TimeoutError:
            _internal.idle_until_message(self._endpoint)
            message = self._endpoint.recv()
        # Another client's function may have kept us from seeing it come.
        is_alone = self._server.started == math.inf and self._server.ended < began
        # A long message is slow to arrive, so the forget before it has set the offset.
        is_long = len(message) > wire.MAX_INLINE
        if is_alone and not is_long and monotonic() - began > IDLE_THRESHOLD:
            self._clock_offset = math.inf
        self._handle_message(message)
        if is_alone and is_long and self._waiting:
            call = self._waiting[0]
            call.transfer = monotonic() - max(began, call.arrived)

    def _receive_waiting(self) -> None:
        with suppress(TimeoutError):
            while len(self._waiting) < MAX_WAITING and self._waiting_bytes < MAX_WAITING_BYTES:
                self._handle_message(self._endpoint.recv(0))

    def _handle_message(self, message: bytes) -> None:
        kind, flags, count, length, call_id, sent, timeout, _ = wire.HEADER.unpack_from(message)
        now = monotonic()
        drift, self._last_arrival = MAX_DRIFT * (now - self._last_arrival), now
        self._clock_offset = min(self._clock_offset + drift, now - sent)
        if kind == wire.FORGET:
            wire.close_windows(self._windows.pop(call_id, []), 1)
            for call in [each for each in self._waiting if each.id == call_id]:
                self._dequeue(call)
            if self._next and self._next.id == call_id:
                self._next = None
            return
        start = wire.HEADER.size
        name = message[start : start + length].decode(errors="backslashreplace")
        start += length + 8 - length % 8
        arrived = sent + self._clock_offset
        if flags & wire.NEWEST:
            for call in [j for j in self._waiting if j.name == name and j.flags & wire.NEWEST]:
                self._dequeue(call)
                self._refuse(call, *_superseded(call).args)
        self._waiting_bytes += len(message)
        self._waiting.append(
            QueuedCall(call_id, name, flags, count, message, start, arrived, arrived + timeout)
        )

    def _start_fetching(self, call: QueuedCall) -> wire.Unpacked | RefusalError:
        if call.arguments is None:
            quota = self._server.quota
            try:
                call.arguments = wire.unpack(
                    self._endpoint, call.id, call.message, call.start, call.count, quota
                )
            except Exception as error:
                call.arguments = _fetch_failed(call, error)
        return call.arguments

    def _fetch(self, call: QueuedCall) -> list[Any]:
        began = monotonic()
        if began > call.deadline:
            raise _too_late(call)
        if isinstance(arguments := self._start_fetching(call), RefusalError):
            raise arguments
        values, fetches = arguments
        if fetches:
            call.has_fetched = True
            # A caller that gives up closes them before it changes them. An offer's are copies.
            large = [] if call.flags & wire.NEWEST else [fetch.window for fetch in fetches]
            try:
                # Asked now, this costs no round trip: the response follows the reads'.
                are_unchanged = _internal.are_open(self._endpoint, large)
                wire.complete(values, fetches)
            except OSError as error:
                raise _fetch_failed(call, error) from error
            if not are_unchanged:
                raise _cancelled(call)
        if self._waiting and not self._waiting[0].flags & wire.NEWEST:
            self._start_fetching(self._waiting[0])  # while this one computes
        call.transfer += monotonic() - began
        return values

    def _run(self, call: QueuedCall) -> tuple[int, int, bytes, dict[int, Any]]:
        """Gives the reply's flags, its count of values, and those, packed."""
        server = self._server
        if not (published := server.published.get(call.name)):
            raise RefusalError(errno.ENOENT, wire.no_such_function(call.name, server.names))
        if call.id in self._windows:
            raise RefusalError(errno.EPROTO, "the call has the id of an earlier one")
        if len(self._windows) >= MAX_UNREAD:
            raise RefusalError(
                errno.ENOMEM, f"{MAX_UNREAD} large results are waiting; take or cancel some"
            )
        try:
            positional, named = published.bind(self._fetch(call) if call.count else ())
        except TypeError as error:
            raise RefusalError(errno.EINVAL, str(error)) from error
        with server.call_lock:
            if call.has_fetched or monotonic() - call.arrived > IDLE_THRESHOLD:
                self._receive_waiting()
            if self._next is not call:
                raise _cancelled(call)
            if (began := monotonic()) > call.deadline:
                raise _too_late(call)
            server.started = began
            try:
                results = published.checked_results(published.function(*positional, **named))
                call.compute = monotonic() - began
                # Under the lock: a result may be the function's state, which the next call changes.
                body, large = wire.pack(results, self._inline_limit())
            except BaseException as error:
                call.compute = monotonic() - began
                raise _raised(call.name, error) from error
            finally:
                server.ended, server.started = monotonic(), math.inf
        call.transfer += monotonic() - began - call.compute
        return wire.TUPLE if published.gives_tuple else 0, len(results), body, large

    def _inline_limit(self) -> int:
        is_first = not self._unsent or self._unsent[-1].done()
        return wire.MAX_INLINE_FIRST if is_first else wire.MAX_INLINE

    def _serve_call(self, call: QueuedCall) -> None:
        self._next = call
        try:
            flags, count, body, large = self._run(call)
        except RefusalError as refusal:
            self._refuse(call, *refusal.args)
            return
        if large:
            self._windows[call.id] = wire.register_values(self._endpoint, call.id, large)
            flags |= wire.HAS_WINDOWS
        self._reply(call, flags, count, 0, body)

    def _refuse(self, call: QueuedCall, code: int, *texts: str) -> None:
        if isinstance(call.arguments, tuple):  # the reply says that they are no longer read
            for fetch in call.arguments[1]:
                with suppress(OSError):
                    fetch.read.wait()
        short = [each[:MAX_ERROR].encode(errors="replace").decode() for each in texts]
        self._reply(call, 0, len(short), code, wire.pack(short)[0])

    def _reply(self, call: QueuedCall, flags: int, count: int, code: int, body: bytes) -> None:
        queue = max(monotonic() - call.arrived - call.transfer - call.compute, 0)
        header = wire.HEADER.pack(
            wire.REPLY, flags, count, code, call.id, call.transfer, queue, call.compute
        )
        unsent = self._unsent
        unsent.append(self._endpoint.post_send(header + body))
        while unsent and (unsent[0].done() or len(unsent) > MAX_UNSENT):
            unsent.popleft().wait()


def _too_late(call: QueuedCall) -> RefusalError:
    return RefusalError(errno.ETIMEDOUT, f"the deadline of {call.name} passed before its turn")


def _cancelled(call: QueuedCall) -> RefusalError:
    return RefusalError(errno.ECANCELED, f"the call of {call.name} was cancelled")


def _superseded(call: QueuedCall) -> RefusalError:
    return RefusalError(errno.ECANCELED, f"a newer call of {call.name} took its place")


def _fetch_failed(call: QueuedCall, error: Exception) -> RefusalError:
    if call.flags & wire.NEWEST and isinstance(error, OSError | skiff.MissingWindowError):
        return _superseded(call)
    code = errno.ENOMEM if isinstance(error, MemoryError) else errno.EINVAL
    return RefusalError(code, f"the arguments could not be fetched: {error}")


def _raised(name: str, error: BaseException) -> RefusalError:
    frames = error.__traceback__ and error.__traceback__.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    summary = traceback.format_exception_only(error)[0].strip()
    return RefusalError(errno.EREMOTEIO, f"{name} raised {summary}", "".join(lines)[-MAX_ERROR:])
