"""Calls under way, and the connection that carries them.

No thread stands by for replies: whoever waits takes them, for the other callers too.
"""

import atexit
import errno
import itertools
import math
import os
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple

from skiff._core import Endpoint, Window
from skiff._errors import ServiceError, SupersededError
from skiff.service import wire

# A task may take the reply that a thread is about to wait for.
LOOK_AGAIN_TIME = 0.1
# For the daemon to let go of an argument that its owner cannot resize until then.
RELEASE_TIME = 1.0

_ERRORS: dict[int, type[Exception]] = {
    errno.EINVAL: TypeError,
    errno.ENOENT: AttributeError,
    errno.ENOMEM: MemoryError,
    errno.ETIMEDOUT: TimeoutError,
    errno.ECANCELED: SupersededError,
}


class Times(NamedTuple):
    """In seconds."""

    transfer: float
    queue: float
    compute: float


def deadline_after(timeout: float | None) -> float:
    if timeout is None:
        return math.inf
    if not timeout >= 0:
        raise ValueError(f"timeout must be 0 or more seconds, or None to wait on; got {timeout}")
    return monotonic() + timeout


def time_left(deadline: float) -> float:
    return max(deadline - monotonic(), 0)


class Call:
    """A posted call. Wait for it, or await it."""

    # Set only when they differ, since a short call's time is mostly Python's.
    _windows: list[Window] | None = None
    _wakers: tuple[Callable[[], object], ...] = ()
    _release_time = 0.0
    _is_posted = False  # by Function.post, so that nobody may be waiting for it
    _answered = False
    _error: Exception | None = None
    _values: list[Any]
    _fetches: list[wire.Fetch] | None = None
    _is_tuple = False
    _their_times: list[float] | None = None
    times: Times | None = None  # once it is done, if the daemon has answered

    def __init__(
        self, line: "Line", call_id: int, name: str, posted: float, deadline: float
    ) -> None:
        self._line, self._id, self._name = line, call_id, name
        self._posted, self._deadline = posted, deadline

    def __repr__(self) -> str:
        return f"<skiff.Call of {self._name}>"

    def done(self) -> bool:
        """Whether it has ended, well or badly. From then on its arguments are yours again."""
        return self._settle(0)

    def wait(self, timeout: float | None = None) -> Any:
        """Returns the result, or raises the failure. After this timeout the call goes on."""
        return self._outcome(self._settle(deadline_after(timeout)))

    async def wait_async(self, timeout: float | None = None) -> Any:
        limit, began = deadline_after(timeout), monotonic()
        await self._line.await_reply_async(self, min(limit, self._deadline))
        for fetch in tuple(self._fetches or ()):
            with suppress(OSError):
                await fetch.read.wait_async(time_left(min(limit, self._deadline)))
        return self._outcome(self._settle(0, began))

    def __await__(self) -> Generator[Any, None, Any]:
        return self.wait_async().__await__()

    def cancel(self) -> None:
        """Gives it up, unless it has been answered. One that has started still runs to its end."""
        self._give_up(SupersededError(f"the call of {self._name} was cancelled"))

    def _judge_reply(self, spent: float) -> None:
        """The time for which it has lain here unasked for does not count."""
        if (left := self._deadline - self._posted - spent) < 0:
            raise self._missed()
        self._deadline = monotonic() + left

    def _missed(self) -> TimeoutError:
        return TimeoutError(f"{self._name} missed its deadline")

    def _give_up(self, error: Exception) -> None:
        if self._line.open.pop(self._id, None):
            self._line.forget(self._id)
            self._end(error)

    def _end(self, error: Exception | None) -> None:
        if self._windows:
            wire.take_back(self._windows, self._release_time if self._their_times else 0)
        self._error, self._answered = error, True
        for wake in self._wakers:
            wake()

    def _settle(self, limit: float, began: float | None = None) -> bool:
        began = began or monotonic()
        self._line.await_reply(self, min(limit, self._deadline))
        if not (self._answered and self._await_results(min(limit, self._deadline))):
            if monotonic() < self._deadline:
                return False
            error = self._missed()
            self._give_up(error)
            self._error = self._error or error
        elif self.times is None and (theirs := self._their_times):
            # A reply that lies here before anyone asks for it is no longer in transfer.
            on_its_way = max(monotonic() - max(self._posted + sum(theirs), began), 0)
            self.times = Times(theirs[0] + on_its_way, *theirs[1:])
        return True

    def _await_results(self, limit: float) -> bool:
        try:
            if self._fetches and not self._error:
                wire.complete(self._values, self._fetches, limit)
        except TimeoutError:
            return False
        except OSError as error:
            self._error = error
        return True

    def _outcome(self, is_done: bool) -> Any:
        if not is_done:
            raise TimeoutError(f"timed out waiting for {self._name}, which goes on")
        if self._error:
            raise self._error
        return tuple(self._values) if self._is_tuple else self._values[0]


class Line:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.open: dict[int, Call] = {}
        self._ids = itertools.count(1)
        self._reader = threading.Lock()
        self._changed = threading.Condition(threading.Lock())
        self._followers = 0  # threads that wait for the reader
        self._listeners: dict[object, tuple[Any, set[Any]]] = {}  # each loop's task and futures

    def post(self, name: str, values: Sequence[object], flags: int, timeout: float | None) -> Call:
        now = monotonic()
        deadline = math.inf if timeout is None else deadline_after(timeout)
        call = Call(self, next(self._ids), name, now, deadline)
        is_offer = flags == wire.NEWEST
        room = wire.MOST_INLINE if is_offer or self.open else wire.MOST_INLINE_FIRST
        body, lent = wire.pack(values, is_offer, room) if values else (b"", None)
        text = name.encode()
        header = wire.HEADER.pack(
            wire.CALL, flags, len(values), len(text), call._id, now, deadline - now, 0
        )
        self.open[call._id] = call
        try:
            if lent:
                call._windows = wire.lend(self.endpoint, call._id, lent)
                if not is_offer and any(wire.may_move(values[at]) for at in lent):
                    call._release_time = RELEASE_TIME
            message = header + wire.padded(text) + body
            if len(message) > wire.MOST_INLINE:
                self.forget(0)  # from which the daemon can tell how long the call takes to come
            self.endpoint.post_send(message)
        except BaseException as error:
            call._give_up(OSError(error))
            raise
        return call

    def call(self, name: str, values: Sequence[object], timeout: float | None) -> Any:
        call = self.post(name, values, 0 if self.open else wire.ALONE, timeout)
        try:
            self.await_reply(call, call._deadline)
            return call._outcome(True) if call._answered and not call._fetches else call.wait()
        except BaseException:
            call.cancel()
            raise

    def keep(self, call: Call) -> Call:
        """It runs even if the program drops it, and then closes the service or exits."""
        call._is_posted = True
        _posting_lines.add(self)
        return call

    def finish(self, limit: float) -> bool:
        """Waits for the posted calls. False if some go on."""
        posted = [call for call in self.open.copy().values() if call._is_posted]
        if not all(call._settle(limit) for call in posted):
            return False
        self._stop_keeping()
        return True

    def _stop_keeping(self) -> None:
        _posting_lines.discard(self)
        if any(call._is_posted for call in self.open.copy().values()):  # by another thread
            _posting_lines.add(self)

    def forget(self, call_id: int) -> None:
        with suppress(OSError):
            self.endpoint.post_send(
                wire.HEADER.pack(wire.FORGET, 0, 0, 0, call_id, monotonic(), 0, 0)
            )

    def _take(self, message: bytes) -> None:
        _, flags, count, code, call_id, *times = wire.HEADER.unpack_from(message)
        if call := self.open.pop(call_id, None):
            call._their_times, call._is_tuple = times, flags & wire.TUPLE
            try:
                if call._deadline < math.inf and not code:
                    call._judge_reply(sum(times))
                call._values, call._fetches = wire.unpack(
                    self.endpoint, call_id, message, wire.HEADER.size, count
                )
                call._end(_error_for(code, *call._values) if code else None)
            except Exception as failure:
                call._end(failure)
            except BaseException:
                call._end(ConnectionAbortedError("taking its reply was interrupted"))
                raise
            if call._is_posted and not self.open:
                self._stop_keeping()
        if flags & wire.HAS_WINDOWS:
            self.forget(call_id)  # which takes effect after the reads

    def lose(self, error: OSError) -> None:
        _posting_lines.discard(self)
        with suppress(KeyError):
            while True:
                self.open.popitem()[1]._end(type(error)(*error.args))

    def await_reply(self, call: Call, limit: float) -> None:
        while not call._answered:
            left = LOOK_AGAIN_TIME if limit == math.inf else min(time_left(limit), LOOK_AGAIN_TIME)
            if not self._reader.acquire(False):
                self._follow(call, left)
                if not left:
                    return
                continue
            try:
                if not call._answered:
                    self._take(self.endpoint.recv(left))
            except TimeoutError:
                if not left:
                    return
            except OSError as error:
                self.lose(error)
            finally:
                self._reader.release()
                if self._followers:
                    with self._changed:
                        self._changed.notify_all()

    def _follow(self, call: Call, timeout: float) -> None:
        with self._changed:
            self._followers += 1
            try:
                if self._reader.locked() and not call._answered:
                    self._changed.wait(timeout)
            finally:
                self._followers -= 1

    async def _listen(self) -> None:
        try:
            while True:
                self._take(await self.endpoint.recv_async())
        except OSError as error:
            self.lose(error)

    async def await_reply_async(self, call: Call, limit: float) -> None:
        import asyncio  # here, to keep `import skiff` cheap

        if call._answered:
            return
        loop = asyncio.get_running_loop()
        answered = asyncio.Event()
        if loop not in self._listeners:
            self._listeners[loop] = loop.create_task(self._listen()), set()
        task, waiters = self._listeners[loop]
        waiters.add(answered)
        call._wakers += (wake := lambda: loop.call_soon_threadsafe(answered.set),)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None if limit == math.inf else time_left(limit)):
                    if not call._answered:
                        await answered.wait()
        finally:
            call._wakers = tuple(each for each in call._wakers if each is not wake)
            waiters.remove(answered)
            if not waiters:
                del self._listeners[loop]
                task.cancel()


_posting_lines: set[Line] = set()


def finish_posted_calls(limit: float) -> None:
    for line in _posting_lines.copy():
        line.finish(limit)


atexit.register(finish_posted_calls, math.inf)  # exit.pxi does it in a child of multiprocessing
os.register_at_fork(after_in_child=_posting_lines.clear)


def _error_for(code: int, text: str, trace: str = "") -> Exception:
    error = _ERRORS.get(code, ServiceError)(text)
    if trace:
        error.add_note(f"At the daemon:\n{trace.rstrip()}")
    return error
