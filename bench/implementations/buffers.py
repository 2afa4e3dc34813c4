"""Buffers, and the pattern that shows whether their contents arrived."""

import mmap
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Buffer = NDArray[np.float32]

# A prime, so that a piece which lands a power of two away is noticed. The values are small enough
# for float32 to hold their sums exactly.
PERIOD = 251


def whole_pages(size: int) -> int:
    return size + -size % mmap.PAGESIZE


def ordinary_array(size: int) -> Buffer:
    """NumPy's own memory. It has its pages to itself, because SCIF registers whole pages."""
    memory = np.empty(whole_pages(size) + mmap.PAGESIZE, np.uint8)
    start = -memory.ctypes.data % mmap.PAGESIZE
    return memory[start : start + size].view(np.float32)


def _pieces(buffer: Buffer, seed: int, times: int) -> Iterator[tuple[Buffer, Buffer]]:
    """Pairs each piece with its pattern. Small pieces keep this out of the memory figures."""
    period = (np.arange(seed, seed + PERIOD) % PERIOD + 1) * times
    pattern = np.tile(period.astype(np.float32), 128)
    for start in range(0, buffer.size, pattern.size):
        piece = buffer[start : start + pattern.size]
        yield piece, pattern[: piece.size]


def fill(buffer: Buffer, seed: int) -> None:
    for piece, pattern in _pieces(buffer, seed, 1):
        piece[:] = pattern


def check(buffer: Buffer, seed: int, times: int) -> None:
    """Raises unless the buffer holds `times` the pattern."""
    wrong = sum(np.count_nonzero(piece != due) for piece, due in _pieces(buffer, seed, times))
    if wrong:
        raise AssertionError(f"wrong data: {wrong} of {buffer.size} elements differ")
