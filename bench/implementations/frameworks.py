"""PyTorch's and CuPy's copies to a GPU, in one process. Each copy is waited for."""

import importlib
import os
from typing import Any

from .base import Side


class Framework(Side):
    """`exposed` is the host's image of `window`, which is on the device."""

    module_name: str
    window: Any

    def __init__(self, rank: int, variant: str) -> None:
        super().__init__(rank, variant)
        self.is_target = True
        self.device = os.environ["BENCH_DEVICE"]
        self.module: Any = importlib.import_module(self.module_name)

    def path(self) -> str:
        return f"{self.module_name} {self.module.__version__}"


class Torch(Framework):
    """The variant says where the source is: "pinned", "pageable" or "device"."""

    module_name = "torch"

    def prepare(self, size: int, both_ways: bool) -> None:
        super().prepare(size, both_ways)
        torch = self.module
        self.stream = torch.cuda.current_stream(self.device)
        self.source = torch.from_numpy(self.local)
        if self.variant == "pinned":
            self.source = self.source.pin_memory()
            self.local = self.source.numpy()
        self.window = torch.zeros(size // 4, device=self.device)
        if self.variant == "device":
            self.source, self.staging = (torch.zeros_like(self.window) for _ in range(2))

    def fill(self, work: str, seed: int) -> None:
        super().fill(work, seed)
        if self.variant == "device":
            self.source.copy_(self.module.from_numpy(self.local))
        self.window.zero_()
        self.stream.synchronize()

    def check(self, work: str, seed: int, count: int) -> None:
        self.module.from_numpy(self.exposed).copy_(self.window)
        super().check(work, seed, count)

    def write(self, count: int) -> None:
        copy, source, wait = self.window.copy_, self.source, self.stream.synchronize
        for _ in range(count):
            copy(source, non_blocking=True)
            wait()

    scatter = write  # Its reference is one contiguous copy.

    def sum(self, count: int) -> None:
        for _ in range(count):
            self.window.add_(self.staging.copy_(self.source))
            self.stream.synchronize()


class Cupy(Framework):
    """cudaMemcpyAsync from pageable memory, with less Python around it than PyTorch has."""

    module_name = "cupy"

    def prepare(self, size: int, both_ways: bool) -> None:
        super().prepare(size, both_ways)
        self.module.cuda.Device(int(self.device.removeprefix("cuda:"))).use()
        self.window = self.module.empty(size // 4, "float32")
        self.stream = self.module.cuda.Stream(non_blocking=True)

    def fill(self, work: str, seed: int) -> None:
        super().fill(work, seed)
        self.window.set(self.exposed)
        self.module.cuda.Device().synchronize()

    def check(self, work: str, seed: int, count: int) -> None:
        self.exposed = self.window.get()
        super().check(work, seed, count)

    def write(self, count: int) -> None:
        runtime, stream, size = self.module.cuda.runtime, self.stream.ptr, self.local.nbytes
        copy, wait, kind = (
            runtime.memcpyAsync,
            runtime.streamSynchronize,
            runtime.memcpyHostToDevice,
        )
        target, source = self.window.data.ptr, self.local.ctypes.data
        for _ in range(count):
            copy(target, source, size, kind, stream)
            wait(stream)
