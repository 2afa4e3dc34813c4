"""Programs on libscif, whose loops are in C."""

import os

import numpy as np

import skiff

from .buffers import Buffer, ordinary_array, whole_pages
from .c_loops import CLoops, rewind_counter, span
from .daemons import Daemon

EXPOSED, LOCAL, IDLE = 0, 1 << 40, 2 << 40  # the windows' offsets
BY_MESSAGE = ("send", "message")


class Scif(CLoops):
    """Transfers with SCIF_RMA_SYNC between registered arrays, and blocking messages."""

    library_name = "scif_loops"

    def listen(self) -> str:
        return str(self.call("listen_anywhere")) if self.is_target else ""

    def connect(self, address: str) -> None:
        self.windows: dict[int, Buffer] = {}
        if self.is_target:
            self.call("accept_peer")
        else:
            self.call("connect_to", int(address))

    def fill(self, work: str, seed: int) -> None:
        super().fill(work, seed)
        if work not in BY_MESSAGE:
            self.open_window(EXPOSED, self.exposed)
            self.open_window(LOCAL, self.local)

    def open_window(self, offset: int, buffer: Buffer) -> None:
        if buffer.size and offset not in self.windows:
            self.call("open_window", buffer.ctypes.data, whole_pages(buffer.nbytes), offset)
            self.windows[offset] = buffer

    def deregister(self) -> None:
        while self.windows:
            offset, buffer = self.windows.popitem()
            self.call("close_window", whole_pages(buffer.nbytes), offset)

    def loop(self, work: str, count: int) -> int:
        if work == "pingpong":
            counter, inbox = self.local.ctypes.data, self.exposed.ctypes.data
            return self.call("ping_loop", LOCAL, counter, inbox, count)
        if work in BY_MESSAGE:
            return self.call("request_loop", *span(self.local), *span(self._response(work)), count)
        return self.call(f"{work}_loop", LOCAL, self.local.nbytes, count)

    def serve(self, work: str, count: int) -> None:
        if work == "pingpong":
            self.call("pong_loop", self.exposed.ctypes.data, count)
        elif work in BY_MESSAGE:
            self.call("response_loop", *span(self.exposed), *span(self._response(work)), count)

    def check(self, work: str, seed: int, count: int) -> None:
        if work == "pingpong":
            rewind_counter(self.exposed, count + 1)
        super().check(work, seed, count)

    def _response(self, work: str) -> Buffer:
        return self.token if work == "send" else self.exposed


class Changing(Scif):
    """Every byte differs from one write to the next, since a gateway may skip those that do not."""

    def loop(self, work: str, count: int) -> int:
        if work == "write":
            return self.call("changing_write_loop", LOCAL, *span(self.local), count)
        return super().loop(work, count)

    def check(self, work: str, seed: int, count: int) -> None:
        if work == "write" and (count + 1) % 2:
            words = self.exposed.view(np.uint64)
            np.invert(words, out=words)
        super().check(work, seed, count)


class Forwarded(Changing):
    """The initiator is a gateway's client. The target is the card, and starts that gateway.

    The variant is the size of a window that the client holds, and leaves alone, during messages.
    """

    def listen(self) -> str:
        if self.is_initiator:
            return ""
        os.environ["SKIFF_TRANSPORT"] = "shm,tcp"  # to the card, and to the client
        self.daemon = Daemon(f"--scif-library={skiff.get_library_dir()}/libscif.so.0")
        return f"{self.daemon.address} {super().listen()}"

    def connect(self, address: str) -> None:
        if self.is_initiator:
            os.environ["SKIFF_SCIF_GATEWAY"], address = address.split()
            self.idle_window = ordinary_array(int(self.variant))
            self.idle_window.fill(1)
        super().connect(address)

    def close(self) -> None:
        if self.is_target:
            self.daemon.close()

    def fill(self, work: str, seed: int) -> None:
        super().fill(work, seed)
        if self.is_initiator and work == "message":
            self.open_window(IDLE, self.idle_window)

    def check(self, work: str, seed: int, count: int) -> None:
        super().check(work, seed, count)
        if self.is_initiator:
            self.deregister()  # or the windows' timer would take time from other runs
