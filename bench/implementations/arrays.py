"""Many small NumPy arrays. `arrays` reads them all in one batch."""

import numpy as np

from .buffers import ordinary_array
from .shapes import MANY
from .skiff_python import TIMEOUT, Skiff


class SkiffWithArrays(Skiff):
    """Each array has its own allocation. `local` or `exposed` is an image of them, end to end."""

    def prepare(self, size: int, both_ways: bool) -> None:
        self.generation += 1
        image = ordinary_array(size)
        self.rows = image.reshape(MANY, -1)
        self.held = [np.zeros_like(row) for row in self.rows]
        if self.is_target:
            self.exposed = image
            by_key = {str(key): array for key, array in enumerate(self.held)}
            self.windows = self.peer.register_all(by_key, str(self.generation))
        else:
            self.local = image

    def attach(self, key: None) -> None:
        if self.is_initiator:
            remote = self.peer.windows(str(self.generation), TIMEOUT)
            self.remote, self.reads = remote["0"], self.peer.batch()
            for number, array in enumerate(self.held):
                self.reads.read(remote[str(number)], out=array)

    def deregister(self) -> None:
        (self.windows if self.is_target else self.reads).close()
        del self.rows, self.held

    def path(self) -> str:
        return "" if self.is_target else self.remote.path

    def fill(self, work: str, seed: int) -> None:
        super().fill("read", seed)
        for array, row in zip(self.held, self.rows, strict=True):
            array[:] = row

    def check(self, work: str, seed: int, count: int) -> None:
        np.stack(self.held, out=self.rows)
        super().check("read", seed, count)

    def arrays(self, count: int) -> None:
        for _ in range(count):
            self.reads.run()


class SkiffWithFlatArray(Skiff):
    """The same number of bytes in one array, which a plain `read` moves."""

    def fill(self, work: str, seed: int) -> None:
        super().fill("read", seed)

    def check(self, work: str, seed: int, count: int) -> None:
        super().check("read", seed, count)

    def arrays(self, count: int) -> None:
        self.read(count)
