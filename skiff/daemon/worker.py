"""A worker process: the engine serves its clients, and this thread adds their sockets.

It gets the sockets from the daemon over a channel, and ends when the channel closes.
"""

import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress

import skiff
from skiff import _internal, _opencl
from skiff.daemon import gateway, services
from skiff.daemon.services import Meter
from skiff.service.registry import publish
from skiff.service.server import Server

# From the daemon, with a socket. A further socket comes with its token instead.
CLIENT = b"client"
# From the daemon, and back with JSON after it: the bytes allocated, and the listener's counters.
REPORT = b"report"
# To the daemon. Anything else says why the worker cannot start.
READY = b"ready"
OVERDUE = b"overdue"

MAX_MESSAGE = 4096
# Seconds between checks of how long the kernels have run.
MIN_SLEEP = 0.1
MAX_SLEEP = 3600.0


def _permissions() -> dict[str, bool]:
    """Both are on, unless the daemon's operator has turned one off."""
    return {
        each.name: each.source == "default" or each.value == "true"
        for each in skiff.settings()
        if each.name in ("allow_kernels", "allow_allocation")
    }


def _open_listener(
    listener_id: int, key: int, scif_library: str, server: Server
) -> tuple[_internal.WorkerListener, list[Meter]]:
    permissions = _permissions()
    listener = _internal.open_worker_listener(
        listener_id, {**permissions, "key_file": f"/proc/self/fd/{key}"}
    )
    scif = [gateway.load(scif_library)] if scif_library else []
    libraries = scif + services.opencl(all(permissions.values()))
    services.start(listener, libraries, server.start_session)
    return listener, [*map(services.meter, libraries)]


def _report(listener: _internal.WorkerListener, meters: list[Meter]) -> bytes:
    allocated = listener.allocated + sum(meter() for meter in meters)
    return REPORT + json.dumps([allocated, listener.stats()]).encode()


def _serve(
    channel: socket.socket,
    listener: _internal.WorkerListener,
    meters: list[Meter],
    server: Server,
    kernel_timeout: float,
) -> None:
    poller = select.poll()
    poller.register(channel, select.POLLIN)
    while True:
        left = kernel_timeout - max(_internal.longest_kernel_time(), server.running_time())
        if left <= 0:
            channel.send(OVERDUE)
        if not poller.poll(1000 * min(max(left, MIN_SLEEP), MAX_SLEEP)):
            continue
        message, descriptors, _, _ = socket.recv_fds(channel, MAX_MESSAGE, 1)
        if not message:
            return
        if message == REPORT:
            channel.send(_report(listener, meters))
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            with suppress(OSError, MemoryError):  # that client finds its socket closed
                listener.add_socket(descriptor, None if message == CLIENT else message)


def main() -> None:
    descriptor, listener_id, key, kernel_timeout, scif_library, *modules = sys.argv[1:]
    channel = socket.socket(fileno=int(descriptor))
    channel.set_inheritable(False)
    os.set_inheritable(int(key), False)
    _opencl.hide_driver()
    with suppress(ConnectionError):
        try:
            server = Server(publish(modules))
            listener, meters = _open_listener(int(listener_id), int(key), scif_library, server)
        except (OSError, MemoryError, ValueError) as error:
            channel.send(os.fsencode(str(error))[:MAX_MESSAGE])
            sys.exit(1)
        channel.send(READY)
        _serve(channel, listener, meters, server, float(kernel_timeout))
    # The daemon is gone. An orderly exit would wait for the kernels, and leave a compiler running.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
