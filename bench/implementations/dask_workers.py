"""An array that one Dask worker has made and another needs. The variant is the protocol."""

import time

from distributed import Client, LocalCluster, wait

from . import buffers
from .base import Side
from .buffers import Buffer


def _make_array(size: int, seed: int) -> Buffer:
    array = buffers.ordinary_array(size)
    buffers.fill(array, seed)
    return array


class Workers(Side):
    def connect(self, address: str) -> None:
        self.cluster = LocalCluster(
            protocol=self.variant,
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            dashboard_address="127.0.0.1:0",
        )
        self.client = Client(self.cluster)
        self.producer, self.consumer = self.client.scheduler_info()["workers"]

    def close(self) -> None:
        self.client.close()
        self.cluster.close()

    def prepare(self, size: int, both_ways: bool) -> None:
        self.size = size

    def fill(self, work: str, seed: int) -> None:
        self.seed = seed

    def check(self, work: str, seed: int, count: int) -> None:
        self.client.submit(buffers.check, self.array, seed, 1, workers=[self.consumer]).result()
        del self.array

    def timed(self, work: str, count: int) -> float:
        seconds = 0.0
        for _ in range(count):
            self.array = self.client.submit(
                _make_array, self.size, self.seed, workers=[self.producer], pure=False
            )
            wait(self.array)
            start = time.perf_counter()
            wait(self.client.submit(len, self.array, workers=[self.consumer]))
            seconds += time.perf_counter() - start
        return seconds
