"""Many bf16 tensors on BENCH_DEVICE, which may be "cpu". shapes.py has their shapes.

model, tensors  a read of them all
paged           a write of some blocks of each, with new lists of blocks and a new batch each time
"""

import importlib
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from .base import Side
from .buffers import PERIOD
from .layouts import Order
from .shapes import BF16, CACHE_BLOCKS, MOVED_BLOCKS, SHAPES, Shape
from .skiff_python import TIMEOUT, Skiff


class Device:
    """PyTorch on BENCH_DEVICE."""

    def __init__(self, new_stream: bool = False) -> None:
        self.torch: Any = importlib.import_module("torch")
        self.name = os.environ["BENCH_DEVICE"]
        self.is_cuda = self.name != "cpu"
        if self.is_cuda:
            self.torch.cuda.set_device(self.name)
            if new_stream:
                self.torch.cuda.set_stream(self.torch.cuda.Stream())
            self.stream = self.torch.cuda.current_stream()

    def zeros(self, shape: Shape) -> Any:
        return self.torch.zeros(shape, dtype=self.torch.bfloat16, device=self.name)

    def synchronize(self) -> None:
        if self.is_cuda:
            self.stream.synchronize()


class Tensors:
    """Tensors that are allocated one by one, with the pattern of buffers.py, which bf16 holds."""

    def __init__(self, device: Device, shapes: list[Shape]) -> None:
        self.device, self.all = device, [device.zeros(shape) for shape in shapes]
        period = device.torch.arange(1, PERIOD + 1).to(self.all[0])
        self._pattern = period.repeat(max(map(math.prod, shapes)) // PERIOD + 2)
        device.synchronize()

    def with_patterns(self, seed: int) -> Iterator[tuple[Any, Any]]:
        for number, tensor in enumerate(self.all):
            start = (seed + number) % PERIOD
            yield tensor, self._pattern[start : start + tensor.numel()].view(tensor.shape)

    def fill(self, seed: int) -> None:
        for tensor, pattern in self.with_patterns(seed):
            tensor.copy_(pattern)
        self.device.synchronize()

    def zero(self) -> None:
        self.device.torch._foreach_zero_(self.all)
        self.device.synchronize()

    def check(self, seed: int) -> None:
        if wrong := sum(not tensor.equal(due) for tensor, due in self.with_patterns(seed)):
            raise AssertionError(f"wrong data: {wrong} of {len(self.all)} tensors differ")


def _block_lists(seed: int, count: int) -> list[tuple[Order, Order]]:
    """The initiator's blocks and the target's, for each of `count` operations."""
    shuffled = np.random.default_rng(seed).permutation
    return [
        (shuffled(CACHE_BLOCKS)[:MOVED_BLOCKS], shuffled(CACHE_BLOCKS)[:MOVED_BLOCKS])
        for _ in range(count)
    ]


class SkiffWithTensors(Skiff):
    """With the variant "expandable", the target's tensors are in PyTorch's expandable segments."""

    def __init__(self, rank: int, variant: str) -> None:
        super().__init__(rank, variant)
        self.is_expandable = self.is_target and variant == "expandable"
        if self.is_expandable:
            os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
        self.device = Device()

    def shapes(self, size: int) -> list[Shape]:
        return SHAPES[self.work]

    def prepare(self, size: int, both_ways: bool) -> None:
        self.generation += 1
        self.held = Tensors(self.device, self.shapes(size))
        if self.is_expandable:
            segments = self.device.torch.cuda.memory_snapshot()
            assert all(each["is_expandable"] for each in segments), "PyTorch ignored the setting"
        if self.is_target:
            by_key = {str(key): tensor for key, tensor in enumerate(self.held.all)}
            self.windows = self.peer.register_all(by_key, str(self.generation), "rw")

    def attach(self, key: None) -> None:
        if self.is_initiator:
            remote = self.peer.windows(str(self.generation), TIMEOUT)
            self.pairs = [(remote[str(key)], tensor) for key, tensor in enumerate(self.held.all)]
            self.reads = self.peer.batch()
            for window, tensor in self.pairs:
                self.reads.read(window, out=tensor)

    def deregister(self) -> None:
        if self.is_target:
            self.windows.close()
        else:
            self.reads.close()
            self.pairs = []
        del self.held

    def path(self) -> str:
        return "" if self.is_target else ", ".join(sorted({each.path for each, _ in self.pairs}))

    def _is_source(self, work: str) -> bool:
        return self.is_initiator == (work == "paged")

    def fill(self, work: str, seed: int) -> None:
        self.seed = seed
        if self._is_source(work):
            self.held.fill(seed)
        else:
            self.held.zero()

    def run(self, work: str, count: int, pause: float) -> float | None:
        if work == "paged":
            self.block_lists = _block_lists(self.seed, count + 1)[::-1]
        return super().run(work, count, pause)

    def check(self, work: str, seed: int, count: int) -> None:
        if self._is_source(work):
            return
        if work != "paged":
            self.held.check(seed)
            return
        origins = np.full(CACHE_BLOCKS, -1)  # the block that was last written to each
        for ours, theirs in _block_lists(seed, count + 1):
            origins[theirs] = ours
        taken = self.device.torch.from_numpy(origins).to(self.device.name)
        for cache, source in self.held.with_patterns(seed):
            due = source[:, taken]
            due[:, taken < 0] = 0
            assert cache.equal(due), "wrong data in the cache"

    def model(self, count: int) -> None:
        for _ in range(count):
            self.reads.run()

    def tensors(self, count: int) -> None:
        self.model(count)

    def paged(self, count: int) -> None:
        for _ in range(count):
            ours, theirs = self.block_lists.pop()
            with self.peer.batch() as batch:
                for layer, cache in self.pairs:
                    batch.write(layer, cache, at=np.s_[:, theirs], local_at=np.s_[:, ours])
                batch.run()


class SkiffWithFlatTensor(SkiffWithTensors):
    """The same number of bytes in one tensor, which a plain `read` moves."""

    def shapes(self, size: int) -> list[Shape]:
        return [(size // BF16,)]

    def tensors(self, count: int) -> None:
        ((window, tensor),) = self.pairs
        for _ in range(count):
            window.read(out=tensor)


class Torch(Side):
    """PyTorch's copies within one process. For `paged`, that is one contiguous copy."""

    def __init__(self, rank: int, variant: str) -> None:
        super().__init__(rank, variant)
        self.device = Device()

    def prepare(self, size: int, both_ways: bool) -> None:
        shapes: list[Shape] = [(size // BF16,)] if self.work == "paged" else SHAPES[self.work]
        self.source, self.destination = (Tensors(self.device, shapes) for _ in range(2))

    def deregister(self) -> None:
        del self.source, self.destination

    def path(self) -> str:
        return f"torch {self.device.torch.__version__}"

    def fill(self, work: str, seed: int) -> None:
        self.source.fill(seed)
        self.destination.zero()

    def check(self, work: str, seed: int, count: int) -> None:
        self.destination.check(seed)

    def model(self, count: int) -> None:
        for _ in range(count):
            self.device.torch._foreach_copy_(self.destination.all, self.source.all)
            self.device.synchronize()

    tensors = model

    def paged(self, count: int) -> None:
        (destination,), (source,) = self.destination.all, self.source.all
        for _ in range(count):
            destination.copy_(source)
            self.device.synchronize()
