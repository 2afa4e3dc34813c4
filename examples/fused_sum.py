"""Two workers add their gradients into an array that the parent process owns."""

import multiprocessing

import numpy as np

import skiff

WORKERS = 2


def work(address: str, rank: int) -> str:
    gradient = np.full((1000, 1000), rank + 1, "float32")
    with skiff.connect(address) as peer:
        # The owner computes `mean += gradient / WORKERS` as the pieces arrive.
        peer.window("mean").write(gradient, op="sum", scale=1 / WORKERS, notify=True)
        return peer.transport


def main() -> None:
    mean = np.zeros((1000, 1000), "float32")
    with skiff.listen() as listener, multiprocessing.get_context("spawn").Pool(WORKERS) as pool:
        window = listener.register(mean, "mean", access="rw")
        jobs = pool.starmap_async(work, [(listener.address, rank) for rank in range(WORKERS)])
        for _ in range(WORKERS):
            window.wait(timeout=60)
        print(f"the mean runs from {mean.min()} to {mean.max()}")
        for rank, transport in enumerate(jobs.get(timeout=60)):
            print(f"worker {rank} used {transport}")


if __name__ == "__main__":
    main()
