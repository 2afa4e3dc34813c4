"""The daemon's event loop. Unlike asyncio, it can wait for a hang-up and ignore the data."""

import math
import select
import signal
import socket
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Protocol, TypeVar

Action = Callable[[], object]
T = TypeVar("T")


class File(Protocol):
    def fileno(self) -> int: ...


class Loop:
    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._watched: dict[int, Action] = {}
        self._signals: dict[int, Action] = {}
        self._raised: set[int] = set()
        self._alarms: dict[Action, float] = {}
        self._calls: deque[Action] = deque()
        self._stopped = False
        self._signal_reader, self._signal_writer = socket.socketpair()
        self._signal_writer.setblocking(False)
        # It only wakes us: other signals may fill it, and then a number in it would be lost.
        signal.set_wakeup_fd(self._signal_writer.fileno(), warn_on_full_buffer=False)
        self.watch(self._signal_reader, self._wake)

    def watch(self, file: File, action: Action, events: int = select.EPOLLIN) -> None:
        self._epoll.register(file, events)
        self._watched[file.fileno()] = action

    def unwatch(self, file: File) -> None:
        if self._watched.pop(file.fileno(), None):
            self._epoll.unregister(file)

    def on_signal(self, number: int, action: Action) -> None:
        self._signals[number] = action
        signal.signal(number, lambda number, frame: self._raised.add(number))

    def set_alarm(self, seconds: float, action: Action) -> None:
        self._alarms[action] = time.monotonic() + seconds

    def cancel_alarm(self, action: Action) -> None:
        self._alarms.pop(action, None)

    def call(self, function: Callable[[], T]) -> T:
        """For another thread: runs the function in the loop, and waits for its result."""
        result: Future[T] = Future()
        self._calls.append(lambda: result.set_result(function()))
        with suppress(BlockingIOError):
            self._signal_writer.send(b"\0")
        return result.result()

    def stop(self) -> None:
        self._stopped = True

    def run(self) -> None:
        while not self._stopped:
            due = min(self._alarms.values(), default=math.inf)
            timeout = None if due == math.inf else max(due - time.monotonic(), 0)
            # One at a time, since an action may close the descriptor of a later event.
            for descriptor, _ in self._epoll.poll(timeout, 1):
                self._watched[descriptor]()
            for action in [each for each, at in self._alarms.items() if at <= time.monotonic()]:
                self.cancel_alarm(action)
                action()

    def _wake(self) -> None:
        self._signal_reader.recv(4096)
        while self._raised:
            self._signals[self._raised.pop()]()
        while self._calls:
            self._calls.popleft()()
