"""A rank of a skiff.Group."""

import socket
from collections.abc import Callable
from typing import Any

import skiff

from .ranks import Rank


class SkiffRank(Rank):
    allocate = staticmethod(skiff.zeros)

    def listen(self) -> str:
        with socket.create_server(("127.0.0.1", 0)) as holder:
            self.address = f"127.0.0.1:{holder.getsockname()[1]}"
        return self.address

    def connect(self, address: str) -> None:
        self.group = skiff.Group(
            int(self.is_target), 2, address if self.is_target else self.address
        )
        self.add_up = self.group.allreduce

    def close(self) -> None:
        self.group.close()

    def allreduce(self, count: int) -> None:
        allreduce, local = self.group.allreduce, self.local
        for _ in range(count):
            allreduce(local)

    def edge_swapper(self, strip: Any) -> Callable[[], None]:
        swap_edges: Callable[[], None] = self.example.edge_swapper(self.group, strip)
        return swap_edges
