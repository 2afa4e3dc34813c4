"""The shapes of the workloads that have many arrays."""

import math

Shape = tuple[int, ...]

BF16 = 2  # bytes
WIDTH, KEYS, HIDDEN, VOCABULARY = 2048, 512, 8192, 128_256
ATTENTION = [(WIDTH, WIDTH), (KEYS, WIDTH), (KEYS, WIDTH), (WIDTH, WIDTH)]
FEED_FORWARD = [(HIDDEN, WIDTH), (HIDDEN, WIDTH), (WIDTH, HIDDEN)]
LAYER: list[Shape] = [*ATTENTION, *FEED_FORWARD, (WIDTH,), (WIDTH,)]
MANY = 4096
CACHE_BLOCKS, MOVED_BLOCKS = 1024, 64

# The bf16 tensors of each kind of work.
SHAPES: dict[str, list[Shape]] = {
    "model": [(VOCABULARY, WIDTH), *16 * LAYER, (WIDTH,)],  # Llama-3.2-1B
    "tensors": [(256, 512) for _ in range(MANY)],
    "paged": [(2, CACHE_BLOCKS, 16, 8, 128) for _ in range(32)],
}


def moved_bytes(work: str) -> int:
    total = BF16 * sum(map(math.prod, SHAPES[work]))
    return total * MOVED_BLOCKS // CACHE_BLOCKS if work == "paged" else total
