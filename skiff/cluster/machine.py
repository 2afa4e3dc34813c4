"""The connections to a cluster's daemons, their devices, and kernels on its arrays."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Final, Literal, Self

import numpy as np

from skiff import _dtypes, _installation
from skiff._core import Kernel, RemoteWindow
from skiff.cluster.arrays import ClusterArray
from skiff.cluster.placement import ClusterDevice, place
from skiff.cluster.spreading import Losses, at_once
from skiff.service.calls import deadline_after
from skiff.service.client import Service, connect_service

Devices = ClusterDevice | Sequence[ClusterDevice] | None
Replicas = int | Literal["all"]


class Cluster:
    """The daemons in `servers`, by default the setting. Any other setting may be a keyword."""

    FIRST_ROW: Final = object()  # as a kernel's argument: where the shard starts

    def __init__(self, servers: str | Sequence[str] | None = None, **settings: Any) -> None:
        chosen = settings if servers is None else settings | {"servers": servers}
        values = {each.name: each.value for each in _installation.settings(**chosen)}
        if values["servers"] == "none":
            raise ValueError("no daemon is named; pass their addresses, or set SKIFF_SERVERS")
        addresses = values["servers"].split(",")
        if len(set(addresses)) < len(addresses):
            raise ValueError(f"servers names a daemon twice: {values['servers']}")
        joined = at_once(
            partial(_join, timeout=float(values["server_timeout"]), settings=settings),
            addresses,
            undo=lambda each: each[0].close(),
        )
        self.services = {
            each: service for each, (service, _) in zip(addresses, joined, strict=True)
        }
        self.devices = [device for _, devices in joined for device in devices]
        self._losses = Losses()

    def __repr__(self) -> str:
        return f"<skiff.Cluster of {', '.join(map(str, self.devices))}>"

    @property
    def lost(self) -> dict[str, str]:
        """Why each daemon that a call has found lost is."""
        return dict(self._losses)

    def _chosen(self, devices: Devices) -> list[ClusterDevice]:
        if devices is None:
            living = [each for each in self.devices if each.server not in self._losses]
            if not living:
                raise ConnectionError(f"every daemon is lost: {self.lost}")
            gpus = [each for each in living if each.name.startswith("cuda")]
            return gpus or [each for each in living if each.name == "cpu"]
        chosen = [devices] if isinstance(devices, ClusterDevice | str) else list(devices)
        for each in chosen:
            if each not in self.devices:
                raise ValueError(f"{each!r} is not one of cluster.devices")
        return chosen

    def zeros(
        self, shape: Any, dtype: Any = "float64", *, devices: Devices = None, replicas: Replicas = 1
    ) -> ClusterArray:
        """Partitions the first axis among `devices`; with `replicas="all"` each has it whole."""
        shape, dtype = _dtypes.for_allocation(shape, dtype)
        if not shape or 0 in shape:
            raise ValueError(
                f"a cluster's array needs an axis and an element; its shape is {shape}"
            )
        shards = place(shape[0], self._chosen(devices), replicas)

        def allocate(copy: tuple[range, ClusterDevice]) -> RemoteWindow:
            rows, device = copy
            endpoint = self.services[device.server].endpoint
            with self._losses.noted(device.server):
                try:
                    return endpoint.zeros((len(rows), *shape[1:]), dtype, device=device.name)
                except MemoryError as error:
                    raise MemoryError(f"{device}: {error}") from None
            raise ConnectionError(f"{device} is lost: {self._losses[device.server]}")

        copies = [(shard.rows, device) for shard in shards for device in shard.devices]
        known_losses = len(self._losses)
        try:
            made = iter(at_once(allocate, copies, undo=_free))
        except ConnectionError:
            if devices is not None or len(self._losses) == known_losses:
                raise
            return self.zeros(shape, dtype, replicas=replicas)
        windows = [{device: next(made) for device in shard.devices} for shard in shards]
        return ClusterArray(self._losses, shape, shards, windows)

    def array(self, data: Any, *, devices: Devices = None, replicas: Replicas = 1) -> ClusterArray:
        """The same, with a copy of `data`."""
        data = data if hasattr(data, "shape") else np.asarray(data)
        made = self.zeros(tuple(data.shape), data.dtype, devices=devices, replicas=replicas)
        try:
            made.write(data)
        except BaseException:
            made.free()
            raise
        return made

    def run(self, kernel: Kernel, *args: Any, timeout: float | None = None) -> None:
        """Runs it on every copy of each shard of the first array, with the others' parts there."""
        deadline = deadline_after(timeout)
        if len(args) != len(kernel.parameters):
            raise TypeError(f"the kernel takes {', '.join(kernel.parameters)}; got {len(args)}")
        named = dict(zip(kernel.parameters, args, strict=True))
        arrays = {name: each for name, each in named.items() if isinstance(each, ClusterArray)}
        if not arrays:
            raise TypeError("a kernel needs a ClusterArray, which says where it runs")
        first = next(iter(arrays.values()))
        for name, array in arrays.items():
            self._check_beside(first, array, name, kernel.pointers.get(name, ("", "rw"))[1])
        starts = [
            (device.server, partial(kernel.post, *(_part(arg, first, at, device) for arg in args)))
            for at in range(len(first.shards))
            for device in first.windows(at)
        ]
        self._losses.carry_out(starts, deadline)
        first._check_shards(range(len(first.shards)))

    def _check_beside(
        self, first: ClusterArray, array: ClusterArray, name: str, access: str
    ) -> None:
        if array._losses is not self._losses:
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
            raise ValueError(f"the copies of {name} would come to differ; make it a const pointer")

    def close(self) -> None:
        """Disconnects, which frees the arrays."""
        for service in self.services.values():
            service.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _join(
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


def _part(argument: Any, first: ClusterArray, shard: int, device: ClusterDevice) -> Any:
    if argument is Cluster.FIRST_ROW:
        return first.shards[shard].rows.start
    if not isinstance(argument, ClusterArray):
        return argument
    return argument._windows[shard if argument.shards == first.shards else 0][device]
