"""Work that does not move one contiguous buffer whole.

column_write     the initiator's `local` goes to one column of a square window
scattered_write  all its blocks, taken in one random order and put in another, in one call
streamed_write   each 8 bytes are posted by a call of their own, and one fence follows them all

`column_read` and `scattered_read` are the reverse.
"""

import numpy as np
from numpy.typing import NDArray

from .buffers import Buffer

Order = NDArray[np.int64]

SIDE, COLUMN = 4096, 7
BLOCK = 16 << 10
DEVICE_BLOCK = 64 << 10
STREAMED = 8
ROW_BYTES = {"column": 4 * SIDE, "scattered": BLOCK, "streamed": STREAMED}


def layout_of(work: str) -> str:
    return work.partition("_")[0]


def in_rows(buffer: Buffer, work: str) -> Buffer:
    """The shape in which the work indexes a buffer."""
    row = ROW_BYTES.get(layout_of(work))
    return buffer.reshape(-1, row // buffer.itemsize) if row else buffer


def block_orders(count: int) -> tuple[Order, Order]:
    """The initiator's blocks and the target's, which are matched in this order."""
    random = np.random.default_rng(0)
    return random.permutation(count), random.permutation(count)


def block_addresses(start: int, order: Order) -> list[int]:
    return [start + BLOCK * number for number in order.tolist()]


def in_source_order(blocks: Buffer, taken: Order, put: Order) -> Buffer:
    """Undoes a scattered transfer at its destination."""
    return blocks[put[np.argsort(taken)]].reshape(-1)
