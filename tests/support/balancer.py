"""A round-robin load balancer."""

import contextlib
import itertools
import socket
import threading

from support.network import address_of, dial


def _relay(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 18):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class Balancer:
    def __init__(self, addresses, host="127.0.0.1"):
        self._sockets, self._threads = [socket.create_server((host, 0))], []
        self.address = address_of(self._sockets[0])
        self._start(self._spread, addresses)

    def _start(self, function, *arguments):
        self._threads.append(threading.Thread(target=function, args=arguments, daemon=True))
        self._threads[-1].start()

    def _spread(self, addresses):
        with contextlib.suppress(OSError):
            for address in itertools.cycle(addresses):
                near, far = self._sockets[0].accept()[0], dial(address, timeout=None)
                self._sockets += near, far
                self._start(_relay, near, far)
                self._start(_relay, far, near)

    def end_newest(self):
        for each in self._sockets[-2:]:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        for each in self._sockets:
            each.close()
