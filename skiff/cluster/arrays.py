"""An array whose rows are spread over a cluster's devices."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import NDArray

from skiff import _internal
from skiff._core import RemoteWindow, Request
from skiff._deadlines import deadline_after
from skiff.cluster.fanout import Failures, cancel_all, wait_all
from skiff.cluster.indexing import Piece, split
from skiff.cluster.placement import ClusterDevice, Shard
from skiff.cluster.replicas import ShardReplicas
from skiff.cluster.replication import Posts, Replicator, Update, posts_of

Op = Literal["sum", "prod", "min", "max"]
_UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


class ClusterArray:
    """An array whose first axis is split into shards, which lie on a cluster's devices.

    `Cluster.zeros` and `Cluster.array` make one. You use it like a `RemoteWindow`: `array[at]`
    reads into a new read-only NumPy array, `array[at] = value` broadcasts and writes, and
    `numpy.asarray(array)` reads all of it. The transfers of different shards run in parallel.

    An index may have integers, slices, `None` and `...` on any axis. The first axis also takes a
    list or an array of integers, or a one-dimensional mask.

    Attributes:
        shape (tuple[int, ...]): The shape of the whole array.
        ndim (int): The number of axes.
        size (int): The number of elements.
        dtype (numpy.dtype | str): The type of the elements, or its name if NumPy lacks it.
        shards (list[Shard]): The `rows` and the `devices` of each shard, in row order.
    """

    __array_ufunc__ = None

    def __init__(
        self,
        failures: Failures,
        replicator: Replicator,
        shape: tuple[int, ...],
        shards: list[Shard],
        windows: list[dict[ClusterDevice, RemoteWindow]],
    ) -> None:
        self._failures, self._replicator = failures, replicator
        self._replicas = [
            ShardReplicas(failures, at, shard.rows, windows[at]) for at, shard in enumerate(shards)
        ]
        self.shape, self.shards = shape, shards
        self.ndim, self.size = len(shape), math.prod(shape)
        self._any_window = next(iter(windows[0].values()))
        self.dtype = self._any_window.dtype

    def __repr__(self) -> str:
        count = len(self.shards[0].devices)
        return f"<skiff.ClusterArray {self.dtype}{list(self.shape)}, {len(self.shards)} x {count}>"

    def __len__(self) -> int:
        return self.shape[0]

    def windows(self, shard: int) -> dict[ClusterDevice, RemoteWindow]:
        """Returns the remote windows that hold a shard, once its pending updates have finished.

        Args:
            shard: The shard's index in `shards`.

        Returns:
            The window of each replica that is not known to be lost, by device. If the array has
                replicas the windows are read-only, so that the replicas stay equal.

        Raises:
            IndexError: There is no such shard.
            ShardLostError: The shard has no replica left.
        """
        replicas = self._replicas[shard]
        self._replicator.wait_for_jobs([replicas])
        usable = replicas.require_usable()
        if len(replicas.windows) == 1:
            return usable
        return {device: _internal.read_only(each) for device, each in usable.items()}

    def _fetch(
        self,
        pieces: list[Piece],
        make_post: Callable[[RemoteWindow, Piece], Callable[[], Request[Any]]],
        deadline: float,
    ) -> list[Any]:
        """Gets each piece's result from one replica, and fails over to the next if that is lost."""
        self._replicator.wait_for_jobs([self._replicas[piece.shard] for piece in pieces], deadline)
        results: dict[int, Any] = {}
        while missing := [piece for piece in pieces if piece.shard not in results]:
            posts = []
            for piece in missing:
                device, window = next(iter(self._replicas[piece.shard].require_usable().items()))
                posts.append((device.server, make_post(window, piece)))
            outcomes = self._failures.post_all(posts, deadline, cancel_all)
            completed = zip(missing, outcomes, strict=True)
            results |= {piece.shard: result[0] for piece, result in completed if result}
        return [results[piece.shard] for piece in pieces]

    def read(self, at: Any = ..., *, out: Any = None, timeout: float | None = None) -> Any:
        """Reads the selected elements from one replica of each shard.

        If a daemon is lost during the read, another replica is read instead.

        Args:
            at: A NumPy index. The default is the whole array.
            out: An array to fill, with the shape and dtype of the selection.
            timeout: The most seconds to wait. `None` means no limit.

        Returns:
            `out` if it was given, or else a new NumPy array.

        Raises:
            IndexError: `at` is out of bounds, or is not a supported index.
            ValueError: `out` has the wrong shape.
            TypeError: `out` has the wrong dtype, or is missing for a dtype that NumPy lacks.
            TimeoutError: The timeout has passed.
            ShardLostError: A shard that the call needs has no replica left.
        """
        deadline = deadline_after(timeout)
        shape, pieces = split(at, self.shape, self.shards)
        if out is None and isinstance(self.dtype, str):
            raise TypeError(f"NumPy has no {self.dtype}; pass out=")
        out = np.empty(shape, self.dtype) if out is None else out
        _check_shape("out", out, shape)
        self._fetch(
            pieces,
            lambda window, p: partial(window.post_read, p.at, out=out, local_at=p.local_at),
            deadline,
        )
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
        """Writes `data` to every replica of the selected elements, and waits until it has arrived.

        With replicas or a timeout, the call first copies `data` in host memory. After a timeout
        or Ctrl-C such a write continues to every replica, and you may change `data` at once.
        Otherwise `data` itself is sent, and Ctrl-C waits for the write to finish.

        Args:
            data: An array with the shape and dtype of the selection.
            at: A NumPy index. The default is the whole array.
            op: If given, each element becomes `op(element, scale * data)`.
            scale: A factor for `data`, used with `op`.
            timeout: The most seconds to wait. `None` means no limit.

        Raises:
            IndexError: `at` is out of bounds, or is not a supported index.
            ValueError: `data` has the wrong shape, or `op` is unknown.
            TypeError: `data` is not an array, or has the wrong dtype.
            TimeoutError: The timeout has passed.
            ShardLostError: A shard that the call needs has no replica left.
        """
        deadline = deadline_after(timeout)
        shape, pieces = split(at, self.shape, self.shards)
        _check_shape("the data", data, shape)
        if op is not None and op not in _UFUNCS:
            raise ValueError(f"unknown op {op!r}; use 'sum', 'prod', 'min' or 'max'")
        used = [self._replicas[piece.shard] for piece in pieces]
        is_queued = self._replicator.is_needed(used)
        if is_snapshot := is_queued or timeout is not None:
            data, scale = _snapshot(data), copy.copy(scale)
        updates = []
        for piece, replicas in zip(pieces, used, strict=True):
            options: dict[str, Any] = {"local_at": piece.local_at, "op": op, "scale": scale}
            posts: Posts = {
                device: partial(window.post_write, data, piece.at, **options)
                for device, window in replicas.require_usable().items()
            }
            updates.append(Update([replicas], [replicas], posts))
        if is_queued:
            self._replicator.apply(updates, deadline, is_kernel=False)
        else:
            self._failures.post_all(posts_of(updates), deadline, id if is_snapshot else wait_all)
        for replicas in used:
            replicas.require_usable()

    def reduce(self, op: Op, at: Any = ..., *, timeout: float | None = None) -> Any:
        """Reduces the selected elements to one number.

        Each daemon reduces its own part in 64 bits, and only the total is rounded. The placement
        therefore changes nothing but the order of the operations.

        Args:
            op: `"sum"`, `"prod"`, `"min"` or `"max"`.
            at: A NumPy index. The default is the whole array.
            timeout: The most seconds to wait. `None` means no limit.

        Returns:
            A NumPy scalar, of the type that NumPy's own reduction would give.

        Raises:
            IndexError: `at` is out of bounds, or is not a supported index.
            ValueError: `op` is unknown.
            TimeoutError: The timeout has passed.
            ShardLostError: A shard that the call needs has no replica left.
        """
        deadline = deadline_after(timeout)
        shape, pieces = split(at, self.shape, self.shards)
        if not math.prod(shape):
            shard = next((each.shard for each in self._replicas if each.usable()), 0)
            pieces = [Piece(shard, (slice(0),), ...)]
        parts = self._fetch(
            pieces,
            lambda window, p: partial(_internal.post_partial_reduce, window, op, p.at),
            deadline,
        )
        with np.errstate(all="ignore"):
            total = _UFUNCS[op].reduce(parts)
        return _internal.finish_reduce(self._any_window, op, total)

    def free(self) -> None:
        """Frees every replica, once the array's pending updates have finished.

        An array is also freed when nothing refers to it any more, or when its cluster is closed.
        """
        self._replicator.wait_for_jobs(self._replicas)
        for replicas in self._replicas:
            for device, window in replicas.windows.items():
                with self._failures.tolerating(device.server):
                    window.free()

    def __getitem__(self, at: Any) -> NDArray[Any]:
        values: NDArray[Any] = self.read(at)
        values.flags.writeable = False  # a store would change only this copy
        return values

    def __setitem__(self, at: Any, value: Any) -> None:
        shape, _ = split(at, self.shape, self.shards)
        cast = _internal.cast_for(self._any_window, value)
        while cast.ndim > len(shape) and len(cast) == 1:  # as NumPy's assignment allows
            cast = cast[0, ...]
        self.write(np.broadcast_to(cast, shape), at)

    def __iadd__(self, other: object) -> NoReturn:
        raise TypeError('use write(data, op="sum") to add to a ClusterArray')

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a ClusterArray is in remote memory, so it can only be copied")
        return np.asarray(self.read(), dtype)


def _snapshot(data: Any) -> NDArray[Any]:
    """Copies `data`, so that the caller cannot change it. Broadcast axes are not expanded."""
    array = _internal.host_array(data)
    distinct = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
    return np.broadcast_to(distinct.copy(), array.shape)


def _check_shape(what: str, array: Any, shape: tuple[int, ...]) -> None:
    if not hasattr(array, "shape"):
        raise TypeError(f"{what} must be an array, not {type(array).__name__}")
    if tuple(array.shape) != shape:
        raise ValueError(f"{what} has the shape {tuple(array.shape)}, and the selection {shape}")
