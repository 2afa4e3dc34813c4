"""Which devices hold which rows."""

import itertools
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple


class ClusterDevice(NamedTuple):
    """A usable device of one of a cluster's daemons. It prints as `SERVER/NAME`.

    Attributes:
        server: The daemon's address.
        name: The device's name at that daemon, such as `"cpu"` or `"cuda:0"`.
        memory: The device's memory in bytes.
        detail: A description of the device, such as its model.
    """

    server: str
    name: str
    memory: int
    detail: str

    def __str__(self) -> str:
        return f"{self.server}/{self.name}"


class Shard(NamedTuple):
    """A run of consecutive rows of a `ClusterArray`.

    Attributes:
        rows: The shard's positions on the array's first axis.
        devices: The devices on which a replica of the shard was allocated.
    """

    rows: range
    devices: tuple[ClusterDevice, ...]


def _replica_devices(
    first: int, devices: Sequence[ClusterDevice], count: int, load: Counter[int]
) -> tuple[ClusterDevice, ...]:
    """Puts each replica at a different daemon, on the next device that has the fewest."""
    following = [*range(first + 1, len(devices)), *range(first)]
    chosen = [first]
    while len(chosen) < count:
        taken = {devices[at].server for at in chosen}
        free = [at for at in following if devices[at].server not in taken]
        chosen.append(min(free, key=load.__getitem__))
        load[chosen[-1]] += 1
    return tuple(devices[at] for at in chosen)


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
        Shard(range(*bound), _replica_devices(first, devices, replicas, load))
        for first, bound in enumerate(itertools.pairwise(bounds))
    ]
