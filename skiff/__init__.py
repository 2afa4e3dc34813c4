"""Read, write and compute on memory in another process or machine.

One process calls `listen` and registers arrays as windows. Another calls `connect`, looks up a
`RemoteWindow`, and uses it like an array. Every call is thread-safe.

A `timeout` is in seconds: None waits while the peer lives, and 0 polls. At the timeout a call
raises `TimeoutError`, and if the peer is lost, `ConnectionError`. Waits release the GIL and obey
Ctrl-C. Each has an `_async` form with the same arguments.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

try:
    from skiff._core import (
        Batch,
        Call,
        Chain,
        DeviceArray,
        Endpoint,
        Group,
        Kernel,
        Listener,
        PinnedArray,
        RemoteWindow,
        Request,
        Window,
        WindowSet,
        connect,
        connect_async,
        install,
        listen,
        live_resources,
        pin,
        uninstall,
    )
except ModuleNotFoundError as error:
    if error.name == "skiff._core":
        error.add_note(
            f"{__path__[0]} is Skiff's source, with nothing built. Leave the checkout's folder to "
            "use an installed Skiff, or run `make demo` there and use .venv/bin/python."
        )
    raise
from skiff._errors import (
    AuthenticationError,
    ClosedError,
    CompileError,
    MissingWindowError,
    NumberRangeError,
    ServiceError,
    ShardLostError,
    SupersededError,
    WindowTimeoutError,
)
from skiff._installation import (
    Device,
    Setting,
    Transport,
    devices,
    get_include,
    get_library_dir,
    settings,
    transports,
)
from skiff._internal import version as _version
from skiff._memory import empty, zeros

if TYPE_CHECKING:
    from skiff.cluster import Cluster, ClusterArray, ClusterDevice
    from skiff.service.client import Function, Service, connect_service, connect_service_async
else:
    # Loaded on first use: they would take over a third of the time of `import skiff`.
    _LAZY = {
        "Cluster": "skiff.cluster",
        "ClusterArray": "skiff.cluster",
        "ClusterDevice": "skiff.cluster",
        "Function": "skiff.service.client",
        "Service": "skiff.service.client",
        "connect_service": "skiff.service.client",
        "connect_service_async": "skiff.service.client",
    }

    def __getattr__(name: str) -> object:
        if name == "torch":
            return _import_module("skiff.torch")
        if name not in _LAZY:
            raise AttributeError(f"module 'skiff' has no attribute '{name}'")
        value = globals()[name] = getattr(_import_module(_LAZY[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


__version__: str = _version()
"""Skiff's release, as text."""

__all__ = [
    "AuthenticationError",
    "Batch",
    "Call",
    "Chain",
    "ClosedError",
    "Cluster",
    "ClusterArray",
    "ClusterDevice",
    "CompileError",
    "Device",
    "DeviceArray",
    "Endpoint",
    "Function",
    "Group",
    "Kernel",
    "Listener",
    "MissingWindowError",
    "NumberRangeError",
    "PinnedArray",
    "RemoteWindow",
    "Request",
    "Service",
    "ServiceError",
    "Setting",
    "ShardLostError",
    "SupersededError",
    "Transport",
    "Window",
    "WindowSet",
    "WindowTimeoutError",
    "__version__",
    "connect",
    "connect_async",
    "connect_service",
    "connect_service_async",
    "devices",
    "empty",
    "get_include",
    "get_library_dir",
    "install",
    "listen",
    "live_resources",
    "pin",
    "settings",
    "transports",
    "uninstall",
    "zeros",
]
