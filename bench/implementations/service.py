"""A client of a daemon's service."""

from contextlib import ExitStack
from pathlib import Path

import skiff
from skiff.daemon import local_daemon

from .base import Side


class Caller(Side):
    def connect(self, address: str) -> None:
        self.stack = ExitStack()
        daemon = self.stack.enter_context(local_daemon(Path(__file__).with_name("served.py")))
        self.service = self.stack.enter_context(skiff.connect_service(daemon))

    def close(self) -> None:
        self.stack.close()

    def path(self) -> str:
        return self.service.endpoint.transport

    def fill(self, work: str, seed: int) -> None:
        self.before = self.service.calls()

    def check(self, work: str, seed: int, count: int) -> None:
        assert self.service.calls() == self.before + count + 1

    def call(self, count: int) -> None:
        nothing = self.service.nothing
        for _ in range(count):
            nothing()
