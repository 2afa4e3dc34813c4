"""Splits a NumPy index among shards."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skiff import _internal
from skiff.cluster.placement import Shard


class Piece(NamedTuple):
    shard: int
    at: tuple[Any, ...]  # within the shard
    local_at: Any  # within the selection


def _is_array(item: object) -> bool:
    return isinstance(item, list | bool | np.bool_) or np.ndim(item) > 0  # type: ignore[arg-type]


def _expanded(at: Any, ndim: int) -> tuple[Any, ...]:
    items = at if isinstance(at, tuple) else (at,)
    if not any(item is ... for item in items):
        items = (*items, ...)
    gap = next(place for place, item in enumerate(items) if item is ...)
    spare = ndim - sum(item is not None for item in items) + 1
    if spare < 0:
        raise IndexError(f"too many indices for an array of {ndim} dimensions")
    return (*items[:gap], *[slice(None)] * spare, *items[gap + 1 :])


def _slice_pieces(rows: range, shards: Sequence[Shard]) -> Iterator[tuple[int, Any, Any]]:
    for index, shard in enumerate(shards):
        begin, end = shard.rows.start, shard.rows.stop
        if rows.step < 0:
            begin, end = end - 1, begin - 1
        first, last = (len(range(rows.start, edge, rows.step)) for edge in (begin, end))
        if selected := rows[first:last]:
            start, stop = selected.start - shard.rows.start, selected.stop - shard.rows.start
            within = slice(start, stop if stop >= 0 else None, selected.step)
            yield index, within, slice(first, first + len(selected))


def _checked_positions(given: Any, length: int) -> Any:
    positions = np.asarray(_internal.index_item(given))
    if positions.dtype == bool and positions.shape == (length,):
        return np.flatnonzero(positions)
    if positions.ndim > 1 or positions.dtype.kind not in "iu":
        raise IndexError("the first axis takes an integer, a slice, a list of integers or a mask")
    if (outside := positions[(positions < -length) | (positions >= length)]).size:
        raise IndexError(f"index {outside[0]} is out of bounds for axis 0 with size {length}")
    return positions.astype(np.int64) % length


def split(
    at: Any, shape: tuple[int, ...], shards: Sequence[Shard]
) -> tuple[tuple[int, ...], list[Piece]]:
    """The shape of the selection, and each shard's part of it."""
    items = _expanded(at, len(shape))
    axis = next(place for place, item in enumerate(items) if item is not None)
    before, first, rest = items[:axis], items[axis], items[axis + 1 :]
    if any(map(_is_array, rest)) or (before and _is_array(first)):
        raise IndexError("an array of positions must be the first item of the index")
    rest = tuple(
        each if each is None or isinstance(each, slice) else _internal.index_item(each)
        for each in rest
    )
    tail = np.broadcast_to(0, (1, *shape[1:]))[(0, *rest, ...)].shape
    parts: list[tuple[int, Any, Any]]
    if isinstance(first, slice):
        rows = range(shape[0])[first]
        head, parts = [len(rows)], [*_slice_pieces(rows, shards)]
    else:
        positions = _checked_positions(first, shape[0])
        head, parts = [*positions.shape], []
        for index, shard in enumerate(shards):
            in_shard = (positions >= shard.rows.start) & (positions < shard.rows.stop)
            if in_shard.any() and head:
                parts.append((index, positions[in_shard] - shard.rows.start, in_shard.nonzero()[0]))
            elif in_shard.any():
                parts.append((index, operator.index(positions) - shard.rows.start, ...))
    return (*[1] * axis, *head, *tail), [
        Piece(index, (*before, within, *rest), (*[slice(None)] * axis, local))
        for index, within, local in parts
    ]
