"""An array whose rows are spread over a cluster's devices."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import NDArray

from skiff._core import RemoteWindow
from skiff._errors import ShardLostError
from skiff.cluster.indexing import Piece, split
from skiff.cluster.placement import ClusterDevice, Shard
from skiff.cluster.spreading import Losses, at_once
from skiff.service.calls import deadline_after, time_left

Op = Literal["sum", "prod", "min", "max"]
_UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


class ClusterArray:
    """Used as a `RemoteWindow` is. `Cluster.zeros` and `Cluster.array` make one."""

    __array_ufunc__ = None

    def __init__(
        self,
        losses: Losses,
        shape: tuple[int, ...],
        shards: list[Shard],
        windows: list[dict[ClusterDevice, RemoteWindow]],
    ) -> None:
        self._losses, self._windows = losses, windows
        self.shape, self.shards = shape, shards
        self.ndim, self.size = len(shape), math.prod(shape)
        self.dtype = next(iter(windows[0].values())).dtype

    def __repr__(self) -> str:
        copies = len(self.shards[0].devices)
        return f"<skiff.ClusterArray {self.dtype}{list(self.shape)}, {len(self.shards)} x {copies}>"

    def __len__(self) -> int:
        return self.shape[0]

    def windows(self, shard: int) -> dict[ClusterDevice, RemoteWindow]:
        """The copies of a shard at the daemons that are not known to be lost."""
        copies = self._windows[shard]
        if living := {d: w for d, w in copies.items() if d.server not in self._losses}:
            return living
        rows = self.shards[shard].rows
        fates = "; ".join(f"{device}: {self._losses[device.server]}" for device in copies)
        error = ShardLostError(
            f"shard {shard}, rows {rows.start} to {rows.stop - 1}, is lost ({fates})"
        )
        error.shard, error.rows = shard, rows
        raise error

    def _check_shards(self, shards: Iterable[int]) -> None:
        for shard in shards:
            self.windows(shard)

    def _any_copy(self, shard: int) -> tuple[str, RemoteWindow]:
        device, window = next(iter(self.windows(shard).items()))
        return device.server, window

    def read(self, at: Any = ..., *, out: Any = None, timeout: float | None = None) -> Any:
        deadline = deadline_after(timeout)
        shape, pieces = split(at, self.shape, self.shards)
        if out is None and isinstance(self.dtype, str):
            raise TypeError(f"NumPy has no {self.dtype}; pass out=")
        out = np.empty(shape, self.dtype) if out is None else out
        _check_shape("out", out, shape)
        while pieces:
            starts = [
                (server, partial(window.post_read, piece.at, out=out, local_at=piece.local_at))
                for piece in pieces
                for server, window in [self._any_copy(piece.shard)]
            ]
            landed = self._losses.carry_out(starts, deadline, are_reads=True)
            pieces = [piece for piece, done in zip(pieces, landed, strict=True) if not done]
        return out

    def write(
        self,
        data: Any,
        at: Any = ...,
        *,
        op: Op | None = None,
        scale: float | None = None,
        timeout: float | None = None,
    ) -> None:
        """To every copy."""
        deadline = deadline_after(timeout)
        shape, pieces = split(at, self.shape, self.shards)
        _check_shape("the data", data, shape)
        options: dict[str, Any] = {"op": op, "scale": scale}
        starts = [
            (device.server, partial(window.post_write, data, p.at, local_at=p.local_at, **options))
            for p in pieces
            for device, window in self.windows(p.shard).items()
        ]
        self._losses.carry_out(starts, deadline)
        self._check_shards(piece.shard for piece in pieces)

    def reduce(self, op: Op, at: Any = ..., *, timeout: float | None = None) -> Any:
        """Each shard's part is computed where it is."""
        deadline = deadline_after(timeout)
        shape, pieces = split(at, self.shape, self.shards)

        def part(piece: Piece) -> Any:
            while True:
                server, window = self._any_copy(piece.shard)
                with self._losses.noted(server):
                    return window.reduce(op, piece.at, timeout=time_left(deadline))

        parts = at_once(part, pieces if math.prod(shape) else [Piece(0, (slice(0),), ...)])
        return _UFUNCS[op].reduce(parts)

    def free(self) -> None:
        for copies in self._windows:
            for device, window in copies.items():
                with self._losses.noted(device.server):
                    window.free()

    def __getitem__(self, at: Any) -> NDArray[Any]:
        values: NDArray[Any] = self.read(at)
        values.flags.writeable = False  # a store would change only this copy
        return values

    def __setitem__(self, at: Any, value: Any) -> None:
        shape, _ = split(at, self.shape, self.shards)
        if not (isinstance(value, np.ndarray) and value.dtype == self.dtype):
            cast = np.empty(np.shape(value), self.dtype)
            np.copyto(cast, value)
            value = cast
        self.write(np.broadcast_to(value, shape), at)

    def __iadd__(self, other: object) -> NoReturn:
        raise TypeError('use write(data, op="sum") to add to a ClusterArray')

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a ClusterArray is elsewhere, so it can only be copied")
        return np.asarray(self.read(), dtype)


def _check_shape(what: str, array: Any, shape: tuple[int, ...]) -> None:
    if not hasattr(array, "shape"):
        raise TypeError(f"{what} must be an array, not {type(array).__name__}")
    if tuple(array.shape) != shape:
        raise ValueError(f"{what} has the shape {tuple(array.shape)}, and the selection {shape}")
