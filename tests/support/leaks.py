"""Finds engine objects and descriptors that a test left behind."""

import contextlib
import gc
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import skiff
from support import SANITIZED, eventually

# Each of the engine's threads keeps a few of these for good, from whichever test first needs it.
PERMANENT_KINDS = ("anon_inode:[eventpoll]", "anon_inode:[eventfd]", "anon_inode:[timerfd]")
PERMANENT_LIMIT = 3 * (os.cpu_count() + 1)
# librdmacm and the rdma transport each open a device once, and keep it.
PER_DEVICE_KINDS = ("/dev/infiniband/uverbs", "anon_inode:[infinibandevent]")
PER_DEVICE_LIMIT = 2 * len(PER_DEVICE_KINDS) * len(list(Path("/dev/infiniband").glob("uverbs*")))
# A GPU's driver opens descriptors of every kind, whenever it likes, and keeps them.
GPU_DRIVER = ("/dev/nvidia", "/dev/dxg", "/dev/kfd", "/dev/dri/")
_permanent = Counter()


def descriptors():
    """How many descriptors are open on each thing."""
    found = Counter()
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            # A sanitizer keeps open the libraries whose symbols it has read.
            if not (SANITIZED and ".so" in link.readlink().name):
                found[str(link.readlink())] += 1
    return found


@dataclass
class Snapshot:
    resources: Counter
    descriptors: Counter

    @classmethod
    def take(cls):
        return cls(Counter(skiff.live_resources()), descriptors())

    def growth(self):
        now = self.take()
        if any(kind.startswith(GPU_DRIVER) for kind in now.descriptors):
            return now.resources - self.resources
        return (now.resources - self.resources) + (now.descriptors - self.descriptors)


def _may_be_permanent(growth):
    def within(kinds, limit):
        kept = (growth + _permanent).elements()
        return sum(kind.startswith(kinds) for kind in kept) <= limit

    return (
        all(kind.startswith(PERMANENT_KINDS + PER_DEVICE_KINDS) for kind in growth)
        and within(PERMANENT_KINDS, PERMANENT_LIMIT)
        and within(PER_DEVICE_KINDS, PER_DEVICE_LIMIT)
    )


def expect_none_since(before):
    # The engine releases some things in the background.
    if eventually(lambda: not before.growth(), timeout=0.1):
        return
    gc.collect()
    eventually(lambda: _may_be_permanent(before.growth()), timeout=5)
    growth = before.growth()
    assert _may_be_permanent(growth), f"leaked {dict(growth)}"
    _permanent.update(growth)
