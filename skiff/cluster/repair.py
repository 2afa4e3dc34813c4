"""Makes the replicas of a shard equal after a kernel or a failure."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np

from skiff import _dtypes, _internal
from skiff._core import Endpoint, Kernel, RemoteWindow, Request
from skiff.cluster.fanout import Failures
from skiff.cluster.placement import ClusterDevice
from skiff.cluster.replicas import ShardReplicas

COPY_CHUNK_BYTES = 16 << 20  # or one row, if that is larger
DEVICE_WORK_ITEMS = 1 << 14

# A sum of mixed words, so that it does not depend on how many work-items share them.
_CHECKSUM = (
    "uint64_t* sums, const void* data, long length, long items",
    """
    uint64_t sum = 0;
    for (long at = i; at < length / 8; at += items)
        sum += mixed(((GLOBAL const uint64_t*)data)[at], at);
    for (long at = length / 8 * 8 + i; at < length; at += items)
        sum += mixed(((GLOBAL const uint8_t*)data)[at], at);
    sums[i] = sum;
    """,
    """
    uint64_t mixed(uint64_t word, uint64_t at) {
        word += (at + 1) * 0x9e3779b97f4a7c15UL;
        word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9UL;
        word = (word ^ word >> 27) * 0x94d049bb133111ebUL;
        return word ^ word >> 31;
    }
    """,
)

Checksums = dict[ClusterDevice, list[Request[Any]]]  # for each replica, its launch and its total


class Repairer:
    """Compares replicas by checksum, and overwrites those that differ. It is not thread-safe."""

    def __init__(self, failures: Failures, endpoints: dict[str, Endpoint]) -> None:
        self._failures, self._endpoints = failures, endpoints
        self._kernel = Kernel(*_CHECKSUM)
        self._sums: dict[ClusterDevice, RemoteWindow] = {}

    def post_checksums(self, replicas: ShardReplicas) -> Checksums:
        """A replica with no checksum, as on a device with no compiler, counts as different."""
        posted = {}
        usable = replicas.usable()
        for device, window in usable.items() if len(usable) > 1 else ():
            with suppress(Exception), self._failures.tolerating(device.server):
                posted[device] = self._post_checksum(device, window)
        return posted

    def _post_checksum(self, device: ClusterDevice, window: RemoteWindow) -> list[Request[Any]]:
        items = 1 if device.name == "cpu" else DEVICE_WORK_ITEMS
        if device not in self._sums:
            endpoint = self._endpoints[device.server]
            self._sums[device] = endpoint.zeros(items, "uint64", device=device.name)
        sums = self._sums[device]
        launch = self._kernel.post(sums, window, window.nbytes, items)
        return [launch, _internal.post_partial_reduce(sums, "sum", ...)]

    def _checksums(self, posted: Checksums) -> dict[object, int]:
        found: dict[object, int] = {}
        for device, (launch, total) in posted.items():
            with suppress(Exception), self._failures.tolerating(device.server):
                launch.wait()
                found[device] = int(total.wait())
        return found

    def repair(
        self, replicas: ShardReplicas, updated: Collection[ClusterDevice], posted: Checksums
    ) -> None:
        """Makes every replica equal to the first one in `updated`, and drops any that cannot be."""
        sums = self._checksums(posted)
        while usable := replicas.usable():
            source = next((each for each in usable if each in updated or not updated), None)
            if source is None:
                for device in usable:
                    replicas.drop(device, "it missed an update, and those that had it are lost")
                return
            for device in usable:
                is_equal = device == source or (source in sums and sums.get(device) == sums[source])
                if not is_equal:
                    sums.pop(device, None)
                    if not self._copy(replicas, source, device):
                        break
            else:
                return

    def _copy(self, replicas: ShardReplicas, source: ClusterDevice, target: ClusterDevice) -> bool:
        """Returns False if the source has failed."""
        window = replicas.windows[source]
        dtype = window.dtype
        if isinstance(dtype, str):
            dtype = _dtypes.from_text(dtype, window.nbytes // window.size)
        step = max(COPY_CHUNK_BYTES * len(window) // window.nbytes, 1)
        for start in range(0, len(window), step):
            rows = slice(start, start + step)
            try:
                with self._failures.recording(source.server):
                    shape = (min(step, len(window) - start), *window.shape[1:])
                    values = window.read(rows, out=np.empty(shape, dtype))
            except Exception as error:
                replicas.drop(source, f"it cannot be read: {error}")
                if start:
                    replicas.drop(target, f"{source} was lost while it was being copied here")
                return False
            try:
                with self._failures.recording(target.server):
                    replicas.windows[target].write(values, rows)
            except Exception as error:
                replicas.drop(target, f"it differs from the others, and cannot be written: {error}")
                break
        return True
