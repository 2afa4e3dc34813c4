"""The connections to a cluster's daemons, their devices, and kernels on its arrays."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Final, Literal, Self

from skiff import _dtypes, _installation, _internal
from skiff._core import Kernel, RemoteWindow
from skiff._deadlines import deadline_after
from skiff.cluster.arrays import ClusterArray
from skiff.cluster.fanout import Failures, parallel_map
from skiff.cluster.placement import ClusterDevice, place
from skiff.cluster.replicas import ShardReplicas
from skiff.cluster.replication import Posts, Replicator, Update, posts_of
from skiff.cluster.subscripts import check_subscripts
from skiff.service.client import Service, connect_service

Devices = ClusterDevice | Sequence[ClusterDevice] | None
Replicas = int | Literal["all"]


class Cluster:
    """Connects to several daemons, so that arrays and kernels can span their devices.

    As a context manager, it closes the cluster at the end of the block.

    Args:
        servers: The daemons' addresses, as a sequence or as one string with commas. The default
            is the `servers` setting.
        **settings: Any other settings, which apply to every connection.

    Attributes:
        devices (list[ClusterDevice]): Every usable device, in the order of `servers`.
        services (dict[str, Service]): The connection to each daemon, by address.

    Raises:
        ValueError: No daemon is named, one is named twice, or a setting has a wrong value.
        OSError: A daemon refuses the connection, or does not answer within `server_timeout`.
    """

    FIRST_ROW: Final = object()
    """As an argument of `run`, this is replaced by the index of each shard's first row."""

    def __init__(self, servers: str | Sequence[str] | None = None, **settings: Any) -> None:
        chosen = settings if servers is None else settings | {"servers": servers}
        values = {each.name: each.value for each in _installation.settings(**chosen)}
        if values["servers"] == "none":
            raise ValueError("no daemon is named; pass their addresses, or set SKIFF_SERVERS")
        addresses = values["servers"].split(",")
        if len(set(addresses)) < len(addresses):
            raise ValueError(f"servers names a daemon twice: {values['servers']}")
        connected = parallel_map(
            partial(_connect, timeout=float(values["server_timeout"]), settings=settings),
            addresses,
            undo=lambda each: each[0].close(),
        )
        self.services = {addresses[at]: service for at, (service, _) in enumerate(connected)}
        self.devices = [device for _, devices in connected for device in devices]
        self._failures = Failures()
        endpoints = {address: each.endpoint for address, each in self.services.items()}
        self._replicator = Replicator(self._failures, endpoints)

    def __repr__(self) -> str:
        return f"<skiff.Cluster of {', '.join(map(str, self.devices))}>"

    @property
    def lost(self) -> dict[str, str]:
        """The daemons and the replicas that can no longer be used, each with the reason.

        A daemon's key is its address. It appears once a call has found the connection broken.
        A replica that could not be kept equal to the others has the key
        `"SERVER/DEVICE, rows A to B"`. Lost replicas are not made again.
        """
        return dict(self._failures)

    def _select_devices(self, devices: Devices) -> list[ClusterDevice]:
        if devices is None:
            alive = [each for each in self.devices if each.server not in self._failures]
            if not alive:
                raise ConnectionError(f"every daemon is lost: {self.lost}")
            gpus = [each for each in alive if each.name.startswith("cuda")]
            return gpus or [each for each in alive if each.name == "cpu"]
        chosen = [devices] if isinstance(devices, ClusterDevice | str) else list(devices)
        for each in chosen:
            if each not in self.devices:
                raise ValueError(f"{each!r} is not one of cluster.devices")
        return chosen

    def zeros(
        self, shape: Any, dtype: Any = "float64", *, devices: Devices = None, replicas: Replicas = 1
    ) -> ClusterArray:
        """Allocates an array of zeros, with its first axis split evenly among `devices`.

        Args:
            shape: The array's shape. It needs at least one axis and one element.
            dtype: The type of the elements.
            devices: One or more of `Cluster.devices`. The default is every CUDA device, or else
                every daemon's `cpu`, leaving out the daemons that are lost.
            replicas: How many daemons hold each shard. With `"all"` the array is not
                split, and every device holds all of it.

        Returns:
            The new array.

        Raises:
            ValueError: The shape is empty, a device is repeated or is not of this cluster, or
                `replicas` is not between 1 and the number of daemons that have these devices.
            MemoryError: A device is out of memory, or a daemon's quota is used up.
            ConnectionError: A device in `devices` is lost, or every daemon is.
        """
        shape, dtype = _dtypes.for_allocation(shape, dtype)
        if not shape or 0 in shape:
            raise ValueError(
                f"a cluster's array needs an axis and an element; its shape is {shape}"
            )
        shards = place(shape[0], self._select_devices(devices), replicas)

        def allocate(part: tuple[range, ClusterDevice]) -> RemoteWindow:
            rows, device = part
            endpoint = self.services[device.server].endpoint
            with self._failures.tolerating(device.server):
                try:
                    return endpoint.zeros((len(rows), *shape[1:]), dtype, device=device.name)
                except MemoryError as error:
                    raise MemoryError(f"{device}: {error}") from None
            raise ConnectionError(f"{device} is lost: {self._failures[device.server]}")

        placements = [(shard.rows, device) for shard in shards for device in shard.devices]
        known_failures = len(self._failures)
        try:
            made = iter(parallel_map(allocate, placements, undo=_free))
        except ConnectionError:
            if devices is not None or len(self._failures) == known_failures:
                raise
            return self.zeros(shape, dtype, replicas=replicas)
        windows = [{device: next(made) for device in shard.devices} for shard in shards]
        return ClusterArray(self._failures, self._replicator, shape, shards, windows)

    def array(self, data: Any, *, devices: Devices = None, replicas: Replicas = 1) -> ClusterArray:
        """Allocates an array as `zeros` does, and copies `data` into it.

        Args:
            data: An array, or anything that NumPy can make one from. It gives the shape and dtype.
            devices: One or more of `Cluster.devices`. The default is every CUDA device, or else
                every daemon's `cpu`, leaving out the daemons that are lost.
            replicas: How many daemons hold each shard. With `"all"` the array is not
                split, and every device holds all of it.

        Returns:
            The new array.

        Raises:
            ValueError: `data` is empty, or the placement is one that `zeros` refuses.
            MemoryError: A device is out of memory, or a daemon's quota is used up.
            ConnectionError: A device that the array needs is lost.
        """
        data = data if hasattr(data, "shape") else _internal.array_from(data)
        made = self.zeros(tuple(data.shape), data.dtype, devices=devices, replicas=replicas)
        try:
            made.write(data)
        except Exception:
            made.free()
            raise
        return made

    def run(self, kernel: Kernel, *args: Any, timeout: float | None = None) -> None:
        """Runs a kernel on every replica of each shard of its first array, and waits for it.

        The kernel's `i` counts elements from the start of the shard. Pass `Cluster.FIRST_ROW` to
        learn where the shard lies in the whole array. Every other array must either have the same
        shards as the first, or be whole on each of its devices and be a `const` parameter.

        Args:
            kernel: The kernel to run.
            *args: One for each parameter: a `ClusterArray`, a number or `Cluster.FIRST_ROW`.
            timeout: The most seconds to wait. `None` means no limit.

        Raises:
            TypeError: The arguments do not match the parameters, or none is a `ClusterArray`.
            ValueError: An array is not placed as described above, or an index in a portable
                kernel would reach a different element than it would with a single shard.
            CompileError: The kernel does not compile for one of the devices.
            TimeoutError: The timeout has passed. The kernel continues on every replica.
            ShardLostError: A shard that the call needs has no replica left.
        """
        deadline = deadline_after(timeout)
        if len(args) != len(kernel.parameters):
            raise TypeError(f"the kernel takes {', '.join(kernel.parameters)}; got {len(args)}")
        named = dict(zip(kernel.parameters, args, strict=True))
        arrays = {name: each for name, each in named.items() if isinstance(each, ClusterArray)}
        if not arrays:
            raise TypeError("a kernel needs a ClusterArray, which says where it runs")
        first = next(iter(arrays.values()))
        accesses = {name: kernel.pointers.get(name, ("", "rw"))[1] for name in arrays}
        for name, array in arrays.items():
            self._check_colocated(first, array, name, accesses[name])
        if len(first.shards) > 1:
            first_row_names = {name for name, value in named.items() if value is Cluster.FIRST_ROW}
            check_subscripts(_internal.portable_body(kernel), arrays, named, first_row_names)
        used: list[ShardReplicas] = []
        updates = []
        for shard in first._replicas:
            parts = {
                name: array._replicas[shard.shard if array.shards == first.shards else 0]
                for name, array in arrays.items()
            }
            used += parts.values()
            changed = {parts[name] for name in parts if accesses[name] != "r"}
            launches = _launches(kernel, named, parts, shard)
            updates.append(Update([*parts.values()], [*changed], launches))
        if self._replicator.is_needed(used):
            self._replicator.apply(updates, deadline, is_kernel=True)
        else:
            self._failures.post_all(posts_of(updates), deadline)
        for replicas in used:
            replicas.require_usable()

    def _check_colocated(
        self, first: ClusterArray, array: ClusterArray, name: str, access: str
    ) -> None:
        if array._failures is not self._failures:
            raise ValueError(f"{name} is an array of another cluster")
        if array.shards == first.shards:
            return
        needed = {device for shard in first.shards for device in shard.devices}
        if len(array.shards) > 1 or not needed <= set(array.shards[0].devices):
            raise ValueError(
                f"{name} is not where the first array is; give it the same rows, devices and "
                'replicas, or replicas="all"'
            )
        if access != "r" and (len(first.shards) > 1 or needed != set(array.shards[0].devices)):
            raise ValueError(f"the replicas of {name} would diverge; make it a const pointer")

    def close(self) -> None:
        """Disconnects from every daemon, which frees the cluster's arrays."""
        for service in self.services.values():
            service.close()
        self._replicator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _connect(
    address: str, timeout: float, settings: dict[str, Any]
) -> tuple[Service, list[ClusterDevice]]:
    service = None
    try:
        service = connect_service(address, timeout, **settings)
        rows = service._describe("devices", None)
    except OSError as error:
        if service:
            service.close()
        raise type(error)(f"the daemon at {address}: {error.strerror or error}") from None
    return service, [
        ClusterDevice(address, name, memory, detail)
        for name, usable, memory, detail in rows
        if usable
    ]


def _free(window: RemoteWindow) -> None:
    with suppress(ConnectionError):
        window.free()


def _launches(
    kernel: Kernel, named: dict[str, Any], parts: dict[str, ShardReplicas], shard: ShardReplicas
) -> Posts:
    """Prepares a launch on each device that has a replica of every array's shard."""
    windows = {name: replicas.require_usable() for name, replicas in parts.items()}
    numbers = {
        name: shard.rows.start if value is Cluster.FIRST_ROW else _number(name, value)
        for name, value in named.items()
        if name not in parts
    }
    return {
        device: partial(
            kernel.post,
            *(windows[name][device] if name in parts else numbers[name] for name in named),
        )
        for device in shard.require_usable()
        if all(device in each for each in windows.values())
    }


def _number(name: str, value: Any) -> Any:
    if isinstance(value, RemoteWindow):
        raise TypeError(f"{name} must be a ClusterArray or a number, not one daemon's window")
    return copy.copy(value)  # a 0-d array may change before the launch
