"""Refuses a kernel whose result would depend on how its arrays are sharded.

Each index is evaluated at the shards' edges. An index that cannot be evaluated is accepted.
"""

import math
import operator
import re
from contextlib import suppress
from typing import Any

from skiff.cluster.arrays import ClusterArray
from skiff.cluster.expressions import Subscript, UnknownValueError, evaluate, subscripts_of


def check_subscripts(
    body: str, arrays: dict[str, ClusterArray], arguments: dict[str, Any], first_row_names: set[str]
) -> None:
    """`first_row_names` are the parameters given FIRST_ROW. The first array has several shards."""
    first = next(iter(arrays.values()))
    width = _row_size(first)
    numbers = {}
    for name, value in arguments.items():
        with suppress(TypeError):
            numbers[name] = operator.index(value)

    def evaluate_at(use: Subscript, start: int, i: int) -> int:
        return evaluate(use.position, numbers | dict.fromkeys(first_row_names, start) | {"i": i})

    def depends_on_placement(use: Subscript, array: ClusterArray, rows: range) -> bool:
        is_whole = len(array.shards) == 1
        held = range(array.shape[0]) if is_whole else rows
        low, high = held.start * _row_size(array), held.stop * _row_size(array)
        for row in (0, len(rows) - 1):
            outside = []
            for i in (row * width, row * width + width - 1):
                unsharded = evaluate_at(use, 0, rows.start * width + i)
                if low + evaluate_at(use, rows.start, i) != unsharded:
                    return True
                outside.append(
                    0 <= unsharded < math.prod(array.shape) and not low <= unsharded < high
                )
            # A kernel that works out its column may keep to its row by a condition.
            if all(outside) or (any(outside) and not re.search(r"%|\bi\s*(/|&(?!&))", body)):
                return True
        return False

    for use in subscripts_of(body, tuple(arguments)):
        if (array := arrays.get(use.name)) is None:
            continue
        try:
            is_wrong = any(depends_on_placement(use, array, each.rows) for each in first.shards)
        except UnknownValueError:
            is_wrong = len(array.shards) == 1 and not first_row_names and use.grows_with_i
        if is_wrong:
            raise ValueError(_explanation(use, array, width))


def _row_size(array: ClusterArray) -> int:
    return math.prod(array.shape[1:])


def _explanation(use: Subscript, array: ClusterArray, width: int) -> str:
    number = "first + i" if width == 1 else f"first * {width} + i"
    remedy = f"pass Cluster.FIRST_ROW as first, and index it with ({number}) in place of i"
    if len(array.shards) == 1:
        return (
            f"{use.text} would depend on the placement, since {use.name} is whole on each device "
            f"and i counts elements from each shard's start; {remedy}"
        )
    return (
        f"{use.text} would depend on the placement, since each device has only its own rows of "
        f"{use.name}; keep to the row of element i, or put the arrays on one device. To read other "
        f'rows, give {use.name} replicas="all", {remedy}'
    )
