"""Any MPI, through mpi4py, with passive-target RMA.

The variant says whose memory the window is: "library" (Win.Allocate) or "array" (Win.Create).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI

from . import layouts
from .base import Side
from .buffers import Buffer, ordinary_array
from .ranks import Rank

WORLD = MPI.COMM_WORLD
INITIATOR, TARGET = 0, 1
COLUMN = (4 * layouts.COLUMN, 1, MPI.FLOAT.Create_vector(layouts.SIDE, 1, layouts.SIDE).Commit())


class Mpi(Side):
    def __init__(self, rank: int, variant: str) -> None:
        super().__init__(WORLD.rank, variant)
        self.pin()

    def register(self, size: int) -> Buffer:
        hints = MPI.Info.Create({"accumulate_ops": "same_op", "same_disp_unit": "true"})
        if self.variant == "library":
            hints["alloc_shared_noncontig"] = "true"  # Each rank's part starts on a page.
            self.window = MPI.Win.Allocate(size, 1, hints, WORLD)
            array = np.frombuffer(self.window.tomemory(), np.float32)
        else:
            array = ordinary_array(size)
            self.window = MPI.Win.Create(array, 1, hints, WORLD)
        hints.Free()
        self.window.Lock_all(MPI.MODE_NOCHECK)
        return array

    def deregister(self) -> None:
        self.window.Unlock_all()
        self.window.Free()

    def write(self, count: int) -> None:
        put, flush, local = self.window.Put, self.window.Flush, (self.local, MPI.FLOAT)
        for _ in range(count):
            put(local, TARGET)
            flush(TARGET)

    def read(self, count: int) -> None:
        get, flush, local = self.window.Get, self.window.Flush, (self.local, MPI.FLOAT)
        for _ in range(count):
            get(local, TARGET)
            flush(TARGET)

    def column_write(self, count: int) -> None:
        put, flush, local = self.window.Put, self.window.Flush, (self.local, MPI.FLOAT)
        for _ in range(count):
            put(local, TARGET, COLUMN)
            flush(TARGET)

    def column_read(self, count: int) -> None:
        get, flush, local = self.window.Get, self.window.Flush, (self.local, MPI.FLOAT)
        for _ in range(count):
            get(local, TARGET, COLUMN)
            flush(TARGET)

    def attach(self, key: None) -> None:
        if self.work == "streamed_write":
            pieces = enumerate(layouts.in_rows(self.local, self.work))
            self.stream = [(layouts.STREAMED * at, (piece, MPI.FLOAT)) for at, piece in pieces]

    def streamed_write(self, count: int) -> None:
        put, flush, stream = self.window.Put, self.window.Flush, self.stream
        for _ in range(count):
            for at, piece in stream:
                put(piece, TARGET, at)
            flush(TARGET)

    def sum(self, count: int) -> None:
        add, flush, local = self.window.Accumulate, self.window.Flush, (self.local, MPI.FLOAT)
        for _ in range(count):
            add(local, TARGET)
            flush(TARGET)

    def pingpong(self, count: int) -> None:
        send, recv = WORLD.Send, WORLD.Recv
        local, exposed = (self.local, MPI.FLOAT), (self.exposed, MPI.FLOAT)
        for _ in range(count):
            send(local, TARGET)
            recv(exposed, TARGET)

    def serve(self, work: str, count: int) -> None:
        if work == "pingpong":
            send, recv, exposed = WORLD.Send, WORLD.Recv, (self.exposed, MPI.FLOAT)
            for _ in range(count):
                recv(exposed, INITIATOR)
                send(exposed, INITIATOR)
        self.finish(work)

    def finish(self, work: str) -> None:
        # The target drives progress by spinning in this barrier. An allocated window is reached
        # with loads and stores, and there a spinning target could only get in the way.
        if self.variant != "library":
            WORLD.Barrier()


class MpiRank(Rank):
    def __init__(self, rank: int, variant: str) -> None:
        super().__init__(WORLD.rank, variant)
        self.pin()
        self.add_up = partial(WORLD.Allreduce, MPI.IN_PLACE)

    def allreduce(self, count: int) -> None:
        allreduce, in_place, local = WORLD.Allreduce, MPI.IN_PLACE, (self.local, MPI.FLOAT)
        for _ in range(count):
            allreduce(in_place, local)

    def edge_swapper(self, strip: Any) -> Callable[[], None]:
        ((other, (edge, halo)),) = strip.edges.items()
        return partial(WORLD.Sendrecv, (edge, MPI.DOUBLE), other, 0, (halo, MPI.DOUBLE), other)
