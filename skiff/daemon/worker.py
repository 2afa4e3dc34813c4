"""A worker process: the engine serves its clients, and this thread lets them in.

It gets their sockets from the daemon over a channel, and ends when that does.
"""

import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress

import skiff
from skiff import _core, _opencl
from skiff.daemon import gateway, services
from skiff.daemon.services import Meter
from skiff.service.server import Host
from skiff.service.published import publish

# From the daemon, with a socket. A further socket comes with its token instead.
CLIENT = b"client"
# From the daemon, and back with JSON after it: the bytes allocated, and the room's counters.
REPORT = b"report"
# To the daemon. Anything else says why the worker cannot start.
READY = b"ready"
OVERDUE = b"overdue"

LONGEST_MESSAGE = 4096
# Seconds between looks at the running kernels.
SHORTEST_NAP = 0.1
LONGEST_NAP = 3600.0


def _permissions() -> dict[str, bool]:
    """Both are on, unless the daemon's operator has turned one off."""
    return {
        each.name: each.source == "default" or each.value == "true"
        for each in skiff.settings()
        if each.name in ("allow_kernels", "allow_allocation")
    }


def _open_room(
    number: int, key: int, scif_library: str, host: Host
) -> tuple[_core.Room, list[Meter]]:
    permissions = _permissions()
    room = _core.open_room(number, {**permissions, "key_file": f"/proc/self/fd/{key}"})
    scif = [gateway.load(scif_library)] if scif_library else []
    libraries = scif + services.opencl(all(permissions.values()))
    services.start(room, libraries, host.admit)
    return room, [*map(services.meter, libraries)]


def _report(room: _core.Room, meters: list[Meter]) -> bytes:
    allocated = room.allocated + sum(meter() for meter in meters)
    return REPORT + json.dumps([allocated, room.stats()]).encode()


def _serve(
    channel: socket.socket, room: _core.Room, meters: list[Meter], host: Host, kernel_timeout: float
) -> None:
    poller = select.poll()
    poller.register(channel, select.POLLIN)
    while True:
        left = kernel_timeout - max(_core.longest_kernel(), host.longest_call())
        if left <= 0:
            channel.send(OVERDUE)
        if not poller.poll(1000 * min(max(left, SHORTEST_NAP), LONGEST_NAP)):
            continue
        message, descriptors, _, _ = socket.recv_fds(channel, LONGEST_MESSAGE, 1)
        if not message:
            return
        if message == REPORT:
            channel.send(_report(room, meters))
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            with suppress(OSError, MemoryError):  # that client finds its socket closed
                room.enter(descriptor, None if message == CLIENT else message)


def main() -> None:
    descriptor, number, key, kernel_timeout, scif_library, *modules = sys.argv[1:]
    channel = socket.socket(fileno=int(descriptor))
    channel.set_inheritable(False)
    os.set_inheritable(int(key), False)
    _opencl.hide_driver()
    with suppress(ConnectionError):
        try:
            host = Host(publish(modules))
            room, meters = _open_room(int(number), int(key), scif_library, host)
        except (OSError, MemoryError, ValueError) as error:
            channel.send(os.fsencode(str(error))[:LONGEST_MESSAGE])
            sys.exit(1)
        channel.send(READY)
        _serve(channel, room, meters, host, float(kernel_timeout))
    # The daemon is gone. An orderly exit would wait for the kernels, and leave a compiler running.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
