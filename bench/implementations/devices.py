"""Skiff with a window on BENCH_DEVICE, which may be "cpu"."""

import os
from typing import Any

import numpy as np

import skiff

from . import buffers, layouts
from .base import NOTHING
from .buffers import Buffer, ordinary_array
from .layouts import DEVICE_BLOCK
from .skiff_python import TIMEOUT, Skiff

CLIP = skiff.Kernel(
    "float* dst, const float* src, float limit", "dst[i] += src[i] > limit ? limit : src[i];"
)
SCALE = skiff.Kernel("float* values, float factor", "values[i] *= factor;")
LIMIT, FACTOR = 1000.0, 2


class SkiffWithDevice(Skiff):
    """The variant says whose memory the source is: "library", "array" or "device".

    Where data is on the device, `local` or `exposed` is its image on the host. More kinds of work:

    scatter   a write of all the blocks, taken in one random order and put in another
    chain     a write, a kernel that doubles it, and a read into the initiator's `exposed`
    calls     the same, as three calls
    """

    def prepare(self, size: int, both_ways: bool) -> None:
        device = os.environ["BENCH_DEVICE"]
        shape = (size // 4,) if size % DEVICE_BLOCK else (size // DEVICE_BLOCK, DEVICE_BLOCK // 4)
        self.generation += 1
        self.local = ordinary_array(size if self.is_initiator else 0)
        self.exposed = ordinary_array(size if self.is_target or both_ways else 0)
        if self.is_initiator and self.variant == "library":
            self.local = skiff.zeros(size // 4, np.float32)
        self.on_device = device != "cpu" and (self.is_target or self.variant == "device")
        self.array: Any = (
            skiff.zeros(shape, np.float32, device=device)
            if self.on_device
            else self._image().reshape(shape)
        )
        self.taken, self.put = layouts.block_orders(shape[0])
        if self.is_target:
            self.window = self.peer.register(self.array, str(self.generation), access="rw")
        else:
            self.remote = self.peer.window(str(self.generation), timeout=TIMEOUT)

    def _image(self) -> Buffer:
        return self.exposed if self.is_target else self.local

    def deregister(self) -> None:
        if self.is_target:
            self.window.close()
        self.array = NOTHING

    def path(self) -> str:
        return "" if self.is_target else self.remote.path

    def fill(self, work: str, seed: int) -> None:
        super().fill(work, seed)
        if self.on_device:
            self.array.copy_from(self._image().reshape(self.array.shape))

    def check(self, work: str, seed: int, count: int) -> None:
        if self.is_target and self.on_device:
            self.exposed = self.array.numpy().reshape(-1)
        if self.is_target and work == "scatter":
            blocks = self.exposed.reshape(self.array.shape)
            buffers.check(layouts.in_source_order(blocks, self.taken, self.put), seed, 1)
        elif work in ("chain", "calls"):
            buffers.check(self.exposed, seed, FACTOR)
        else:
            super().check(work, seed, count)

    def write(self, count: int) -> None:
        write, array = self.remote.write, self.array
        for _ in range(count):
            write(array)

    def sum(self, count: int) -> None:
        for _ in range(count):
            self.remote.write(self.array, op="sum")

    def kernel(self, count: int) -> None:
        for _ in range(count):
            self.remote.write(self.array, op=CLIP, args=(LIMIT,))

    def scatter(self, count: int) -> None:
        for _ in range(count):
            self.remote.write(self.array, at=self.put, local_at=self.taken)

    def attach(self, key: None) -> None:
        if self.is_initiator and self.exposed.size:
            self.steps = self.peer.chain().write(self.remote, self.array)
            self.steps.launch(SCALE, self.remote, FACTOR).read(self.remote, out=self.exposed)

    def chain(self, count: int) -> None:
        run = self.steps.run
        for _ in range(count):
            run()

    def calls(self, count: int) -> None:
        remote, array, result = self.remote, self.array, self.exposed
        for _ in range(count):
            remote.write(array)
            SCALE(remote, FACTOR)
            remote.read(out=result)
