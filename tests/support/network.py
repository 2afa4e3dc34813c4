"""Which side of tools/lossy-link a process is on. Without it, both sides are loopback."""

import os
from pathlib import Path

from support import kernel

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
