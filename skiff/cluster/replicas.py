"""The replicas of one shard, and which of them can still be used."""

from skiff._core import RemoteWindow
from skiff._errors import ShardLostError
from skiff.cluster.fanout import Failures
from skiff.cluster.placement import ClusterDevice

Windows = dict[ClusterDevice, RemoteWindow]


class ShardReplicas:
    def __init__(self, failures: Failures, shard: int, rows: range, windows: Windows) -> None:
        self._failures, self.shard, self.rows, self.windows = failures, shard, rows, windows
        self._dropped: dict[ClusterDevice, str] = {}

    def _failure(self, device: ClusterDevice) -> str | None:
        return self._dropped.get(device, self._failures.get(device.server))

    def usable(self) -> Windows:
        return {
            device: each for device, each in self.windows.items() if self._failure(device) is None
        }

    def require_usable(self) -> Windows:
        if usable := self.usable():
            return usable
        raise self.lost_error(
            "; ".join(f"{device}: {self._failure(device)}" for device in self.windows)
        )

    def lost_error(self, reason: str) -> ShardLostError:
        error = ShardLostError(f"shard {self.shard}, {self._row_range()}, is lost ({reason})")
        error.shard, error.rows = self.shard, self.rows
        return error

    def drop(self, device: ClusterDevice, reason: str) -> None:
        """Stops using a replica that may differ from the others."""
        if self._failure(device) is None:
            self._dropped[device] = self._failures[f"{device}, {self._row_range()}"] = reason

    def _row_range(self) -> str:
        return f"rows {self.rows.start} to {self.rows.stop - 1}"
