"""Addresses, and which side of tools/lossy-link a process is on. Without it both are loopback."""

import contextlib
import os
import socket
from pathlib import Path

from support import PATIENCE, kernel

NEAR, FAR = "NEAR", "FAR"
_side = NEAR


def _host(side):
    return os.environ.get(f"LOSSY_{side}_HOST", "127.0.0.1")


def any_port():
    """An address to listen on, which the other side can dial."""
    return f"{_host(_side)}:0"


def across_from(address):
    return FAR if address.startswith(f"{_host(NEAR)}:") else NEAR


def move_to(side):
    """For a process that has one thread so far."""
    global _side
    _side = side
    if namespace := os.environ.get(f"LOSSY_{side}_NAMESPACE"):
        with Path(namespace).open("rb") as file:
            kernel.enter_namespace(file.fileno())


def address_of(bound):
    return "{}:{}".format(*bound.getsockname())


@contextlib.contextmanager
def nobody_listening():
    """Gives an address that refuses connections. It is held, so that no other test takes it."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield address_of(reserved)


def dial(address, timeout=PATIENCE):
    host, _, port = address.rpartition(":")
    return socket.create_connection((host, int(port)), timeout)
