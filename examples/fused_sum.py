"""Two workers add their gradients into an array that the parent process owns."""

import multiprocessing

import numpy as np

import skiff

WORKERS = 2


def work(address: str, rank: int) -> None:
    gradient = np.full((1000, 1000), rank + 1, "float32")
    with skiff.connect(address) as peer:
        # The owner computes `mean += gradient / WORKERS` as the pieces arrive.
        peer.window("mean").write(gradient, op="sum", scale=1 / WORKERS, notify=True)
        print(f"worker {rank} used {peer.transport}")


def main() -> None:
    mean = np.zeros((1000, 1000), "float32")
    with skiff.listen() as listener:
        window = listener.register(mean, "mean", access="rw")
        workers = [
            multiprocessing.get_context("spawn").Process(target=work, args=(listener.address, rank))
            for rank in range(WORKERS)
        ]
        for worker in workers:
            worker.start()
        for _ in workers:
            window.wait(timeout=60)
        print(f"the mean runs from {mean.min()} to {mean.max()}")
        for worker in workers:
            worker.join()


if __name__ == "__main__":
    main()
