"""A relay on loopback that records, alters and adds to what passes through it."""

import contextlib
import socket
import struct
import threading
from dataclasses import dataclass, field

from support.network import address_of, dial


@dataclass
class Flow:
    """One direction of one connection."""

    source: socket.socket
    sink: socket.socket
    seen: bytearray = field(default_factory=bytearray)
    flip_at: int = -1
    flowing: threading.Event = field(default_factory=threading.Event)

    def carry(self):
        with contextlib.suppress(OSError):
            while (data := bytearray(self.source.recv(1 << 16))) and self.flowing.wait():
                at = self.flip_at - len(self.seen)
                self.seen += data
                if 0 <= at < len(data):
                    data[at] ^= 1
                self.sink.sendall(data)
        with contextlib.suppress(OSError):
            self.sink.shutdown(socket.SHUT_WR)


class Wiretap:
    """`up[0]` is the link's flow to the listener, and the others are its stripes'."""

    def __init__(self, address):
        self._server, self._behind = socket.create_server(("127.0.0.1", 0)), address
        self.address = address_of(self._server)
        self.up, self.down, self._threads = [], [], []
        self._start(self._admit)

    def _start(self, function):
        self._threads.append(threading.Thread(target=function, daemon=True))
        self._threads[-1].start()

    def _admit(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self._server.accept()[0], dial(self._behind, timeout=None)
                for flows, flow in ((self.up, Flow(near, far)), (self.down, Flow(far, near))):
                    flow.sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                    flows.append(flow)
                    flow.flowing.set()
                    self._start(flow.carry)

    def inject(self, frames):
        """Speaks in the place of a client that is idle, and not encrypted."""
        self.up[0].flowing.clear()
        self.up[0].sink.sendall(struct.pack("<I", len(frames)) + frames)

    def close(self):
        sockets = [self._server, *(flow.source for flow in self.up + self.down)]
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        for flow in self.up + self.down:
            flow.flowing.set()
        for thread in self._threads:
            thread.join()
        for each in sockets:
            each.close()
