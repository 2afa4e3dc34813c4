"""Rate-limited and delayed links between two processes, each in its own network namespace."""

import fcntl
import os
import select
import struct
import subprocess
import threading
import time
from collections import deque
from contextlib import suppress

NAME = "wire"
HOSTS = ("10.9.3.1", "10.9.3.2")  # the initiator's and the target's

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000
MAX_PACKET = 1 << 16


def _run_in_namespace(pid: int, script: str) -> None:
    subprocess.run(["nsenter", f"--target={pid}", "--net", "sh", "-ec", script], check=True)


def _bring_up(initiator: int, target: int, first: str) -> None:
    for pid, host in zip((initiator, target), HOSTS, strict=True):
        _run_in_namespace(
            pid,
            f"""{first}
            ip address add {host}/24 dev {NAME}
            ip link set lo up
            ip link set {NAME} up""",
        )


def add_veth(initiator: int, target: int, rate: float) -> None:
    """Joins two processes by a veth that carries `rate` bytes a second."""
    _run_in_namespace(initiator, f"ip link add {NAME} type veth peer name {NAME} netns {target}")
    # The burst is sent at no cost in time, so it is small beside any transfer that is timed.
    shape = f"tbf rate {8 * rate:.0f}bit burst 256kb latency 20ms"
    _bring_up(initiator, target, f"tc qdisc add dev {NAME} root {shape}")


def _open_tun(pid: int) -> int:
    """Gives that process's namespace a device, whose packets are read and written here."""
    tun = os.open("/dev/net/tun", os.O_RDWR)
    made = fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH22x", b"", IFF_TUN | IFF_NO_PI))
    name = made[:16].rstrip(b"\0").decode()
    subprocess.run(["ip", "link", "set", name, "netns", str(pid), "name", NAME], check=True)
    return tun


class DelayedLink:
    """Holds each IP packet for `seconds`, in both directions. Not every kernel has netem."""

    def __init__(self, initiator: int, target: int, seconds: float) -> None:
        near, far = _open_tun(initiator), _open_tun(target)
        self._other_end, self._seconds = {near: far, far: near}, seconds
        self._stop = os.eventfd(0)
        # The queue is long enough that no burst loses a packet.
        _bring_up(initiator, target, f"ip link set {NAME} txqueuelen 10000")
        self._forwarder = threading.Thread(target=self._forward, daemon=True)
        self._forwarder.start()

    def close(self) -> None:
        os.eventfd_write(self._stop, 1)
        self._forwarder.join()
        for descriptor in (self._stop, *self._other_end):
            os.close(descriptor)

    def _forward(self) -> None:
        with suppress(OSError):  # A device disappears when its process ends.
            self._forward_until_stopped()

    def _forward_until_stopped(self) -> None:
        held: deque[tuple[float, int, bytes]] = deque()
        while True:
            timeout = max(held[0][0] - time.monotonic(), 0) if held else None
            ready = select.select([self._stop, *self._other_end], [], [], timeout)[0]
            if self._stop in ready:
                return
            now = time.monotonic()
            for tun in ready:
                packet = os.read(tun, MAX_PACKET)
                held.append((now + self._seconds, self._other_end[tun], packet))
            while held and held[0][0] <= now:
                os.write(*held.popleft()[1:])
