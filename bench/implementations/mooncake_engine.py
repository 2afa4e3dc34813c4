"""Mooncake's transfer engine on tcp. Its own threads do the work at both ends."""

import os

from mooncake.engine import TransferEngine

from .base import Side
from .c_loops import span


class Mooncake(Side):
    def listen(self) -> str:
        self.engine = TransferEngine()
        assert self.engine.initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", "") == 0
        return f"127.0.0.1:{self.engine.get_rpc_port()}"

    def connect(self, address: str) -> None:
        self.target = address

    def prepare(self, size: int, both_ways: bool) -> int:
        super().prepare(size, both_ways)
        self.start, length = span(self.exposed if self.is_target else self.local)
        assert self.engine.register_memory(self.start, length) == 0
        return self.start

    def attach(self, key: int) -> None:
        self.ours, self.theirs, self.length = self.pieces(key)

    def deregister(self) -> None:
        self.engine.unregister_memory(self.start)

    def write(self, count: int) -> None:
        self._repeat("transfer_sync_write", count, self.ours[0], self.theirs[0], self.length)

    def read(self, count: int) -> None:
        self._repeat("transfer_sync_read", count, self.ours[0], self.theirs[0], self.length)

    def scattered_write(self, count: int) -> None:
        lengths = [self.length] * len(self.ours)
        self._repeat("batch_transfer_sync_write", count, self.ours, self.theirs, lengths)

    def scattered_read(self, count: int) -> None:
        lengths = [self.length] * len(self.ours)
        self._repeat("batch_transfer_sync_read", count, self.ours, self.theirs, lengths)

    def _repeat(self, method: str, count: int, ours: object, theirs: object, size: object) -> None:
        transfer, target = getattr(self.engine, method), self.target
        for _ in range(count):
            if transfer(target, ours, theirs, size):
                raise OSError(f"{method} failed")

    def close(self) -> None:
        os._exit(0)  # An orderly exit waits for its threads' timers.
