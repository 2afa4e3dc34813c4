"""Which devices hold which rows."""

import itertools
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple


class ClusterDevice(NamedTuple):
    server: str
    name: str
    memory: int
    detail: str

    def __str__(self) -> str:
        return f"{self.server}/{self.name}"


class Shard(NamedTuple):
    rows: range
    devices: tuple[ClusterDevice, ...]  # each has a copy


def _holders(
    first: int, devices: Sequence[ClusterDevice], count: int, load: Counter[int]
) -> list[int]:
    """Each copy is at another daemon, on the following device that has the fewest copies."""
    following = [*range(first + 1, len(devices)), *range(first)]
    chosen = [first]
    while len(chosen) < count:
        taken = {devices[at].server for at in chosen}
        free = [at for at in following if devices[at].server not in taken]
        chosen.append(min(free, key=load.__getitem__))
        load[chosen[-1]] += 1
    return chosen


def place(
    rows: int, devices: Sequence[ClusterDevice], replicas: int | Literal["all"]
) -> list[Shard]:
    if not devices or len(set(devices)) < len(devices):
        raise ValueError("an array needs at least one device, and each only once")
    if replicas == "all":
        return [Shard(range(rows), tuple(devices))]
    servers = len({device.server for device in devices})
    if isinstance(replicas, str) or not 1 <= operator.index(replicas) <= servers:
        raise ValueError(
            f'replicas must be "all" or from 1 to {servers}, the number of daemons that hold these '
            f"devices, not {replicas!r}"
        )
    count = min(len(devices), rows)
    bounds = [rows * at // count for at in range(count + 1)]
    load: Counter[int] = Counter()
    return [
        Shard(range(*bound), tuple(devices[at] for at in _holders(first, devices, replicas, load)))
        for first, bound in enumerate(itertools.pairwise(bounds))
    ]
